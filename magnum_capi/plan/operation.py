"""The phases of each kind of operation. A request begins one, and any pass takes it further.

A phase says what the other planners may do, and ends once the view shows its condition. So a
restored record passes through the phases that the cluster has left behind, and repeats nothing.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

from magnum_capi.errors import DriverError
from magnum_capi.plan import addons, agreement, autoscaler
from magnum_capi.plan.actions import Need, SaveRecord, Step
from magnum_capi.plan.group import living
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Kind, Operation, Phase, Record, Releases
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock


def _control_plane(view: View) -> str | None:
    """An add-on may be a minor behind the API server, but not ahead of it."""
    found, wanted = view.scalable(view.record.control_plane), view.record.cluster.version
    if found and progress.running_version(view.objects, found) == wanted:
        return None
    return "The add-ons wait for the control plane's upgrade"


def unwritten_addons(view: View) -> str | None:
    return addons.obstacle(view) or _unwritten(addons.steps(view, Clock(view.now)), "its add-ons")


def _unready_addons(view: View) -> str | None:
    return (
        unwritten_addons(view)
        or addons.pending(view)
        or _unwritten(autoscaler.steps(view, Clock(view.now)), "its autoscaler")
        or autoscaler.pending(view)
    )


def _workers(view: View) -> str | None:
    rolling = (group for group in living(view) if is_rolling(view, group))
    return next((f"Node group {group.name} is getting new nodes" for group in rolling), None)


# For each kind its phases in order, each with a function that says what it still waits for.
PHASES: dict[Kind, dict[Phase, Callable[[View], str | None]]] = {
    Kind.UPGRADE: {
        Phase.CONTROL_PLANE: _control_plane,
        Phase.ADDONS: _unready_addons,
        Phase.WORKERS: _workers,
    },
    Kind.REFRESH: {Phase.CONTROL_PLANE: _control_plane, Phase.ADDONS: unwritten_addons},
    Kind.SWITCH: {Phase.CONTROL_PLANE: _control_plane, Phase.ADDONS: unwritten_addons},
}


def begun(record: Record, kind: Kind, asked_by: str, releases: Releases) -> Record:
    """Other add-ons join an upgrade that is under way, whose phases include theirs."""
    first = next(iter(PHASES[kind]))
    if record.operation and record.operation.kind is Kind.UPGRADE and kind is not Kind.UPGRADE:
        return record.with_operation(phase=first, releases=releases)
    new = Operation(kind, first, releases.asked_at, asked_by, releases=releases)
    return dataclasses.replace(record, last_operation=new)


def steps(view: View) -> Iterator[Step]:
    if after := advanced(view):
        yield Step(None, (SaveRecord(after),))


def advanced(view: View) -> Record | None:
    """The record in its next phase, if the view shows that this one is over."""
    record, running = view.record, view.record.operation
    if not running or waits_for(view) or agreement.record_is_behind(view, record.control_plane):
        return None
    order = [*PHASES[running.kind], Phase.DONE]
    phase = order[order.index(running.phase) + 1]
    if phase is Phase.ADDONS and running.releases:
        record = dataclasses.replace(record, releases=running.releases).with_operation(
            releases=None
        )
    return record.with_operation(phase=phase)


def waits_for(view: View) -> str | None:
    running = view.record.operation
    return PHASES[running.kind][running.phase](view) if running else None


def holds_up(view: View, group: GroupSpec) -> bool:
    """The control plane's row stands for all that comes before the workers."""
    running = view.record.operation
    return bool(group.is_control_plane and running and running.phase is not Phase.WORKERS)


def is_rolling(view: View, group: GroupSpec) -> bool:
    """Whether the group has yet to get what was last asked of its nodes."""
    whole = view.scalable(group)
    if not whole or whole.deleting:
        return False
    if (awaited := whole.state.awaited) and awaited.rollout:
        found = progress.progress(view.objects, whole, awaited, shared=view.size(group).shared)
        if found.state is not progress.State.SETTLED:
            return True
    return any(part.stamp(annotations.ASKED_AT) < group.asked_at for part in whole.parts)


def has_stalled(view: View, group: GroupSpec) -> bool:
    """Edits roll single groups, several at a time, so each group notes its own stall too."""
    whole, running = view.scalable(group), view.record.operation
    if whole and (awaited := whole.state.awaited) and awaited.rollout and awaited.stalled:
        return True
    return bool(running and running.stalled and holds_up(view, group))


def _unwritten(proposals: Iterable[Step | Need], what: str) -> str | None:
    try:
        left = any(isinstance(each, Need) or each.actions for each in proposals)
    except DriverError as error:
        return error.tenant_text
    return f"No conductor has written {what} yet" if left else None
