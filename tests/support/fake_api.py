"""A TLS server on loopback that misbehaves to order, and a relay that breaks connections."""

import base64
import contextlib
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from magnum_capi.sandbox import pki
from magnum_capi.sandbox.loopback import HOST


def reply(code, body=b"", **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def answer(handler):
        handler.send_response(code)
        for name, value in {"Content-Length": len(data), **headers}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(data)

    return answer


def hang(handler):
    handler.server.closing.wait()


def endless(opening, piece=b"x", pause=0.05):
    def answer(handler):
        handler.wfile.write(opening)
        while not handler.server.closing.wait(pause):
            handler.wfile.write(piece)

    return answer


DRIP_HEADERS = endless(b"HTTP/1.1 200 OK\r\nX-Slow: ")
DRIP_BODY = endless(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")


def encoded(data):
    return base64.b64encode(data).decode()


def kubeconfig(cluster, user):
    return {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.certificate = self.connection.getpeercert()
        self.server.requests.append(self)
        self.server.paths.append(self.path)
        answers = self.server.answers
        (answers.pop(0) if len(answers) > 1 else answers[0])(self)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *args):
        pass


class FakeAPI(ThreadingHTTPServer):
    """Gives ``answers`` in turn, and the last one for ever."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__((HOST, 0), _Handler)
        pki.write(folder)
        self.folder = folder
        self.url = f"https://{HOST}:{self.server_port}"
        self.answers, self.requests, self.paths = [reply(200, {})], [], []
        self.closing = threading.Event()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(folder / "server.crt", folder / "server.key")
        self._tls.load_verify_locations(folder / "ca.crt")
        self._tls.verify_mode = ssl.CERT_OPTIONAL
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def cluster(self):
        return {"server": self.url, "certificate-authority-data": self._data("ca.crt")}

    def user(self):
        return {
            "client-certificate-data": self._data("server.crt"),
            "client-key-data": self._data("server.key"),
        }

    def finish_request(self, request, address):
        with contextlib.suppress(OSError), self._tls.wrap_socket(request, server_side=True) as tls:
            super().finish_request(tls, address)

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()

    def _data(self, name):
        return encoded((self.folder / name).read_bytes())


class Relay:
    """Passes TCP on to a server, while ``flowing`` is set."""

    def __init__(self, url):
        self._target = (HOST, urlsplit(url).port)
        self._listener = socket.create_server((HOST, 0), backlog=128)
        self.url = f"https://{HOST}:{self._listener.getsockname()[1]}"
        self.flowing = threading.Event()
        self.flowing.set()
        self._open = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def drop(self):
        for sock in list(self._open):
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop()
        self.flowing.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._carry, args=[near], daemon=True).start()

    def _carry(self, near):
        self._open.add(near)
        self.flowing.wait()
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            other = {near: far, far: near}
            for sock in other:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                self.flowing.wait()
                other[source].sendall(data)
        self._open.discard(near)
