"""A workload cluster's API: read-only, on loopback, for holders of a certificate from its CAs."""

import contextlib
import json
import select
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from magnum_capi.kinds import Object
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.controllers import pki

IDLE_SECONDS = 60


class WorkloadApi:
    def __init__(self) -> None:
        self.objects: dict[str, Callable[[], Object]] = {}
        """By path. Each is made when it is read, so that a timestamp costs nothing until then."""
        self.fault: str | None = "down"
        self._authorities: tuple[pki.Pair, bytes] | None = None
        self._tls: ssl.SSLContext | None = None
        self._listener: socket.socket | None = None

    def listen(self, port: int | None = None) -> int:
        if not self._listener:
            self._listener = socket.create_server((loopback.HOST, port or loopback.free_port()))
            threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()
        return int(self._listener.getsockname()[1])

    def certify(self, authority: pki.Pair, client_cas: bytes = b"") -> None:
        if (authority, client_cas) == self._authorities:
            return
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(cadata=(client_cas + authority.certificate).decode())
        with tempfile.NamedTemporaryFile() as pem:
            pem.write(b"".join(pki.server(authority)))
            pem.flush()
            tls.load_cert_chain(pem.name)
        self._authorities, self._tls = (authority, client_cas), tls

    def close(self) -> None:
        self.fault = "down"
        if self._listener:
            # Closing alone would leave the thread in accept().
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
            self._listener = None

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=listener.accept(), daemon=True).start()

    def _serve(self, connection: socket.socket, peer: tuple[str, int]) -> None:
        with connection, contextlib.suppress(OSError):
            if self._tls and self.fault not in ("down", "unreachable"):
                connection.settimeout(IDLE_SECONDS)
                with self._tls.wrap_socket(connection, server_side=True) as secured:
                    _Handler(secured, peer, self)


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, connection: socket.socket, peer: tuple[str, int], api: WorkloadApi) -> None:
        self._api = api
        super().__init__(connection, peer, api)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        path = urlsplit(self.path).path.rstrip("/")
        match self._api.fault:
            case "hang":
                select.select([self.connection], [], [], IDLE_SECONDS)
            case "drip" | "flood" as fault:
                self._begin(HTTPStatus.OK)
                while self._api.fault == fault:
                    self.wfile.write(b" " * (1 if fault == "drip" else 65536))
                    time.sleep(1 if fault == "drip" else 0)
            case "redirect" if not path.startswith("/moved"):
                self._begin(HTTPStatus.FOUND, Location=f"/moved{path}")
            case _:
                self._answer(path.removeprefix("/moved"))

    def log_message(self, format: str, *args: object) -> None:
        """Keeps requests off stderr."""

    def _answer(self, path: str) -> None:
        if make := self._api.objects.get(path):
            status, body = HTTPStatus.OK, make()
        else:
            status = HTTPStatus.NOT_FOUND
            failure = {"status": "Failure", "reason": "NotFound", "message": f"{path} not found"}
            body = {"apiVersion": "v1", "kind": "Status", "code": status, **failure}
        content = json.dumps(body).encode()
        self._begin(status, **{"Content-Length": str(len(content))})
        self.wfile.write(content)

    def _begin(self, status: HTTPStatus, **headers: str) -> None:
        self.send_response(status)
        for header, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(header, value)
        self.end_headers()
