"""Hosts of a test's own: network namespaces inside a user namespace, with no way out."""

import contextlib
import shutil
import subprocess

import pytest

ISOLATED = ["unshare", "--map-root-user", "--net", "--mount"]


class Hosts:
    def __init__(self, pid, stack):
        self._enter = ["nsenter", f"--target={pid}", "--user", "--net", "--mount"]
        self._enter.append("--preserve-credentials")
        self._stack = stack

    def add(self, *hosts):
        for host in hosts:
            subprocess.run([*self._enter, "ip", "netns", "add", host], check=True)

    def link(self, one, its_address, other, other_address):
        """On each side, the interface is named after the host at its far end."""
        self.run(one, f"ip link add name {other} type veth peer name {one} netns {other}")
        for host, device, address in ((one, other, its_address), (other, one, other_address)):
            self.run(host, f"ip address add {address} dev {device}; ip link set dev {device} up")

    def run(self, host, script):
        command = self._on(host, "sh", "-ec", script)
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def serve(self, host, *command):
        """Starts a program that prints a line once it is ready, and ends with its input."""
        _start(self._stack, self._on(host, *command))

    def _on(self, host, *command):
        return [*self._enter, "ip", "netns", "exec", host, *command]


@contextlib.contextmanager
def hosts(*programs):
    if missing := [
        each for each in ("unshare", "nsenter", "ip", *programs) if not shutil.which(each)
    ]:
        pytest.skip(f"needs {', '.join(missing)}")
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    with contextlib.ExitStack() as stack:
        holder = _start(stack, [*ISOLATED, "sh", "-ec", "mount -t tmpfs run /run; echo; cat"])
        yield Hosts(holder.pid, stack)


def _start(stack, command):
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert stack.enter_context(process).stdout.readline()
    return process
