"""Keeps a group's count, its bounds and Magnum's row in step, without fighting whoever scales.

The row and the object both change without a lock. So the object lists the counts that the row may
hold while it merely lags behind. A row that holds any other, and not the live one, disagrees.
"""

import dataclasses
import enum
from collections.abc import Iterator
from typing import Any

from magnum_capi.errors import Code, InvalidInput
from magnum_capi.objects import history
from magnum_capi.objects.history import CountChange, Why
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.state import Awaited
from magnum_capi.plan import hibernation, placements, removals, writes
from magnum_capi.plan.actions import (
    Action,
    Confirm,
    Ref,
    SaveRow,
    Step,
)
from magnum_capi.plan.edits import Edit, SetBoundsStamp, SetState
from magnum_capi.plan.placements import Layout
from magnum_capi.plan.view import View
from magnum_capi.spec import address_ranges, annotations, bounds, labels, record
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import outcome
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Fault, group_subject
from magnum_capi.status.reasons import counted

# Magnum saves a resize before it calls the driver, and takes it back if the driver refuses. For
# this many seconds a poll leaves the row to that call.
HANDOVER = 30


class State(enum.Enum):
    """What a poll makes of the row's count."""

    FOLLOWS = "it is the live count, or is to become that"
    GROWS = "it asks for more nodes"
    HANDED_OVER = "a request may be about to bring or withdraw it"
    LOST = "it is what is left of a resize that no poll may carry out"
    DISPUTED = "no request explains it"


def state(view: View, group: GroupSpec, clock: Clock) -> State:
    row = view.group_row(group.uuid)
    if is_agreed(view, group):
        return State.FOLLOWS
    if not clock.passed(view.changed_at(row) + HANDOVER):
        return State.HANDED_OVER
    invalid = _why_invalid(view, group, row.node_count)
    # A restored row looks just like a resize. To grow on a guess loses nothing. To shrink would.
    asks = row.in_progress or not (row.failed or follows_live(view, group))
    if asks and not invalid and row.node_count > _scalable(view, group).desired:
        return State.GROWS
    if row.in_progress:
        return State.LOST
    # After a refusal Magnum puts back the count that it read, however old.
    return State.FOLLOWS if row.failed or invalid else State.DISPUTED


def steps(view: View, group: GroupSpec, clock: Clock) -> Iterator[Step | Fault]:
    subject, row = group_subject(group.name), view.group_row(group.uuid)
    scalable = _scalable(view, group)
    disagreement = (
        f"Magnum has a count of {row.node_count}, and no request for that has reached the group. "
        f"It keeps its {counted(scalable.desired, 'node')}."
    )
    size = view.size(group)
    clock.expire_at(min(size.until, size.sleep_changes))
    clock.passed(placements.handed_over_at(scalable, view.now))
    for hold in scalable.state.holds.values():
        clock.passed(hold.until)
    match state(view, group, clock):
        case State.HANDED_OVER if size.autoscaled and not scalable.state.agreed:
            live = SetState({"agreed": frozenset([scalable.desired])})
            yield Step(subject, writes.patch(scalable, live))
        case State.FOLLOWS:
            yield Step(subject, agree(view, group, None))
        case State.GROWS:
            yield Step(subject, agree(view, group, row.node_count, awaited=row.in_progress))
        case State.LOST:
            reason = _why_invalid(view, group, row.node_count)
            code = Code.REQUEST if reason else Code.OPERATION
            reason = reason or f"{disagreement} To remove nodes, repeat the resize."
            failed = writes.save(row, **outcome.failed("UPDATE", reason, code))
            # The row is newer than the object, which the request may have reached since.
            yield Step(subject, (Confirm(Ref.to(scalable)), *failed, *agree(view, group, None)))
        case State.DISPUTED:
            kept = _layout(view, group, None)
            edits = (*_stamp(view, group), *filter(None, [hibernation.turn(view, group, scalable)]))
            yield Step(subject, placements.write(view, group, scalable, kept, *edits))
            cure = "Resize it, or ask the operator to run magnum-capi repair."
            yield Fault(subject, Code.DISAGREEMENT, f"{disagreement} {cure}")


def check_resize(view: View, group: GroupSpec, node_count: int) -> None:
    size = view.size(group)
    if owner := size.owner:
        raise InvalidInput(
            f"The count of node group {group.name} is managed by {owner}. Scale it there, or ask "
            f"the operator to remove the annotation {annotations.MANAGED_BY}."
        )
    if size.asleep:
        raise InvalidInput(
            f"Node group {group.name} hibernates. Run openstack coe cluster wake first."
        )
    if node_count and (found := view.scalable(group)) and bounds.is_parked(group, found.desired):
        raise InvalidInput(f"node_count {node_count} is above max_node_count 0. Raise the maximum.")
    wanted = dataclasses.replace(view.group_row(group.uuid), node_count=node_count)
    bounds.check(
        view.record.cluster, group, bounds.with_limits(wanted, group.limits), view.settings
    )
    if node_count < size.minimum:
        raise InvalidInput(
            f"node_count {node_count} is below the scheduled minimum of {size.minimum}. Raise the "
            f"count, wait until {history.moment(size.until)}, or change label "
            f"{labels.SCHEDULE.name}."
        )
    if (scalable := view.scalable(group)) and node_count > scalable.desired:
        check_address_ranges(view, group, node_count)


