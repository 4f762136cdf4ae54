"""A work queue with one entry for each key, in which no key can keep the workers from the rest."""

import heapq
import math
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

# After each run a key rests for this many times as long, so that a busy one gets a small share.
REST_FACTOR = 4
FIRST_BACK_OFF, LONGEST_REST = 0.5, 60.0


@dataclass(slots=True)
class _Entry:
    due: float = math.inf
    rests_until: float = 0
    failures: int = 0
    running: bool = False


class Schedule:
    """Says which key is next. It has no clock, lock or thread of its own."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        # When to look at a key. An item may be out of date, and is then passed over.
        self._times: list[tuple[float, str]] = []

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def next_look(self) -> float:
        return self._times[0][0] if self._times else math.inf

    def add(self, key: str, at: float) -> None:
        """The earlier time wins, so a burst of changes is one run."""
        entry = self._entries.setdefault(key, _Entry())
        if (due := max(at, entry.rests_until)) < entry.due:
            entry.due = due
            self._look_at(key, due)

    def take(self, now: float) -> str | None:
        while self.next_look <= now:
            key = heapq.heappop(self._times)[1]
            if not (entry := self._entries.get(key)) or entry.running:
                continue
            if entry.due <= now:
                entry.due, entry.running = math.inf, True
                return key
            if entry.due == math.inf and entry.rests_until <= now:
                del self._entries[key]
        return None

    def finish(self, key: str, began: float, now: float, failed: bool) -> None:
        entry = self._entries[key]
        entry.running, entry.failures = False, entry.failures + 1 if failed else 0
        back_off = FIRST_BACK_OFF * 2 ** min(entry.failures - 1, 10) if failed else 0
        entry.rests_until = now + min(max(REST_FACTOR * (now - began), back_off), LONGEST_REST)
        entry.due = max(now if failed else entry.due, entry.rests_until)
        self._look_at(key, entry.rests_until if entry.due == math.inf else entry.due)

    def _look_at(self, key: str, at: float) -> None:
        heapq.heappush(self._times, (at, key))
        # A far deadline that events keep overtaking would otherwise leave an item each time.
        if len(self._times) > 4 * len(self._entries) + 64:
            self._times = sorted(
                (each.rests_until if each.due == math.inf else each.due, name)
                for name, each in self._entries.items()
            )


class Queue:
    """Runs ``work`` on daemon threads, never twice at once for one key.

    It must not raise. If it gives False, it is run again after a pause.
    """

    def __init__(self, work: Callable[[str], bool], workers: int) -> None:
        self.workers = workers
        self._work, self._schedule = work, Schedule()
        self._changed = threading.Condition()
        self._pid, self._stopped = os.getpid(), False
        for number in range(workers):
            name = f"magnum-capi-worker-{number}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()

    def add(self, key: str, delay: float) -> None:
        with self._changed:
            before = self._schedule.next_look
            self._schedule.add(key, time.monotonic() + delay)
            if self._schedule.next_look < before:
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _serve(self) -> None:
        while key := self._next():
            began = time.monotonic()
            failed = not self._work(key)
            with self._changed:
                self._schedule.finish(key, began, time.monotonic(), failed)
                self._changed.notify_all()

    def _next(self) -> str | None:
        with self._changed:
            # Green threads live on in a forked child.
            while not self._stopped and os.getpid() == self._pid:
                now = time.monotonic()
                if key := self._schedule.take(now):
                    return key
                wait = self._schedule.next_look - now
                self._changed.wait(None if wait == math.inf else wait)
        return None
