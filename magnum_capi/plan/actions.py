"""What a plan is made of."""

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from magnum_capi import kinds
from magnum_capi.errors import DriverError
from magnum_capi.kinds import Kind, Object
from magnum_capi.objects.observed import Observed, Scalable
from magnum_capi.plan.edits import Annotations, Edit
from magnum_capi.spec import names
from magnum_capi.spec.catalog import Credential, KeyPair
from magnum_capi.spec.fields import ClusterRow, GroupRow
from magnum_capi.spec.model import ClusterIdentity
from magnum_capi.spec.record import CredentialRef, Record
from magnum_capi.spec.snapshots import Order
from magnum_capi.status.findings import Fault, Subject


class Grounds(enum.Enum):
    """Why something is destroyed. The guard looks for the evidence itself."""

    ASKED = "a request asked for it"
    SUPERSEDED = "nothing uses it any more"
    REFUSED = "the cloud refused its server"
    ABANDONED = "its create failed before anything ran"
    GIVEN_BACK = "the operator gives the cluster back to its first driver"
    RESTORED = "a restore of etcd has left it out"
    OVERTAKEN = "a delete has overtaken the request that made it"


@dataclass(frozen=True, slots=True)
class Ref:
    kind: Kind
    name: str
    group: str | None = None

    @classmethod
    def to(cls, observed: Observed) -> "Ref":
        return cls(kinds.BY_NAME[observed.kind], observed.name, observed.group)

    @classmethod
    def of(cls, obj: Object) -> "Ref":
        metadata = obj["metadata"]
        return cls(Kind.of(obj), metadata["name"], metadata["labels"].get(names.GROUP_UUID_LABEL))


RECORD = Ref(kinds.CONFIG_MAP, names.RECORD)


# On the management cluster. Each write fails if the object has changed since it was read.


@dataclass(frozen=True, slots=True)
class Create:
    obj: Object
    # No view can tell whether it exists: its kind is not watched, or a retried write made it.
    unless_present: bool = False

    @property
    def ref(self) -> Ref:
        return Ref.of(self.obj)


@dataclass(frozen=True, slots=True)
class Replace:
    """Keeps what others have put into the object's metadata."""

    obj: Object

    @property
    def ref(self) -> Ref:
        return Ref.of(self.obj)


@dataclass(frozen=True, slots=True)
class Patch:
    ref: Ref
    edits: tuple[Edit, ...]

    @property
    def annotations(self) -> Annotations:
        return {key: value for edit in self.edits for key, value in edit.annotations.items()}

    @property
    def spec(self) -> Object:
        return {key: value for edit in self.edits for key, value in edit.spec.items()}

    @property
    def state(self) -> dict[str, Any]:
        return {key: value for edit in self.edits for key, value in edit.state.items()}

    def body(self, found: Observed | None) -> Object:
        """The merge patch. An earlier write of the same step may have changed the state."""
        state = found.noting(**self.state) if self.state and isinstance(found, Scalable) else {}
        metadata = {"annotations": {**self.annotations, **state}}
        return {"metadata": metadata, **({"spec": self.spec} if self.spec else {})}


@dataclass(frozen=True, slots=True)
class Label:
    """Adds to the metadata of an object that the driver has no right to patch."""

    ref: Ref
    labels: Mapping[str, str]
    annotations: Mapping[str, str] = field(default_factory=dict)

    def onto(self, live: Object) -> Object:
        metadata = dict(live["metadata"])
        for key, added in (("labels", self.labels), ("annotations", self.annotations)):
            metadata[key] = {**metadata.get(key, {}), **added}
        return {**live, "metadata": metadata}


@dataclass(frozen=True, slots=True)
class Delete:
    ref: Ref
    because: Grounds


@dataclass(frozen=True, slots=True)
class Confirm:
    """Writes nothing, but fails like a write: for a step that rests on an object or its absence."""

    ref: Ref


@dataclass(frozen=True, slots=True)
class RemoveFinalizers:
    """Lets CAPO's deleted objects go, which it cannot do itself without a credential."""


@dataclass(frozen=True, slots=True)
class SaveRecord:
    record: Record


@dataclass(frozen=True, slots=True)
class SwapCredential:
    secret: Object = field(repr=False)


@dataclass(frozen=True, slots=True)
class MakeKey:
    """A Secret with a new random key, unless it exists."""

    name: str
    cluster: ClusterIdentity  # At a create, no record names it yet.


@dataclass(frozen=True, slots=True)
class KeepKey:
    """Copies the snapshots' key to where the cluster's delete does not reach."""


@dataclass(frozen=True, slots=True)
class CopyCredential:
    """Puts the cloud Secret's credential into a Secret of the driver that made the cluster."""

    ref: Ref


@dataclass(frozen=True, slots=True)
class Amend:
    """A merge patch by which an object passes from one driver to the other."""

    ref: Ref
    patch: Object


# In Magnum's database


