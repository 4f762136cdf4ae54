"""The cache's memory: one snapshot per namespace, replaced only when something in it changes."""

import re
import threading
from collections.abc import Iterable
from sys import intern

from magnum_capi import logs
from magnum_capi.kinds import Kind, Object
from magnum_capi.objects.decode import decode, home
from magnum_capi.objects.observed import Observed, Snapshot
from magnum_capi.spec.names import CLUSTER_NAME_LABEL, NAMESPACE_PREFIX

LOG = logs.logger(__name__)

EMPTY = Snapshot()
_HOME = re.compile(NAMESPACE_PREFIX + "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Malformed(Observed):
    """Stands for an object that ``decode`` cannot read, so that it spoils one cluster only."""

    __slots__ = ()


class Store:
    def __init__(self) -> None:
        self._snapshots: dict[str, Snapshot] = {}
        self._spoiled: set[str] = set()
        self._writing = threading.Lock()

    def get(self, namespace: str) -> Snapshot | None:
        snapshot = self._snapshots.get(namespace, EMPTY)
        return None if namespace in self._spoiled else snapshot

    def apply(self, kind: Kind, obj: Object, gone: bool) -> list[str]:
        """Gives the namespaces in which this has changed something, as ``replace`` does."""
        if not (namespace := _namespace(kind, obj)):
            return []
        name, seen = intern(obj["metadata"]["name"]), None if gone else _decode(kind, obj)
        with self._writing:
            snapshot = self._snapshots.get(namespace, EMPTY)
            if snapshot.find(kind, name) == seen:
                return []
            self._put(namespace, snapshot.changed(kind.name, name, seen), [seen])
        return [namespace]

    def replace(self, kind: Kind, objects: Iterable[Object]) -> list[str]:
        """These are now all the objects of the kind."""
        listed: dict[str, dict[str, Observed]] = {}
        for obj in objects:
            if (namespace := _namespace(kind, obj)) and (seen := _decode(kind, obj)):
                listed.setdefault(namespace, {})[seen.name] = seen
        changed = []
        with self._writing:
            for namespace in {*self._snapshots, *listed}:
                snapshot, named = self._snapshots.get(namespace, EMPTY), listed.get(namespace, {})
                if not snapshot.has_only(kind.name, named):
                    self._put(namespace, snapshot.with_kind(kind.name, named), named.values())
                    changed.append(namespace)
        return changed

    def _put(self, namespace: str, snapshot: Snapshot, new: Iterable[Observed | None]) -> None:
        suspects = snapshot if namespace in self._spoiled else new
        if spoiled := any(isinstance(seen, _Malformed) for seen in suspects):
            self._spoiled.add(namespace)
        if any(snapshot):
            self._snapshots[namespace] = snapshot
        else:
            self._snapshots.pop(namespace, None)
        if not spoiled:
            self._spoiled.discard(namespace)


def _namespace(kind: Kind, obj: Object) -> str | None:
    """In a namespace that clusters share, each has its own snapshot."""
    if _HOME.fullmatch(namespace := home(kind, obj)):
        return namespace
    cluster = (obj["metadata"].get("labels") or {}).get(CLUSTER_NAME_LABEL)
    return cluster and shared_key(namespace, cluster)


def shared_key(namespace: str, cluster: str) -> str:
    return f"{namespace}/{cluster}"


def _decode(kind: Kind, obj: Object) -> Observed | None:
    try:
        return decode(kind, obj)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        metadata = obj["metadata"]
        name, namespace = metadata["name"], metadata.get("namespace")
        LOG.warning("Cannot read %s %s/%s: %r", kind.name, namespace, name, error)
        return _Malformed(
            kind.name, name, metadata["uid"], metadata["resourceVersion"], False, None, None
        )
