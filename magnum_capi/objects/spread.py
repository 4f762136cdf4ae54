"""Reads the deployments of a group with several placements as one object with one count.

Several objects cannot be written at once. So a change of their sizes is first committed on the
first of them, as a split. From then on it counts as done, and any pass carries it out.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from magnum_capi.objects import holds
from magnum_capi.objects.observed import Scalable, Snapshot, Spread
from magnum_capi.spec import annotations

_FIELDS = [each.name for each in dataclasses.fields(Scalable)]
_OWNERS = (annotations.MANAGED_BY, annotations.MANAGED_BY_AUTOSCALER)


@dataclass(frozen=True, slots=True)
class Split:
    stamp: int
    moves: Mapping[str, tuple[int, int]]  # the old and the new size, by the placement's name
    refused: bool = False  # It withdraws machines that the cloud refused, and no others.

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def of(cls, noted: Mapping[str, str | None]) -> "Split | None":
        try:
            return msgspec.json.decode(noted.get(annotations.SPLIT) or "", type=cls)
        except msgspec.DecodeError:
            return None


def of(snapshot: Snapshot, parts: Sequence[Scalable], maximum: int | None) -> Spread:
    first, split = parts[0], Split.of(parts[0].annotations)
    sizes, pending = {part.name: part.desired for part in parts}, {}
    for part in parts if split else ():
        assert split
        if part.name in split.moves and part.stamp(annotations.SPLIT_APPLIED) < split.stamp:
            sizes[part.name], pending[part.name] = _size(snapshot, part, split), split.stamp
    for part in parts if maximum else ():
        # Meanwhile the autoscaler may have used up the room.
        excess = max(0, sum(sizes.values()) - (maximum or 0))
        sizes[part.name] -= min(excess, max(0, sizes[part.name] - part.desired))

    def total(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    owners = {k: v for part in parts for k, v in part.annotations.items() if k in _OWNERS}
    whole = {
        "annotations": {**owners, **first.annotations},
        "desired": sum(sizes.values()),
        "reconciled": not pending and all(part.reconciled for part in parts),
        "replicas": total([part.replicas for part in parts]),
        "ready": total([part.ready for part in parts]),
        "blocked": next((part.blocked for part in parts if part.blocked), None),
    }
    fields = {name: whole.get(name, getattr(first, name)) for name in _FIELDS}
    return Spread(**fields, deployments=tuple(parts), sizes=sizes, pending=pending)  # type: ignore[arg-type]


def _size(snapshot: Snapshot, part: Scalable, split: Split) -> int:
    old, new = split.moves[part.name]
    if new >= old:
        return max(new, part.desired)
    if part.desired > old:
        return part.desired  # The autoscaler has added nodes that are newer than the split.
    least = holds.unrefused(snapshot, part) if split.refused else 0
    return max(min(new, part.desired), least)
