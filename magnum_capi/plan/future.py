"""Caps the times that a wrong clock has left on a group's objects, so that no wait lasts a year."""

import dataclasses
from typing import Any

from magnum_capi.objects import holds
from magnum_capi.objects.observed import Scalable
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Action
from magnum_capi.status.clock import SKEW


def capped(scalable: Scalable, now: float) -> tuple[Action, ...]:
    state, present, latest = scalable.state, int(now), now + SKEW
    changes: dict[str, Any] = {}
    if state.awaited and state.awaited.since > latest:
        changes["awaited"] = dataclasses.replace(state.awaited, since=present)
    if state.retries and state.retries[1] > latest:
        changes["retries"] = (state.retries[0], present)
    if any(each.at > latest for each in state.history):
        changes["history"] = tuple(
            dataclasses.replace(each, at=min(each.at, present)) for each in state.history
        )
    if any(each.until > latest + holds.LENGTHS[-1] for each in state.holds.values()):
        changes["holds"] = {
            name: dataclasses.replace(each, until=min(each.until, present + holds.LENGTHS[0]))
            for name, each in state.holds.items()
        }
    return writes.note(scalable, **changes) if changes else ()
