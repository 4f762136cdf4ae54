"""A group's size in force: who chooses its count now, and within which bounds."""

import dataclasses
import math
from dataclasses import dataclass

from magnum_capi.objects.observed import Scalable
from magnum_capi.spec import annotations, bounds, hibernation, schedule
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.model import GroupSpec

# Seconds for which a group's last turn outweighs a clock that says it is yet to come.
_SETTLED = 600


@dataclass(frozen=True, slots=True)
class Size:
    bounds: Bounds | None = None  # with the scheduled minimum; None: any count will do
    autoscaled: bool = False  # by the driver's own autoscaler
    owner: str | None = None  # whom an operator has handed the count to instead
    is_new: bool = False  # A request has set the bounds, and the object has yet to take them.
    until: float = math.inf  # The scheduled minimum and the spares hold at least so long.
    spares: int = 0
    asleep: bool = False  # It is to have no node, whatever its bounds.
    sleep_changes: float = math.inf  # at the earliest

    @property
    def shared(self) -> bool:
        """Whether the count changes with no request."""
        return self.autoscaled or bool(self.owner)

    @property
    def minimum(self) -> int:
        return self.bounds.low if self.bounds and not self.asleep else 0

    def fit(self, count: int) -> int:
        """Only new bounds bring a count down to the maximum."""
        if self.asleep:
            return 0
        return self.bounds.clamp(count) if self.bounds and self.is_new else max(self.minimum, count)


def in_force(group: GroupSpec, found: Scalable | None, now: float, *, busy: bool = False) -> Size:
    """While the cluster is ``busy``, a sleep goes on, but none begins."""
    awake = _awake(group, found, now)
    if awake.owner or group.hibernation.exempt:
        return awake
    # A clock that is a little behind the one that has woken the group must not undo that.
    if found and now < found.state.turned_at <= now + _SETTLED:
        now = found.state.turned_at
    due, change = hibernation.at(group.hibernation, now)
    if not due and change == math.inf:
        return awake
    begun = not found or found.state.asleep is not None
    return dataclasses.replace(awake, asleep=due and (begun or not busy), sleep_changes=change)


def has_new_bounds(group: GroupSpec, found: Scalable | None) -> bool:
    return not found or group.limits.asked_at > found.stamp(annotations.BOUNDS_ASKED_AT)


def _awake(group: GroupSpec, found: Scalable | None, now: float) -> Size:
    is_new = has_new_bounds(group, found)
    if owner := _owner(found):
        return Size(owner=owner, is_new=is_new)
    if not (limits := bounds.autoscaled(group)):
        return Size(bounds.of(group), is_new=is_new)
    windows, until = schedule.open_at(group.scaling.windows, now)
    low = limits.clamp(max((each.minimum for each in windows), default=0))
    spares = min(limits.high, max([group.scaling.spares, *(each.spares for each in windows)]))
    return Size(Bounds(low, limits.high), True, None, is_new, until, spares)


def _owner(found: Scalable | None) -> str | None:
    for part in found.parts if found else ():
        for key in (annotations.MANAGED_BY, annotations.MANAGED_BY_AUTOSCALER):
            if (value := part.annotations.get(key, "false")) != "false":
                return "an external autoscaler" if value in ("", "true") else value[:100]
    return None
