"""All that a plan may depend on."""

import enum
import functools
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from magnum_capi import kinds
from magnum_capi.conf import Settings
from magnum_capi.errors import Code, DamagedRecord, DriverError, InvalidInput
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import BareRenderer, Renderer
from magnum_capi.objects import size, spread
from magnum_capi.objects.observed import (
    Cluster,
    Infrastructure,
    MachineSet,
    Observed,
    Release,
    ResourceSetPart,
    Scalable,
    Secret,
    Snapshot,
)
from magnum_capi.objects.site import Site
from magnum_capi.objects.size import Size
from magnum_capi.plan.actions import Action, Ref
from magnum_capi.spec import fields, names
from magnum_capi.spec.catalog import Quota
from magnum_capi.spec.fields import ClusterRow, GroupRow, StatusRow, Teardown
from magnum_capi.spec.model import ClusterIdentity, GroupSpec
from magnum_capi.spec.names import Location
from magnum_capi.spec.record import Record
from magnum_capi.spec.snapshots import Order
from magnum_capi.status.clock import epoch
from magnum_capi.status.findings import Subject

T = TypeVar("T")

MISSING_RECORD = (
    "The management cluster has no record of this cluster, whose nodes may still be running. Ask "
    "the operator to check the driver's kubeconfig, or to run magnum-capi repair."
)


class Trigger(enum.Enum):
    """What has begun a pass."""

    REQUEST = enum.auto()
    # Of the three below, only this one sends the notification that ends an operation.
    STATUS = enum.auto()
    HEALTH = enum.auto()
    # It comes at once, and would take a failure away before any client has seen it.
    WATCH = enum.auto()


@dataclass(frozen=True, slots=True)
class Services:
    """Those that give up their floating IPs, as namespace/name. None: the cluster did not say."""

    releasing: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class Unrecorded:
    releases: tuple[Object, ...]
    authorities_end: int
    region: str | None
    template_labels: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Probes:
    """The answers to a plan's needs, and what its calls to the cloud gave. None: not asked."""

    # The ID that the Secret held, and whether Keystone took it.
    credential: tuple[str, bool] | None = None
    signer: tuple[str, bool] | None = None  # See ``plan/signer.py``.
    unrecorded: Unrecorded | None = None
    resource_set_target: bool | None = None
    # A description of each that the last sweep left.
    load_balancers: tuple[str, ...] | None = None
    leftovers: tuple[str, ...] | None = None
    services: Services | None = None
    quota: Quota | None = None
    credential_users: str | None = None  # what may still use the old one. Empty: nothing.
    volume_holders: frozenset[str] | None = None  # placements, by name
    restore: Order | None = None  # as the object store has it, for an operator's restore
    # When the causes that the view gives for missing servers are to be looked up again.
    expire_at: float = math.inf


@dataclass(frozen=True, slots=True)
class Resize:
    """A resize whose request this very process is serving."""

    group: str
    count: int
    machines: frozenset[str] = frozenset()  # those that it names


@dataclass(frozen=True, slots=True)
class Orphan:
    """A cluster with no row, whose delete this very process is serving for an operator."""

    uuid: str
    name: str
    project_id: str
    credential_owners: tuple[str, ...] = ()


def _once_for_each_group(ask: Callable[["View", GroupSpec], T]) -> Callable[["View", GroupSpec], T]:
    """Nearly every planner asks. Hashing a group would cost more than the answer."""

    @functools.wraps(ask)
    def once(view: "View", group: GroupSpec) -> T:
        if (key := (ask, id(group))) not in view._answers:
            view._answers[key] = ask(view, group), group  # so that no other group gets its id
        return cast(T, view._answers[key][0])

    return once


