"""Gives each of a group's placements its size, and its share of the autoscaler's bounds."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from magnum_capi.manifests.scaling import hints
from magnum_capi.objects import size, spread
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.state import Hold, Split
from magnum_capi.plan import removals, writes
from magnum_capi.plan.actions import Action, Patch, Ref, Step
from magnum_capi.plan.edits import (
    CommitSplit,
    Edit,
    FinishSplit,
    SetBounds,
    SetCount,
    SetHints,
    SetState,
)
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, division, record
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.division import Slot
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.findings import group_subject

# Seconds within which the autoscaler has seen a lower maximum, and ended a loop that began before.
HANDOVER = 3


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a group's nodes are to be."""

    sizes: Mapping[str, int]  # of the placements that have an object, by name
    holds: Mapping[str, Hold]
    outgoing: Mapping[str, int] = field(default_factory=dict)
    refused: bool = False  # It withdraws machines that the cloud refused.

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def replicas(self, name: str) -> int:
        return self.sizes[name] + self.outgoing.get(name, 0)


def layout(view: View, group: GroupSpec, whole: Scalable) -> Layout:
    """As it is now, less the holds that new bounds or a label have ended."""
    held = group.scaling.failover and not size.has_new_bounds(group, whole)
    return Layout(whole.sizes, whole.state.holds if held else {}, whole.outgoing)


def slots(view: View, group: GroupSpec, now: Layout) -> dict[str, Slot]:
    held = {name for name, hold in now.holds.items() if view.now < hold.until}
    return {
        each.name: Slot.of(group, each, now.sizes[each.name], each.name in held)
        for each in group.placements
        if each.name in now.sizes
    }


def resized(view: View, group: GroupSpec, now: Layout, total: int) -> Layout:
    if total == now.total:
        return now
    found, whole = slots(view, group, now), view.scalable(group)
    for name, own in removals.candidates(view, group, whole).items() if whole else ():
        nodes = len(own.chosen) + len(own.dead) + sum(bool(each.node) for each in own.others)
        missing = max(0, found[name].size - nodes)
        found[name] = dataclasses.replace(
            found[name], named=len(own.chosen), dead=len(own.dead), missing=missing
        )
    sizes = division.resized(list(found.values()), total)
    return dataclasses.replace(now, sizes=dict(zip(found, sizes, strict=True)))


def share_of_bounds(view: View, group: GroupSpec, wanted: Layout) -> dict[str, Bounds]:
    """Empty unless the driver's autoscaler scales the group."""
    in_force = view.size(group)
    if not (in_force.autoscaled and in_force.bounds):
        return {}
    if in_force.asleep:
        return {name: Bounds(*[wanted.replicas(name)] * 2) for name in wanted.sizes}
    found = slots(view, group, wanted)
    shares = zip(found, division.bounds(list(found.values()), in_force.bounds), strict=True)
    due = {name: Bounds(own.low, own.high + wanted.outgoing.get(name, 0)) for name, own in shares}
    whole = view.scalable(group)
    return _paced(view, whole, wanted, due) if whole and group.scaling.flavors else due


def _paced(
    view: View, whole: Scalable, wanted: Layout, due: dict[str, Bounds]
) -> dict[str, Bounds]:
    """No maximum rises until the room for that has been taken from the others for a while.

    Flavors' shares move after each scale-up, just as the autoscaler's next loop runs. That loop
    has read the old maxima, and writes a count without checking them again. If it took a share
    that has gone to another flavor meanwhile, the loop after it would pass the group's maximum.
    """
    highs = {part.name: part.stamp(annotations.MAX_SIZE) for part in whole.parts}
    taking = any(highs.get(name, 0) > own.high for name, own in due.items())
    if not taking and handed_over_at(whole, view.now) <= view.now:
        return due
    return {
        name: Bounds(own.low, min(own.high, max(highs.get(name, 0), wanted.replicas(name))))
        for name, own in due.items()
    }


