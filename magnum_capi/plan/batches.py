"""Holds a rollout to the group's batch, however many placements the group has.

Cluster API paces each MachineDeployment by itself. So all get the new templates at once, but with
the strategy OnDelete, under which they replace no node. Then they get their turns.
"""

from collections.abc import Iterator

from magnum_capi.kinds import Object
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.raw import dig
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Step
from magnum_capi.plan.edits import StartRollout
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations
from magnum_capi.spec.addons import merged
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.findings import group_subject

_ON_DELETE = "OnDelete"


def must_wait(view: View, group: GroupSpec, part: Scalable) -> bool:
    """Whether new settings have to wait. One whose turn it is already keeps it."""
    if part.state.waiting:
        return True
    has_nodes = bool(part.desired or part.replicas)
    return len(group.placements) > 1 and has_nodes and not progress.has_old_sets(view.objects, part)


def replaces_nothing(obj: Object) -> bool:
    return bool(dig(obj, "spec", "rollout", "strategy", "type") == _ON_DELETE)


def held_back(obj: Object) -> Object:
    return dict(merged(obj, {"spec": {"rollout": {"strategy": {"type": _ON_DELETE}}}}))


def due(view: View, group: GroupSpec) -> list[Scalable]:
    """The waiting placements that may start. They go in order, so all conductors pick the same."""
    whole, revisions = view.scalable(group), {p.placement.name: p.revision for p in group.parts}
    parts = whole.parts if whole else ()
    waiting = [part for part in parts if part.state.waiting]
    if not waiting or any(
        p.annotations.get(annotations.REVISION) != revisions[p.name] for p in parts
    ):
        return []

    def share(part: Scalable) -> int:
        nodes = max(1, part.desired, len(view.objects.members(part)))
        return min(group.care.max_surge, nodes) if progress.is_rolling(view.objects, part) else 0

    free, found = group.care.max_surge - sum(share(p) for p in parts if not p.state.waiting), []
    for part in waiting:
        free -= share(part)
        found += [part] if free >= 0 or not share(part) else []
    return found


def steps(view: View, group: GroupSpec) -> Iterator[Step]:
    started = (a for part in due(view, group) for a in writes.patch(part, StartRollout()))
    yield Step(group_subject(group.name), tuple(started))
