"""The objects that a cluster has one of. They are made once, and never again."""

import dataclasses
from collections.abc import Iterator

from magnum_capi.manifests import cluster as manifests
from magnum_capi.plan.actions import Action, Create, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.status.findings import CLUSTER


def is_whole(view: View) -> bool:
    return bool(view.cluster and view.infrastructure)


def steps(view: View) -> Iterator[Step]:
    record, master = view.record, view.groups.get(view.record.control_plane.uuid)
    if not record.made and view.cluster and view.scalable(record.control_plane):
        yield Step(None, (SaveRecord(dataclasses.replace(record, made=True)),))
    creating = master and master.status == fields.CREATE_IN_PROGRESS
    if view.made or not creating or (view.cluster and view.cluster.deleting):
        return
    # The Cluster comes first: it alone can take the others away again.
    missing: list[Action] = []
    if not view.cluster:
        missing.append(Create(manifests.cluster(view.renderer)))
    if not view.infrastructure:
        missing.append(Create(manifests.infrastructure(view.renderer)))
    yield Step(CLUSTER, tuple(missing))