def check_address_ranges(view: View, group: GroupSpec, node_count: int) -> None:
    others = (
        row.node_count
        for uuid, row in view.groups.items()
        if uuid != group.uuid and view.record.group(uuid) and not view.group_is_deleted(uuid)
    )
    if node_count:
        address_ranges.check(view.record.cluster.network, (node_count, *others))


def follows_live(view: View, group: GroupSpec) -> bool:
    """Also just after the count stopped being shared, so that no node is lost."""
    found = view.scalable(group)
    return bool(found and (found.state.agreed or view.size(group).shared))


def is_agreed(view: View, group: GroupSpec) -> bool:
    found, stored = view.scalable(group), view.group_row(group.uuid).node_count
    if not found or stored == found.desired:
        return bool(found)
    if found.state.agreed:
        return stored in found.state.agreed
    # Until it has bounds, no autoscaler can have taken the nodes that a resize still asks for.
    size, unbounded = view.size(group), annotations.MAX_SIZE not in found.annotations
    return size.shared and not (size.autoscaled and unbounded and stored > found.desired)


def agree(
    view: View,
    group: GroupSpec,
    requested: int | None,
    *,
    awaited: bool = False,
    withdrawal: Layout | None = None,
) -> tuple[Action, ...]:
    """Brings the object and the row to the requested count, or else to the live one.

    The two cannot be written at once. So the object first lists both the row's old count and its
    new one as agreed, and a crash or a race in between is never taken for a resize.
    """
    scalable, stored = _scalable(view, group), view.group_row(group.uuid).node_count
    layout, size = withdrawal or _layout(view, group, requested), view.size(group)
    follows, target = follows_live(view, group) or size.asleep, layout.total
    turn = hibernation.turn(view, group, scalable)
    wanted: dict[str, Any] = {"history": _history(view, group, layout, requested is not None)}
    if awaited or (turn and target != scalable.desired):
        earlier = scalable.state.awaited or Awaited(target, 0)
        wanted["awaited"] = dataclasses.replace(
            earlier, count=target, since=int(view.now), stalled=False
        )
    in_doubt = wanted["agreed"] = scalable.state.agreed | ({stored, target} if follows else set())
    removal = removals.commitment(view, group, scalable)
    changes = (SetState(wanted), *_stamp(view, group), *removal, *filter(None, [turn]))
    actions = placements.write(view, group, scalable, layout, *changes)
    if removal or (target < scalable.desired and not (withdrawal or size.asleep)):
        actions = (*removals.before_shrink(view, group, scalable, layout.sizes), *actions)
    if stored != target or len(in_doubt) > 1:
        # A poll that has read an older list must not save a count that is no longer on it.
        actions = actions or (Confirm(Ref.to(scalable)),)
        actions += (SaveRow(group.uuid, {"node_count": target}),)
    final = frozenset([target] if size.shared or size.asleep else ())
    if final != in_doubt:
        actions += writes.patch(scalable, SetState({"agreed": final}))
    return actions


def _stamp(view: View, group: GroupSpec) -> list[Edit]:
    if not view.size(group).is_new:
        return []
    return [SetBoundsStamp(group.limits.asked_at, record.dump_copy(view.record, group))]


def _layout(view: View, group: GroupSpec, requested: int | None) -> Layout:
    whole = _scalable(view, group)
    now = hibernation.layout(view, group, whole) or placements.layout(view, group, whole)
    if requested is None:
        return placements.resized(view, group, now, view.size(group).fit(now.total))
    # A resize tries every placement again.
    unheld = dataclasses.replace(now, holds={})
    return placements.resized(view, group, unheld, view.size(group).fit(requested))


def _history(
    view: View, group: GroupSpec, layout: Layout, resized: bool
) -> tuple[CountChange, ...]:
    scalable, size, now = _scalable(view, group), view.size(group), int(view.now)
    live, agreed, changes = scalable.desired, scalable.state.agreed, list(scalable.state.history)
    known = changes[-1].new if changes else live if live in agreed else min(agreed, default=live)
    if known != live:
        scaled = follows_live(view, group) and not size.owner
        changes.append(CountChange(now, known, live, Why.AUTOSCALER if scaled else Why.OUTSIDE))
    if layout.refused or layout.total != live:
        why = Why.SCHEDULE if group.limits.low < layout.total == size.minimum else Why.BOUNDS
        why = Why.SLEEP if size.asleep else why if scalable.state.asleep is None else Why.WAKING
        why = Why.REFUSED if layout.refused else Why.RESIZE if resized else why
        changes.append(CountChange(now, live, layout.total, why))
    return tuple(changes[-history.KEPT :])


def _why_invalid(view: View, group: GroupSpec, node_count: int) -> str | None:
    try:
        check_resize(view, group, node_count)
    except InvalidInput as error:
        return error.tenant_text
    return None


def _scalable(view: View, group: GroupSpec) -> Scalable:
    scalable = view.scalable(group)
    assert scalable
    return scalable
