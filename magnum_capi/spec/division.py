"""Divides a group's count and bounds among its placements."""

import bisect
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from magnum_capi.spec.bounds import Bounds


@dataclass(frozen=True, slots=True)
class Slot:
    """What the arithmetic needs to know of a placement."""

    zone: str | None
    size: int
    rank: int = 0
    retired: bool = False
    held: bool = False
    # Of its size, those that a shrink takes first, second and third.
    named: int = 0
    dead: int = 0
    missing: int = 0  # They have no node yet.


def opened(slots: Sequence[Slot]) -> list[int]:
    """The index through which each zone grows: that of its first flavor that is not held."""
    by_zone: dict[str | None, int] = {}
    for index, slot in sorted(enumerate(slots), key=lambda each: each[1].rank):
        if not (slot.held or slot.retired):
            by_zone.setdefault(slot.zone, index)
    return [by_zone[zone] for zone in dict.fromkeys(s.zone for s in slots) if zone in by_zone]


def resized(slots: Sequence[Slot], total: int) -> list[int]:
    """Adds to the smallest zones, or takes from the largest. No other node moves."""
    surplus = sum(slot.size for slot in slots) - total
    if surplus <= 0:
        unheld = [dataclasses.replace(slot, held=False) for slot in slots]
        return _grown(slots, opened(slots) or opened(unheld) or [0], -surplus)
    sizes = [slot.size for slot in slots]
    for first in zip(*((slot.named, slot.dead, slot.missing) for slot in slots), strict=True):
        taken = _under(list(map(min, first, sizes)), surplus)
        sizes, surplus = [s - t for s, t in zip(sizes, taken, strict=True)], surplus - sum(taken)
    return _kept(slots, sizes, total)


def bounds(slots: Sequence[Slot], group: Bounds) -> list[Bounds]:
    """Each holds its placement's size, so that no change of shares adds or removes a node.

    While the zones are even, these are equal shares that do not move as the autoscaler works.
    """
    if len(slots) == 1 and opened(slots):
        return [group]  # Nothing is shared, so nodes beyond the maximum do not raise it.
    sizes = [slot.size for slot in slots]
    highs = _grown(slots, opened(slots), max(0, group.high - sum(sizes)))
    lows = _minimums(slots, group.low)
    return [Bounds(low, high) for low, high in zip(lows, highs, strict=True)]


def _minimums(slots: Sequence[Slot], low: int) -> list[int]:
    """The remainder goes to clearly larger zones, so that a small one's idle node can go."""
    least = min((slot.size for slot in slots if not (slot.rank or slot.retired)), default=0)
    order = sorted(range(len(slots)), key=lambda index: slots[index].size <= least + 1)
    shares = _kept([slots[i] for i in order], [slots[i].size for i in order], low)
    return [share for _, share in sorted(zip(order, shares, strict=True))]


def _grown(slots: Sequence[Slot], through: Sequence[int], amount: int) -> list[int]:
    sizes = [slot.size for slot in slots]
    zones = [sum(s.size for s in slots if s.zone == slots[index].zone) for index in through]
    for index, more in zip(through, _above(zones, amount), strict=True):
        sizes[index] += more
    return sizes


def _kept(slots: Sequence[Slot], sizes: Sequence[int], total: int) -> list[int]:
    """So many of the nodes: those of the earliest flavor first, and those of retired ones last."""
    kept = [0] * len(slots)
    for tier in sorted({(slot.retired, slot.rank) for slot in slots}):
        own = [index for index, slot in enumerate(slots) if (slot.retired, slot.rank) == tier]
        shares = _under([sizes[index] for index in own], total - sum(kept))
        for index, share in zip(own, shares, strict=True):
            kept[index] = share
    return kept


def _above(floors: Sequence[int], amount: int) -> list[int]:
    """What to add to each so that they become as level as can be."""
    return _under([max(floors, default=0) + amount] * len(floors), amount, floors)


def _under(caps: Sequence[int], amount: int, floors: Sequence[int] = ()) -> list[int]:
    """Pours the amount into vessels of these heights, to one level. Earlier ones get the rest."""
    vessels = list(zip(floors or [0] * len(caps), caps, strict=True))

    def filled(level: int) -> list[int]:
        return [max(0, min(level, cap) - floor) for floor, cap in vessels]

    levels = range(max(caps, default=0) + 1)
    level = bisect.bisect_right(levels, amount, key=lambda each: sum(filled(each))) - 1
    shares = filled(level)
    for index, more in enumerate(filled(level + 1)):
        if sum(shares) < amount:
            shares[index] = more
    return shares
