"""Reads the objects of a group's placements as one object with one count.

Several objects cannot be written at once. So a change of their sizes is first committed on the
first of them, as a split. From then on it counts as done, and any pass carries it out.
"""

import dataclasses
from collections.abc import Sequence

from magnum_capi.objects import holds
from magnum_capi.objects.observed import Scalable, Snapshot, Spread
from magnum_capi.objects.state import Split
from magnum_capi.spec import bounds
from magnum_capi.spec.model import GroupSpec

_FIELDS = [each.name for each in dataclasses.fields(Scalable)]


def of(snapshot: Snapshot, group: GroupSpec, parts: Sequence[Scalable]) -> Spread:
    first, split, limits = parts[0], parts[0].state.split or Split(), bounds.of(group)
    sizes, pending = {part.name: part.desired for part in parts}, {}
    for part in parts:
        if part.name in split.moves and part.state.split_applied < split.stamp:
            sizes[part.name], pending[part.name] = _size(snapshot, part, split), split.stamp
    outgoing = {name: min(nodes, sizes.get(name, 0)) for name, nodes in split.outgoing.items()}
    for part in parts if limits and pending else ():
        assert limits
        # Meanwhile the autoscaler may have used up the room.
        excess = max(0, sum(sizes.values()) - sum(outgoing.values()) - limits.high)
        sizes[part.name] -= min(excess, max(0, sizes[part.name] - part.desired))
    sizes = {name: max(0, replicas - outgoing.get(name, 0)) for name, replicas in sizes.items()}

    def total(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    whole = {
        "desired": sum(sizes.values()),
        "reconciled": not pending and all(part.reconciled for part in parts),
        "replicas": total([part.replicas for part in parts]),
        "ready": total([part.ready for part in parts]),
        "blocked": next((part.blocked for part in parts if part.blocked), None),
    }
    fields = {name: whole.get(name, getattr(first, name)) for name in _FIELDS}
    return Spread(**fields, _parts=tuple(parts), _sizes=sizes, _pending=pending, _outgoing=outgoing)  # type: ignore[arg-type]


def _size(snapshot: Snapshot, part: Scalable, split: Split) -> int:
    old, new = split.moves[part.name]
    if new >= old:
        return max(new, part.desired)
    if part.desired > old:
        return part.desired  # The autoscaler has added nodes that are newer than the split.
    least = holds.unrefused(snapshot, part) if split.refused else 0
    return max(min(new, part.desired), least)
