"""Ports and HTTP on the loopback interface."""

import itertools
import random
import socket

import requests

from magnum_capi.sandbox.errors import SandboxError

HOST = "127.0.0.1"
# Below the kernel's ephemeral range, so that no outgoing connection takes the port of a server
# that is still starting, or restarting.
PORTS = range(10240, 32768)
_candidates = itertools.cycle(random.SystemRandom().sample(PORTS, len(PORTS)))


class HttpError(SandboxError):
    def __init__(self, response: requests.Response) -> None:
        request = response.request
        super().__init__(
            f"{request.method} {request.path_url}: {response.status_code} {response.text[:2000]}"
        )
        self.status = response.status_code


def free_port() -> int:
    """Never the same twice in a row of calls: their servers may not have started yet."""
    while True:
        port = next(_candidates)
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


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def answers(url: str) -> bool:
    try:
        with session() as direct:
            return direct.get(url, timeout=30).ok
    except requests.RequestException:
        return False