@dataclass(frozen=True, slots=True)
class SaveRow:
    """Even with no column, it fails every save that rests on an earlier read."""

    uuid: str
    columns: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class CreateRow:
    row: GroupRow


@dataclass(frozen=True, slots=True)
class CreateClusterRows:
    """Fills Magnum's certificate store, and then makes all the rows at once."""

    row: ClusterRow
    groups: tuple[GroupRow, ...]
    authorities: Mapping[str, KeyPair]  # those that Magnum is to sign with


@dataclass(frozen=True, slots=True)
class DestroyRow:
    uuid: str


@dataclass(frozen=True, slots=True)
class CopyTemplate:
    """Unless the copy exists. Magnum lets nobody change a template that is in use."""

    source: str
    columns: Mapping[str, Any]  # those that differ, with the UUID


# In the cloud


@dataclass(frozen=True, slots=True)
class MakeServerGroup:
    group: str
    policy: str
    using: Credential | None = field(default=None, repr=False)  # None: the Secret's


@dataclass(frozen=True, slots=True)
class Revoke:
    """These, and any spare that was made to replace an earlier one than the record's."""

    credentials: tuple[CredentialRef, ...]


@dataclass(frozen=True, slots=True)
class RevokeUnused:
    """A request takes back a credential that it has made, and could not store."""

    credential: CredentialRef


@dataclass(frozen=True, slots=True)
class RevokeAll:
    owners: tuple[str, ...]
    because: Grounds


@dataclass(frozen=True, slots=True)
class SweepServerGroups:
    group: str | None  # None: those of the whole cluster
    because: Grounds
    using: Credential | None = field(default=None, repr=False)  # None: the Secret's


@dataclass(frozen=True, slots=True)
class SweepLoadBalancers:
    because: Grounds


@dataclass(frozen=True, slots=True)
class SweepSecurityGroups:
    because: Grounds


@dataclass(frozen=True, slots=True)
class SweepLeftovers:
    """Deletes all that an orphan has in the cloud, with Magnum's own login."""


@dataclass(frozen=True, slots=True)
class DeleteAuthorities:
    because: Grounds
    last_try: bool = False  # A failure is only logged, as Magnum does for its own certificates.


@dataclass(frozen=True, slots=True)
class DeleteCertificates:
    """Entries of Magnum's store that the row does not name, or that a request takes back."""

    references: tuple[str, ...]
    last_try: bool = False


@dataclass(frozen=True, slots=True)
class ReplaceSigner:
    """Puts the client CA's key into Magnum's store, and has the row name that entry."""

    authority: KeyPair | None = None  # the cluster's CA, which only its create has at hand


@dataclass(frozen=True, slots=True)
class OrderRestore:
    order: Order


Write = Create | Replace | Patch | Label | Delete
CloudCall = (
    MakeServerGroup
    | Revoke
    | RevokeUnused
    | RevokeAll
    | SweepServerGroups
    | SweepLoadBalancers
    | SweepSecurityGroups
    | SweepLeftovers
    | DeleteAuthorities
    | DeleteCertificates
    | ReplaceSigner
    | OrderRestore
)
RowChange = SaveRow | CreateRow | CreateClusterRows | DestroyRow
OfAdoption = CopyCredential | Amend | CopyTemplate
OfKeys = MakeKey | KeepKey
Action = (
    Write
    | Confirm
    | RemoveFinalizers
    | SaveRecord
    | SwapCredential
    | RowChange
    | CloudCall
    | OfAdoption
    | OfKeys
)


@dataclass(frozen=True, slots=True)
class Step:
    """Actions that are applied in order, until one fails."""

    # A failure holds up this subject alone, and shows under it. With None, it ends the pass.
    subject: Subject | None
    actions: tuple[Action, ...]


class Need(enum.Enum):
    """What only a further read can tell."""

    CREDENTIAL = "whether the Secret's credential works"
    UNRECORDED = "what earlier formats of the record did not hold"
    SIGNER = "whether Magnum signs with the record's client CA"
    SERVICES = "which Services give up their floating IPs"
    CREDENTIAL_USERS = "whether an adopted cluster's add-ons have taken up the new credential"
    QUOTA = "what is left of the project's quota"
    VOLUMES = "whether the nodes that a rollout cannot replace have volumes of pods"
    RESOURCE_SET_TARGET = "whether the option management_cluster names one Cluster"


@dataclass(frozen=True, slots=True)
class Plan:
    steps: tuple[Step, ...] = ()
    needs: frozenset[Need] = frozenset()
    faults: tuple[Fault, ...] = ()
    # Why a subject could not be planned or written. ``faults`` has the tenant's text of each.
    errors: Mapping[Subject, DriverError] = field(default_factory=dict)
    # Until then, the same view gives the same plan.
    recheck_at: float = math.inf
    gone: bool = False  # The delete has finished.

    @property
    def is_empty(self) -> bool:
        return not (self.steps or self.needs)

    @property
    def actions(self) -> list[Action]:
        return [action for step in self.steps for action in step.actions]
