"""What a patch can change. One patch carries several edits, which land together or not at all."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from magnum_capi.kinds import Object
from magnum_capi.objects import removal
from magnum_capi.objects.state import Removal, Split
from magnum_capi.spec import annotations as keys
from magnum_capi.spec.bounds import Bounds

Annotations = Mapping[str, str | None]  # None removes one


class _Edit:
    @property
    def annotations(self) -> Annotations:
        return {}

    @property
    def state(self) -> Mapping[str, Any]:
        return {}

    @property
    def spec(self) -> Object:
        return {}


@dataclass(frozen=True)
class SetState(_Edit):
    """Those fields of the state that neither remove a node nor count as evidence of a request."""

    values: Mapping[str, Any]

    @property
    def state(self) -> Mapping[str, Any]:
        return self.values


@dataclass(frozen=True)
class SetHints(_Edit):
    """What the autoscaler is to know of a group's nodes, and its options for the group."""

    values: Annotations

    @property
    def annotations(self) -> Annotations:
        return self.values


@dataclass(frozen=True)
class SetCount(_Edit):
    replicas: int

    @property
    def spec(self) -> Object:
        return {"replicas": self.replicas}


@dataclass(frozen=True)
class SetBounds(_Edit):
    bounds: Bounds | None  # None: the autoscaler leaves the object alone

    @property
    def annotations(self) -> Annotations:
        if not self.bounds:
            return dict.fromkeys((keys.MIN_SIZE, keys.MAX_SIZE))
        return {keys.MIN_SIZE: str(self.bounds.low), keys.MAX_SIZE: str(self.bounds.high)}


@dataclass(frozen=True)
class SetStamp(_Edit):
    """Says that the object has the settings of the request with this stamp."""

    asked_at: int
    revision: str
    copy: str

    @property
    def annotations(self) -> dict[str, str]:
        return {
            keys.REVISION: self.revision,
            keys.ASKED_AT: str(self.asked_at),
            keys.RECORD_COPY: self.copy,
        }


@dataclass(frozen=True)
class SetBoundsStamp(_Edit):
    asked_at: int
    copy: str

    @property
    def annotations(self) -> Annotations:
        return {keys.BOUNDS_ASKED_AT: str(self.asked_at), keys.RECORD_COPY: self.copy}


@dataclass(frozen=True)
class CommitSplit(_Edit):
    split: Split

    @property
    def state(self) -> Mapping[str, Any]:
        return {"split": self.split}


@dataclass(frozen=True)
class FinishSplit(_Edit):
    stamp: int

    @property
    def state(self) -> Mapping[str, Any]:
        return {"split_applied": self.stamp}


@dataclass(frozen=True)
class SetSleep(_Edit):
    sizes: Mapping[str, int] | None  # to wake with. None: it wakes.
    at: int

    @property
    def state(self) -> Mapping[str, Any]:
        return {"asleep": self.sizes, "turned_at": self.at}


@dataclass(frozen=True)
class MarkForDeletion(_Edit):
    """Has Cluster API remove this Machine first when its owner shrinks."""

    stamp: int

    @property
    def annotations(self) -> Annotations:
        return {keys.DELETE_MACHINE: f"{removal.OWNER}{self.stamp}"}


@dataclass(frozen=True)
class ClearMark(_Edit):
    @property
    def annotations(self) -> Annotations:
        return {keys.DELETE_MACHINE: None}


@dataclass(frozen=True)
class SkipDrain(_Edit):
    @property
    def annotations(self) -> Annotations:
        return {keys.SKIP_DRAIN: "true"}


@dataclass(frozen=True)
class CommitRemoval(_Edit):
    removal: Removal

    @property
    def state(self) -> Mapping[str, Any]:
        return {"removal": self.removal}


@dataclass(frozen=True)
class StartRollout(_Edit):
    @property
    def state(self) -> Mapping[str, Any]:
        return {"waiting": False}

    @property
    def spec(self) -> Object:
        return {"rollout": {"strategy": {"type": "RollingUpdate"}}}


@dataclass(frozen=True)
class SetDrainTimeout(_Edit):
    seconds: int  # 0: none
    of_control_plane: bool

    @property
    def spec(self) -> Object:
        template = "machineTemplate" if self.of_control_plane else "template"
        return {template: {"spec": {"deletion": {"nodeDrainTimeoutSeconds": self.seconds}}}}


@dataclass(frozen=True)
class SetRenewal(_Edit):
    """Has a control plane's nodes replaced so many days before their certificates end."""

    days: int

    @property
    def spec(self) -> Object:
        return {"rollout": {"before": {"certificatesExpiryDays": self.days}}}


@dataclass(frozen=True)
class SetAllowList(_Edit):
    """Who may reach the API. The same write says which entries are there for the operator."""

    tenants: tuple[str, ...]
    egress: tuple[str, ...]
    by_tenant: bool = False

    @property
    def cidrs(self) -> list[str]:
        return [*self.tenants, *self.egress]

    @property
    def annotations(self) -> Annotations:
        return {keys.EGRESS_CIDRS: " ".join(self.egress)}

    @property
    def spec(self) -> Object:
        return {"apiServerLoadBalancer": {"allowedCIDRs": self.cidrs}}


OfMachine = MarkForDeletion | ClearMark | SkipDrain
OfScalable = (
    SetState
    | SetHints
    | SetCount
    | SetBounds
    | SetStamp
    | SetBoundsStamp
    | CommitSplit
    | FinishSplit
    | SetSleep
    | CommitRemoval
    | StartRollout
    | SetDrainTimeout
    | SetRenewal
)
Edit = OfMachine | OfScalable | SetAllowList
