"""The two ways to see a cluster's objects: directly, and through this process's cache."""

import os
import threading
from collections.abc import Callable

from magnum_capi import conf, kinds
from magnum_capi.kinds import Kind
from magnum_capi.kube.cache import Cache
from magnum_capi.kube.client import management
from magnum_capi.objects import decode, slim
from magnum_capi.objects.observed import Observed, Snapshot, StoredRecord
from magnum_capi.spec import names
from magnum_capi.spec.features import Features

_lock = threading.Lock()
_cache: Cache | None = None
_subscriber: Callable[[str], None] | None = None


def kinds_read() -> tuple[Kind, ...]:
    """What every snapshot holds, in the order of a direct read."""
    return decode.kinds_for(Features.configured(conf.settings()))


def read(namespace: str) -> Snapshot:
    """Asks the API server, once per kind. Also sees objects that have lost their labels."""
    features = Features.configured(conf.settings())
    snapshot = _read(namespace, features)
    while (needed := _needed(snapshot, features)) != features:
        features, snapshot = needed, _read(namespace, needed)
    return snapshot


def _needed(snapshot: Snapshot, known: Features) -> Features:
    """A cluster may still use what the operator has since turned off, or pointed elsewhere."""
    stored = snapshot.get(kinds.CONFIG_MAP, names.RECORD, StoredRecord)
    return stored.features.over(known) if stored and stored.features else known


def _read(namespace: str, features: Features) -> Snapshot:
    client = management()
    found = []
    for kind in decode.kinds_for(features):
        if kind != kinds.NAMESPACE:
            only = kind in decode.METADATA_ONLY
            pages = client.pages(kind, namespace, None, only, slim.page_decoder(kind))
            objects = [obj for page in pages for obj in page["items"] or ()]
        elif itself := client.get(kind, None, namespace):
            objects = [itself]
        else:
            return Snapshot()
        found += [
            seen
            for obj in objects
            if decode.home(kind, obj) == namespace and (seen := decode.decode(kind, obj))
        ]
        if kind == kinds.NAMESPACE and features.management_cluster:
            found += _resource_set_parts(namespace, features.management_cluster)
    return Snapshot(found)


def _resource_set_parts(namespace: str, management_cluster: str) -> list[Observed]:
    name = names.Names(namespace.removeprefix(names.NAMESPACE_PREFIX)).resource_set
    outside = management_cluster.partition("/")[0]
    return [
        seen
        for kind in (kinds.RESOURCE_SET, kinds.CONFIG_MAP)
        if (obj := management().get(kind, outside, name)) and (seen := decode.decode(kind, obj))
    ]


def cached(namespace: str) -> Snapshot | None:
    """None while the cache is off, cold or stale. The same object until something in it changes.

    It lags the server, and by a different time for each kind.
    """
    global _cache
    settings = conf.settings()
    if not settings.watch_cache:
        stop()
        return None
    features = Features.configured(settings)
    client, watched = management(), decode.kinds_for(features)
    with _lock:
        if not _cache or _cache.client is not client or _cache.kinds != watched:
            if _cache:
                _cache.stop()
            _cache = Cache(client, watched, on_change=_announce)
        cache = _cache
    snapshot = cache.snapshot(namespace)
    return snapshot if snapshot is not None and _needed(snapshot, features) == features else None


def subscribe(subscriber: Callable[[str], None]) -> None:
    """It is called with each namespace that changes in the cache, and must not block."""
    global _subscriber
    _subscriber = subscriber


def _announce(namespace: str) -> None:
    if _subscriber:
        _subscriber(namespace)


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
