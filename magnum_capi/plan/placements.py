"""Gives each of a group's placements its size, and its share of the autoscaler's bounds."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from magnum_capi.manifests.scaling import hints
from magnum_capi.objects import count, holds, removal
from magnum_capi.objects.holds import Holds
from magnum_capi.objects.observed import Scalable, Spread
from magnum_capi.objects.spread import Split
from magnum_capi.plan import removals, writes
from magnum_capi.plan.actions import Action, Step
from magnum_capi.plan.edits import CommitSplit, Edit, FinishSplit, SetBounds, SetCount, SetState
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds, division, record
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.division import Slot
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.findings import group_subject
from magnum_capi.status.progress import Awaited


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a group's nodes are to be."""

    sizes: Mapping[str, int]  # of the placements that have an object, by name
    holds: Holds
    refused: bool = False  # It withdraws machines that the cloud refused.

    @property
    def total(self) -> int:
        return sum(self.sizes.values())


def layout(view: View, group: GroupSpec, scalable: Scalable) -> Layout:
    """As it is now, less the holds that new bounds or a label have ended."""
    held = group.scaling.failover and not has_new_bounds(group, scalable)
    return Layout(removal.sizes(scalable), holds.of(scalable) if held else {})


def has_new_bounds(group: GroupSpec, scalable: Scalable) -> bool:
    return group.limits.asked_at > scalable.stamp(annotations.BOUNDS_ASKED_AT)


def slots(view: View, group: GroupSpec, now: Layout) -> dict[str, Slot]:
    held = {name for name, hold in now.holds.items() if view.now < hold.until}
    return {
        each.name: Slot(each.zone, now.sizes[each.name], each.rank, each.retired, each.name in held)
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
    """Empty for a group that is not autoscaled."""
    if not (limits := bounds.in_force(group, view.now)[0]):
        return {}
    if len(group.placements) == 1 and not wanted.holds:
        return {group.placement.name: limits}
    found = slots(view, group, wanted)
    return dict(zip(found, division.bounds(list(found.values()), limits), strict=True))


def write(
    view: View, group: GroupSpec, scalable: Scalable, wanted: Layout, *others: Edit
) -> tuple[Action, ...]:
    """One guarded write to the group's first object, which commits the layout and the others."""
    changes = [*others, SetState({annotations.HOLDS: holds.written(wanted.holds)})]
    if not isinstance(scalable, Spread):
        awaited = Awaited.of(scalable)
        changes += for_autoscaler(view, group, wanted, rolling=bool(awaited and awaited.rollout))
        return writes.edit(scalable, *changes, SetCount(wanted.total))
    sizes = ((name, scalable.sizes[name], size) for name, size in wanted.sizes.items())
    if moves := {name: (old, new) for name, old, new in sizes if old != new}:
        earlier = (part.stamp(annotations.SPLIT_APPLIED) for part in scalable.parts)
        changes.append(CommitSplit(Split(record.stamp(view.now, *earlier), moves, wanted.refused)))
    return writes.edit(scalable, *changes)


def for_autoscaler(view: View, group: GroupSpec, wanted: Layout, *, rolling: bool) -> list[Edit]:
    """For a group of one placement. Others get theirs in ``steps``."""
    scalable = view.scalable(group)
    if not scalable or isinstance(scalable, Spread):
        return []
    share = share_of_bounds(view, group, wanted).get(scalable.name)
    return _for_autoscaler(view, group, scalable, share, scalable, rolling)


def steps(view: View, group: GroupSpec) -> Iterator[Step]:
    """Carries out a committed split, and keeps each object's share of the bounds."""
    whole = view.scalable(group)
    if not isinstance(whole, Spread) or whole.deleting:
        return
    limits = share_of_bounds(view, group, layout(view, group, whole))
    specs, awaited = {part.placement.name: part for part in group.parts}, Awaited.of(whole)
    rolling = bool(awaited and awaited.rollout)

    def gain(part: Scalable) -> int:
        return (limits[part.name].high if limits else 0) - part.stamp(annotations.MAX_SIZE)

    actions: list[Action] = []
    # A share is taken before it is given, so that the autoscaler never has it twice.
    for part in sorted(whole.parts, key=gain):
        name = part.name
        changes = _for_autoscaler(view, specs[name], part, limits.get(name), whole, rolling)
        if name in whole.pending:
            changes.append(FinishSplit(whole.pending[name]))
        actions += writes.edit(part, *changes, SetCount(whole.sizes[name]))
    yield Step(group_subject(group.name), tuple(actions))


def _for_autoscaler(
    view: View, spec: GroupSpec, own: Scalable, share: Bounds | None, whole: Scalable, rolling: bool
) -> list[Edit]:
    """The bounds, the hints that the object should have, and None for each that it should not."""
    if count.owner(whole):
        # The new owner may have hints of its own. Without bounds, our autoscaler reads none.
        return [SetBounds(None)]
    stray = (key for key in own.annotations if key.startswith(annotations.HINT_PREFIXES))
    wanted: dict[str, str | None] = dict.fromkeys(stray)
    if share:
        rolling = rolling or progress.is_rolling(view.objects, own)
        wanted |= hints(view.record.cluster, spec, rolling=rolling)
    return [SetBounds(share), SetState(wanted)]
