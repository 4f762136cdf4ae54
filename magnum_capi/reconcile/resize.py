"""An explicit resize. It sets the count once, and then leaves it to whoever scales."""

import functools
from collections.abc import Sequence
from typing import Any

from magnum_capi import rows
from magnum_capi.errors import Conflict, DriverError, InvalidInput, Misconfigured, Unavailable
from magnum_capi.reconcile import machines, scaling
from magnum_capi.reconcile.group_requests import recorded_group, yields_to_delete
from magnum_capi.reconcile.run import Run, attempt, follow_up, left_to_polls, nothing
from magnum_capi.spec import annotations, bounds, fields
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.reading import shown
from magnum_capi.status import count, progress
from magnum_capi.status.observed import Machine, Scalable


def resize(
    context: Any, cluster_uuid: str, uuid: str, node_count: int, nodes_to_remove: Sequence[str] = ()
) -> None:
    written = False

    def write(run: Run) -> None:
        nonlocal written
        if yields_to_delete(run):
            return
        group = recorded_group(run, uuid)
        scaling.check_resize(run, group, run.group_row(uuid), node_count)
        scalable = run.scalable(group)
        if not written:
            for machine in _chosen(run, scalable, node_count, nodes_to_remove):
                run.objects.patch(machine, {annotations.DELETE_MACHINE: "yes"})
        written = True
        _set_count(run, group, node_count)

    try:
        attempt(context, cluster_uuid, write)
    except (InvalidInput, Unavailable, Misconfigured, Conflict) as error:
        # A poll could not pick the right nodes.
        for_polls = not isinstance(error, InvalidInput) and (written or not nodes_to_remove)
        if for_polls and _row_asks_for(cluster_uuid, uuid, node_count):
            with left_to_polls(cluster_uuid):
                raise
            return
        # For `cluster update` Magnum leaves the group's status alone. See scaling.follow.
        follow_up(context, cluster_uuid, functools.partial(_refuse, uuid, error), nothing)
        raise


def _set_count(run: Run, group: GroupSpec, node_count: int) -> None:
    row, scalable = run.group_row(group.uuid), run.scalable(group)
    # Where the row is the truth, it goes first: another resize may have changed it since.
    # Elsewhere that would be a new request, which polls could apply a second time.
    if not (scalable and count.of(scalable, row.node_count, bounds.of(group, row)).follows_live):
        run.save_group(group.uuid, node_count=node_count, **fields.UPDATE_BEGUN)
    machines.ensure(run, group, run.group_row(group.uuid))
    if run.scalable(group):
        scaling.agree(run, group, node_count, awaited=True)
    run.save_group(group.uuid, **fields.UPDATE_BEGUN)


def _row_asks_for(cluster_uuid: str, uuid: str, node_count: int) -> bool:
    return any(
        row.uuid == uuid and row.node_count == node_count for row in rows.groups(cluster_uuid)
    )


def _refuse(uuid: str, error: DriverError, run: Run) -> None:
    if run.group_row(uuid).operation != "DELETE":
        run.save_group(uuid, status=fields.UPDATE_FAILED, status_reason=error.tenant_text)


def _chosen(
    run: Run, scalable: Scalable | None, node_count: int, references: Sequence[str]
) -> list[Machine]:
    members = progress.machines_of(run.snapshot, scalable.name) if scalable else []
    by_reference = {
        key.lower(): machine
        for machine in members
        for key in (machine.name, machine.node, machine.server_id, machine.address)
        if key
    }
    chosen = {}
    for reference in (word.strip() for each in references for word in each.split(",")):
        if not (machine := by_reference.get(reference.lower())):
            raise InvalidInput(
                f"Field nodes_to_remove: {shown(reference)} is no node of this group. Use a "
                "server's ID, name or address."
            )
        chosen[machine.name] = machine
    staying = [machine for machine in chosen.values() if not machine.deleting]
    if scalable and len(staying) > max(0, scalable.desired - node_count):
        left = scalable.desired - len(staying)
        raise InvalidInput(
            f"Field nodes_to_remove names {len(staying)} of {scalable.desired} nodes, so the count "
            f"cannot be {node_count}. "
            + (f"Use {left} or less." if left >= 0 else "Name fewer nodes.")
        )
    return staying
