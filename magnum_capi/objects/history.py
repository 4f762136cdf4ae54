"""The last changes of a group's count, kept on its object. Changes between two passes merge."""

import enum
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

import msgspec

KEPT = 10


class Why(enum.StrEnum):
    AUTOSCALER = "autoscaler"
    OUTSIDE = "outside"
    RESIZE = "resize"
    BOUNDS = "bounds"
    SCHEDULE = "schedule"
    REFUSED = "refused"
    SLEEP = "sleep"
    WAKING = "waking"


_WORDS = {
    Why.AUTOSCALER: "by the autoscaler",
    Why.OUTSIDE: "on the management cluster",
    Why.RESIZE: "by a resize",
    Why.BOUNDS: "to fit the bounds",
    Why.SCHEDULE: "for the scheduled minimum",
    Why.REFUSED: "since the cloud refused servers",
    Why.SLEEP: "to hibernate",
    Why.WAKING: "on waking",
}


@dataclass(frozen=True, slots=True)
class CountChange:
    at: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    old: int
    new: int
    why: Why

    def __str__(self) -> str:
        moved = self.old == self.new
        what = "to another zone or flavor" if moved else f"from {self.old} to {self.new}"
        return f"{moment(self.at)}, {what}, {_WORDS[self.why]}"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
