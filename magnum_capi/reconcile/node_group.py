"""One node group's share of a poll."""

import dataclasses

from magnum_capi import logs, rows
from magnum_capi.errors import Unavailable
from magnum_capi.reconcile import credential, machine_pool, machines, scaling
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import annotations, bounds, fields
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.values import duration
from magnum_capi.status import count, outcome, progress
from magnum_capi.status.clock import epoch
from magnum_capi.status.findings import group_subject
from magnum_capi.status.observed import Machine, Scalable
from magnum_capi.status.progress import Awaited, Progress, State
from magnum_capi.status.reasons import counted

LOG = logs.logger(__name__)


def update_node_group_status(run: Run, uuid: str, releases_pending: str | None = None) -> None:
    """Repairs the group's autoscaler annotations, copies its count back and settles its status.

    kubernetes-sigs/cluster-api#7088 proposed that Cluster API carry such annotations onto the
    MachineDeployment. It was closed, and #7917 delivered that in v1.4, but for ClusterClass
    topologies alone. These are plain MachineDeployments, and their bounds live in Magnum's
    database, so nobody else can keep them right or bring the count back.

    The control plane's group also waits for ``releases_pending``.
    """
    row, group = run.group_row(uuid), run.record.group(uuid)
    if row.operation == "DELETE" or (group and group.deleting):
        finish_delete(run, row, group)
    elif not group:
        _await_record(run, row)
    else:
        subject = group_subject(group.name)
        with run.noting_refusal(subject):
            if not apply(run, group):
                return
        _settle(run, group, run.refused.get(subject), releases_pending)


def apply(run: Run, group: GroupSpec) -> bool:
    """Writes what differs. False if the group's status is for somebody else to set."""
    machines.ensure(run, group, run.group_row(group.uuid))
    scalable = run.scalable(group)
    return not scalable or scalable.deleting or scaling.follow(run, group, scalable)


def carry_out(run: Run, group: GroupSpec) -> None:
    """A request's share after its commit. With the count agreed, an earlier refusal can go."""
    if apply(run, group) and outcome.lifted(run.group_row(group.uuid)):
        run.save_group(group.uuid, **fields.UPDATE_BEGUN)


def mark_deleting(run: Run, uuid: str) -> None:
    """Magnum can overwrite the row's status, so the record says it too."""
    group = run.record.group(uuid)
    if group and not group.deleting:
        run.save_record(run.record.with_group(dataclasses.replace(group, deleting=True)))


def _settle(run: Run, group: GroupSpec, refusal: str | None, releases_pending: str | None) -> None:
    row, scalable = run.group_row(group.uuid), run.scalable(group)
    columns: dict[str, object] = {}
    state = Progress(State.SETTLED)
    if scalable:
        members = progress.machines_of(run.snapshot, scalable.name)
        columns["node_addresses"] = sorted(each.address for each in members if each.address)
        columns["version"] = progress.running_version(run.snapshot, scalable)
        state = _progress(run, group, row, scalable, releases_pending)
    if refusal and (row.in_progress or row.failed):
        state = Progress(State.UNSEEN, refusal, epoch(row.updated_at or row.created_at))
    if state.state is not State.SETTLED:
        columns |= _waiting(run, row, state)
    else:
        if scalable and annotations.AWAITED in scalable.annotations:
            run.objects.patch(scalable, {annotations.AWAITED: None})
            scaling.agree(run, group, None)
        if row.in_progress or row.failed:
            reason = " ".join(filter(None, [outcome.lifted(row), *group.notices]))
            columns |= {"status": f"{row.operation}_COMPLETE", "status_reason": reason or None}
    run.save_group(group.uuid, **columns)


