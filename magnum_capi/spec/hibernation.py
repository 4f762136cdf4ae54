"""When a group is to sleep. That follows from its spec and the time, so no edge can be missed."""

import dataclasses
import math

from magnum_capi.spec import schedule
from magnum_capi.spec.model import GroupSpec, Hibernation, Override


def at(spec: Hibernation, now: float) -> tuple[bool, float]:
    """Whether the cluster is to sleep, and until when that holds at least."""
    if now < (until := _end(spec.override)):
        return spec.override.asleep, until
    windows, change = schedule.open_at(spec.windows, now)
    return bool(windows), change


def waking(spec: Hibernation, now: float) -> float:
    """When the present sleep ends."""
    free = max(now, _end(spec.override))
    return schedule.next_gap(spec.windows, free) if free < math.inf else free


def bedtime(spec: Hibernation, now: float) -> float:
    """When the next sleep begins."""
    free = max(now, _end(spec.override))
    return (
        free if free == math.inf or at(spec, free)[0] else schedule.next_start(spec.windows, free)
    )


def override(spec: Hibernation, asleep: bool, now: float, asked_at: int = 0) -> Override:
    """It lasts until the schedule next asks for the opposite."""
    start, gap = schedule.next_start(spec.windows, now), schedule.next_gap(spec.windows, now)
    if not asleep:
        until = min(start, gap)
    elif gap == now:
        until = schedule.next_gap(spec.windows, start) if start < math.inf else start
    else:
        until = gap
    if until == now:
        return Override(asked_at=asked_at)
    return Override(asleep, None if until == math.inf else int(until), asked_at)


def overridden(group: GroupSpec, wish: Override) -> GroupSpec:
    changed = dataclasses.replace(group.hibernation, override=wish)
    return dataclasses.replace(group, hibernation=changed)


def _end(wish: Override) -> float:
    return math.inf if wish.until is None else wish.until
