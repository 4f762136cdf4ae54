"""What one conductor has to itself: its cache, and Magnum's two timers."""

import contextlib
from collections import deque

from magnum.common import context
from magnum.service import periodic
from oslo_service import loopingcall

from magnum_capi.engine import watch
from magnum_capi.errors import DriverError
from magnum_capi.kinds import Kind
from magnum_capi.kube import cache, reader
from magnum_capi.kube.store import Store
from tests.support.rig import tasks
from tests.support.rig.api import Change, selected

ADMINS = "admins"  # the project of the cloud's admins
POLLS = {"status": "sync_cluster_status", "health": "sync_cluster_health_status"}


class Conductor:
    """The cache is the driver's own store. Each kind's events reach it only when they are let."""

    def __init__(self, api):
        self.store = Store()
        self._queues = {kind: deque() for kind in reader.kinds_read()}
        for obj in api.everything():
            self._enqueue(Change(None, obj))
        api.watchers.append(self._enqueue)
        self.catch_up()

    def catch_up(self, kinds=None):
        for kind, queue in self._queues.items():
            while queue and (kinds is None or kind in kinds):
                change = queue.popleft()
                self.store.apply(kind, change.obj, gone=not change.after)

    def _enqueue(self, change):
        kind = Kind.of(change.obj)
        if kind in self._queues and selected(cache._selector(kind), change.obj):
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
        # Its worker would take a failure for a reason to try again later.
        with contextlib.suppress(DriverError):
            watch.run_pass(
                context.make_admin_context(all_tenants=True), tasks.current().cluster.uuid
            )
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
