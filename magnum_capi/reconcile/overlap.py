"""Keeps slow polls from piling up. Magnum starts a thread at each tick, whatever still runs."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Hashable, Iterator

# More than one, so that a single poll which hangs stalls nothing.
AT_ONCE = 2

_lock = threading.Lock()
_running: Counter[Hashable] = Counter()


class Crowded(Exception):
    """Earlier polls are still doing the same work."""


@contextlib.contextmanager
def limited(work: Hashable) -> Iterator[None]:
    with _lock:
        if _running[work] >= AT_ONCE:
            raise Crowded
        _running[work] += 1
    try:
        yield
    finally:
        with _lock:
            _running[work] -= 1
            if _running[work] <= 0:
                del _running[work]


def _after_fork() -> None:
    global _lock, _running
    _lock, _running = threading.Lock(), Counter()


os.register_at_fork(after_in_child=_after_fork)
