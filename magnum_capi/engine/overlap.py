"""Keeps slow polls from piling up. Magnum starts a thread at each tick, whatever still runs."""

import contextlib
import os
import threading
import time
from collections.abc import Hashable, Iterator

# More than one, so that a single poll which hangs stalls nothing.
AT_ONCE = 2

_lock = threading.Lock()
_running: dict[Hashable, list[float]] = {}


class Crowded(Exception):
    """Earlier polls are still doing the same work."""


@contextlib.contextmanager
def limited(work: Hashable, patience: float = 0) -> Iterator[None]:
    """The last place stays free until a poll has run for ``patience`` seconds.

    Two at once do the same reads and then conflict, which a busy conductor can least afford.
    """
    now = time.monotonic()
    with _lock:
        starts = _running.setdefault(work, [])
        seems_hung = bool(starts) and now - starts[0] >= patience
        if len(starts) >= (AT_ONCE if seems_hung else AT_ONCE - 1):
            raise Crowded
        starts.append(now)
    try:
        yield
    finally:
        with _lock:
            starts.remove(now)
            if not starts:
                _running.pop(work, None)


def _after_fork() -> None:
    global _lock, _running
    _lock, _running = threading.Lock(), {}


os.register_at_fork(after_in_child=_after_fork)