@dataclass(frozen=True, slots=True)
class View:
    """Objects, then the record, then the rows: each is at least as new as the one before."""

    objects: Snapshot
    stored: Record | DamagedRecord | None
    row: ClusterRow
    groups: Mapping[str, GroupRow]
    settings: Settings
    now: float
    fresh: bool = True  # read directly, and not from the cache
    # Of a view from the cache: the groups' objects that were read again, along with the Cluster,
    # the record and the rows.
    reread: frozenset[Ref] = frozenset()
    trigger: Trigger = Trigger.REQUEST
    # Since when this process has followed the cluster with no outage or pause.
    watched_since: float = 0
    # Since when it has seen the rows, by the keys below. None: their own times count.
    rows_seen: Mapping[int, float] | None = None
    probes: Probes = Probes()
    resize: Resize | None = None
    # A request is writing down what it was asked for. No planner ever sees this set.
    committing: bool = False
    # The other clusters' objects in the namespace, which ``objects`` leaves out.
    neighbours: tuple[Observed, ...] = ()
    orphan: Orphan | None = None
    unlisted: bool = False  # It has no row, and this very process is making one for an operator.
    location: Location | None = None  # for while there is no record
    site: Site | None = None  # This very process is adopting the cluster, or giving it back.
    # What this pass has already done, and the subjects for which that failed.
    tried: tuple[Action, ...] = ()
    failures: Mapping[Subject, DriverError] = field(default_factory=dict)
    _answers: dict[Hashable, Any] = field(default_factory=dict, init=False, compare=False)

    @property
    def names(self) -> Location:
        known = self.record.cluster.location if self.has_record else self.location
        return known or Location.usual(self.row.uuid)

    @property
    def has_record(self) -> bool:
        return isinstance(self.stored, Record)

    @property
    def record(self) -> Record:
        if isinstance(self.stored, Record):
            return self.stored
        raise self.stored or InvalidInput(MISSING_RECORD, code=Code.DISAGREEMENT)

    @property
    def renderer(self) -> Renderer:
        return Renderer(self.record.cluster, self.settings.template_dir)

    @property
    def bare_renderer(self) -> BareRenderer:
        known = ClusterIdentity(self.row.uuid, self.row.name, self.row.project_id)
        return self.renderer if self.has_record else BareRenderer(known, self.settings.template_dir)

    @property
    def namespace(self) -> Observed | None:
        return self.objects.find(kinds.NAMESPACE, self.names.home)

    def namespace_of(self, ref: Ref) -> str:
        part = self.objects.get(ref.kind, ref.name, ResourceSetPart)
        return part.namespace if part else self.names.namespace_of(ref.name)

    @property
    def infrastructure(self) -> Infrastructure | None:
        return self.objects.get(kinds.OPENSTACK_CLUSTER, self.names.infrastructure, Infrastructure)

    @property
    def cluster(self) -> Cluster | None:
        return self.objects.get(kinds.CLUSTER, self.names.cluster, Cluster)

    @property
    def secret(self) -> Secret | None:
        return self.objects.get(kinds.SECRET, names.CLOUD_SECRET, Secret)

    @property
    def credential_copies(self) -> list[Secret]:
        found = self.objects.all(kinds.SECRET, Secret)
        return [each for each in found if each.component == names.CREDENTIAL_COPY]

    @property
    def addons(self) -> list[Release]:
        found = self.objects.all(kinds.HELM_RELEASE, Release)
        return [each for each in found if each.component == addon_manifests.COMPONENT]

    @property
    def in_cloud(self) -> list[Observed]:
        """The objects that stand for something in the cloud."""
        whole = (kinds.CLUSTER.name, kinds.OPENSTACK_CLUSTER.name)
        return [each for each in self.objects if isinstance(each, Scalable) or each.kind in whole]

    @property
    def paused(self) -> bool:
        adoption = self.record.adoption if self.has_record else None
        moving = (adoption and adoption.move) or (self.cluster and self.cluster.paused)
        return bool(moving) and not self.site

    @property
    def foreign(self) -> bool:
        """Another driver made it, and then stored one of our templates in an upgrade."""
        return self.row.foreign and not self.site

    @property
    def has_run(self) -> bool:
        """Whether any store says that the control plane has existed."""
        recorded = self.has_record and self.record.made
        return bool(recorded or self.row.coe_version or (self.cluster and self.cluster.initialized))

    @property
    def made(self) -> bool:
        """Whether any store says that the Cluster has existed."""
        return self.has_run or bool(self.row.api_address)

    @property
    def teardown(self) -> Teardown | None:
        return Teardown.of(self.row.stack_id)

    @property
    def deleting(self) -> bool:
        recorded = self.has_record and self.record.deleting
        return recorded or fields.is_being_deleted(self.row, self.groups.values())

    @property
    def releasing(self) -> tuple[str, ...]:
        """The Services whose floating IPs go with the cluster."""
        return (self.record.released_addresses or ()) if self.has_record else ()

    def group_is_deleted(self, uuid: str | None) -> bool:
        """A UUID is never used again, so a request to delete it is newer than all that it has."""
        if (row := self.groups.get(uuid or "")) and row.deleting:
            return True
        if not self.has_record:
            return False
        group = self.record.group(uuid or "")
        return bool(group and group.deleting) or uuid in self.record.deleted_groups

    def deletion_begun(self, group: str | None) -> bool:
        return fields.deletion_begun(self.row, self.groups.values(), group)

    @property
    def templates_in_use(self) -> set[str]:
        """A template stays while machines may come of it."""
        alive = (group for group in self.record.groups if not self.group_is_deleted(group.uuid))
        parts = (part for group in alive for part in group.parts)
        parts = (part for part in parts if not part.placement.retired or self.scalable(part))
        used = {name for part in parts for name in group_manifests.template_names(part).values()}
        for each in self.objects:
            if isinstance(each, Scalable) or (isinstance(each, MachineSet) and each.populated):
                used.update(each.template)
        return used

    @_once_for_each_group
    def scalable(self, group: GroupSpec) -> Scalable | None:
        """For a group with several placements, all their objects as one."""
        kind = group_manifests.kind(group)
        first = self.objects.get(kind, group.placement.name, Scalable)
        if not first or len(group.placements) == 1:
            return first
        others = (self.objects.get(kind, each.name, Scalable) for each in group.placements[1:])
        parts = (first, *(each for each in others if each and not each.deleting))
        return spread.of(self.objects, group, parts)

    @_once_for_each_group
    def size(self, group: GroupSpec) -> Size:
        return size.in_force(group, self.scalable(group), self.now, busy=self.needs_workers)

    @property
    def needs_workers(self) -> bool:
        """A create or an operation that ended with no workers would have proven nothing."""
        running = self.record.operation if self.has_record else None
        return self.row.status == fields.CREATE_IN_PROGRESS or bool(running and not running.stalled)

    def changed_at(self, row: StatusRow) -> float:
        """A row's own times are by the clock of whichever conductor has saved it."""
        return self._seen(*last_change(row))

    @property
    def created_at(self) -> float:
        return self._seen(*creation(self.row))

    def _seen(self, key: int, stored: float) -> float:
        return stored if self.rows_seen is None else self.rows_seen.get(key, self.now)

    def group_row(self, uuid: str) -> GroupRow:
        if uuid not in self.groups:
            raise InvalidInput("The node group has been deleted.")
        return self.groups[uuid]


def last_change(row: StatusRow) -> tuple[int, float]:
    """A key for the row as it is now, and since when the row says that it has been so."""
    moment = row.updated_at or row.created_at
    return hash((row.uuid, moment, row.status, getattr(row, "node_count", 0))), epoch(moment)


def creation(row: ClusterRow) -> tuple[int, float]:
    return hash(row.uuid), epoch(row.created_at)
