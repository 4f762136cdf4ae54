"""magnum-capi kubeconfig: writes the driver's own kubeconfig, with an admin's help."""

import argparse
import base64
import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import urllib3
import yaml
from kubernetes import client, config

from magnum_capi import kinds
from magnum_capi.errors import DriverError, InvalidInput, Misconfigured, Unavailable
from magnum_capi.kinds import Object
from magnum_capi.kube import kubeconfig
from magnum_capi.kube.client import Client
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.names import SYSTEM_NAMESPACE

ACCOUNT = "magnum-capi"
SECRET = "magnum-capi-token"
_ACCOUNT_NAME = "kubernetes.io/service-account.name"
_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the file to write")
    add("--kubeconfig", metavar="FILE", help="an admin's (default: the one that kubectl uses)")
    add("--context", metavar="NAME", help="of that kubeconfig (default: its current one)")
    add("--server", metavar="URL", help="where conductors reach the API, if not where you do")
    add("--force", action="store_true", help="replace FILE if it exists")
    parser.epilog = (
        f"The token lasts until you delete the Secret {SECRET}, which this makes. "
        "Exit codes: 0 done, 1 the management cluster failed or is not prepared, 2 bad input."
    )


def run(args: argparse.Namespace) -> int:
    # urllib3 would log each retry.
    logging.lastResort = logging.NullHandler()
    if args.server is not None and not args.server.startswith("https://"):
        raise InvalidInput(f"--server {shown(args.server)} must start with https://.")
    source = args.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    _check_target(args.file, source, force=args.force)
    admin = _admin(source, args.context)
    with _draft_of(args.file) as draft:
        issued = _token(admin)
        cluster = _cluster(admin, issued)
        user = {"token": base64.b64decode(issued["token"]).decode()}
        draft.write_text(yaml.safe_dump(kubeconfig.single("management", cluster, user)))
        _try(draft)
        cluster["server"] = args.server or cluster["server"]
        draft.write_text(yaml.safe_dump(kubeconfig.single("management", cluster, user)))
        draft.replace(args.file)
    print(f"Wrote {args.file}. It logs in to {cluster['server']} as the ServiceAccount {ACCOUNT}.")
    print("Copy it to each conductor's host, readable by Magnum's user alone.")
    return 0


def _check_target(file: Path, source: str, *, force: bool) -> None:
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is not a regular file. Name the file to write.")
    if file.resolve() in {Path(each).expanduser().resolve() for each in source.split(os.pathsep)}:
        raise InvalidInput(f"{file} is the admin's own kubeconfig. Name another file.")
    if file.exists() and not force:
        raise InvalidInput(f"{file} exists. Add --force to replace it.")


def _admin(source: str, context: str | None) -> Any:
    """The library's own loader, since an admin may log in through a plug-in."""
    settings = client.Configuration()
    try:
        cast(Any, config).load_kube_config(source, context, settings, persist_config=False)
    except config.ConfigException as error:
        raise InvalidInput(f"The admin's kubeconfig {source} cannot be used: {error}") from None
    except (OSError, yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError):
        # Their text may quote the file.
        raise InvalidInput(f"{source} cannot be read, or is not a kubeconfig.") from None
    return settings


@contextlib.contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    """Only its owner can read it. A conductor never sees half a file."""
    try:
        descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".magnum-capi-")
    except OSError as error:
        raise InvalidInput(f"{file} cannot be written: {error.strerror}.") from None
    os.close(descriptor)
    try:
        if file.exists() and os.geteuid() == 0:
            os.chown(name, file.stat().st_uid, file.stat().st_gid)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def _token(admin: Any) -> dict[str, str]:
    """The data of a Secret whose token lasts until that Secret is deleted."""
    api: Any = client.CoreV1Api(client.ApiClient(admin))
    wanted = {
        "metadata": {"name": SECRET, "annotations": {_ACCOUNT_NAME: ACCOUNT}},
        "type": "kubernetes.io/service-account-token",
    }
    with _translated(admin.host):
        if not _unless(404, api.read_namespaced_service_account, ACCOUNT, SYSTEM_NAMESPACE):
            raise Misconfigured(
                f"{admin.host} has no ServiceAccount {ACCOUNT}. If that is the management "
                "cluster, first run: magnum-capi manifests | kubectl apply -f -"
            )
        _unless(409, api.create_namespaced_secret, SYSTEM_NAMESPACE, wanted)
        deadline = time.monotonic() + _SECONDS
        while time.monotonic() < deadline:
            found = _unless(404, api.read_namespaced_secret, SECRET, SYSTEM_NAMESPACE)
            if found and "token" in (found.data or ()):
                return dict(found.data)
            time.sleep(0.2)
    raise Unavailable(f"kube-controller-manager has put no token into the Secret {SECRET}.")


def _unless(status: int, call: Any, *arguments: object) -> Any:
    try:
        return call(*arguments, _request_timeout=_SECONDS)
    except client.ApiException as error:
        if error.status != status:
            raise
        return None


@contextlib.contextmanager
def _translated(server: str) -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        cure = " Use an admin's kubeconfig." if error.status in (401, 403) else ""
        raise Misconfigured(f"{server} answered {error.status}: {error.reason}.{cure}") from None
    except urllib3.exceptions.HTTPError as error:
        cause = getattr(error, "reason", error)
        raise Unavailable(f"{server} cannot be reached: {cause}") from None


def _cluster(admin: Any, issued: dict[str, str]) -> Object:
    """Trusts what the admin trusts. The cluster's own CA may not have signed its public address."""
    cluster = {"server": admin.host}
    if not admin.verify_ssl:
        cluster["certificate-authority-data"] = issued.get("ca.crt")
    elif admin.ssl_ca_cert:
        authority = Path(admin.ssl_ca_cert).read_bytes()
        cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
    cluster["tls-server-name"] = getattr(admin, "tls_server_name", None)
    return {key: value for key, value in cluster.items() if value}


def _try(file: Path) -> None:
    try:
        Client(str(file), _SECONDS).get(kinds.NAMESPACE, None, SYSTEM_NAMESPACE)
    except DriverError as error:
        text = f"The new kubeconfig does not work, and was not written. {error.operator_text}"
        raise Misconfigured(text) from None
