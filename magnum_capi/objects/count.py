"""Whose count wins: Magnum's row, or the live object.

Both change without a lock. The object's annotation lists the counts that the row may hold while it
merely lags behind. A row that holds any other, and not the live one, disagrees with it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from magnum_capi.objects.observed import Scalable
from magnum_capi.spec import annotations
from magnum_capi.spec.bounds import Bounds


@dataclass(frozen=True, slots=True)
class Count:
    stored: int
    live: int
    agreed: frozenset[int]
    bounds: Bounds | None
    shared: bool  # the autoscaler, or another owner, scales the group

    @property
    def follows_live(self) -> bool:
        """Also just after the count stopped being shared, so that no node is lost."""
        return self.shared or bool(self.agreed)

    @property
    def disagrees(self) -> bool:
        if self.stored == self.live:
            return False
        return (bool(self.agreed) and self.stored not in self.agreed) or not self.follows_live

    def target(self, requested: int | None, *, may_shrink: bool) -> int:
        """Only new bounds bring a count down to the maximum."""
        count = self.live if requested is None else requested
        if not self.bounds:
            return count
        return self.bounds.clamp(count) if may_shrink else max(self.bounds.low, count)


def of(scalable: Scalable, stored: int, bounds: Bounds | None) -> Count:
    words = scalable.annotations.get(annotations.AGREED_COUNT, "").split(",")
    agreed = frozenset(int(word) for word in words if word.isdecimal() and len(word) < 10)
    if owner(scalable):
        return Count(stored, scalable.desired, agreed, None, shared=True)
    shared = bounds is not None and bounds.low < bounds.high
    return Count(stored, scalable.desired, agreed, bounds, shared)


def written(counts: Iterable[int]) -> str:
    return ",".join(map(str, sorted(set(counts))))


def owner(scalable: Scalable | None) -> str | None:
    """Who manages the replicas, if an operator has handed them to somebody else."""
    for key in (annotations.MANAGED_BY, annotations.MANAGED_BY_AUTOSCALER):
        value = scalable.annotations.get(key) if scalable else None
        if value is not None and value != "false":
            return "an external autoscaler" if value in ("", "true") else value[:100]
    return None
