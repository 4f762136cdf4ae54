"""What the driver keeps of each Kubernetes object: only the fields that it reads.

A conductor holds tens of thousands of these, so they have slots and share their strings.
Treat them as frozen.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.kinds import Kind
from magnum_capi.objects import state as states
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.raw import stamp_of
from magnum_capi.objects.state import State
from magnum_capi.spec import annotations, names
from magnum_capi.spec.features import Features


@dataclass(slots=True)
class Observed:
    kind: str
    name: str
    uid: str
    # A new version of which no field here has changed is no change.
    resource_version: str = field(compare=False)
    deleting: bool
    group: str | None  # the node group's UUID
    component: str | None
    cluster: str | None = field(default=None, kw_only=True)  # its Cluster's name, or Magnum's UUID


@dataclass(slots=True)
class Managed(Observed):
    """An object that the driver puts right when it drifts."""

    fingerprint: int


@dataclass(slots=True)
class ResourceSetPart(Managed):
    """The autoscaler's resource set or its payload. They lie outside the cluster's namespace."""

    namespace: str
    created: float
    requested_at: int
    applied: bool | None


@dataclass(slots=True)
class Release(Managed):
    """A HelmRelease, or the Deployment that a resource set applies in its place."""

    ready: bool
    failed: bool
    message: str
    since: float
    asked_at: int = 0
    failing_since: float = 0  # since when Helm's last action has been a failure; else 0
    retry_interval: str | None = None


@dataclass(slots=True)
class StoredRecord(Observed):
    packed: bytes  # the largest thing in the cache, and seldom read
    features: Features | None = None


@dataclass(slots=True)
class Secret(Observed):
    resource_version: str = field()  # All that tells of a new kubeconfig.
    credential: str | None  # as <ID>/<user ID>
    asked_at: int = 0
    moves: bool = False  # It has the label for clusterctl move.


@dataclass(slots=True)
class Namespace(Observed):
    labelled: bool
    features: Features | None = None


@dataclass(slots=True)
class Cluster(Observed):
    api_address: str | None
    infrastructure_ready: bool
    initialized: bool
    unreachable: str | None
    deletion: str
    paused: bool = False


@dataclass(slots=True)
class Infrastructure(Observed):
    error: str | None
    allowed_cidrs: tuple[str, ...]
    egress_cidrs: tuple[str, ...] | None  # None: the list is as the cluster was created with
    error_kind: CloudError = CloudError.OTHER

    @property
    def code(self) -> Code | None:
        return self.error_kind.code


@dataclass(slots=True)
class Scalable(Observed):
    """The object that holds a group's count: a control plane, a deployment or a pool."""

    annotations: Mapping[str, str]
    state: State
    desired: int
    template: tuple[str, str, str]  # version, machine template, bootstrap template
    reconciled: bool  # Its controller has seen its present spec.
    replicas: int | None
    ready: int | None
    up_to_date: int | None
    rolling: bool
    unavailable: str | None
    blocked: str | None
    renews: bool = field(default=False, kw_only=True)  # its certificates, ahead of their end
    drain_timeout: int | None = field(default=None, kw_only=True)

    def stamp(self, annotation: str) -> int:
        return stamp_of(self.annotations, annotation)

    @property
    def parts(self) -> tuple["Scalable", ...]:
        return (self,)

    @property
    def sizes(self) -> Mapping[str, int]:
        """Of each part, once the last split is carried out."""
        return {self.name: self.desired}

    @property
    def pending(self) -> Mapping[str, int]:
        """The stamp of that split, for each part that has yet to carry it out."""
        return {}

    @property
    def outgoing(self) -> Mapping[str, int]:
        """The replicas that a part has beyond its size, until others have replaced them."""
        return {}

    def noting(self, **changes: Any) -> dict[str, str | None]:
        """The annotations that make these changes to its state."""
        replaced = dict.fromkeys(states.SEPARATE.keys() & self.annotations.keys())
        return {**replaced, annotations.STATE: str(self.state.but(**changes))}


@dataclass(slots=True)
class Pool(Scalable):
    failed: bool
    short_since: float  # since when some of its nodes are not ready; else 0


