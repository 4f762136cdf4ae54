"""Ports and HTTP on the loopback interface."""

import random
import socket

import requests

from magnum_capi.sandbox.processes import SandboxError

HOST = "127.0.0.1"
# Below the kernel's ephemeral range, so that no outgoing connection takes the port of a server
# that is still starting, or restarting.
PORTS = range(10240, 32768)


class HttpError(SandboxError):
    def __init__(self, response: requests.Response) -> None:
        request = response.request
        super().__init__(
            f"{request.method} {request.path_url}: {response.status_code} {response.text[:2000]}"
        )
        self.status = response.status_code


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(PORTS)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port


def session() -> requests.Session:
    """A session that the environment's proxies, CA bundles and netrc do not affect."""
    direct = requests.Session()
    direct.trust_env = False
    return direct


def answers(url: str) -> bool:
    try:
        with session() as direct:
            return direct.get(url, timeout=30).ok
    except requests.RequestException:
        return False
