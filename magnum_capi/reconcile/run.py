"""One attempt at one cluster: its objects, its record and its rows, read in that order.

A row read after an object is at least as new as it, and each write is guarded by what was read. So
no lock is needed: whoever loses a race gets a Conflict and starts again.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import tenacity

from magnum_capi import conf, kinds, logs, rows
from magnum_capi.errors import Conflict, DriverError, InvalidInput, Unavailable
from magnum_capi.kube import reader
from magnum_capi.manifests import cluster as cluster_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.reconcile.objects import Objects, Unconfirmed
from magnum_capi.spec import names, record
from magnum_capi.spec.fields import GroupRow, StatusRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.names import Names
from magnum_capi.spec.record import Record
from magnum_capi.status.clock import Clock
from magnum_capi.status.observed import Cluster, Scalable, Snapshot, StoredRecord

LOG = logs.logger(__name__)
T = TypeVar("T")

Reader = Callable[[Names], Objects]

MISSING_RECORD = (
    "The management cluster has no record of this cluster. Delete the cluster, or ask the "
    "operator to restore its namespace."
)


class ClusterGone(InvalidInput):
    pass


class Run:
    def __init__(self, context: Any, objects: Objects) -> None:
        self.context = context
        self.objects = objects
        self.names = objects.names
        self.settings = conf.settings()
        self.clock = Clock(time.time())
        row = rows.cluster(self.names.uuid)
        if not row:
            raise ClusterGone("The cluster has been deleted.")
        self.row = row
        self.group_rows = {group.uuid: group for group in rows.groups(row.uuid)}
        # What could not be written although the management cluster answers, by subject.
        self.refused: dict[str, str] = {}

    @property
    def snapshot(self) -> Snapshot:
        return self.objects.snapshot

    @property
    def cluster(self) -> Cluster | None:
        return self.snapshot.get(kinds.CLUSTER, self.names.cluster, Cluster)

    @property
    def has_record(self) -> bool:
        return self.snapshot.find(kinds.CONFIG_MAP, names.RECORD) is not None

    @functools.cached_property
    def record(self) -> Record:
        stored = self.snapshot.get(kinds.CONFIG_MAP, names.RECORD, StoredRecord)
        if not stored:
            raise InvalidInput(MISSING_RECORD)
        return record.loads(stored.text)

    @property
    def renderer(self) -> Renderer:
        return Renderer(self.record.cluster, self.settings.template_dir)

    @property
    def deleting(self) -> bool:
        if rows.is_being_deleted(self.row, list(self.group_rows.values())):
            return True
        return self.has_record and self.record.deleting

    def scalable(self, group: GroupSpec) -> Scalable | None:
        kind, name = group_manifests.kind(group), group_manifests.name(self.names, group)
        return self.snapshot.get(kind, name, Scalable)

    def group_row(self, uuid: str) -> GroupRow:
        if uuid not in self.group_rows:
            raise InvalidInput("The node group has been deleted.")
        return self.group_rows[uuid]

    def save_record(self, changed: Record) -> None:
        renderer = Renderer(changed.cluster, self.settings.template_dir)
        stored = self.snapshot.find(kinds.CONFIG_MAP, names.RECORD)
        self.objects.put(cluster_manifests.stored_record(renderer, changed), stored)
        self.record = changed

    def save_cluster(self, **columns: Any) -> None:
        """Saves the columns that differ. Only a reason or an address may rest on the cache."""
        if changes := self._changes(self.row, columns):
            self.row = rows.save(self.row, **changes)

    def save_group(self, uuid: str, **columns: Any) -> None:
        if changes := self._changes(self.group_row(uuid), columns):
            self.claim_group(uuid, **changes)

    def claim_group(self, uuid: str, **columns: Any) -> None:
        """Saves even if nothing differs, which fails every save that rests on an earlier read."""
        self.group_rows[uuid] = rows.save(self.group_row(uuid), **columns)

    @contextlib.contextmanager
    def noting_refusal(self, subject: str) -> Iterator[None]:
        """One object that cannot be written must not hold up the rest of the cluster."""
        try:
            yield
        except (Conflict, Unavailable):
            raise
        except DriverError as error:
            LOG.warning("Cluster %s: %s: %s", self.names.uuid, subject, error.operator_text)
            self.refused[subject] = error.tenant_text

    def _changes(self, row: StatusRow, columns: dict[str, Any]) -> dict[str, Any]:
        columns = rows.fitted(columns)
        changes = {name: value for name, value in columns.items() if getattr(row, name) != value}
        if "status" in changes:
            self.objects.confirm()
            LOG.info("Cluster %s: %s is %s", self.names.uuid, row.name, changes["status"])
        return changes


def everything(cluster: Names) -> Objects:
    return Objects(cluster, reader.read(cluster.namespace), direct=True)


def nothing(cluster: Names) -> Objects:
    return Objects(cluster, Snapshot(), direct=True)


def record_alone(cluster: Names) -> Objects:
    objects = nothing(cluster)
    objects.fetch(kinds.CONFIG_MAP, names.RECORD)
    return objects


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Conflict),
    stop=tenacity.stop_after_attempt(10),
    wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
    reraise=True,
)
def attempt(context: Any, uuid: str, action: Callable[[Run], T], read: Reader = everything) -> T:
    """Runs the action on a direct read, and again on a new one while it loses races."""
    return action(Run(context, read(Names(uuid))))


def attempt_briefly(context: Any, uuid: str, action: Callable[[Run], T]) -> T:
    """For a poll. Whoever keeps winning is doing its work, and the next poll is not far off."""
    for _ in range(2):
        with contextlib.suppress(Conflict):
            return action(Run(context, everything(Names(uuid))))
    return action(Run(context, everything(Names(uuid))))


def follow_up(
    context: Any, uuid: str, action: Callable[[Run], object], read: Reader = everything
) -> None:
    """The part of an operation after its commit. A poll finishes whatever this cannot."""
    with left_to_polls(uuid):
        attempt(context, uuid, action, read)


@contextlib.contextmanager
def left_to_polls(uuid: str) -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        LOG.warning("Cluster %s: left to the next poll: %s", uuid, error.operator_text)


def from_cache(context: Any, uuid: str, snapshot: Snapshot, action: Callable[[Run], T]) -> T | None:
    """None if the action wants to change something, and so needs a direct read."""
    with contextlib.suppress(Unconfirmed, Conflict):
        return action(Run(context, Objects(Names(uuid), snapshot, direct=False)))
    return None
