"""The folder that holds a sandbox, and the settings that its processes read from there."""

import dataclasses
import json
import secrets
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.cloud import ENDPOINTS

SETTINGS = "sandbox.json"
# What a new sandbox replaces. Anything else in the folder is left alone.
CONTENTS = (
    *("bin", "controllers", "keystone", "kubernetes", "logs", "magnum", "openstack", "run", "tmp"),
    *("admin-env.sh", "audit.jsonl", "env.sh", "magnum.conf"),
    *(f"{user}.kubeconfig" for user in ("admin", "controllers", "driver")),
    "kube-controller-manager.kubeconfig",
)
# Each has a meaning in oslo.config values, database URLs, paste's URIs or PATH.
UNSAFE_IN_PATH = "$?%#:\n"
# By type in the catalog: the real service, and the path of its endpoint there.
REAL_SERVICES = {
    "compute": ("nova", "/v2.1"),
    "placement": ("placement", ""),
    "image": ("glance", ""),
    "network": ("neutron", ""),
    "block-storage": ("cinder", "/v3"),
    "load-balancer": ("octavia", ""),
    "key-manager": ("barbican", ""),
}


@dataclass(frozen=True)
class Settings:
    status_interval: int
    health_interval: int
    # "section.option" to value, over the sandbox's own magnum.conf.
    config: dict[str, str]
    real_cloud: bool = False
    password: str = field(default_factory=lambda: secrets.token_hex(16))
    keystone_port: int = field(default_factory=loopback.free_port)
    cloud_port: int = field(default_factory=loopback.free_port)
    magnum_port: int = field(default_factory=loopback.free_port)
    # Those of the real cloud.
    ports: dict[str, int] = field(default_factory=lambda: _free_ports())

    @property
    def keystone_url(self) -> str:
        return f"http://{loopback.HOST}:{self.keystone_port}/v3"

    @property
    def cloud_url(self) -> str:
        return f"http://{loopback.HOST}:{self.cloud_port}"

    @property
    def magnum_url(self) -> str:
        return f"http://{loopback.HOST}:{self.magnum_port}/v1"

    @property
    def endpoints(self) -> dict[str, str]:
        """The cloud's part of the catalog, by type."""
        if not self.real_cloud:
            return {kind: self.cloud_url + path for kind, path in ENDPOINTS.items()}
        return {
            kind: f"http://{loopback.HOST}:{self.ports[name]}{path}"
            for kind, (name, path) in REAL_SERVICES.items()
        }

    @classmethod
    def read(cls, directory: Path) -> "Settings":
        return cls(**json.loads((directory / SETTINGS).read_text()))

    def write(self, directory: Path) -> None:
        write_private(directory / SETTINGS, json.dumps(dataclasses.asdict(self), indent=2))


def _free_ports() -> dict[str, int]:
    names = ["mysql", "rabbitmq", *(name for name, _ in REAL_SERVICES.values())]
    return {name: loopback.free_port() for name in names}


def holds_sandbox(directory: Path) -> bool:
    return (directory / SETTINGS).is_file()


def create(directory: Path) -> None:
    if unsafe := sorted(set(UNSAFE_IN_PATH) & set(str(directory))):
        raise InvalidInput(f"The sandbox's path may not contain {unsafe[0]!r}: {directory}")
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f"Cannot use {directory} as a folder: {error.strerror}.") from error


def clear(directory: Path) -> None:
    """Removes what an earlier sandbox left, and refuses to remove anyone else's files."""
    present = [path for name in CONTENTS if (path := directory / name).exists()]
    if present and not holds_sandbox(directory):
        raise InvalidInput(f"The sandbox would overwrite {present[0]}. Choose another folder.")
    for path in present:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def write_private(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    path.write_text(text)
