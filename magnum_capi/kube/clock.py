"""The time of day, and the time by which a process measures durations."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

# Seconds. A Date header has no fractions, and is as old as its answer was slow.
SLOWEST_ANSWER, TOLERANCE = 2, 4


@dataclass(slots=True)
class ProcessClock:
    """Goes by the management cluster's time, which its objects bear and all conductors share."""

    wall: Callable[[], float] = time.time
    monotonic: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    _offset: float | None = None  # of that time from the monotonic one

    def hear(self, date: str, asked_at: float) -> None:
        """Takes the Date header of an answer. ``asked_at`` is by the monotonic clock."""
        moment = self.monotonic()
        if moment - asked_at <= SLOWEST_ANSWER and (parsed := parsedate_tz(date)):
            self._offset = mktime_tz(parsed) - moment

    @property
    def ahead(self) -> float | None:
        """The seconds by which this host is ahead. None: the management cluster has not said."""
        return None if self._offset is None else self.wall() - self.monotonic() - self._offset

    def now(self) -> float:
        own = self.wall()
        theirs = own if self._offset is None else self.monotonic() + self._offset
        # While the two agree, the host's is the finer, and never steps back.
        return own if abs(own - theirs) <= TOLERANCE else theirs
