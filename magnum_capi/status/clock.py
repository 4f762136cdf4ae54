"""The time of one plan."""

import math
from datetime import UTC, datetime

# Seconds by which the clocks of two hosts may differ. A time further ahead is a broken clock's.
SKEW = 600


class Clock:
    """Remembers the first deadline still ahead: until then, the same facts give the same answer."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.next_deadline = math.inf

    def passed(self, deadline: float) -> bool:
        if deadline > self.now:
            self.expire_at(deadline)
        return deadline <= self.now

    def elapsed(self, seconds: float, since: float) -> bool:
        """For a stamp, which cannot be capped since it also orders requests."""
        return since > self.now + SKEW or self.passed(since + seconds)

    def expire_at(self, moment: float) -> None:
        self.next_deadline = min(self.next_deadline, moment)


def epoch(moment: datetime | None) -> float:
    """Magnum stores UTC with no zone."""
    return moment.replace(tzinfo=UTC).timestamp() if moment else 0.0
