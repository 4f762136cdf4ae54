"""The record: all that was resolved for a cluster, so that a poll needs no user and no config."""

import base64
import dataclasses
import enum
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from magnum_capi.errors import DamagedRecord, NewerRecord
from magnum_capi.spec import old_formats
from magnum_capi.spec.features import Features
from magnum_capi.spec.model import ClusterSpec, GroupSpec, Pairs

FORMAT = 3
KEY = "record.json"
LIMIT = 1_000_000  # of its text, since a ConfigMap holds 1 MiB
# More than a cluster can have at once. Objects of a group that is long gone do not turn up again.
DELETED_GROUPS_KEPT = 256

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class CredentialRef:
    id: str
    user_id: str
    asked_at: int = 0


@dataclass(frozen=True, slots=True)
class RowUpdate:
    """Columns that Magnum's row for this cluster or group has yet to get, as JSON."""

    uuid: str
    columns: str

    @property
    def changes(self) -> dict[str, Any]:
        return dict(json.loads(self.columns))


@dataclass(frozen=True, slots=True)
class Manifest:
    name: str
    text: str  # JSON


@dataclass(frozen=True, slots=True)
class Releases:
    """The add-ons' HelmReleases as a request rendered them. Polls never render them again."""

    manifests: tuple[Manifest, ...]
    asked_at: int = 0
    removed: tuple[str, ...] = ()  # those that a request has turned off


class Kind(enum.StrEnum):
    UPGRADE = "upgrade"
    REFRESH = "refresh"
    SWITCH = "add-on switch"


class Phase(enum.StrEnum):
    CONTROL_PLANE = "control plane"
    ADDONS = "add-ons"
    WORKERS = "workers"
    DONE = "done"


@dataclass(frozen=True, slots=True)
class Operation:
    """A request that goes through the whole cluster in phases. See ``plan/operation.py``."""

    kind: Kind
    phase: Phase
    asked_at: int
    asked_by: str = ""  # a user's ID. Empty: the operator's command, or an earlier release.
    stalled: bool = False  # One of its waits has timed out. It still ends once it can.
    releases: Releases | None = None  # what it has yet to bring, in the add-ons' phase


@dataclass(frozen=True, slots=True)
class Inherited:
    """What earlier templates set, and the cluster's present one does not mention."""

    labels: Pairs = ()
    fields: tuple[tuple[str, str | int], ...] = ()


@dataclass(frozen=True, slots=True)
class Trial:
    """A change to the whole fleet that this cluster has yet to prove healthy with."""

    command: str
    target: str = ""  # of a rollout: the template's UUID
    tolerated: tuple[str, ...] = ()  # the subjects of the faults that it had before


class Move(enum.StrEnum):
    IN = "adopting"
    BACK = "giving back"


@dataclass(frozen=True, slots=True)
class Adoption:
    """What the cluster was under the driver that made it, so that it can be given back."""

    peer: str
    stack_id: str
    template: str  # its UUID
    template_columns: str  # JSON: those in which the cluster's copy of it differs
    credential: str  # its ID
    addons: tuple[str, ...]  # the names of those that stay with it
    patches: str  # JSON: by <kind>/<name>, the merge patch that takes an object back
    move: Move | None = Move.IN  # While one is unfinished, the driver leaves the cluster alone.


@dataclass(frozen=True, slots=True)
class Record:
    cluster: ClusterSpec
    groups: tuple[GroupSpec, ...]
    credential: CredentialRef
    columns: str  # JSON: the row's columns that the cluster was resolved from
    releases: Releases
    retired_credentials: tuple[CredentialRef, ...] = ()
    # Everyone who may hold a credential for the cluster, even one lost in a crash.
    credential_owners: tuple[str, ...] = ()
    row_updates: tuple[RowUpdate, ...] = ()
    deleting: bool = False
    # As <namespace>/<name>, while a resource set beside that Cluster delivers the autoscaler.
    management_cluster: str | None = None
    inherited: Inherited = Inherited()
    last_operation: Operation | None = None
    deleted_groups: tuple[str, ...] = ()
    # The Cluster and its control plane have existed, and so are never made again.
    made: bool = False
    # The Services, as namespace/name, whose floating IPs a delete releases. None: not known.
    released_addresses: tuple[str, ...] | None = None
    region: str | None = None
    authorities_end: int = 0  # when the first of the cluster's CAs ends. 0: they cannot be read.
    # Entries in Magnum's store, and which was last found to sign. See ``plan/signer.py``.
    certificates: tuple[str, ...] = ()
    signer: str = ""
    bundle_at: int = 0  # when a refresh last changed the CA bundle
    trials: tuple[Trial, ...] = ()
    # The groups that have had spare nodes, by name. A resource set never removes what it applied.
    had_spares: tuple[str, ...] = ()
    # What ``plan/migration.py`` has yet to fill in, before any other planner runs.
    lacks: tuple[str, ...] = ()
    adoption: Adoption | None = None

    @property
    def operation(self) -> Operation | None:
        """The one that is under way."""
        last = self.last_operation
        return last if last and last.phase is not Phase.DONE else None

    @property
    def all_releases(self) -> tuple[Releases, ...]:
        """Those in force, and then those that an operation has yet to bring."""
        later = self.operation and self.operation.releases
        return (self.releases, later) if later else (self.releases,)

    @property
    def features(self) -> Features:
        pools, at = any(group.pool for group in self.groups), self.cluster.location
        return Features(pools, self.management_cluster, at if at.adopted else None)

    @property
    def control_plane(self) -> GroupSpec:
        return next(group for group in self.groups if group.is_control_plane)

    @property
    def workers(self) -> tuple[GroupSpec, ...]:
        return tuple(g for g in self.groups if not g.is_control_plane and not g.deleting)

    def group(self, uuid: str) -> GroupSpec | None:
        return next((group for group in self.groups if group.uuid == uuid), None)

    def with_group(self, group: GroupSpec) -> "Record":
        groups = {each.uuid: each for each in (*self.groups, group)}
        return self._with_groups(groups.values())

    def with_trial(self, trial: Trial) -> "Record":
        others = (each for each in self.trials if each.command != trial.command)
        return dataclasses.replace(self, trials=(*others, trial))

    def with_operation(self, **changes: Any) -> "Record":
        assert self.operation
        return dataclasses.replace(
            self, last_operation=dataclasses.replace(self.operation, **changes)
        )

    def without_group(self, uuid: str) -> "Record":
        return self._with_groups(group for group in self.groups if group.uuid != uuid)

    def _with_groups(self, groups: Iterable[GroupSpec]) -> "Record":
        had = (*self.had_spares, *(group.name for group in self.groups if group.scaling.has_spares))
        kept = tuple(dict.fromkeys(had))[-DELETED_GROUPS_KEPT:]
        return dataclasses.replace(self, groups=tuple(groups), had_spares=kept)

    def with_group_deleted(self, uuid: str) -> "Record":
        deleted = tuple(dict.fromkeys((*self.deleted_groups, uuid)))[-DELETED_GROUPS_KEPT:]
        marked = dataclasses.replace(self, deleted_groups=deleted)
        group = self.group(uuid)
        return marked.with_group(dataclasses.replace(group, deleting=True)) if group else marked


