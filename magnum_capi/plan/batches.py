"""Holds a rollout to the group's batch, however many placements the group has.

Cluster API paces each MachineDeployment by itself. So all get the new templates at once, but with
the strategy OnDelete, under which they replace no node. Then they get their turns.
"""

from collections.abc import Iterator

from magnum_capi.kinds import Object
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.raw import dig
from magnum_capi.plan import disruption, writes
from magnum_capi.plan.actions import Step
from magnum_capi.plan.edits import StartRollout
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations
from magnum_capi.spec.addons import merged
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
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


def due(view: View, group: GroupSpec, whole: Scalable, clock: Clock) -> Iterator[Scalable]:
    """The waiting placements that may start. They go in order, so all conductors pick the same."""
    if not (waiting := [part for part in whole.parts if part.state.waiting]):
        return
    revisions = {part.placement.name: part.revision for part in group.parts}
    if any(p.annotations.get(annotations.REVISION) != revisions[p.name] for p in whole.parts):
        return
    free = disruption.allowance(view, group, whole, disruption.Reason.REPLACEMENT, clock).nodes
    for part in waiting:
        free -= (batch := disruption.batch_of(view, group, part))
        yield from [part] if free >= 0 or not batch else []


def steps(view: View, group: GroupSpec, whole: Scalable, clock: Clock) -> Iterator[Step]:
    started = (writes.patch(part, StartRollout()) for part in due(view, group, whole, clock))
    yield Step(group_subject(group.name), sum(started, ()))
