"""The services' programs, in a virtual environment of their own in the user's cache."""

import logging
import shutil
import subprocess
import sys
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from magnum_capi.sandbox import cache
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.services import Command

LOG = logging.getLogger(__name__)

RELEASE = "2026.2"
PACKAGES = (
    "barbican==23.*",
    "cinder==29.*",
    "glance==33.*",
    "neutron==29.*",
    "nova==34.*",
    "octavia==19.*",
    "openstack-placement==16.*",
    "PyMySQL",
    "Werkzeug",
)
ENTRY_POINTS = "[neutron.ml2.mechanism_drivers]\nsandbox = sandbox_neutron:Mechanism\n"


def install() -> Path:
    """The environment's folder. It is filled once."""

    def fill(prefix: Path) -> None:
        LOG.info("Installing OpenStack %s from PyPI into %s (once)", RELEASE, prefix)
        run([sys.executable, "-m", "venv", prefix])
        run([prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *PACKAGES])

    return cache.entry(f"openstack-{RELEASE}-{sys.implementation.cache_tag}", fill)


def copy_plugins(target: Path) -> None:
    """Makes a folder for PYTHONPATH, in which Neutron finds its driver as if it were installed."""
    with resources.as_file(resources.files(f"{__package__}.plugins")) as source:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__*"))
    metadata = target / "sandbox_plugins-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: sandbox-plugins\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)


def run(command: Command, env: Mapping[str, str] | None = None) -> None:
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        output = (done.stdout + done.stderr)[-3000:]
        raise SandboxError(f"{' '.join(map(str, command))} failed:\n{output}")
