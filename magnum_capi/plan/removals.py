"""Sees to it that a shrink takes the right machines, and that no mark outlives its shrink."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from magnum_capi.objects import removal
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.objects.state import Removal
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Action, Grounds, Step
from magnum_capi.plan.edits import ClearMark, CommitRemoval, MarkForDeletion
from magnum_capi.plan.view import View
from magnum_capi.spec import record
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import group_subject

# Seconds for which a pass leaves a mark to whoever has set it, and is about to lower the count.
PATIENCE = 30


@dataclass(frozen=True, slots=True)
class Candidates:
    """One placement's machines that no earlier shrink takes, in the order in which they go."""

    chosen: list[Machine]
    dead: list[Machine]
    others: list[Machine]


def leaving_machines(view: View, whole: Scalable) -> set[str]:
    return removal.covered(view.objects, whole, rolling=progress.is_rolling(view.objects, whole))


def requested(view: View, group: GroupSpec) -> frozenset[str]:
    return view.resize.machines if view.resize and view.resize.group == group.uuid else frozenset()


def candidates(view: View, group: GroupSpec, whole: Scalable) -> dict[str, Candidates]:
    leaving, asked = leaving_machines(view, whole), requested(view, group)
    found = {}
    for owner in whole.sizes:
        own = found[owner] = Candidates([], [], [])
        for each in removal.living(view.objects, owner):
            # Where the request names none, an operator's own mark does.
            chosen = each.name in asked if asked else each.marked and each.marked_at is None
            if each.name not in leaving:
                (own.chosen if chosen else own.dead if each.dead_since else own.others).append(each)
    return found


def before_shrink(
    view: View, group: GroupSpec, whole: Scalable, sizes: Mapping[str, int]
) -> tuple[Action, ...]:
    """Leaves marks on the machines that are to go, and on no others."""
    asked, stale, doomed = requested(view, group), [], []
    for owner, own in candidates(view, group, whole).items():
        # Until healing has given up on a silent node, Cluster API takes it for a sound one.
        surplus = max(0, len(own.dead) + len(own.others) - sizes[owner])
        doomed += [*(each for each in own.chosen if each.name in asked), *own.dead[:surplus]]
        stale += [each for each in (*own.dead[surplus:], *own.others) if each.marked]
    # Cluster API cannot tell marks apart, so an earlier resize's machines must be going by now.
    return (*of_named(view, whole), *_cleared(view, whole, stale), *marked(view, doomed))


def of_named(view: View, whole: Scalable) -> tuple[Action, ...]:
    """A mark is not enough: a shrink passes it over just after a scale-up, or in a rollout."""
    asked = removal.named(whole)
    members = view.objects.members(whole) if asked else []
    return writes.delete((each for each in members if each.name in asked), Grounds.ASKED)


def commitment(view: View, group: GroupSpec, whole: Scalable) -> list[CommitRemoval]:
    """For the write that lowers the count."""
    present = {each.name for each in view.objects.members(whole) if not each.deleting}
    new = requested(view, group) & present - removal.last(whole).machines
    return [_renewed(view, whole, new)] if new else []


def marked(view: View, machines: Iterable[Machine]) -> Iterator[Action]:
    """Even one that has a mark is written, so that a pass that is about to clear it fails."""
    for each in machines:
        yield from writes.patch(each, MarkForDeletion(record.stamp(view.now, each.marked_at or 0)))


def steps(view: View, group: GroupSpec, whole: Scalable, clock: Clock) -> Iterator[Step]:
    subject, members = group_subject(group.name), view.objects.members(whole)
    yield Step(subject, of_named(view, whole))
    stamped = [(m, m.marked_at) for m in members if m.marked_at is not None and not m.deleting]
    if stamped and not view.size(group).owner:
        leaving = leaving_machines(view, whole)
        stale = [
            m for m, at in stamped if m.name not in leaving and clock.elapsed(PATIENCE, at / 1000)
        ]
        yield Step(subject, _cleared(view, whole, stale))


def _cleared(view: View, whole: Scalable, stale: list[Machine]) -> tuple[Action, ...]:
    """A slow resize may have set the mark, and have yet to lower the count.

    The group's object is written first, so that such a resize loses its race and marks again.
    Otherwise its shrink would take any node.
    """
    if not stale:
        return ()
    unmarked = (action for each in stale for action in writes.patch(each, ClearMark()))
    return (*writes.patch(whole, _renewed(view, whole)), *unmarked)


def _renewed(view: View, whole: Scalable, new: frozenset[str] = frozenset()) -> CommitRemoval:
    last = removal.last(whole)
    present = {each.name for each in view.objects.members(whole)}
    return CommitRemoval(Removal(record.stamp(view.now, last.stamp), last.machines & present | new))