@dataclass(slots=True)
class Spread(Scalable):
    """A group's several deployments as one: the first one, with the counts of all."""

    _parts: tuple[Scalable, ...]
    _sizes: Mapping[str, int]
    _pending: Mapping[str, int]
    _outgoing: Mapping[str, int]

    @property
    def parts(self) -> tuple[Scalable, ...]:
        return self._parts

    @property
    def sizes(self) -> Mapping[str, int]:
        return self._sizes

    @property
    def pending(self) -> Mapping[str, int]:
        return self._pending

    @property
    def outgoing(self) -> Mapping[str, int]:
        return self._outgoing


@dataclass(slots=True)
class MachineSet(Observed):
    owner: str
    populated: bool
    template: tuple[str, str, str]
    blocked: str | None


@dataclass(slots=True)
class Machine(Observed):
    owner: str
    version: str
    created: float
    ready: bool
    since: float  # when it became ready, stopped being so, or began to be deleted
    outdated: bool
    node: str | None
    server_id: str | None
    address: str | None
    silent: bool  # its kubelet has stopped reporting
    cloud_error: str | None
    detail: str
    infrastructure: str | None = None  # its OpenStackMachine, unless that has the Machine's name
    refused_at: float | None = None  # when the cloud refused its server, for good
    refusal: str = ""  # in the cloud's words
    marked: bool = False  # to go first when its owner shrinks
    marked_at: int | None = None  # the mark's stamp, unless a person has set it
    dead_since: float = 0  # since when its node has been unready or silent; else 0
    draining: bool = False  # Its deletion waits for its pods.
    certificates_end: float = 0  # of a control plane's machine
    zone: str | None = None
    error_kind: CloudError = CloudError.OTHER  # of ``cloud_error``

    @property
    def code(self) -> Code | None:
        """Of what holds it up, if that is known."""
        return Code.DRAIN if self.draining else self.error_kind.code


@dataclass(slots=True)
class Server(Observed):
    """An OpenStackServer that is not ready."""

    failed: bool
    message: str
    instance_id: str | None
    since: float


S = TypeVar("S", bound=Observed)


class Snapshot:
    """The objects of one cluster's namespace, the Namespace itself included. Never changed."""

    __slots__ = ("__weakref__", "_kinds")

    def __init__(self, objects: Iterable[Observed] = ()) -> None:
        self._kinds: dict[str, dict[str, Observed]] = {}
        for seen in objects:
            self._kinds.setdefault(seen.kind, {})[seen.name] = seen

    def __iter__(self) -> Iterator[Observed]:
        for named in self._kinds.values():
            yield from named.values()

    def find(self, kind: Kind, name: str) -> Observed | None:
        return self._kinds.get(kind.name, {}).get(name)

    def get(self, kind: Kind, name: str, shape: type[S]) -> S | None:
        seen = self.find(kind, name)
        return seen if isinstance(seen, shape) else None

    def all(self, kind: Kind, shape: type[S]) -> list[S]:
        named = self._kinds.get(kind.name, {})
        return [seen for name in sorted(named) if isinstance(seen := named[name], shape)]

    @property
    def features(self) -> Features:
        """What the record says. The namespace knows where the objects are even without it."""
        found = Features()
        for each in (
            *self.all(kinds.NAMESPACE, Namespace),
            self.get(kinds.CONFIG_MAP, names.RECORD, StoredRecord),
        ):
            found = each.features.over(found) if each and each.features else found
        return found

    def machines_of(self, *owners: str) -> list[Machine]:
        return [each for each in self.all(kinds.MACHINE, Machine) if each.owner in owners]

    def members(self, scalable: Scalable) -> list[Machine]:
        return self.machines_of(*(part.name for part in scalable.parts))

    def changed(self, kind: str, name: str, seen: Observed | None) -> "Snapshot":
        """A copy in which one object is replaced, added or (with None) gone."""
        named = dict(self._kinds.get(kind, {}))
        if seen:
            named[name] = seen
        else:
            named.pop(name, None)
        return self.with_kind(kind, named)

    def has_only(self, kind: str, named: Mapping[str, Observed]) -> bool:
        return named == self._kinds.get(kind, {})

    def with_kind(self, kind: str, named: dict[str, Observed]) -> "Snapshot":
        """A copy in which these are all the objects of a kind."""
        copy = Snapshot()
        copy._kinds = {**self._kinds, kind: named}
        return copy
