"""Reads one cluster into a view: its objects, its record and its rows, in that order.

A row read after an object is at least as new as it, and each write is guarded by what was read. So
no lock is needed: whoever loses a race gets a Conflict and starts again.
"""

import dataclasses
import functools
import zlib
from collections.abc import Callable

from magnum_capi import conf, kinds, rows
from magnum_capi.engine import server_causes
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import DamagedRecord, InvalidInput
from magnum_capi.kinds import Kind
from magnum_capi.kube import reader
from magnum_capi.objects import decode, ownership, servers
from magnum_capi.objects.observed import Snapshot, StoredRecord
from magnum_capi.plan.actions import RECORD, Ref
from magnum_capi.plan.view import Orphan, Probes, View
from magnum_capi.spec import fields, names, record
from magnum_capi.spec.fields import ClusterRow, Teardown
from magnum_capi.spec.names import Names
from magnum_capi.spec.record import Record

Observer = Callable[[str], View]


class ClusterGone(InvalidInput):
    pass


def everything(uuid: str) -> View:
    return of(uuid, reader.read(management(), Names(uuid).namespace))


def rows_alone(uuid: str) -> View:
    return of(uuid, Snapshot())


def orphan(found: Orphan) -> View:
    """Its row stands for the operator's request, and is never saved.

    Magnum saves a row before the driver makes anything. So objects that were read before the row
    was found missing belong to no create that is under way.
    """
    own = Names(found.uuid)
    objects, neighbours = ownership.divided(reader.read(management(), own.namespace), own)
    if rows.cluster(found.uuid):
        raise InvalidInput(f"Magnum knows cluster {found.uuid}. Run openstack coe cluster delete.")
    row = _stand_in(found.uuid, found.name, found.project_id, fields.DELETE_IN_PROGRESS)
    view = View(objects, _record(objects), row, {}, conf.settings(), current().clock.now())
    return dataclasses.replace(view, neighbours=neighbours, orphan=found)


def record_and(*others: Kind) -> Observer:
    """For a request that needs, besides the record, only the Cluster or the cloud Secret."""

    def observer(uuid: str) -> View:
        own = Names(uuid)
        name = {
            kinds.CLUSTER: own.cluster,
            kinds.SECRET: names.CLOUD_SECRET,
            kinds.CONFIG_MAP: names.RECORD,
        }
        found = (
            observed
            for kind in (*others, kinds.CONFIG_MAP)
            if (obj := management().get(kind, own.namespace, name[kind]))
            and (observed := decode.decode(kind, obj))
        )
        return of(uuid, Snapshot(found))

    return observer


def objects_again(view: View) -> View:
    objects, neighbours = ownership.divided(
        reader.read(management(), view.names.namespace), view.names
    )
    return dataclasses.replace(
        view, objects=objects, neighbours=neighbours, stored=_record(objects), tried=()
    )


def rows_again(view: View) -> View:
    now = rows_or_purged(view.row.uuid)
    return dataclasses.replace(view, row=now.row, groups=now.groups)


def rows_or_purged(uuid: str) -> View:
    """For a request that has seen the cluster's row. If that is gone, a delete has finished."""
    row, members = rows.cluster_and_groups(uuid)
    row = row or _stand_in(uuid, uuid, "", fields.DELETE_COMPLETE)
    groups = {group.uuid: group for group in members}
    return View(Snapshot(), None, row, groups, conf.settings(), current().clock.now())


def again(view: View, refs: frozenset[Ref]) -> View:
    """The view with these objects, the Cluster, the record and the rows as they are now."""
    objects = view.objects
    for ref in (Ref(kinds.CLUSTER, view.names.cluster), *sorted(refs, key=str), RECORD):
        obj = management().get(ref.kind, view.names.namespace, ref.name)
        found = decode.decode(ref.kind, obj) if obj else None
        objects = objects.changed(ref.kind.name, ref.name, found)
    now = of(view.row.uuid, objects)
    return dataclasses.replace(
        view, objects=now.objects, stored=now.stored, row=now.row, groups=now.groups, reread=refs
    )


def of(uuid: str, objects: Snapshot, *, fresh: bool = True) -> View:
    objects, neighbours = ownership.divided(objects, Names(uuid))
    stored = _record(objects)
    row, members = rows.cluster_and_groups(uuid)
    if not row:
        raise ClusterGone("The cluster has been deleted.")
    groups = {group.uuid: group for group in members}
    now = current().clock.now()
    causes, expire_at = server_causes.find(Names(uuid), objects, now)
    objects = servers.explained(objects, causes)
    return View(
        objects,
        stored,
        row,
        groups,
        conf.settings(),
        now,
        fresh,
        probes=Probes(expire_at=expire_at),
        neighbours=neighbours,
    )


def _stand_in(uuid: str, name: str, project_id: str, status: str) -> ClusterRow:
    """For a cluster that has no row."""
    done = f"{Names(uuid).cluster}:{Teardown.DONE}"
    return ClusterRow(
        uuid=uuid,
        name=name,
        project_id=project_id,
        user_id="",
        cluster_template_id="",
        status=status,
        stack_id=done,
    )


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
