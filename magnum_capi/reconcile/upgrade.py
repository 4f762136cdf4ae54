"""Cluster upgrade. One record holds the control plane and every group, so one write commits it."""

import dataclasses
from typing import Any

from magnum_capi import rows
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.errors import InvalidInput
from magnum_capi.reconcile import credential, node_group, rollout, row_updates
from magnum_capi.reconcile.run import Run, attempt, follow_up, record_alone
from magnum_capi.spec import fields
from magnum_capi.spec.cluster import Plan
from magnum_capi.spec.upgrade import plan_group_upgrade, plan_upgrade


def upgrade(context: Any, uuid: str, template_uuid: str, group_uuid: str, batch_size: int) -> None:
    """A default group stands for the whole cluster. Any other moves alone."""
    catalog = CloudCatalog(context)

    def commit(run: Run) -> None:
        if run.deleting:
            raise InvalidInput("The cluster is being deleted.")
        row_updates.flush(run)
        named = run.group_row(group_uuid)
        if named.is_default:
            old, new = rows.template(run.row.cluster_template_id), rows.template(template_uuid)
            group_rows = list(run.group_rows.values())
            plan = plan_upgrade(run.record, run.row, group_rows, old, new, catalog, run.settings)
        else:
            image_id = run.group_row(run.record.control_plane.uuid).image_id
            moved = dataclasses.replace(named, image_id=image_id)
            plan = plan_group_upgrade(run.record, run.row, moved, catalog, run.settings)
        _record(run, plan, batch_size)

    def write(run: Run) -> None:
        if run.deleting:
            return
        row_updates.flush(run)
        # The control plane first: Cluster API then holds the workers back until it is done.
        for group in (run.record.control_plane, *run.record.workers):
            node_group.carry_out(run, group)

    attempt(context, uuid, commit, record_alone)
    follow_up(context, uuid, write)


def _record(run: Run, plan: Plan, batch_size: int) -> None:
    running = fields.UPDATE_BEGUN
    record = dataclasses.replace(run.record, cluster=plan.cluster)
    changed = []
    for group, row in plan.groups:
        care = dataclasses.replace(group.care, max_surge=batch_size)
        group = rollout.prepared(run, plan.cluster, dataclasses.replace(group, care=care))
        changed.append(group)
        record = row_updates.with_changes(
            record.with_group(group), run.group_row(row.uuid), dataclasses.replace(row, **running)
        )
    record = row_updates.with_changes(record, run.row, dataclasses.replace(plan.row, **running))
    credential.ensure_server_groups(run.objects, changed)
    run.save_record(record)
