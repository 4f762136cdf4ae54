"""HTTP to the management cluster: one pool, time limits, retries and renewed credentials."""

import contextlib
import json
import threading
from collections.abc import Callable, Generator, Iterator
from http.client import HTTPException
from typing import Any

import msgspec
import urllib3

from magnum_capi import logs, retries
from magnum_capi.errors import Misconfigured
from magnum_capi.kinds import Object
from magnum_capi.kube import failures, kubeconfig
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.kube.cutoff import Cutoff
from magnum_capi.kube.failures import Call

LOG = logs.logger(__name__)

Decoder = Callable[[bytes], Any]
JSON = "application/json"
# Magnum starts a thread per cluster at each tick. They queue here, not at the API server.
REQUESTS_AT_ONCE = 32

_FAULTS = (urllib3.exceptions.HTTPError, HTTPException, OSError)


class Transport:
    def __init__(self, path: str | None, timeout: float, clock: ProcessClock) -> None:
        self.timeout = timeout
        self._path, self._clock = path, clock
        self._endpoint: kubeconfig.Endpoint | None = None
        self._complaint = ""
        self._loading = threading.Lock()
        self._turns = threading.BoundedSemaphore(REQUESTS_AT_ONCE)

    def send(
        self,
        call: Call,
        method: str,
        body: Object | None = None,
        accept: str = JSON,
        decode: Decoder = msgspec.json.decode,
    ) -> Object:
        return retries.retried(
            lambda: self._send_once(call, method, body, accept, decode), within=2 * self.timeout
        )

    def stream(
        self, call: Call, accept: str, silence: float, cutoff: Cutoff
    ) -> Generator[Object, None, None]:
        """Yields an empty object once the server has accepted, then each line of its answer."""
        timeout = urllib3.Timeout(connect=self.timeout, read=silence)
        with self._translated(call, cutoff), cutoff.armed():
            # Polls wait for a watch that is being opened.
            with cutoff.within(self.timeout):
                response = self._open(call, "GET", None, accept, timeout)
            try:
                yield {}
                rest = b""
                for chunk in response.stream(2**16):
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from map(msgspec.json.decode, filter(None, lines))
            finally:
                response.close()
                response.release_conn()

    def endpoint(self) -> kubeconfig.Endpoint:
        with self._loading:
            if not self._endpoint:
                self._endpoint = kubeconfig.load(self._path)
            elif self._endpoint.is_outdated():
                try:
                    old, self._endpoint = self._endpoint, kubeconfig.load(self._path)
                    old.pool.clear()
                except Misconfigured as error:
                    # It may be half written.
                    if error.operator_text != self._complaint:
                        LOG.warning("Keeping the former credentials. %s", error.operator_text)
                    self._complaint = error.operator_text
            return self._endpoint

    def _send_once(
        self, call: Call, method: str, body: Object | None, accept: str, decode: Decoder
    ) -> Object:
        self.endpoint()  # The first load imports a large library: keep that off the clock.
        if not self._turns.acquire(timeout=self.timeout):
            raise failures.unreachable(call, f"{REQUESTS_AT_ONCE} earlier requests are waiting")
        cutoff = Cutoff()
        try:
            with self._translated(call, cutoff):
                with cutoff.armed(self.timeout):
                    response = self._open(call, method, body, accept, urllib3.Timeout(self.timeout))
                    data = response.data
                return dict(decode(data))
        finally:
            self._turns.release()

    def _open(
        self, call: Call, method: str, body: Object | None, accept: str, timeout: urllib3.Timeout
    ) -> Any:
        headers = {"Accept": accept, "User-Agent": "magnum-capi"}
        if call.verb == "list":
            # The server sends a page in small chunks, which cost more to read than to unpack.
            headers["Accept-Encoding"] = "gzip"
        if body is not None:
            headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else JSON
        endpoint, asked_at = self.endpoint(), self._clock.monotonic()
        response = endpoint.pool.urlopen(
            method,
            endpoint.server + call.path,
            body=None if body is None else json.dumps(body).encode(),
            headers=headers | endpoint.headers,
            timeout=timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        if response.status < 300:
            self._clock.hear(response.headers.get("Date", ""), asked_at)
            return response
        retry_after = response.headers.get("Retry-After", "")
        error = failures.error_for(call, response.status, response.data, retry_after)
        if response.status == 401 and self.endpoint() is not endpoint:
            raise failures.unreachable(call, "the credentials were renewed meanwhile")
        raise error

    @contextlib.contextmanager
    def _translated(self, call: Call, cutoff: Cutoff) -> Iterator[None]:
        try:
            yield
        except (*_FAULTS, ValueError, TypeError) as error:
            if cutoff.reached:
                cause = f"no whole answer within {self.timeout} seconds"
            else:
                cause = str(error) if isinstance(error, _FAULTS) else "not a JSON object"
            # Not chained: a decoding error carries the answer, which may be a Secret.
            raise failures.unreachable(call, cause) from None
