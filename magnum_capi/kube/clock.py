"""The time of day, and the time by which a process measures durations."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(slots=True)
class ProcessClock:
    wall: Callable[[], float] = time.time
    monotonic: Callable[[], float] = time.monotonic

    def now(self) -> float:
        return self.wall()
