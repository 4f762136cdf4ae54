"""Reads one cluster into a view: its objects, its record and its rows, in that order.

A row read after an object is at least as new as it, and each write is guarded by what was read. So
no lock is needed: whoever loses a race gets a Conflict and starts again.
"""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Iterable

from magnum_capi import conf, kinds, rows
from magnum_capi.engine import server_causes
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import DamagedRecord, InvalidInput
from magnum_capi.kinds import Kind
from magnum_capi.kube import reader
from magnum_capi.objects import decode, ownership, servers
from magnum_capi.objects.observed import Observed, Snapshot, StoredRecord
from magnum_capi.plan.actions import RECORD, Ref
from magnum_capi.plan.view import Orphan, Probes, View, creation, last_change
from magnum_capi.spec import fields, names, record
from magnum_capi.spec.fields import ClusterRow, GroupRow, Teardown
from magnum_capi.spec.names import Location
from magnum_capi.spec.record import Record
from magnum_capi.status.clock import SKEW

Observer = Callable[[str], View]


class ClusterGone(InvalidInput):
    pass


def everything(uuid: str) -> View:
    return of(uuid, reader.read(management(), names.home(uuid)))


def rows_alone(uuid: str) -> View:
    return of(uuid, Snapshot())


def orphan(found: Orphan) -> View:
    """Its row stands for the operator's request, and is never saved.

    Magnum saves a row before the driver makes anything. So objects that were read before the row
    was found missing belong to no create that is under way.
    """
    objects = reader.read(management(), names.home(found.uuid))
    if rows.cluster(found.uuid):
        raise InvalidInput(f"Magnum knows cluster {found.uuid}. Run openstack coe cluster delete.")
    row = _stand_in(found.uuid, found.name, found.project_id, fields.DELETE_IN_PROGRESS)
    return dataclasses.replace(_view(objects, row, ()), orphan=found)


def unlisted(uuid: str, template: str) -> View:
    """For an orphan that is to get its rows again. The order of the reads is as for its delete."""
    objects = reader.read(management(), names.home(uuid))
    if rows.cluster(uuid):
        raise InvalidInput(f"Magnum knows cluster {uuid}. Run magnum-capi repair if it needs one.")
    row = ClusterRow(uuid=uuid, name="", project_id="", user_id="", cluster_template_id=template)
    return dataclasses.replace(_view(objects, row, ()), unlisted=True)


def record_and(*others: Kind) -> Observer:
    """For a request that needs, besides the record, only the Cluster or the cloud Secret."""

    def observer(uuid: str) -> View:
        usual = Location.usual(uuid)
        name = {kinds.CLUSTER: usual.cluster, kinds.SECRET: names.CLOUD_SECRET}
        refs = (*(Ref(kind, name[kind]) for kind in others), RECORD)
        view = of(uuid, Snapshot(filter(None, (_one(usual, ref) for ref in refs))))
        # The record names the Cluster, and yet must be read after it.
        return view if view.names == usual else everything(uuid)

    return observer


def objects_again(view: View) -> View:
    objects = reader.read(management(), view.names.home)
    return _view(objects, view.row, view.groups.values(), view.location)


def rows_again(view: View) -> View:
    now = rows_or_purged(view.row.uuid)
    return dataclasses.replace(view, row=now.row, groups=now.groups)


def rows_or_purged(uuid: str) -> View:
    """For a request that has seen the cluster's row. If that is gone, a delete has finished."""
    row, members = rows.cluster_and_groups(uuid)
    return _view(Snapshot(), row or _stand_in(uuid, uuid, "", fields.DELETE_COMPLETE), members)


def again(view: View, refs: frozenset[Ref]) -> View:
    """The view with these objects, the Cluster, the record and the rows as they are now."""
    objects = view.objects
    for ref in (Ref(kinds.CLUSTER, view.names.cluster), *sorted(refs, key=str), RECORD):
        objects = objects.changed(ref.kind.name, ref.name, _one(view.names, ref))
    now = of(view.row.uuid, objects)
    read = {
        each: getattr(now, each) for each in ("objects", "stored", "row", "groups", "rows_seen")
    }
    return dataclasses.replace(view, reread=refs, **read)


def of(uuid: str, objects: Snapshot, *, fresh: bool = True) -> View:
    row, members = rows.cluster_and_groups(uuid)
    if not row:
        raise ClusterGone("The cluster has been deleted.")
    view = _view(objects, row, members)
    causes, expire_at = server_causes.find(view.names, view.objects, view.now)
    objects, probes = servers.explained(view.objects, causes), Probes(expire_at=expire_at)
    seen = _rows_seen(row, members, view.now)
    return dataclasses.replace(view, objects=objects, fresh=fresh, probes=probes, rows_seen=seen)


def _one(own: Location, ref: Ref) -> Observed | None:
    obj = management().get(ref.kind, own.namespace_of(ref.name), ref.name)
    return decode.decode(ref.kind, obj) if obj else None


def _view(
    objects: Snapshot, row: ClusterRow, members: Iterable[GroupRow], at: Location | None = None
) -> View:
    groups = {group.uuid: group for group in members}
    now, at = current().clock.now(), at or objects.features.adopted
    view = View(objects, _record(objects), row, groups, conf.settings(), now, location=at)
    own, neighbours = ownership.divided(objects, view.names)
    return dataclasses.replace(view, objects=own, neighbours=neighbours) if neighbours else view


def _stand_in(uuid: str, name: str, project_id: str, status: str) -> ClusterRow:
    """For a cluster that has no row."""
    return ClusterRow(
        uuid=uuid,
        name=name,
        project_id=project_id,
        user_id="",
        cluster_template_id="",
        status=status,
        stack_id=fields.stack_id(uuid, Teardown.DONE),
    )


def _rows_seen(row: ClusterRow, groups: list[GroupRow], now: float) -> dict[int, float]:
    """Only what a process finds at its start goes by its own time, with room for a wrong clock."""
    process = current()
    memory, moment = process.memory(row.uuid), process.clock.monotonic()
    found_at_start = not memory.rows and moment - process.started < SKEW
    seen = memory.rows = {
        key: memory.rows.get(key, moment - found_at_start * max(0, now - stored - SKEW))
        for key, stored in (creation(row), *map(last_change, (row, *groups)))
    }
    return {key: now - (moment - first) for key, first in seen.items()}


def _record(objects: Snapshot) -> Record | DamagedRecord | None:
    """A damaged record does not stop a delete or a repair. A newer one stops everything."""
    stored = objects.get(kinds.CONFIG_MAP, names.RECORD, StoredRecord)
    try:
        return _decoded(stored.packed) if stored else None
    except DamagedRecord as damage:
        return damage


@functools.lru_cache(maxsize=32)
def _decoded(packed: bytes) -> Record:
    """A cluster that changes is observed several times in a row."""
    return record.loads(zlib.decompress(packed).decode())
