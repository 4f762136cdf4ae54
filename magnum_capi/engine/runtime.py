"""All that lasts in a process. Magnum builds a new driver object for every call."""

import atexit
import contextlib
import math
import os
import random
import threading
from collections.abc import Callable, Iterator

import cachetools

from magnum_capi import conf
from magnum_capi.engine.memory import Memory
from magnum_capi.engine.queue import Queue
from magnum_capi.kube import reader
from magnum_capi.kube.cache import Cache
from magnum_capi.kube.client import Client
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.kube.store import shared_key
from magnum_capi.kube.workload import Workload
from magnum_capi.objects.observed import Snapshot
from magnum_capi.plan.view import Trigger
from magnum_capi.spec.names import NAMESPACE_PREFIX, Location

# Seconds from a change to its pass. Every conductor sees each change, and each draws its own delay,
# so the first does the work and the others find it done. Two that do meet are safe, as polls are.
DELAY = (0.1, 1.1)
# Seconds for which a running poll keeps others of its kind away. Of two health polls at once, the
# older could end last, and Magnum would save its verdict.
PATIENCE = 60
# Another conductor may finish a delete, and then nothing here is told of it.
FORGOTTEN_AFTER = 86400


class Crowded(Exception):
    """Earlier polls are still doing the same work."""


class Runtime:
    # Magnum starts a thread at each tick, whatever still runs. The last place is kept for when
    # the first poll hangs, since two at once do the same reads and then conflict.
    polls_at_once: float = 2
    # Seconds without a pass that got through, after which a cluster has been unseen.
    longest_gap: float = 300

    def __init__(self, clock: ProcessClock | None = None) -> None:
        self.clock = clock or ProcessClock()
        self.started = self.clock.monotonic()
        self._lock = threading.RLock()
        self._client: Client | None = None
        self._cache: Cache | None = None
        self._queue: Queue | None = None
        self._memories = cachetools.TTLCache[str, Memory](
            math.inf, FORGOTTEN_AFTER, self.clock.monotonic
        )
        # The UUIDs of adopted clusters, by the cache's key for their objects.
        self._adopted = cachetools.TTLCache[str, str](
            math.inf, FORGOTTEN_AFTER, self.clock.monotonic
        )

    def management(self) -> Client:
        settings = conf.settings()
        options = (settings.kubeconfig, settings.kube_timeout)
        with self._lock:
            if not self._client or self._client.options != options:
                self._client = Client(*options, self.clock)
            return self._client

    def cached(self, home: str) -> Snapshot | None:
        """None while the cache is off, cold or stale. The same object until something changes.

        It lags the server, and by a different time for each kind.
        """
        snapshot = self.from_cache(home)
        if snapshot is None or not reader.is_whole(snapshot):
            return None
        if not (adopted := snapshot.features.adopted):
            return snapshot
        key, memory = shared_key(adopted.namespace, adopted.cluster), self.memory(adopted.uuid)
        with self._lock:
            self._adopted[key] = adopted.uuid
        if (shared := self.from_cache(key)) is None:
            return None
        if not (joined := memory.joined) or joined[:2] != (snapshot, shared):
            joined = memory.joined = snapshot, shared, Snapshot([*shared, *snapshot])
        return joined[2]

    def from_cache(self, key: str) -> Snapshot | None:
        if not conf.settings().watch_cache:
            self.stop()
            return None
        client, watched = self.management(), reader.kinds_read()
        with self._lock:
            if not self._cache or self._cache.client is not client or self._cache.kinds != watched:
                if self._cache:
                    self._cache.stop()
                self._cache = Cache(client, watched, on_change=self._changed)
            cache = self._cache
        return cache.snapshot(key)

    def serve(self, work: Callable[[str], bool]) -> None:
        """Has workers run ``work`` for each cluster that changes in the cache."""
        settings = conf.settings()
        workers = settings.watch_workers if settings.watch_cache else 0
        with self._lock:
            if workers != (self._queue.workers if self._queue else 0):
                if self._queue:
                    self._queue.stop()
                self._queue = Queue(work, workers) if workers else None

    def wake(self, uuid: str, seconds: float) -> None:
        if (queue := self._queue) and seconds < math.inf:
            queue.add(uuid, seconds + random.uniform(*DELAY))

    def stop(self) -> None:
        """Ends the threads. The next use starts new ones."""
        with self._lock:
            for running in (self._cache, self._queue):
                if running:
                    running.stop()
            self._cache = self._queue = None

    def memory(self, uuid: str) -> Memory:
        with self._lock:
            memory = self._memories[uuid] = self._memories.get(uuid) or Memory()
        return memory

    def workload(self, names: Location) -> Workload:
        memory = self.memory(names.uuid)
        memory.workload = memory.workload or Workload(names, self.management, self.clock)
        return memory.workload

    def forget(self, uuid: str) -> None:
        with self._lock:
            self._memories.pop(uuid, None)

    def note_seen(self, uuid: str) -> float:
        """Gives the seconds for which the cluster has been followed without a break."""
        memory, now = self.memory(uuid), self.clock.monotonic()
        if now - memory.last_seen >= self.longest_gap:
            memory.first_seen = now
        memory.last_seen = now
        return now - memory.first_seen

    def note_break(self, uuid: str) -> None:
        self.memory(uuid).last_seen = -math.inf

    @contextlib.contextmanager
    def polling(self, uuid: str, trigger: Trigger) -> Iterator[None]:
        now = self.clock.monotonic()
        with self._lock:
            starts = self.memory(uuid).polls.setdefault(trigger, [])
            seems_hung = bool(starts) and now - starts[0] >= PATIENCE
            if len(starts) >= self.polls_at_once - (not seems_hung):
                raise Crowded
            starts.append(now)
        try:
            yield
        finally:
            with self._lock:
                starts.remove(now)

    def _changed(self, namespace: str) -> None:
        with self._lock:
            uuid = self._adopted.get(namespace) or namespace.removeprefix(NAMESPACE_PREFIX)
        if "/" not in uuid:
            self.wake(uuid, 0)


_current = Runtime()


def current() -> Runtime:
    return _current


def install(runtime: Runtime) -> Runtime:
    """Makes it this process's runtime, and gives the one before."""
    global _current
    before, _current = _current, runtime
    return before


def management() -> Client:
    return _current.management()


# Without ``stop``: the connections are the parent's, and the threads that held locks are gone.
os.register_at_fork(after_in_child=lambda: install(Runtime()))
atexit.register(lambda: _current.stop())
