"""Node group create, update and delete. Each commits, and then does what a poll would do."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.errors import InvalidInput
from magnum_capi.reconcile import create, credential, machines, node_group, rollout, row_updates
from magnum_capi.reconcile.run import Run, attempt, follow_up, left_to_polls, nothing, record_alone
from magnum_capi.spec import bounds, fields, reading
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.model import GroupSpec

BOUNDS = frozenset({"min_node_count", "max_node_count"})
EDITABLE = BOUNDS | {"labels", "node_labels", "node_taints"}


def add(context: Any, cluster_uuid: str, uuid: str) -> None:
    catalog = CloudCatalog(context)

    def commit(run: Run) -> None:
        if yields_to_delete(run):
            return
        record, row = run.record, run.group_row(uuid)
        if not record.group(uuid) and len(record.workers) >= run.settings.max_node_groups:
            raise InvalidInput(
                f"The cluster has {len(record.workers)} worker groups, this cloud's limit. "
                "Delete one."
            )
        row_updates.flush(run)
        resolver = GroupResolver(record.cluster, run.row, catalog, run.settings)
        image = record.control_plane.node.image
        if row.image_id not in (None, run.group_row(record.control_plane.uuid).image_id):
            own = catalog.image(row.image_id or "", "image_id")
            image = image if own.id == image.id else resolver.own_image(own)
        group, row = resolver.new(row, image)
        group = rollout.prepared(run, record.cluster, group)
        if row.operation == "DELETE":
            return
        create.save_start(run, row)
        credential.ensure_server_groups(run.objects, [group])
        run.save_record(run.record.with_group(group))
        with left_to_polls(cluster_uuid):
            machines.ensure(run, group, row)
        announce(run)

    with create.undone_if_overtaken(cluster_uuid):
        attempt(context, cluster_uuid, commit, record_alone)


def edit(context: Any, cluster_uuid: str, uuid: str, changes: Mapping[str, Any]) -> None:
    """New bounds need only Magnum's database, so an outage of the management cluster loses none."""
    catalog = CloudCatalog(context)
    only_bounds = changes.keys() <= BOUNDS

    def commit(run: Run) -> bool:
        if yields_to_delete(run) or run.group_row(uuid).operation == "DELETE":
            return False
        if not only_bounds:
            row_updates.flush(run)
        old = run.group_row(uuid)
        columns = {**changes, **fields.UPDATE_BEGUN}
        new = dataclasses.replace(old, **columns)
        bounds.check_limits(new, run.settings)
        if only_bounds:
            run.claim_group(uuid, **row_updates.keeping_refusal(old, columns))
        else:
            before = recorded_group(run, uuid)
            reading.read(
                {k: v for k, v in new.labels.items() if old.labels.get(k) != v}, run.settings
            )
            resolver = GroupResolver(run.record.cluster, run.row, catalog, run.settings)
            group = resolver.resolve(new, before.node.image, before.node.flavor)
            group = rollout.edited(run, before, group)
            credential.ensure_server_groups(run.objects, [group])
            run.save_record(row_updates.with_changes(run.record.with_group(group), old, new))
        return True

    def write(run: Run) -> None:
        if not yields_to_delete(run):
            row_updates.flush(run)
            announce(run)
            node_group.carry_out(run, recorded_group(run, uuid))

    if attempt(context, cluster_uuid, commit, nothing if only_bounds else record_alone):
        follow_up(context, cluster_uuid, write)


def remove(context: Any, cluster_uuid: str, uuid: str) -> None:
    def commit(run: Run) -> None:
        if not yields_to_delete(run) and uuid in run.group_rows:
            run.save_group(uuid, status=fields.DELETE_IN_PROGRESS, status_reason=None)
            announce(run)

    def write(run: Run) -> None:
        if run.deleting:
            return
        if run.record.group(uuid):
            node_group.mark_deleting(run, uuid)
            machines.prune(run)
        else:
            # Only its row says that it is being deleted, and Magnum can overwrite that.
            node_group.finish_delete(run, run.group_row(uuid), None)

    attempt(context, cluster_uuid, commit, nothing)
    follow_up(context, cluster_uuid, write)


def recorded_group(run: Run, uuid: str) -> GroupSpec:
    group = run.record.group(uuid)
    if not group or group.deleting:
        state = "is being deleted" if group else "was never made. Delete it and create it again"
        raise InvalidInput(f"Node group {run.group_row(uuid).name} {state}.")
    return group


def yields_to_delete(run: Run) -> bool:
    """Magnum has just overwritten the status of a cluster that is being deleted."""
    if run.deleting:
        run.save_cluster(status=fields.DELETE_IN_PROGRESS)
    return run.deleting


def announce(run: Run) -> None:
    """A poll may have completed the cluster since Magnum marked it as being updated."""
    if run.row.status.endswith("_COMPLETE") and any(r.in_progress for r in run.group_rows.values()):
        run.save_cluster(status=fields.UPDATE_IN_PROGRESS)
