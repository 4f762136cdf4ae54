"""The two ways to see a cluster's objects: directly, and through this process's cache."""

import os
import threading

from magnum_capi import conf, kinds
from magnum_capi.kinds import Kind
from magnum_capi.kube.cache import Cache
from magnum_capi.kube.client import management
from magnum_capi.status import observe
from magnum_capi.status.observed import Snapshot

_lock = threading.Lock()
_cache: Cache | None = None


def kinds_read() -> tuple[Kind, ...]:
    """What a snapshot holds, in the order of a direct read."""
    return observe.KINDS


def read(namespace: str) -> Snapshot:
    """Asks the API server, once per kind. Also sees objects that have lost their labels."""
    client = management()
    found = []
    for kind in kinds_read():
        if kind != kinds.NAMESPACE:
            objects = client.list(kind, namespace, metadata_only=kind in observe.METADATA_ONLY)
        elif itself := client.get(kind, None, namespace):
            objects = [itself]
        else:
            return Snapshot()
        found += [seen for obj in objects if (seen := observe.observe(kind, obj))]
    return Snapshot(found)


def cached(namespace: str) -> Snapshot | None:
    """None while the cache is off, cold or stale. The same object until something in it changes.

    It lags the server, and by a different time for each kind.
    """
    global _cache
    if not conf.settings().watch_cache:
        stop()
        return None
    client, watched = management(), kinds_read()
    with _lock:
        if not _cache or _cache.client is not client or _cache.kinds != watched:
            if _cache:
                _cache.stop()
            _cache = Cache(client, watched)
        cache = _cache
    return cache.snapshot(namespace)


def stop() -> None:
    """Ends the cache's watches. The next use starts a new one."""
    global _cache
    with _lock:
        if _cache:
            _cache.stop()
        _cache = None


def _after_fork() -> None:
    """Without ``stop``, which would break the parent's connections."""
    global _lock, _cache
    _lock, _cache = threading.Lock(), None


os.register_at_fork(after_in_child=_after_fork)
