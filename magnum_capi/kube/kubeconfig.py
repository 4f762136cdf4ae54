"""Turns the operator's kubeconfig, or the pod's service account, into a pool of connections."""

import base64
import os
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

import urllib3
import yaml

from magnum_capi import conf
from magnum_capi.kinds import Object
from magnum_capi.kube import cutoff

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
POOL_SIZE = 64


@dataclass(frozen=True, slots=True)
class Endpoint:
    server: str
    pool: urllib3.PoolManager
    headers: dict[str, str] = field(repr=False)
    sources: dict[Path, bytes] = field(repr=False)

    def is_outdated(self) -> bool:
        try:
            return any(path.read_bytes() != content for path, content in self.sources.items())
        except OSError:
            return True


def load(path: str | None) -> Endpoint:
    """Errors never quote the file: it holds secrets."""
    from kubernetes.config import ConfigException

    files = _Files(Path(path).expanduser().absolute().parent if path else SERVICE_ACCOUNT)
    try:
        document = yaml.safe_load(files.read(Path(path).name)) if path else _in_cluster()
        return _endpoint(document, files)
    except ssl.SSLError as error:
        problem = f"a certificate or key in it is not valid ({error.reason or 'not PEM'})"
    except OSError as error:
        problem = f"cannot read {error.filename}: {error.strerror}"
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"it is not valid YAML{f' (line {mark.line + 1})' if mark else ''}"
    except (ConfigException, _Unusable) as error:
        problem = str(error)
    except (AttributeError, LookupError, TypeError, ValueError):
        problem = "it does not have the form of a kubeconfig"
    raise conf.misconfigured(f"kubeconfig ({path or 'unset'}): {problem}")


class _Unusable(Exception):
    pass


class _Files:
    """Remembers what was read, so that a renewal can be noticed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.contents: dict[Path, bytes] = {}

    def read(self, name: str) -> bytes:
        path = self._folder / name
        self.contents[path] = path.read_bytes()
        return self.contents[path]

    def take_pem(self, section: Object, key: str) -> bytes | None:
        """Removes the entry, which the library's loader would copy to a temporary file."""
        data, name = section.pop(f"{key}-data", None), section.pop(key, None)
        if not data:
            return self.read(name) if name else None
        try:
            return base64.b64decode(data)
        except ValueError:
            raise _Unusable(f"{key}-data is not base64") from None


def _in_cluster() -> Object:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise _Unusable("set this option, since the conductor does not run in a Kubernetes pod")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": "ca.crt"}
    return single("pod", cluster, {"tokenFile": "token"})


def single(name: str, cluster: Object, user: Object) -> Object:
    """A kubeconfig with one context."""
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": "magnum-capi", "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "magnum-capi"}}],
        "current-context": name,
    }


def current(document: Object, section: str) -> Object:
    """The ``cluster`` or the ``user`` of a kubeconfig's current context."""

    def named(kind: str, name: str) -> Any:
        entries = document.get(f"{kind}s") or ()
        return next((entry[kind] for entry in entries if entry["name"] == name), None) or {}

    found: Object = named(section, named("context", document["current-context"]).get(section))
    return found


def _endpoint(document: Object, files: _Files) -> Endpoint:
    from kubernetes.client import Configuration, rest
    from kubernetes.config import kube_config

    if not document:
        raise _Unusable("it is empty")
    loader = cast(Any, kube_config).KubeConfigLoader(document)
    cluster, user = current(document, "cluster"), current(document, "user")
    if plug_in := next((key for key in ("exec", "auth-provider") if user.get(key)), None):
        raise _Unusable(
            f"its user has an {plug_in} plug-in, and the driver starts no other program. "
            "Use token, tokenFile or a client certificate"
        )
    for key in ("server", "proxy-url"):
        if key in cluster and not str(cluster[key]).startswith(("https://", "http://")):
            raise _Unusable(f"its cluster's {key} must start with https:// or http://")
    if "server" not in cluster:
        raise _Unusable("its cluster has no server")
    for key in ("exec", "auth-provider"):
        user.pop(key, None)
    if token_file := user.pop("tokenFile", None):
        user["token"] = files.read(token_file).decode("utf-8-sig")
    if token := user.get("token"):
        user["token"] = token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise _Unusable("its token has a line break or another character that no token has")
    context = tls_context(
        files.take_pem(cluster, "certificate-authority"),
        files.take_pem(user, "client-certificate"),
        files.take_pem(user, "client-key"),
    )

    configuration = Configuration()
    loader.load_and_set(configuration)
    configuration.proxy, configuration.no_proxy = cluster.get("proxy-url"), None
    configuration.connection_pool_maxsize = POOL_SIZE
    context.check_hostname = configuration.verify_ssl
    pool = rest.RESTClientObject(configuration).pool_manager
    pool.connection_pool_kw.update(ssl_context=context, ca_certs=None)
    pool.pool_classes_by_scheme = cutoff.POOLS
    # The key of this entry differs between the library's releases.
    authorization = next(iter(configuration.api_key.values()), None)
    headers = {"Authorization": authorization} if authorization else {}
    return Endpoint(configuration.host, pool, headers, files.contents)


def tls_context(ca: bytes | None, certificate: bytes | None, key: bytes | None) -> ssl.SSLContext:
    """Trusts the given CA alone, or the system's if there is none. All arguments are PEM."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca:
        tls.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
    else:
        tls.load_default_certs()
    if certificate:
        # The ssl module takes a key only by path.
        with _nameless_file() as file:
            file.write(certificate + b"\n" + (key or b""))
            file.flush()
            # Given no password, OpenSSL would ask the terminal for an encrypted key's.
            tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
    return tls


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("key"), "wb")
    return tempfile.TemporaryFile()
