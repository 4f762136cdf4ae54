"""A list-and-watch cache of every cluster's objects, which knows when it cannot be trusted."""

import collections
import contextlib
import enum
import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from magnum_capi import kinds, logs
from magnum_capi.errors import DriverError
from magnum_capi.kinds import Kind, Object
from magnum_capi.kube import failures
from magnum_capi.kube.client import Client
from magnum_capi.kube.cutoff import Cutoff
from magnum_capi.kube.store import Store
from magnum_capi.objects import slim
from magnum_capi.objects.decode import METADATA_ONLY
from magnum_capi.objects.observed import Snapshot
from magnum_capi.retries import Transient
from magnum_capi.spec import names

LOG = logs.logger(__name__)

# The server ends each watch after about this long. That is the only sure sign of life on a quiet
# one, so this also bounds how long a connection that died in silence goes unnoticed.
WATCH_SECONDS = 60
FILL_WAIT = 45
MAX_PAUSE = 10
# Enough to decode one page while the server prepares another. Each more costs a page of memory.
LISTS_AT_ONCE = 2


class _State(enum.Enum):
    FILLING = enum.auto()
    LIVE = enum.auto()
    FAILED = enum.auto()


class Cache:
    """Runs one thread per kind, from its creation until ``stop``."""

    def __init__(
        self,
        client: Client,
        watched: Sequence[Kind],
        watch_seconds: int = WATCH_SECONDS,
        fill_wait: float = FILL_WAIT,
        on_change: Callable[[str], None] = lambda namespace: None,
    ) -> None:
        """``on_change`` hears of each namespace that changes after its kind's first list."""
        self._on_change, self._listed = on_change, set[Kind]()
        self.client = client
        self.kinds = watched
        self._watch_seconds = watch_seconds
        self._fill_wait = fill_wait
        self._store = Store()
        self._pid = os.getpid()
        self._stopped = threading.Event()
        self._listing = threading.Semaphore(LISTS_AT_ONCE)
        self._changed = threading.Condition()
        self._states = dict.fromkeys(watched, _State.FILLING)
        self._state = _State.FILLING
        self._cutoffs = {kind: Cutoff() for kind in watched}
        unlisted = collections.deque(watched)
        for _ in range(LISTS_AT_ONCE):
            _start("list", self._fill, unlisted)

    def snapshot(self, namespace: str) -> Snapshot | None:
        """Waits for a fill that is under way, since a direct read for each poll costs far more."""
        if self._state is _State.FILLING:
            with self._changed:
                self._changed.wait_for(lambda: self._state is not _State.FILLING, self._fill_wait)
        return self._store.get(namespace) if self._state is _State.LIVE else None

    def stop(self) -> None:
        self._stopped.set()
        for kind, cutoff in self._cutoffs.items():
            cutoff.cut()
            self._report(kind, _State.FAILED)

    def _is_over(self) -> bool:
        # Green threads live on in a forked child.
        return os.getpid() != self._pid or self._stopped.is_set()

    def _fill(self, unlisted: collections.deque[Kind]) -> None:
        """On a few threads, since each thread keeps the memory that its largest page took."""
        with contextlib.suppress(IndexError):
            while not self._is_over():
                kind, listed = unlisted.popleft(), None
                # After a failure, the kinds' own threads try again, and say why.
                if self._state is not _State.FAILED:
                    try:
                        listed = self.client.server, self._list(kind)
                    except Exception:
                        self._report(kind, _State.FAILED)
                _start(f"watch-{kind.plural}", self._follow, kind, listed)

    def _follow(self, kind: Kind, listed: tuple[str, str] | None) -> None:
        """``listed`` holds the server and the version of a list that has just been made."""
        setbacks, complaint = 0, ""
        while not self._is_over():
            began = time.monotonic()
            try:
                start, listed = listed or (self.client.server, self._list(kind)), None
                self._keep_watching(kind, *start)
            except Exception as error:  # Whatever it is, this thread must go on.
                if self._is_over():
                    return
                if time.monotonic() - began > MAX_PAUSE and self._states[kind] is _State.FILLING:
                    setbacks, complaint = 0, ""
                setbacks += 1
                if setbacks == 1 and isinstance(error, failures.Expired):
                    continue
                self._report(kind, _State.FAILED)
                text = error.operator_text if isinstance(error, DriverError) else repr(error)
                if text != complaint:
                    LOG.warning("Polls read directly until %s is watched. %s", kind.name, text)
                complaint = text
                self._stopped.wait(
                    random.uniform(0.5, 1) * min(2 ** min(setbacks, 9) / 4, MAX_PAUSE)
                )

    def _keep_watching(self, kind: Kind, server: str, version: str) -> None:
        hasty = 0
        while not self._is_over() and self.client.server == server:
            began = time.monotonic()
            try:
                version = self._watch(kind, version)
            finally:
                if self._states[kind] is _State.LIVE:
                    self._report(kind, _State.FILLING)
            hasty = hasty + 1 if time.monotonic() - began < 0.5 else 0
            if hasty > 2:
                raise failures.unreachable(_watch_of(kind), "each watch ends at once")

    def _list(self, kind: Kind) -> str:
        version = ""

        def objects() -> Iterator[Object]:
            nonlocal version
            pages = self.client.pages(
                kind, None, selector(kind), kind in METADATA_ONLY, slim.page_decoder(kind)
            )
            for page in pages:
                if self._states[kind] is _State.FAILED:
                    self._report(kind, _State.FILLING)
                version = page["metadata"]["resourceVersion"]
                yield from page.pop("items") or ()

        with self._listing:
            changed = self._store.replace(kind, objects())
        self._announce(changed if kind in self._listed else ())
        self._listed.add(kind)
        return version

    def _watch(self, kind: Kind, version: str) -> str:
        """Returns the version from which to go on."""
        seconds = max(1, round(self._watch_seconds * random.uniform(0.75, 1)))
        events = self.client.watch(
            kind, selector(kind), kind in METADATA_ONLY, version, seconds, self._cutoffs[kind]
        )
        heard = 0.0
        try:
            for event in events:
                heard = time.monotonic()
                if self._is_over():
                    break
                if not event:
                    self._report(kind, _State.LIVE)
                    continue
                obj = event["object"]
                if event["type"] == "ERROR":
                    code = obj.get("code", 500)
                    heard = 0
                    raise failures.error_for(_watch_of(kind), code, json.dumps(obj).encode())
                if event["type"] != "BOOKMARK":
                    self._announce(self._store.apply(kind, obj, gone=event["type"] == "DELETED"))
                version = obj["metadata"]["resourceVersion"]
        except Transient:
            # A watch that was dropped can go on where it was. One that was refused, or that fell
            # silent, means an outage.
            if not heard or time.monotonic() - heard > seconds:
                raise
        finally:
            events.close()
        return version

    def _announce(self, namespaces: Iterable[str]) -> None:
        for namespace in namespaces:
            self._on_change(namespace)

    def _report(self, kind: Kind, state: _State) -> None:
        with self._changed:
            self._states[kind] = _State.FAILED if self._stopped.is_set() else state
            worst = (_State.FAILED, _State.FILLING, _State.LIVE)
            self._state = next(each for each in worst if each in self._states.values())
            if self._state is not _State.FILLING:
                self._changed.notify_all()


def _start(name: str, work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name=f"magnum-capi-{name}", daemon=True).start()


def _watch_of(kind: Kind) -> failures.Call:
    return failures.Call("watch", "", kind)


def selector(kind: Kind) -> str:
    # Cluster API makes the kubeconfig Secret, and CAPO the servers. They lack the driver's label.
    theirs = kind in (kinds.SECRET, kinds.OPENSTACK_SERVER)
    return names.CLUSTER_NAME_LABEL if theirs else names.CLUSTER_UUID_LABEL
