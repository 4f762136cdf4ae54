"""Deletes the object of a retired placement once it is empty.

The record goes on naming the placement. Were the objects restored from a time when it had nodes,
those would else belong to no group.
"""

from collections.abc import Iterator

from magnum_capi.objects.observed import Scalable
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Grounds, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.findings import group_subject


def steps(view: View, group: GroupSpec) -> Iterator[Step]:
    yield Step(group_subject(group.name), writes.delete(spent(view, group), Grounds.SUPERSEDED))


def spent(view: View, group: GroupSpec) -> list[Scalable]:
    """Never the first object, which holds the group's state, and none that may yet get nodes."""
    retired, whole = {p.name for p in group.placements if p.retired}, view.scalable(group)
    if not (retired and whole) or whole.pending or whole.outgoing or view.size(group).owner:
        return []
    return [
        part
        for part in whole.parts[1:]
        if part.name in retired and part.stamp(annotations.ASKED_AT) == group.asked_at
        if not (part.desired or part.replicas or part.stamp(annotations.MAX_SIZE))
        if not view.objects.members(part)
    ]