@dataclass(frozen=True, slots=True)
class Copy:
    """A group's share of the record. The control plane's also holds the cluster's."""

    group: GroupSpec
    cluster: ClusterSpec | None = None
    columns: str = ""
    inherited: Inherited = Inherited()
    lacks: tuple[str, ...] = ()


def stamp(now: float, *earlier: int) -> int:
    """Orders requests: the time in milliseconds, but after each earlier one whatever clocks say.

    A counter would not do, since a restored record would count the same numbers again.
    """
    return max([int(now * 1000), *(each + 1 for each in earlier)])


def dumps(record: Record) -> str:
    """An operation holds the operator's values a third time, for which only packing makes room."""
    text = _dumps(record)
    return json.dumps({"format": FORMAT, "packed": _pack(text)}) if len(text) > LIMIT else text


def loads(text: str) -> Record:
    return _loads(text, Record)


def dump_copy(record: Record, group: GroupSpec) -> str:
    copy = Copy(group)
    if group.is_control_plane:
        # An object's annotations hold 256 KiB, which the operator's values alone may fill.
        addons = tuple(dataclasses.replace(a, operator_values="{}") for a in record.cluster.addons)
        cluster = dataclasses.replace(record.cluster, addons=addons)
        copy = Copy(group, cluster, record.columns, record.inherited)
    return _pack(_dumps(copy))


def load_copy(packed: str) -> Copy:
    return _loads(json.dumps({"format": FORMAT, "packed": packed}), Copy)


def _pack(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode())).decode()


def _dumps(value: Record | Copy) -> str:
    return json.dumps({"format": FORMAT, **msgspec.to_builtins(value)}, separators=(",", ":"))


def _loads(text: str, shape: type[T]) -> T:
    try:
        data = json.loads(text)
        if "packed" in data:
            data = json.loads(zlib.decompress(base64.b64decode(data["packed"])))
        found = data.pop("format")
        if found > FORMAT:
            raise _newer(f"has format {found}, and this conductor reads up to format {FORMAT}")
        if found < FORMAT:
            old_formats.upgrade(data, found)
        value = msgspec.convert(data, shape)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, zlib.error) as error:
        raise _damaged(error) from error
    # msgspec passes over them, and the next save would drop them.
    whole = msgspec.json.encode(value) == msgspec.json.encode(data)
    if not whole and (key := next(_unknown_keys(data, value), None)):
        raise _newer(f"has the key {key[:80]!r}, which this conductor does not know")
    return value


def _unknown_keys(data: Any, value: Any) -> Iterator[str]:
    if isinstance(data, dict):
        for key, item in data.items():
            if key not in value.__dataclass_fields__:
                yield key
            elif isinstance(item, dict | list):
                yield from _unknown_keys(item, getattr(value, key))
    elif isinstance(data, list):
        for item, decoded in zip(data, value, strict=True):
            yield from _unknown_keys(item, decoded)


def _newer(evidence: str) -> NewerRecord:
    return NewerRecord(
        f"A newer driver wrote this cluster's record: it {evidence}. The cluster is left as it is "
        "until the operator upgrades magnum-capi."
    )


def _damaged(error: Exception) -> DamagedRecord:
    return DamagedRecord(
        "This cluster's record is damaged. Ask the operator to run magnum-capi repair.",
        f"The record cannot be read, and magnum-capi repair rebuilds it: {error!r}",
    )
