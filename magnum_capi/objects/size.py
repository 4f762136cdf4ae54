"""A group's size in force: who chooses its count now, and within which bounds."""

import math
from dataclasses import dataclass

from magnum_capi.objects.observed import Scalable
from magnum_capi.spec import annotations, bounds, schedule
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.model import GroupSpec


@dataclass(frozen=True, slots=True)
class Size:
    bounds: Bounds | None = None  # with the scheduled minimum; None: any count will do
    autoscaled: bool = False  # by the driver's own autoscaler
    owner: str | None = None  # whom an operator has handed the count to instead
    is_new: bool = False  # A request has set the bounds, and the object has yet to take them.
    until: float = math.inf  # It holds at least so long.

    @property
    def shared(self) -> bool:
        """Whether the count changes with no request."""
        return self.autoscaled or bool(self.owner)

    @property
    def minimum(self) -> int:
        return self.bounds.low if self.bounds else 0

    def fit(self, count: int) -> int:
        """Only new bounds bring a count down to the maximum."""
        return self.bounds.clamp(count) if self.bounds and self.is_new else max(self.minimum, count)


def in_force(group: GroupSpec, found: Scalable | None, now: float) -> Size:
    is_new = not found or group.limits.asked_at > found.stamp(annotations.BOUNDS_ASKED_AT)
    if owner := _owner(found):
        return Size(owner=owner, is_new=is_new)
    if not (limits := bounds.autoscaled(group)):
        return Size(bounds.of(group), is_new=is_new)
    scheduled, until = schedule.minimum(group.scaling.windows, now)
    return Size(Bounds(limits.clamp(scheduled), limits.high), True, None, is_new, until)


def _owner(found: Scalable | None) -> str | None:
    for part in found.parts if found else ():
        for key in (annotations.MANAGED_BY, annotations.MANAGED_BY_AUTOSCALER):
            if (value := part.annotations.get(key, "false")) != "false":
                return "an external autoscaler" if value in ("", "true") else value[:100]
    return None
