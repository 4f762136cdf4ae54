"""A cluster's subnet: a bridge in a network namespace, which is the router and leads nowhere."""

import contextlib
import socket
from collections.abc import Callable
from ipaddress import IPv4Interface, IPv4Network

from magnum_capi.sandbox.guests import host
from magnum_capi.sandbox.real.network import Address, PrivateNetwork

# The node image's /etc/nftables.conf sends what goes to the first to the second.
FLOATING_IP, ROUTER = "127.64.0.1", "192.0.2.1"


class Subnet(PrivateNetwork):
    def __init__(self, cidr: str) -> None:
        super().__init__()
        self._cidr, self._ports = IPv4Network(cidr), 0
        self._doors: list[socket.socket] = []
        self._ip("link add subnet address fa:16:3e:00:00:00 up type bridge")
        self._ip(f"address add {self._cidr[1]}/{self._cidr.prefixlen} dev subnet")
        self._ip(f"address add {ROUTER} dev lo")
        host.run(*self.command("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"))

    def add_port(self) -> tuple[str, IPv4Interface]:
        """A tap device, and the address for the guest behind it."""
        self._ports += 1
        tap = f"port{self._ports}"
        self._ip(f"tuntap add {tap} mode tap")
        self._ip(f"link set {tap} master subnet up")
        return tap, IPv4Interface((self._cidr[self._ports + 1], self._cidr.prefixlen))

    def route(self, cidr: str, gateway: str) -> None:
        self._ip(f"route replace {cidr} via {gateway}")

    def balance(self, port: int, member: Callable[[], Address]) -> None:
        """Stands in for a load balancer, which both the host and the guests reach."""
        self._doors += [
            self.forward((FLOATING_IP, port), member, from_inside=False),
            self.forward((ROUTER, port), member, from_inside=True),
        ]

    def serve(self, *ports: int) -> None:
        """Shows the sandbox's own servers with these ports on the router."""
        self._doors += [self.let_out(port, inside=ROUTER) for port in ports]

    def close(self) -> None:
        for door in self._doors:
            with contextlib.suppress(OSError):
                door.shutdown(socket.SHUT_RDWR)
        super().close()

    def _ip(self, arguments: str) -> None:
        host.run(*self.command("ip", *arguments.split()))
