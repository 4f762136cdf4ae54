"""The network in which the sandbox runs upstream's programs."""

import shutil
import socket
import subprocess
import sys

import pytest

from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.real.network import PrivateNetwork

GREET = "import socket, sys; socket.create_connection((sys.argv[1], sys.argv[2])).sendall(b'hi')"


@pytest.fixture
def network():
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs unshare and nsenter")
    try:
        private = PrivateNetwork()
    except SandboxError as error:
        pytest.skip(str(error))
    yield private
    private.close()


def test_a_program_inside_reaches_a_port_only_through_its_door(network):
    with socket.create_server((HOST, 0)) as server:
        server.settimeout(60)
        port = server.getsockname()[1]
        command = network.command(sys.executable, "-c", GREET, HOST, str(port))
        assert b"ConnectionRefusedError" in subprocess.run(command, capture_output=True).stderr

        door = network.let_out(port)
        subprocess.run(command, check=True)
        with server.accept()[0] as connection:
            assert connection.recv(2) == b"hi"
        door.shutdown(socket.SHUT_RDWR)
