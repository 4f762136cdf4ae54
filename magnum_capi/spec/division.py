"""Divides a group's count and bounds among its placements."""

import bisect
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.model import GroupSpec, Placement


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
    shape: tuple[int, ...] = ()  # its flavor's, if the autoscaler picks the group's flavors

    @classmethod
    def of(cls, group: GroupSpec, own: Placement, size: int = 0, held: bool = False) -> "Slot":
        shape = own.flavor.shape if group.scaling.flavors else ()
        return cls(own.zone, size, own.rank, own.retired, held, shape=shape)

    def covers(self, other: "Slot") -> bool:
        """Whether its nodes can take the pods of the other's. A fallback is trusted to."""
        return all(mine >= theirs for mine, theirs in zip(self.shape, other.shape, strict=True))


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
    return _kept(slots, sizes, total, _largest_first)


def bounds(slots: Sequence[Slot], group: Bounds) -> list[Bounds]:
    """Each holds its placement's size, so that no change of shares adds or removes a node.

    While the zones are even, these are equal shares that do not move as the autoscaler works.
    """
    if len(slots) == 1 and opened(slots):
        return [group]  # Nothing is shared, so nodes beyond the maximum do not raise it.
    room, through = max(0, group.high - sum(slot.size for slot in slots)), opened(slots)
    picks = room and through and slots[0].shape
    highs = _offered(slots, room) if picks else _grown(slots, through, room)
    lows = _minimums(slots, group.low)
    return [Bounds(low, high) for low, high in zip(lows, highs, strict=True)]


def _offered(slots: Sequence[Slot], room: int) -> list[int]:
    """Each zone's room goes to its flavors in equal parts, and the remainder to the largest.

    The largest flavor gets the first slot, even if it is held in the zone whose turn it would be.
    """
    usable = [index for index, slot in enumerate(slots) if not (slot.held or slot.retired)]
    flavors = {slots[index].shape: slots[index] for index in usable}.values()

    def order(index: int) -> tuple[int, ...]:
        own = slots[index]
        larger = sum(each.covers(own) for each in flavors)
        return larger, *_largest_first(own), _in_zone(slots, own)

    usable.sort(key=order)
    offers = [int(index == usable[0]) for index in range(len(slots))]
    begun = [dataclasses.replace(s, size=s.size + o) for s, o in zip(slots, offers, strict=True)]
    grown = _grown(begun, through := opened(slots), room - 1)
    for first in through:
        own = [index for index in usable if slots[index].zone == slots[first].zone]
        parts = _above([offers[index] for index in own], grown[first] - begun[first].size)
        for index, more in zip(own, parts, strict=True):
            offers[index] += more
    return [slot.size + offer for slot, offer in zip(slots, offers, strict=True)]


def _largest_first(slot: Slot) -> tuple[int, ...]:
    return tuple(-each for each in slot.shape)


def _in_zone(slots: Sequence[Slot], own: Slot) -> int:
    return sum(slot.size for slot in slots if slot.zone == own.zone)


def _minimums(slots: Sequence[Slot], low: int) -> list[int]:
    """The remainder goes to clearly larger zones, so that a small one's idle node can go.

    Of the flavors that the autoscaler picks, the minimum holds the smallest nodes.
    """
    least = min((slot.size for slot in slots if not (slot.rank or slot.retired)), default=0)
    order = sorted(range(len(slots)), key=lambda index: slots[index].size <= least + 1)
    ordered = [slots[index] for index in order]
    shares = _kept(ordered, [slot.size for slot in ordered], low, lambda slot: slot.shape)
    return [share for _, share in sorted(zip(order, shares, strict=True))]


def _grown(slots: Sequence[Slot], through: Sequence[int], amount: int) -> list[int]:
    sizes = [slot.size for slot in slots]
    zones = [_in_zone(slots, slots[index]) for index in through]
    for index, more in zip(through, _above(zones, amount), strict=True):
        sizes[index] += more
    return sizes


def _kept(
    slots: Sequence[Slot],
    sizes: Sequence[int],
    total: int,
    by_shape: Callable[[Slot], tuple[int, ...]],
) -> list[int]:
    """So many of the nodes: by shape or else the earliest flavor first, and retired ones last."""
    kept, tiers = [0] * len(slots), [(slot.retired, by_shape(slot), slot.rank) for slot in slots]
    for tier in sorted(set(tiers)):
        own = [index for index, each in enumerate(tiers) if each == tier]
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
