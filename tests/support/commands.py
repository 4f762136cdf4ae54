"""Runs the installed ``magnum-capi`` command, and finds what it left running."""

import contextlib
import socket
import subprocess
import sysconfig
from pathlib import Path

import psutil

from magnum_capi.sandbox import binaries

MAGNUM_CAPI = Path(sysconfig.get_path("scripts")) / "magnum-capi"


def magnum_capi(*args, env=None):
    return subprocess.run([MAGNUM_CAPI, *args], env=env, capture_output=True, text=True)


def processes_in(folder):
    """Asks the kernel, not the sandbox's records: all its processes work inside its folder."""
    return [
        process
        for process in psutil.process_iter(["cwd"])
        if Path(process.info["cwd"] or "/").is_relative_to(folder)
    ]


@contextlib.contextmanager
def unreachable_proxy():
    """Variables that send every request to a port of ours where nothing listens."""
    for program in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl"):
        binaries.find(program)  # While the real proxy, if any, still applies.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        proxies = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": ""}
        yield proxies | {name.upper(): value for name, value in proxies.items()}
