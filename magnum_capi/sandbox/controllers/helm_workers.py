"""helm-controller's four workers, which the releases of all clusters queue for."""

import math
import threading
import time

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers.objects import uid
from magnum_capi.sandbox.controllers.scope import Scope

WORKERS = 4
POLL_SECONDS = 0.2

_lock = threading.Lock()


def take(scope: Scope, release: Object) -> bool:
    """Whether the release has a worker. If not, it keeps its place in the queue."""
    key = (scope.namespace, uid(release))
    with _lock:
        queue = _queue(scope)
        queue.setdefault(key, math.inf)
        # A simulator that is late for its next pass must not make an action look longer.
        waiting = [each for each, end in queue.items() if each == key or end > time.time()]
        if waiting.index(key) < WORKERS:
            return True
    scope.again_in(POLL_SECONDS)
    return False


def keep_until(scope: Scope, release: Object, end: float) -> None:
    with _lock:
        _queue(scope)[scope.namespace, uid(release)] = end


def leave(scope: Scope, release: Object) -> None:
    with _lock:
        _queue(scope).pop((scope.namespace, uid(release)), None)


def forget_gone(scope: Scope) -> None:
    """For releases whose finalizer someone else removed."""
    present = {uid(release) for release in scope.all(kinds.HELM_RELEASE)}
    with _lock:
        queue = _queue(scope)
        for key in [key for key in queue if key[0] == scope.namespace and key[1] not in present]:
            del queue[key]


def _queue(scope: Scope) -> dict[tuple[str, str], float]:
    """In order of arrival, each with the time at which its work ends. The first four are served."""
    queue: dict[tuple[str, str], float] = scope.shared.setdefault(__name__, {})
    return queue
