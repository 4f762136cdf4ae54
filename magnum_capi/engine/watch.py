"""Runs the polls' own loop for a cluster as soon as the watch sees a change of it."""

import atexit
import dataclasses
import math
import os
import random
import threading
import time
from typing import Any

from magnum.common.context import make_admin_context

from magnum_capi import conf, logs, rows
from magnum_capi.engine import last_seen, loop, memo, observe
from magnum_capi.engine.queue import Outcome, Queue
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.kube import reader
from magnum_capi.plan import reconcile
from magnum_capi.plan.view import View
from magnum_capi.spec.names import NAMESPACE_PREFIX, Names

LOG = logs.logger(__name__)

# Seconds from a change to its pass. Every conductor sees each change, and each draws its own delay,
# so the first does the work and the others find it done. Two that do meet are safe, as polls are.
DELAY = (0.1, 1.1)

_lock = threading.Lock()
_queue: Queue | None = None


def start() -> None:
    """Polls call this, so that only a process that polls gets workers."""
    global _queue
    settings = conf.settings()
    workers = settings.watch_workers if settings.watch_cache else 0
    with _lock:
        if workers == (_queue.workers if _queue else 0):
            return
        if _queue:
            _queue.stop()
        _queue = Queue(_work, workers) if workers else None
        reader.subscribe(_changed)


def stop() -> None:
    global _queue
    with _lock:
        if _queue:
            _queue.stop()
        _queue = None


def wake_at(uuid: str, moment: float) -> None:
    """For a plan's ``recheck_at``. One that has passed is left to the polls."""
    if (queue := _queue) and (delay := _delay_until(moment)) < math.inf:
        queue.add(uuid, delay)


def run_pass(context: Any, uuid: str) -> float:
    """Gives the time at which the cluster needs another, even if nothing changes."""
    if (cached := reader.cached(Names(uuid).namespace)) is None:
        return math.inf
    groups_version = rows.groups_version(uuid)
    first = _for_pass(observe.of(uuid, cached, fresh=False))
    view, plan = loop.converge(context, first, reconcile.plan)
    if plan.is_empty:
        version = memo.version(uuid, first.row.status, first.row.updated_at, groups_version)
        memo.remember(cached, view, memo.of(version, view, plan))
    else:
        _, plan = loop.converge(context, _for_pass(observe.everything(uuid)), reconcile.plan)
    return plan.recheck_at


def _for_pass(view: View) -> View:
    return dataclasses.replace(last_seen.watched(view), may_clear_failure=False)


def _changed(namespace: str) -> None:
    if queue := _queue:
        queue.add(namespace.removeprefix(NAMESPACE_PREFIX), random.uniform(*DELAY))


def _work(uuid: str) -> Outcome:
    context = make_admin_context(all_tenants=True)
    logs.tag(context, uuid)
    try:
        return Outcome(again_in=_delay_until(run_pass(context, uuid)))
    except observe.ClusterGone:
        return Outcome()
    except Conflict:
        LOG.debug("Cluster %s: another writer was first", uuid)
    except DriverError as error:
        LOG.warning("Cluster %s: %s", uuid, error.operator_text)
    except Exception:  # The worker must go on. The next health poll meets it too, and says so.
        LOG.exception("Cluster %s: unexpected error", uuid)
    return Outcome(failed=True)


def _delay_until(moment: float) -> float:
    ahead = moment - time.time()
    return ahead + random.uniform(*DELAY) if ahead > 0 else math.inf


def _after_fork() -> None:
    global _lock, _queue
    _lock, _queue = threading.Lock(), None


os.register_at_fork(after_in_child=_after_fork)
atexit.register(stop)
