"""One pass over one namespace: what a simulator reads, writes and waits for."""

import base64
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import conditions
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    deleting,
    dig,
    labels,
    name,
    owner_reference,
    uid,
)
from magnum_capi.sandbox.controllers.store import Store, home
from magnum_capi.sandbox.kube_client import KubeClient, path_of
from magnum_capi.sandbox.loopback import HttpError

T = TypeVar("T")
OWNERS = {
    kind.name: kind
    for kind in (
        kinds.CLUSTER,
        kinds.CONTROL_PLANE,
        kinds.MACHINE_DEPLOYMENT,
        kinds.MACHINE_SET,
        kinds.MACHINE_POOL,
    )
}


@dataclass
class Memory:
    """What outlives a pass without being an object on the management cluster."""

    timers: dict[tuple[str, str], float] = field(default_factory=dict)
    state: dict[object, Any] = field(default_factory=dict)


class Scope:
    def __init__(
        self,
        namespace: str,
        store: Store,
        connect: Callable[[str], KubeClient],
        client: KubeClient,
        memory: Memory,
        shared: Memory,
        real_time: bool,
    ) -> None:
        self.namespace = namespace
        self.client = client
        self.connect = connect
        """Gives the client of a token's owner."""
        self.shared = shared.state
        """What the passes of all namespaces have in common."""
        self.real_time = real_time
        self.changed = False
        self.waiting = False
        self.wake_in: float | None = None
        self.others_read: set[str] = set()
        self._store = store
        self._memory = memory
        self._earlier_timers, memory.timers = memory.timers, {}

    def all(self, kind: Kind) -> list[Object]:
        """Oldest first."""
        found = self._store.all(kind, self.namespace).values()
        return sorted(found, key=lambda obj: (obj["metadata"]["creationTimestamp"], name(obj)))

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        if namespace and namespace != self.namespace:
            self.others_read.add(namespace)
        return self._store.all(kind, namespace or self.namespace).get(name)

    def namespace_object(self, name: str) -> Object | None:
        return self.get(kinds.NAMESPACE, name, name)

    def secret(self, name: str, key: str) -> bytes | None:
        encoded = dig(self.get(kinds.SECRET, name), "data", key)
        return None if encoded is None else base64.b64decode(encoded)

    def owned_by(self, owner: Object, kind: Kind) -> list[Object]:
        return [obj for obj in self.all(kind) if uid(owner) in map(_uid, _references(obj))]

    def ancestors(self, obj: Object) -> Iterator[Object]:
        for reference in _references(obj):
            kind = OWNERS.get(reference["kind"])
            if owner := kind and self.get(kind, reference["name"]):
                yield owner
                yield from self.ancestors(owner)

    def cluster_of(self, obj: Object) -> Object | None:
        wanted = dig(obj, "spec", "clusterName") or labels(obj).get(CLUSTER_NAME)
        return self.get(kinds.CLUSTER, wanted) if wanted else None

    def members(self, cluster: Object, kind: Kind) -> list[Object]:
        return [obj for obj in self.all(kind) if obj["spec"]["clusterName"] == name(cluster)]

    def resolve(self, reference: Object) -> Object | None:
        """Reads an object of any provider from the API server. Nothing tells of its changes."""
        group = f"/apis/{reference['apiGroup']}"
        if not self.client.serves(group):
            return None
        for served in self.client.request("GET", group).json()["versions"]:
            kind = Kind(served["groupVersion"], reference["kind"])
            if found := self.client.get(kind, self.namespace, reference["name"]):
                return found
        return None

    def create(self, kind: Kind, metadata: Object, **body: object) -> Object:
        identity = {"apiVersion": kind.api_version, "kind": kind.name}
        metadata = {**metadata, "namespace": self.namespace}
        return self.note(self.client.create({**identity, "metadata": metadata, **body}))

    def patch(self, obj: Object, **changes: Object) -> Object:
        """A merge patch, sent only if it changes something, and refused if the object is stale."""
        if _covers(obj, changes):
            return obj
        guard = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        metadata = {**changes.get("metadata", {}), **guard}
        return self.note(self.client.patch(obj, {**changes, "metadata": metadata}))

    def set_status(self, obj: Object, found: list[Condition], **fields: object) -> Object:
        """Replaces the status, if it differs. A field that is None is left out."""
        wanted = {
            "observedGeneration": obj["metadata"]["generation"],
            "conditions": conditions.stamp(obj, found) or None,
            **fields,
        }
        status = {key: value for key, value in wanted.items() if value is not None}
        if status == obj.get("status", {}):
            return obj
        response = self.client.request(
            "PUT",
            path_of(Kind.of(obj), home(obj), name(obj), "status"),
            json={**obj, "status": status},
            params={"fieldValidation": "Strict"},
        )
        return self.note(response.json())

    def adopt(
        self, obj: Object, owner: Object | None = None, finalizer: str = "", **metadata: Object
    ) -> Object:
        changes: Object = dict(metadata)
        if owner and not deleting(owner) and uid(owner) not in map(_uid, _references(obj)):
            changes["ownerReferences"] = [*_references(obj), owner_reference(owner, False)]
        present = obj["metadata"].get("finalizers", [])
        if finalizer and finalizer not in present and not deleting(obj):
            changes["finalizers"] = [*present, finalizer]
        return self.patch(obj, metadata=changes)

    def release(self, obj: Object, finalizer: str) -> None:
        present = obj["metadata"].get("finalizers", [])
        if finalizer in present:
            self.patch(obj, metadata={"finalizers": [f for f in present if f != finalizer]})

    def delete(self, obj: Object) -> None:
        if deleting(obj):
            return
        self.changed = True
        path = path_of(Kind.of(obj), home(obj), name(obj))
        try:
            answer = self.client.request("DELETE", path, json={"preconditions": {"uid": uid(obj)}})
        except HttpError as error:
            if error.status != 404:
                raise
            self._store.drop(obj)
            return
        remains = answer.json()
        if dig(remains, "metadata", "finalizers"):
            self._store.put(remains)
        else:
            self._store.drop(obj)

    def took(self, obj: Object, work: str, seconds: float) -> bool:
        """Whether work that has gone on in every pass is done. Stepped by hand, it takes a step."""
        key = (uid(obj), work)
        begun = key in self._earlier_timers
        end = self._earlier_timers.get(key, time.monotonic() + seconds)
        self._memory.timers[key] = end
        if end <= time.monotonic() if self.real_time else begun:
            return True
        self.waiting = True
        self.again_in(end - time.monotonic())
        return False

    def again_in(self, seconds: float) -> None:
        self.wake_in = seconds if self.wake_in is None else min(seconds, self.wake_in)

    def remember(self, key: object, make: Callable[[], T]) -> T:
        if key not in self._memory.state:
            self._memory.state[key] = make()
        found: T = self._memory.state[key]
        return found

    def note(self, obj: Object) -> Object:
        """Takes in the answer to a write, which a watch would bring only later."""
        self.changed = True
        if deleting(obj) and not obj["metadata"].get("finalizers"):
            self._store.drop(obj)
        else:
            self._store.put(obj)
        return obj


def _references(obj: Object) -> list[Object]:
    return obj["metadata"].get("ownerReferences") or []


def _uid(reference: Object) -> str:
    return str(reference["uid"])


def _covers(current: object, patch: object) -> bool:
    if isinstance(patch, dict):
        known = current if isinstance(current, dict) else {}
        return all(_covers(known.get(key), value) for key, value in patch.items())
    return current == patch
