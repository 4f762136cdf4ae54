"""The status of each row. It is planned in one step, once nothing else is left to write."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from magnum_capi import kinds
from magnum_capi.errors import Code, DriverError, Unavailable
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.objects.state import Awaited
from magnum_capi.plan import (
    addons,
    agreement,
    autoscaler,
    count,
    group_teardown,
    hibernation,
    operation,
    placements,
    pool,
    replacements,
    signer,
    writes,
)
from magnum_capi.plan.actions import RECORD, Action, Confirm, Ref, SaveRecord, SaveRow, Step
from magnum_capi.plan.edits import SetState
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels.values import duration
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Kind
from magnum_capi.status import outcome, progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import ADDONS, AUTOSCALER, CLUSTER, Subject, group_subject
from magnum_capi.status.progress import Progress, State
from magnum_capi.status.reasons import counted

# Seconds, at most, that an operation gets after an outage before any of its deadlines applies.
GRACE = 600
# Seconds, at most, for which a stalled rollout keeps its cluster failed, so that clients see it.
FAILURE_SHOWN = 600


@dataclass(frozen=True, slots=True)
class _Outcome:
    columns: dict[str, Any]
    before: tuple[Action, ...] = ()
    recovered: bool = False


def step(view: View, errors: Mapping[Subject, DriverError], clock: Clock) -> Step:
    actions: list[Action] = []
    rows, recovered = [], False
    for row in view.groups.values():
        found = _of_group(view, row, errors, clock)
        actions += (*found.before, *writes.save(row, **found.columns))
        rows.append(dataclasses.replace(row, **found.columns))
        recovered |= found.recovered
    record = view.record
    if _stalls_operation(view, rows):
        actions.insert(0, SaveRecord(record.with_operation(stalled=True)))
    status, reason = outcome.derive(
        view.row,
        rows,
        outcome.notices(record, view.groups),
        never_made=[r.uuid for r in view.groups.values() if r.failed and not record.group(r.uuid)],
        stalled=[row.uuid for row in rows if _needs_an_upgrade(view, row, clock)],
        recovered=recovered,
    )
    late = recovered or view.row.status == fields.CREATE_FAILED
    if late and view.row.failed and status.endswith("_COMPLETE"):
        # Magnum announces the success only of a cluster that it finds in progress.
        status = status.replace("_COMPLETE", "_IN_PROGRESS")
    if (
        (running := record.operation)
        and running.kind is Kind.UPGRADE
        and status == fields.UPDATE_IN_PROGRESS
    ):
        # Magnum names default-worker for an upgrade that names no group, so both mean all.
        reason = f"Upgrading the whole cluster, now its {running.phase}. {reason or ''}".strip()
    columns = {"status": status, "status_reason": reason}
    if view.cluster and view.cluster.api_address:
        columns["api_address"] = view.cluster.api_address
    if control_plane := view.scalable(record.control_plane):
        columns["coe_version"] = progress.running_version(view.objects, control_plane)
    actions += writes.save(view.row, **columns)
    # A request may have changed the record, and then the rows, between the two reads.
    ends = any(isinstance(a, SaveRow) and "status" in a.columns for a in actions)
    return Step(None, (Confirm(RECORD), *actions) if ends else tuple(actions))


def failure(view: View, reason: str, *codes: Code) -> tuple[Action, ...]:
    """Ends whatever operation is running."""
    running = [row for row in (*view.groups.values(), view.row) if row.in_progress]
    return tuple(
        action
        for row in running
        for action in writes.save(row, **outcome.failed(row.operation, reason, *codes))
    )


def explanation(view: View, reason: str) -> tuple[Action, ...]:
    """Says why nothing moves, and fails nothing."""
    return writes.save(view.row, status_reason=reason) if view.row.in_progress else ()


def still_deleting(view: View) -> tuple[Action, ...]:
    """Magnum overwrites the status of a cluster that is being deleted, for any request."""
    return writes.save(view.row, status=fields.DELETE_IN_PROGRESS)


def announcement(view: View) -> tuple[Action, ...]:
    """For a request: a poll may have completed the cluster since Magnum marked it as busy."""
    complete = view.row.status.endswith("_COMPLETE")
    return writes.save(view.row, status=fields.UPDATE_IN_PROGRESS) if complete else ()


def is_overdue(view: View, since: float, limit: float, clock: Clock) -> bool:
    """Time in which nobody could carry the operation on does not count against it."""
    return clock.passed(max(since + limit, view.watched_since + min(limit, GRACE)))


def stalled(limit: int, reason: str) -> str:
    return f"Timed out after {duration(limit)} without progress. {reason}"


def _of_group(
    view: View, row: GroupRow, errors: Mapping[Subject, DriverError], clock: Clock
) -> _Outcome:
    group, error = view.record.group(row.uuid), errors.get(group_subject(row.name))
    if group_teardown.is_leaving(view, row):
        return _Outcome(_deleting(view, row, error, clock))
    if not group:
        return _Outcome(_unrecorded(view, row, clock))
    scalable = view.scalable(group)
    if not scalable:
        return _without_object(view, group, errors.get(CLUSTER, error), clock)
    if agreement.record_is_behind(view, group):
        failed = outcome.failed(row.operation, agreement.RECORD_IS_BEHIND, Code.DISAGREEMENT)
        return _Outcome(failed if row.in_progress else {})
    unsettled = (count.State.HANDED_OVER, count.State.DISPUTED)
    if not scalable.deleting and count.state(view, group, clock) in unsettled:
        # Sleep and waking leave the row complete. If one has saved its count since the object was
        # read, the cluster would be announced as complete while its nodes have yet to come or go.
        turns = hibernation.turn(view, group, scalable)
        return _Outcome({}, (Confirm(Ref.to(scalable)),) if turns else ())
    members = view.objects.members(scalable)
    columns: dict[str, Any] = {
        "node_addresses": sorted(each.address for each in members if each.address),
        "version": progress.running_version(view.objects, scalable),
    }
    state, awaited = _progress(view, group, scalable, errors), scalable.state.awaited
    if error and (row.in_progress or row.failed):
        state = _held_up(view, row, error)
    if state.state is not State.SETTLED:
        columns |= _waiting(view, row, state, clock)
        if awaited and not error and columns.get("status", "").endswith("_FAILED"):
            stall = dataclasses.replace(awaited, stalled=True)
            return _Outcome(columns, writes.note(scalable, awaited=stall))
        return _Outcome(columns)
    recovered = bool(row.failed and awaited and awaited.stalled)
    if row.in_progress or row.failed:
        reason = " ".join(outcome.group_notices(view.record, group, row))
        if not recovered and (refused := outcome.last_failure(row)):
            reason = outcome.keeping_codes(row, f"{refused} {reason}")
        columns |= {"status": f"{row.operation}_COMPLETE", "status_reason": reason or None}
    if not awaited or scalable.deleting or error:
        # The row is newer than the object, and may match only a count that has gone since.
        return _Outcome(columns, (Confirm(Ref.to(scalable)),) if "status" in columns else ())
    layout = placements.layout(view, group, scalable)
    done = placements.write(view, group, scalable, layout, SetState({"awaited": None}))
    return _Outcome(columns, done, recovered)


def _progress(
    view: View, group: GroupSpec, scalable: Scalable, errors: Mapping[Subject, DriverError]
) -> Progress:
    row, awaited = view.group_row(group.uuid), scalable.state.awaited
    if renewal := pool.pending(view, group, scalable):
        return Progress(State.UNSEEN, renewal, view.changed_at(row))
    creating = row.operation == "CREATE" and row.status != fields.CREATE_COMPLETE
    if not awaited and creating:
        awaited = Awaited(scalable.desired, int(view.changed_at(row)))
    state = Progress(State.SETTLED)
    if awaited:
        state = progress.progress(view.objects, scalable, awaited, shared=view.size(group).shared)
        if advice := replacements.advice(view, group, scalable):
            state = dataclasses.replace(state, reason=f"{state.reason.rstrip('.')}. {advice}")
    error = errors.get(ADDONS) or errors.get(AUTOSCALER)
    if creating and group.is_control_plane:
        pending = error.tenant_text if error else addons.pending(view) or autoscaler.pending(view)
    elif operation.holds_up(view, group) and (awaited or row.in_progress or row.failed):
        pending = error.tenant_text if error else operation.waits_for(view)
    else:
        pending = None
    if group.is_control_plane and state.state is State.SETTLED and (awaited or row.in_progress):
        pending = pending or signer.pending(view)
    if not pending:
        return state
    if state.state is State.SETTLED:
        return Progress(State.UNSEEN, pending, view.changed_at(row))
    return dataclasses.replace(state, reason=f"{state.reason.rstrip('.')}. {pending}")


def _waiting(view: View, row: GroupRow, state: Progress, clock: Clock) -> dict[str, Any]:
    if row.failed:
        return {}
    verb = row.operation if row.in_progress else "UPDATE"
    if verb == "CREATE" and row.is_default and view.row.create_timeout:
        limit, since = 60 * view.row.create_timeout, view.created_at
        verdict = f"Timed out after the create_timeout of {duration(limit)}. {state.reason}"
    else:
        limit, since = view.settings.progress_timeout, state.moved_at
        verdict = stalled(limit, state.reason)
    if is_overdue(view, since, limit, clock):
        return outcome.failed(verb, verdict, state.code)
    return {"status": f"{verb}_IN_PROGRESS", "status_reason": state.reason}


def _without_object(
    view: View, group: GroupSpec, error: DriverError | None, clock: Clock
) -> _Outcome:
    row = view.group_row(group.uuid)
    if not row.in_progress:
        return _Outcome({})
    if group.is_control_plane and view.has_run:
        # It is read before all that says that it has run, and a create may have gone on since.
        still_missing = Confirm(Ref(kinds.CONTROL_PLANE, group.placement.name))
        failed = outcome.failed(row.operation, agreement.ETCD_IS_LOST, Code.DISAGREEMENT)
        return _Outcome(failed, (still_missing,))
    return _Outcome(_waiting(view, row, _held_up(view, row, error), clock))


def _held_up(view: View, row: GroupRow, error: DriverError | None) -> Progress:
    if not error:
        return Progress(State.UNSEEN, "Being made", view.changed_at(row))
    return Progress(State.UNSEEN, error.tenant_text, view.changed_at(row), error.code)


def _unrecorded(view: View, row: GroupRow, clock: Clock) -> dict[str, Any]:
    """A poll can neither make a group that was never recorded nor know that nobody else will."""
    if not row.in_progress or not clock.passed(
        view.changed_at(row) + view.settings.request_timeout
    ):
        return {}
    if group_teardown.remains(view, row.uuid):
        return outcome.failed(row.operation, agreement.NOT_RECORDED, Code.DISAGREEMENT)
    reason = "The conductor stopped before it recorded this group. Delete it and create it again."
    return outcome.failed(row.operation, reason, Code.OPERATION)


def _deleting(view: View, row: GroupRow, error: DriverError | None, clock: Clock) -> dict[str, Any]:
    if row.status == fields.DELETE_FAILED:
        return {}
    remains = group_teardown.remains(view, row.uuid)
    if isinstance(error, Unavailable) or not remains:
        # The other groups do not wait for Nova, and its outage fails nothing.
        reason = f"Deleting its server group. {error.tenant_text if error else ''}".strip()
        return {"status": fields.DELETE_IN_PROGRESS, "status_reason": reason}
    left = [each for each in remains if isinstance(each, Machine)]
    obstacle = progress.machine_obstacle(left) or f"Waiting for {remains[0].kind} {remains[0].name}"
    reason = f"Deleting, {counted(len(left), 'machine')} left. {obstacle}"
    columns = {"status": fields.DELETE_IN_PROGRESS, "status_reason": reason}
    limit = view.settings.progress_timeout
    # The row is saved whenever the delete moves, so its age is that of the last progress.
    if not writes.save(row, **columns) and is_overdue(view, view.changed_at(row), limit, clock):
        return outcome.failed("DELETE", stalled(limit, reason), progress.cause(left))
    return columns


def _stalls_operation(view: View, planned: Iterable[GroupRow]) -> bool:
    """Whether this step fails a group that the operation waits for."""
    running = view.record.operation
    failing = (row.uuid for row in planned if row.failed and not view.group_row(row.uuid).failed)
    return bool(running and not running.stalled) and any(
        operation.holds_up(view, group) or operation.is_rolling(view, group)
        for group in filter(None, map(view.record.group, failing))
    )


def _needs_an_upgrade(view: View, planned: GroupRow, clock: Clock) -> bool:
    row, group = view.group_row(planned.uuid), view.record.group(planned.uuid)
    if not (group and row.failed and planned.failed and operation.has_stalled(view, group)):
        return False
    shown_until = view.changed_at(row) + min(view.settings.progress_timeout, FAILURE_SHOWN)
    return view.row.status.endswith("_COMPLETE") or clock.passed(shown_until)
