"""Holds: a placement in which the cloud has refused a server stays at its size for a while."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Scalable, Snapshot
from magnum_capi.spec import annotations

# Seconds. A refusal that comes within the longest after a hold's end gets the next.
LENGTHS = (300, 600, 1200, 1800)
_LATEST = 2**32


@dataclass(frozen=True, slots=True)
class Hold:
    until: int
    attempt: int  # counts the holds in a row, from 0
    cause: str

    @property
    def kind(self) -> CloudError:
        """The cause is the cloud's words. The driver adds its own only to those about quota."""
        return CloudError.of(self.cause)


Holds = Mapping[str, Hold]  # by the placement's name, also for a while after they have ended


def of(scalable: Scalable) -> Holds:
    if not (text := scalable.annotations.get(annotations.HOLDS)):
        return {}
    try:
        found = msgspec.json.decode(text, type=dict[str, Hold])
    except msgspec.DecodeError:
        return {}
    return {name: h for name, h in found.items() if 0 < h.until < _LATEST and h.attempt >= 0}


def written(holds: Holds) -> str | None:
    return msgspec.json.encode(holds, order="sorted").decode() if holds else None


def after_refusal(last: Hold | None, cause: str, now: float) -> Hold:
    """Servers that were asked for together are refused one by one, and get one hold."""
    if last and now < last.until:
        return last
    attempt = last.attempt + 1 if last and now < last.until + LENGTHS[-1] else 0
    return Hold(int(now) + LENGTHS[min(attempt, len(LENGTHS) - 1)], attempt, cause)


def unrefused(snapshot: Snapshot, deployment: Scalable) -> int:
    """The lowest count at which Cluster API removes no machines but the refused, once marked.

    One that is not made yet would be a surplus with no mark. One that somebody else has marked
    could go in a refused one's place.
    """
    machines = snapshot.members(deployment)
    others = [each for each in machines if not (each.deleting or each.refused_at)]
    if len(machines) < deployment.desired or any(each.marked for each in others):
        return deployment.desired
    return min(len(others), deployment.desired)
