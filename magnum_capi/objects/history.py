"""The last changes of a group's count, kept on its object. Changes between two passes merge."""

import enum
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import UTC, datetime

import msgspec

from magnum_capi.objects.observed import Scalable
from magnum_capi.spec import annotations

KEPT = 10
_LATEST = 2**32


class Why(enum.StrEnum):
    AUTOSCALER = "autoscaler"
    OUTSIDE = "outside"
    RESIZE = "resize"
    BOUNDS = "bounds"
    SCHEDULE = "schedule"
    REFUSED = "refused"


_WORDS = {
    Why.AUTOSCALER: "by the autoscaler",
    Why.OUTSIDE: "on the management cluster",
    Why.RESIZE: "by a resize",
    Why.BOUNDS: "to fit the bounds",
    Why.SCHEDULE: "for the scheduled minimum",
    Why.REFUSED: "since the cloud refused servers",
}


@dataclass(frozen=True, slots=True)
class CountChange:
    at: int
    old: int
    new: int
    why: Why

    def __str__(self) -> str:
        moved = self.old == self.new
        what = "to another zone or flavor" if moved else f"from {self.old} to {self.new}"
        return f"{moment(self.at)}, {what}, {_WORDS[self.why]}"


def of(scalable: Scalable) -> list[CountChange]:
    """The oldest first."""
    if not (text := scalable.annotations.get(annotations.HISTORY)):
        return []
    try:
        found = msgspec.json.decode(text, type=list[tuple[int, int, int, Why]])
    except msgspec.DecodeError:
        return []
    return [CountChange(*each) for each in found if 0 <= each[0] < _LATEST]


def written(changes: Sequence[CountChange]) -> str:
    return msgspec.json.encode([astuple(each) for each in changes[-KEPT:]]).decode()


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
