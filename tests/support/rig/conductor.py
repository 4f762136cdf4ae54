"""What one conductor has to itself: its runtime, and Magnum's two timers."""

import contextlib
import math
import time
from collections import deque
from datetime import UTC, datetime
from email.utils import formatdate

from magnum.common import context
from magnum.service import periodic
from oslo_service import loopingcall
from oslo_utils import timeutils

from magnum_capi.engine import polls, runtime
from magnum_capi.kinds import Kind
from magnum_capi.kube import cache, reader
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.kube.store import Store
from tests.support.rig import tasks
from tests.support.rig.api import Change, selected

ADMINS = "admins"  # the project of the cloud's admins
POLLS = {"status": "sync_cluster_status", "health": "sync_cluster_health_status"}


class Process(runtime.Runtime):
    """An operator's command, or the test itself. It has no cache and no threads."""

    # So that no poll which a test sends is skipped.
    polls_at_once = math.inf
    # Time jumps here, which does not mean that the conductors were down.
    longest_gap = math.inf

    def __init__(self):
        # The seconds by which its own clock is ahead, and by which the time that it is told is.
        self.skew = self.told = 0
        super().__init__(ProcessClock(lambda: time.time() + self.skew, time.time))

    @contextlib.contextmanager
    def running(self):
        """Makes it the current process. Magnum dates the rows that it saves by this clock too."""
        before = runtime.install(self)
        if self.skew:
            now = datetime.fromtimestamp(self.clock.wall(), UTC)
            timeutils.utcnow.override_time = now.replace(tzinfo=None)
        try:
            yield
        finally:
            timeutils.utcnow.override_time = None
            runtime.install(before)

    def hear_the_time(self):
        self.clock.hear(formatdate(time.time() + self.told, usegmt=True), time.time())

    def from_cache(self, key):
        return None

    def serve(self, work):
        """Here each pass is a task, like a poll."""


class Conductor(Process):
    """The cache is the driver's own store. Each kind's events reach it only when they are let."""

    def __init__(self, api):
        super().__init__()
        self.store, self.wakes = Store(), []
        self._queues = {kind: deque() for kind in reader.kinds_read()}
        for obj in api.everything():
            self._enqueue(Change(None, obj))
        api.watchers.append(self._enqueue)
        self.hear_the_time()
        self.catch_up()

    def from_cache(self, key):
        return self.store.get(key)

    def wake(self, uuid, seconds):
        self.wakes.append(seconds)

    def catch_up(self, kinds=None):
        for kind, queue in self._queues.items():
            while queue and (kinds is None or kind in kinds):
                change = queue.popleft()
                self.store.apply(kind, change.obj, gone=not change.after)

    def _enqueue(self, change):
        kind = Kind.of(change.obj)
        if kind in self._queues and selected(cache.selector(kind), change.obj):
            self._queues[kind].append(change)


class Timer:
    """Runs a periodic job in the task that listed its cluster, and for that task's cluster only."""

    def __init__(self, f):
        self._job = f

    def start(self, interval, stop_on_exception):
        if self._job.__self__.cluster.uuid == tasks.current().cluster.uuid:
            with contextlib.suppress(loopingcall.LoopingCallDone):
                self._job()


def poll(which):
    if which == "watch":
        polls.on_change(tasks.current().cluster.uuid)
        return
    getattr(periodic.MagnumPeriodicTasks, POLLS[which])(None, None)


def user_context(user_id, project_id):
    """The token is the user's ID, which is all that the in-memory Keystone asks."""
    admin = project_id == ADMINS
    return context.RequestContext(
        auth_token=user_id,
        user_id=user_id,
        project_id=project_id,
        is_admin=admin,
        all_tenants=admin,
    )