def _progress(
    run: Run, group: GroupSpec, row: GroupRow, scalable: Scalable, releases_pending: str | None
) -> Progress:
    awaited, changed_at = Awaited.of(scalable), epoch(row.updated_at or row.created_at)
    if renewal := machine_pool.pending(run, group, scalable):
        return Progress(State.UNSEEN, renewal, changed_at)
    creating = row.operation == "CREATE" and row.status != fields.CREATE_COMPLETE
    if not awaited and creating:
        awaited = Awaited(scalable.desired, int(epoch(row.created_at)))
    state = Progress(State.SETTLED)
    if awaited:
        shared = count.of(scalable, row.node_count, bounds.of(group, row)).shared
        state = progress.progress(run.snapshot, scalable, awaited, shared=shared)
    # A mere resize of the control plane, or a refusal, has changed no release.
    changes_releases = creating or (awaited.rollout if awaited else row.in_progress)
    if not (group.is_control_plane and changes_releases and releases_pending):
        return state
    if state.state is State.SETTLED:
        return Progress(State.UNSEEN, releases_pending, changed_at)
    return dataclasses.replace(state, reason=f"{state.reason.rstrip('.')}. {releases_pending}")


def _waiting(run: Run, row: GroupRow, state: Progress) -> dict[str, object]:
    if row.failed:
        return {}
    operation = row.operation if row.in_progress else "UPDATE"
    if operation == "CREATE" and row.is_default and run.row.create_timeout:
        limit, since = 60 * run.row.create_timeout, epoch(run.row.created_at)
        verdict = f"{outcome.TIMED_OUT} after the create_timeout of {duration(limit)}"
    else:
        limit, since = run.settings.progress_timeout, state.moved_at
        verdict = f"{outcome.TIMED_OUT} after {duration(limit)} without progress"
    if run.clock.passed(since + limit):
        return {"status": f"{operation}_FAILED", "status_reason": f"{verdict}. {state.reason}"}
    return {"status": f"{operation}_IN_PROGRESS", "status_reason": state.reason}


def _await_record(run: Run, row: GroupRow) -> None:
    """A poll can neither make a group that was never recorded nor know that nobody else will."""
    since = epoch(row.updated_at or row.created_at)
    if not row.failed and run.clock.passed(since + run.settings.request_timeout):
        reason = (
            "The conductor stopped before it recorded this group. Delete it and create it again."
        )
        run.save_group(row.uuid, status=fields.CREATE_FAILED, status_reason=reason)


def finish_delete(run: Run, row: GroupRow, group: GroupSpec | None) -> None:
    mark_deleting(run, row.uuid)
    remains = [seen for seen in run.snapshot if seen.group == row.uuid]
    if not remains:
        run.objects.confirm()
        if group:
            machine_pool.discard_parts(run, group)
        try:
            # Whatever the record says: a crashed request or an earlier policy may have left one.
            credential.sweep_server_groups(run.objects, f"{run.names.cloud_prefix}{row.uuid}-")
        except Unavailable as error:
            # The other groups do not wait for Nova.
            LOG.warning("Cluster %s: %s", run.row.uuid, error.operator_text)
            reason = f"Deleting its server group. {error.tenant_text}"
            run.save_group(row.uuid, status_reason=reason)
            return
        rows.destroy(row)
        del run.group_rows[row.uuid]
        return
    if row.status == fields.DELETE_FAILED:
        return
    left = [seen for seen in remains if isinstance(seen, Machine)]
    obstacle = progress.machine_obstacle(left) or f"Waiting for {remains[0].kind} {remains[0].name}"
    reason = f"Deleting, {counted(len(left), 'machine')} left. {obstacle}"
    limit = run.settings.progress_timeout
    if reason == row.status_reason and run.clock.passed(epoch(row.updated_at) + limit):
        reason = f"{outcome.TIMED_OUT} after {duration(limit)} without progress. {reason}"
        run.save_group(row.uuid, status=fields.DELETE_FAILED, status_reason=reason)
    else:
        run.save_group(row.uuid, status=fields.DELETE_IN_PROGRESS, status_reason=reason)
