"""An HTTP proxy that stands before a real server and fails to order."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from magnum_capi.sandbox.loopback import HOST

DOWN, SLOW = "down", "slow"
MESSAGE = "Said by the front"
_OWN_HEADERS = ("connection", "content-length", "transfer-encoding")


@dataclass
class Fault:
    answer: int | str
    match: str
    struck: list = field(default_factory=list)
    lifted: threading.Event = field(default_factory=threading.Event)


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, url, ca_file=None):
        super().__init__((HOST, 0), _Handler)
        self._target = urlsplit(url)
        self._tls = ca_file and ssl.create_default_context(cafile=ca_file)
        self._faults, self._open = [], {}
        self.url = f"http://{HOST}:{self.server_port}{self._target.path}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    @contextlib.contextmanager
    def failing(self, answer, match=""):
        """``answer`` is a status, DOWN or SLOW. ``match`` is searched for in "GET /path?query"."""
        fault = Fault(answer, match)
        self._faults.append(fault)
        self.cut(match)
        try:
            yield fault
        finally:
            self._faults.remove(fault)
            fault.lifted.set()

    def cut(self, match=""):
        """Breaks the answers under way, such as watches."""
        for sock, line in list(self._open.items()):
            if re.search(match, line):
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)

    def server_close(self):
        self.shutdown()
        self.cut()
        super().server_close()

    def fault_for(self, line):
        return next((each for each in self._faults[::-1] if re.search(each.match, line)), None)

    @contextlib.contextmanager
    def connected(self, near, line):
        if self._tls:
            far = http.client.HTTPSConnection(HOST, self._target.port, context=self._tls)
        else:
            far = http.client.HTTPConnection(HOST, self._target.port)
        self._open[near] = line
        try:
            yield far
        finally:
            del self._open[near]
            far.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        line = f"{self.command} {self.path}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            self.server.connected(self.connection, line) as far,
        ):
            if fault := self.server.fault_for(line):
                self._strike(fault, line)
                return
            far.request(self.command, self.path, body, dict(self.headers))
            answer = far.getresponse()
            self._answer(answer.status, answer.getheaders(), iter(answer.read1, b""))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _strike(self, fault, line):
        fault.struck.append(line)
        if fault.answer == SLOW:
            fault.lifted.wait()
        elif fault.answer != DOWN:
            # Kubernetes' clients read the one, and Keystone's the other.
            error = {"code": fault.answer, "message": MESSAGE}
            body = json.dumps({**error, "error": error}).encode()
            self._answer(fault.answer, [("Content-Type", "application/json")], [body])

    def _answer(self, status, headers, chunks):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _OWN_HEADERS:
                self.send_header(name, value)
        self.send_header("Connection", "close")
        if status == 204:
            self.end_headers()
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
