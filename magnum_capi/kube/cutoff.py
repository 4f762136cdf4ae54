"""A limit on a whole HTTP exchange. A socket's timeout starts again with each byte that arrives."""

import contextlib
import os
import socket
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from urllib3 import connection, connectionpool

_current: ContextVar["Cutoff | None"] = ContextVar("cutoff", default=None)


class Cutoff:
    """Breaks the connection that one thread has from one of ``POOLS``, from another thread."""

    def __init__(self) -> None:
        self.reached = False
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    @contextlib.contextmanager
    def armed(self, seconds: float | None = None) -> Iterator[None]:
        """Covers the requests made inside. With ``seconds``, cuts them off after that long."""
        token = _current.set(self)
        try:
            with self.within(seconds, final=True) if seconds else contextlib.nullcontext():
                yield
        finally:
            _current.reset(token)
            self.cover(None)

    @contextlib.contextmanager
    def within(self, seconds: float, *, final: bool = False) -> Iterator[None]:
        """Limits one step of an armed exchange. Unless ``final``, later ones are left alone."""
        timer = threading.Timer(seconds, self.cut, [final])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def cut(self, final: bool = True) -> None:
        with self._lock:
            self.reached |= final
            self._shut()

    def cover(self, sock: socket.socket | None) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
            # A duplicate: TLS takes the original over, and its number is reused once it closes.
            self._socket = sock and socket.socket(fileno=os.dup(sock.fileno()))
            if self.reached:
                self._shut()

    def _shut(self) -> None:
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


class _Connection(connection.HTTPConnection):
    def _new_conn(self) -> socket.socket:
        sock = super()._new_conn()
        if cutoff := _current.get():
            cutoff.cover(sock)
        return sock

    def putrequest(self, *args: Any, **kwargs: Any) -> None:
        if self.sock and (cutoff := _current.get()):
            cutoff.cover(self.sock)
        super().putrequest(*args, **kwargs)


class _TLSConnection(_Connection, connection.HTTPSConnection):
    pass


class _Pool(connectionpool.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TLSPool(connectionpool.HTTPSConnectionPool):
    ConnectionCls = _TLSConnection


# For a urllib3 PoolManager's ``pool_classes_by_scheme``.
POOLS = {"http": _Pool, "https": _TLSPool}
