"""Keeps a group's count, its bounds and Magnum's row in step, without fighting whoever scales."""

import dataclasses
import enum
from collections.abc import Iterator

from magnum_capi.errors import Code, InvalidInput
from magnum_capi.objects import count, history, holds
from magnum_capi.objects.history import CountChange, Why
from magnum_capi.objects.observed import Scalable
from magnum_capi.plan import agreement, placements, removals, writes
from magnum_capi.plan.actions import (
    Action,
    Confirm,
    Ref,
    SaveRecord,
    SaveRow,
    Step,
)
from magnum_capi.plan.edits import Edit, SetBoundsStamp, SetState
from magnum_capi.plan.placements import Layout
from magnum_capi.plan.view import View
from magnum_capi.spec import address_ranges, annotations, bounds, labels, record
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import outcome
from magnum_capi.status.clock import Clock, epoch
from magnum_capi.status.findings import Fault, group_subject
from magnum_capi.status.progress import Awaited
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
    row, current = view.group_row(group.uuid), _count(view, group)
    if not current.disagrees:
        return State.FOLLOWS
    if not clock.passed(epoch(row.updated_at) + HANDOVER):
        return State.HANDED_OVER
    invalid = _why_invalid(view, group, row.node_count)
    # A restored row looks just like a resize. To grow on a guess loses nothing. To shrink would.
    asks = row.in_progress or not (row.failed or current.follows_live)
    if asks and not invalid and current.stored > current.live:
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
    clock.expire_at(bounds.in_force(group, view.now)[1])
    for hold in holds.of(scalable).values():
        clock.passed(hold.until)
    match state(view, group, clock):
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
            yield Step(subject, placements.write(view, group, scalable, kept, *_stamp(view, group)))
            cure = "Resize it, or ask the operator to run magnum-capi repair."
            yield Fault(subject, Code.DISAGREEMENT, f"{disagreement} {cure}")


def raised_bounds(view: View) -> Iterator[Step]:
    """While the management cluster is down, an edit that only raises bounds commits in the row."""
    stored = view.record
    for group in stored.groups:
        row = view.groups.get(group.uuid)
        if not (row and row.operation == "UPDATE" and (row.in_progress or row.failed)):
            continue
        wanted = bounds.limits_of(row, record.stamp(view.now, group.limits.asked_at))
        raised = bounds.only_raises(group.limits, wanted) and not bounds.are_equal(
            wanted, group.limits
        )
        if raised and not agreement.record_is_behind(view, group):
            stored = stored.with_group(dataclasses.replace(group, limits=wanted))
    if stored is not view.record:
        yield Step(None, (SaveRecord(stored),))


def check_resize(view: View, group: GroupSpec, node_count: int) -> None:
    if owner := count.owner(view.scalable(group)):
        raise InvalidInput(
            f"The count of node group {group.name} is managed by {owner}. Scale it there, or ask "
            f"the operator to remove the annotation {annotations.MANAGED_BY}."
        )
    wanted = dataclasses.replace(view.group_row(group.uuid), node_count=node_count)
    bounds.check(
        view.record.cluster, group, bounds.with_limits(wanted, group.limits), view.settings
    )
    limits, until = bounds.in_force(group, view.now)
    if limits and node_count < limits.low:
        raise InvalidInput(
            f"node_count {node_count} is below the scheduled minimum of {limits.low}. Raise the "
            f"count, wait until {history.moment(until)}, or change label {labels.SCHEDULE.name}."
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
    return bool(view.scalable(group)) and _count(view, group).follows_live


def is_agreed(view: View, group: GroupSpec) -> bool:
    return bool(view.scalable(group)) and not _count(view, group).disagrees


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
    scalable, current = _scalable(view, group), _count(view, group)
    layout = withdrawal or _layout(view, group, requested)
    target = layout.total
    wanted = _history(view, group, layout, resized=requested is not None)
    if awaited:
        earlier = Awaited.of(scalable) or Awaited(target, 0)
        now = dataclasses.replace(earlier, count=target, since=int(view.now), stalled=False)
        wanted[annotations.AWAITED] = str(now)
    in_doubt = current.agreed | {current.stored, target}
    if current.follows_live:
        wanted[annotations.AGREED_COUNT] = count.written(in_doubt)
    removal = removals.commitment(view, group, scalable)
    changes = (SetState(wanted), *_stamp(view, group), *removal)
    actions = placements.write(view, group, scalable, layout, *changes)
    if removal or (target < current.live and not withdrawal):
        actions = (*removals.before_shrink(view, group, scalable, layout.sizes), *actions)
    if current.stored != target or (current.follows_live and len(in_doubt) > 1):
        # A poll that has read an older list must not save a count that is no longer on it.
        actions = actions or (Confirm(Ref.to(scalable)),)
        actions += (SaveRow(group.uuid, {"node_count": target}),)
    final = str(target) if current.shared else None
    if current.follows_live and final != wanted[annotations.AGREED_COUNT]:
        actions += writes.patch(scalable, SetState({annotations.AGREED_COUNT: final}))
    return actions


def minimum(view: View, group: GroupSpec) -> int:
    """With the scheduled one."""
    limits = bounds.in_force(group, view.now)[0]
    return limits.low if limits and not count.owner(view.scalable(group)) else 0


def _stamp(view: View, group: GroupSpec) -> list[Edit]:
    if not placements.has_new_bounds(group, _scalable(view, group)):
        return []
    return [SetBoundsStamp(group.limits.asked_at, record.dump_copy(view.record, group))]


def _layout(view: View, group: GroupSpec, requested: int | None) -> Layout:
    scalable = _scalable(view, group)
    may_shrink = placements.has_new_bounds(group, scalable)
    target = max(_count(view, group).target(requested, may_shrink=may_shrink), minimum(view, group))
    now = placements.layout(view, group, scalable)
    # A resize tries every placement again.
    return placements.resized(
        view, group, now if requested is None else Layout(now.sizes, {}), target
    )


def _history(view: View, group: GroupSpec, layout: Layout, *, resized: bool) -> dict[str, str]:
    scalable, current, now = _scalable(view, group), _count(view, group), int(view.now)
    earlier, new = history.of(scalable), []
    known = current.live if current.live in current.agreed else min(current.agreed, default=None)
    known = earlier[-1].new if earlier else current.live if known is None else known
    if known != current.live:
        scaled = current.follows_live and not count.owner(scalable)
        new.append(CountChange(now, known, current.live, Why.AUTOSCALER if scaled else Why.OUTSIDE))
    if layout.refused or layout.total != current.live:
        scheduled = group.limits.low < layout.total == minimum(view, group)
        why = Why.SCHEDULE if scheduled else Why.BOUNDS
        why = Why.REFUSED if layout.refused else Why.RESIZE if resized else why
        new.append(CountChange(now, current.live, layout.total, why))
    return {annotations.HISTORY: history.written([*earlier, *new])} if new else {}


def _why_invalid(view: View, group: GroupSpec, node_count: int) -> str | None:
    try:
        check_resize(view, group, node_count)
    except InvalidInput as error:
        return error.tenant_text
    return None


def _count(view: View, group: GroupSpec) -> count.Count:
    row: GroupRow = view.group_row(group.uuid)
    return count.of(_scalable(view, group), row.node_count, bounds.of(group))


def _scalable(view: View, group: GroupSpec) -> Scalable:
    scalable = view.scalable(group)
    assert scalable
    return scalable
