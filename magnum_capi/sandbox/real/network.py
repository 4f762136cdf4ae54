"""A private network for programs that listen on every address, with a door for each named port.

A socket stays in the network namespace that it was made in, whoever holds it. So one small
process sits inside and hands out sockets, and the doors are relays in the process outside.
"""

import contextlib
import fcntl
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.loopback import HOST

Address = tuple[str, int]

SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


class PrivateNetwork:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._channel, theirs = socket.socketpair()
        with theirs:
            unshare = ["unshare", "--user", "--map-root-user", "--net"]
            self._keeper = subprocess.Popen(
                [*unshare, sys.executable, "-m", __name__], stdin=theirs.fileno()
            )
        try:
            self._inner_socket().close()
        except SandboxError:
            self.close()
            raise

    def close(self) -> None:
        self._channel.close()
        self._keeper.wait()

    def command(self, *argv: str | Path) -> list[str | Path]:
        """The command that runs this one inside."""
        target = f"--target={self._keeper.pid}"
        return ["nsenter", target, "--user", "--net", "--preserve-credentials", *argv]

    def let_in(self, port: int) -> socket.socket:
        """From outside to a server inside, until the returned socket is shut down."""
        return self.forward((HOST, port), lambda: (HOST, port), from_inside=False)

    def forward(
        self, address: Address, target: Callable[[], Address], *, from_inside: bool
    ) -> socket.socket:
        """To whichever server inside ``target`` names for each connection."""
        door = self._inner_socket() if from_inside else socket.socket()
        return _open_door(address, door, self._inner_socket, target)

    def let_out(self, port: int, host: str = HOST, inside: str | None = None) -> socket.socket:
        """``host`` is a loopback address, and the same on both sides unless ``inside`` is given."""
        door = self._inner_socket()
        return _open_door((inside or host, port), door, socket.socket, lambda: (host, port))

    def _inner_socket(self) -> socket.socket:
        descriptors: list[int] = []
        with self._lock, contextlib.suppress(OSError):
            self._channel.sendall(b"?")
            descriptors = socket.recv_fds(self._channel, 1, 1)[1]
        if not descriptors:
            raise SandboxError("No private network: `unshare --user --net` must be allowed.")
        return socket.socket(fileno=descriptors[0])


def _open_door(
    address: Address,
    door: socket.socket,
    far: Callable[[], socket.socket],
    target: Callable[[], Address],
) -> socket.socket:
    def admit() -> None:
        with door, contextlib.suppress(OSError):
            while True:
                _in_thread(_relay, door.accept()[0], far(), target)

    door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    door.bind(address)
    door.listen()
    _in_thread(admit)
    return door


def _relay(near: socket.socket, far: socket.socket, target: Callable[[], Address]) -> None:
    with near, far, contextlib.suppress(OSError):
        far.connect(target())
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = _in_thread(_copy, far, near)
        _copy(near, far)
        back.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _in_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _keep() -> None:
    """Runs inside, for as long as the process outside does."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    channel = socket.socket(fileno=sys.stdin.fileno())
    while channel.recv(1):
        with socket.socket() as fresh:
            socket.send_fds(channel, [b"!"], [fresh.fileno()])


if __name__ == "__main__":
    _keep()