def handed_over_at(whole: Scalable, now: float) -> float:
    """A time that lies ahead is a wrong clock's."""
    times = (part.state.lowered for part in whole.parts)
    return max((each + HANDOVER for each in times if each < now + HANDOVER), default=0)


def write(
    view: View, group: GroupSpec, whole: Scalable, wanted: Layout, *others: Edit
) -> tuple[Action, ...]:
    """One guarded write to the group's first object, which commits the layout and the others.

    If that object is also the first to carry the layout out, the same write does so.
    """
    changes = [*others, SetState({"holds": wanted.holds})]
    now = layout(view, group, whole)
    pairs = ((name, now.replicas(name), wanted.replicas(name)) for name in wanted.sizes)
    moves = {name: (old, new) for name, old, new in pairs if old != new}
    if moves or wanted.outgoing != now.outgoing:
        stamp = record.stamp(view.now, *(part.state.split_applied for part in whole.parts))
        changes.append(CommitSplit(Split(stamp, moves, wanted.refused, wanted.outgoing)))
    after = with_state(view, group, whole, Patch(Ref.to(whole), tuple(changes)).state)
    part, own = next(_due(view, group, after), (whole, []))
    return writes.edit(whole.parts[0], *changes, *(own if part.name == whole.name else ()))


def with_state(
    view: View, group: GroupSpec, whole: Scalable, changes: Mapping[str, Any]
) -> Scalable:
    """The group as it reads once its first object has these changes of state."""
    if all(getattr(whole.state, name) == value for name, value in changes.items()):
        return whole
    first, *others = whole.parts
    changed = dataclasses.replace(first, state=first.state.but(**changes))
    return spread.of(view.objects, group, (changed, *others))


def steps(view: View, group: GroupSpec, whole: Scalable) -> Iterator[Step]:
    """Carries out a committed split, and keeps each object's share of the bounds."""
    # Other bounds go on only together with a count that fits them.
    if whole.pending or view.size(group).fit(whole.desired) == whole.desired:
        due = (writes.patch(part, *changes) for part, changes in _due(view, group, whole))
        yield Step(group_subject(group.name), sum(due, ()))


def _due(view: View, group: GroupSpec, whole: Scalable) -> Iterator[tuple[Scalable, list[Edit]]]:
    """What each object lacks. A share is taken before it is given, or it would be there twice."""
    now = layout(view, group, whole)
    shares = share_of_bounds(view, group, now)
    specs = {part.placement.name: part for part in group.parts}

    def gain(part: Scalable) -> int:
        return (shares[part.name].high if shares else 0) - part.stamp(annotations.MAX_SIZE)

    for part in sorted(whole.parts, key=gain):
        stray = (key for key in part.annotations if key.startswith(annotations.HINT_PREFIXES))
        # Another owner may have hints of its own. Without bounds, our autoscaler reads none.
        wanted: dict[str, str | None] = {} if view.size(group).owner else dict.fromkeys(stray)
        if shares:
            rolling = _is_mixed(view, whole, part)
            wanted |= hints(view.record.cluster, specs[part.name], rolling=rolling)
        changes: list[Edit] = [SetBounds(shares.get(part.name)), SetHints(wanted)]
        if shares and group.scaling.flavors and gain(part) < 0:
            changes.append(SetState({"lowered": int(view.now)}))
        changes += [FinishSplit(whole.pending[part.name])] if part.name in whole.pending else []
        if due := list(writes.differing(part, *changes, SetCount(now.replicas(part.name)))):
            yield part, due


def _is_mixed(view: View, whole: Scalable, part: Scalable) -> bool:
    """Whether it has old and new nodes, or soon will. The autoscaler would remove the wrong one."""
    if (awaited := whole.state.awaited) and awaited.rollout and not awaited.stalled:
        return True
    unbegun = part.state.waiting and all(each.outdated for each in view.objects.members(part))
    return not unbegun and progress.is_rolling(view.objects, part)
