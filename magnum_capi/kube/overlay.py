"""A client that reads the management cluster, and keeps its own writes in memory."""

import builtins
from dataclasses import dataclass
from typing import Any

from magnum_capi.errors import Conflict
from magnum_capi.kinds import Kind, Object
from magnum_capi.kube.client import Client


@dataclass(slots=True)
class Write:
    """The net effect on one object. None means that it does not exist."""

    before: Object | None
    after: Object | None


class Overlay(Client):
    def __init__(self, real: Client) -> None:
        vars(self).update(vars(real))
        self.writes: dict[tuple[Kind, str | None, str], Write] = {}

    def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        write = self.writes.get(_key(kind, namespace, name))
        return write.after if write else super().get(kind, namespace, name)

    def list(
        self,
        kind: Kind,
        namespace: str | None,
        selector: str | None = None,
        metadata_only: bool = False,
    ) -> builtins.list[Object]:
        live = super().list(kind, namespace, selector, metadata_only)
        written = {
            key[2]: w.after for key, w in self.writes.items() if key[:2] == (kind, namespace)
        }
        found = {obj["metadata"]["name"]: obj for obj in live} | written
        return [obj for obj in found.values() if obj]

    def create(self, obj: Object) -> Object:
        if self._stored(obj):
            raise _changed(obj)
        metadata = {**obj["metadata"], "uid": "new", "resourceVersion": "0", "generation": 1}
        return self._keep(None, {**obj, "metadata": metadata})

    def replace(self, obj: Object) -> Object:
        stored = self._stored(obj)
        if not stored:
            raise _changed(obj)
        status = {"status": stored["status"]} if "status" in stored else {}
        metadata = {**stored["metadata"], **obj["metadata"]}
        return self._keep(stored, {**obj, **status, "metadata": metadata})

    def patch(self, kind: Kind, namespace: str | None, name: str, merge_patch: Object) -> Object:
        stored = self.get(kind, namespace, name)
        if not stored:
            raise Conflict(f"{kind.name} {name} has gone meanwhile. Try again.")
        return self._keep(stored, _merged(stored, merge_patch))

    def delete(self, kind: Kind, namespace: str | None, name: str, uid: str | None = None) -> None:
        if stored := self.get(kind, namespace, name):
            self.writes.setdefault(_key(kind, namespace, name), Write(stored, None)).after = None

    def _stored(self, obj: Object) -> Object | None:
        return self.get(*_key_of(obj))

    def _keep(self, stored: Object | None, obj: Object) -> Object:
        if stored:
            old = stored["metadata"]
            if obj["metadata"]["resourceVersion"] != old["resourceVersion"]:
                raise _changed(obj)
            if obj.get("spec") != stored.get("spec"):
                obj["metadata"] = {**obj["metadata"], "generation": old.get("generation", 0) + 1}
        self.writes.setdefault(_key_of(obj), Write(stored, obj)).after = obj
        return obj


def _key(kind: Kind, namespace: str | None, name: str) -> tuple[Kind, str | None, str]:
    return kind, namespace if kind.namespaced else None, name


def _key_of(obj: Object) -> tuple[Kind, str | None, str]:
    return Kind.of(obj), obj["metadata"].get("namespace"), obj["metadata"]["name"]


def _changed(obj: Object) -> Conflict:
    return Conflict(f"{obj['kind']} {obj['metadata']['name']} has changed meanwhile. Try again.")


def _merged(target: Any, patch: Any) -> Any:
    """A JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = {**base, **{key: _merged(base.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in merged.items() if key not in patch or value is not None}
