"""Wires the parts together, and saves and restores the whole."""

import contextlib
import copy
import functools
import itertools
import logging
import math
import os
import random
import time
import uuid
from importlib import resources

import pytest
import time_machine
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa
from magnum.conductor import utils as conductor_utils
from magnum.conf import CONF
from magnum.service import periodic

from magnum_capi import kinds
from magnum_capi.engine import polls, runtime
from magnum_capi.kube import failures
from magnum_capi.kube.transport import Transport
from magnum_capi.plan.count import HANDOVER
from magnum_capi.sandbox.controllers import (
    openstack,
    simulator,
)
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.objects import annotations, dig, name
from magnum_capi.sandbox.controllers.scope import Memory
from magnum_capi.spec.annotations import CREDENTIAL, MAX_SIZE, MIN_SIZE
from magnum_capi.spec.names import CLOUD_SECRET
from tests.support.rig import cloud, peers, tasks
from tests.support.rig.api import Api, MemoryClient, Refused
from tests.support.rig.backups import Backups
from tests.support.rig.cluster import Cluster, create_templates
from tests.support.rig.conductor import Conductor, Process, Timer
from tests.support.rig.controllers import OF_PEERS, Controllers
from tests.support.rig.database import Database
from tests.support.rig.referee import POLLS, Referee
from tests.support.rig.story import state_of

# How many histories the state machine tries. When it is set, the other tests skip no point either.
LONG_RUN = int(os.environ.get("MAGNUM_CAPI_RACES", 0))
START = 1_800_000_000
MAX_ROUNDS = 20
OPTIONS = {
    ("certificates", "cert_manager_type"): "x509keypair",
    ("x509", "rsa_key_size"): 1024,
    ("magnum_capi", "read_autoscaler_status"): False,
}
UNTOLD = ("updated_at", "health_status", "health_status_reason")
_one_key = functools.cache(rsa.generate_private_key)
_saved = {}


class Rig:
    """``cluster`` is the one under test. ``bystander`` is another of the same user."""

    def __init__(self, patch, clock):
        self._clock = clock
        self._random = random.Random()
        self.database = Database(patch, self._committed)
        self.cluster, self.bystander = Cluster(self, "subject"), Cluster(self, "bystander")
        self.tasks, self.log, self.referee = [], [], None
        self.overridden = set()
        self.shared = None  # the namespace of another driver's clusters, if those are loaded
        cloud.install(patch, self)
        peers.install(patch)
        patch.setattr(openstack, "refuses_credential", self._refuses_credential)
        patch.setattr(Transport, "send", self._send)
        patch.setattr(periodic.loopingcall, "FixedIntervalLoopingCall", Timer)
        patch.setattr(conductor_utils, "notify_about_cluster_operation", self._notify)
        patch.setattr(rsa, "generate_private_key", _one_key)
        patch.setattr(time, "sleep", lambda seconds: None)  # between the tries of a request
        patch.setattr(
            uuid, "uuid4", lambda: uuid.UUID(int=self._random.getrandbits(128), version=4)
        )

    # Starting points

    def start(self, *steps):
        """Resets to the state after these functions of the rig. Each state is built only once."""
        if steps not in _saved:
            if steps:
                self.start(*steps[:-1])
                steps[-1](self)
            else:
                self._furnish()
            assert not self.running
            self.referee.check()
            parts = (self.api.copy(), self.cloud.copy(), copy.deepcopy(self._memories))
            _saved[steps] = (self.database.dump(), time.time(), *parts)
        self.stop_tasks()
        dump, now, api, saved_cloud, memories = _saved[steps]
        self.database.load(dump)
        self.load(now, api.copy(), saved_cloud.copy(), copy.deepcopy(memories))
        return self.cluster

    def pauses(self, scene, begin, stride=1):
        """Yields the task that ``begin`` makes of the cluster, afresh, paused after each step.

        Only the long run takes every step where there is a ``stride``.
        """
        for steps in itertools.count(0, 1 if LONG_RUN else stride):
            task = begin(self.start(*scene)).advance(steps)
            ran_through = task.done
            yield task
            if ran_through:
                return

    def _furnish(self):
        self.database.clear()
        create_templates()
        api = Api()
        for obj in _management_objects():
            MemoryClient(api).create(obj)
        self.load(START, api, cloud.Cloud(), {}, self.bystander)
        self.bystander.create(1, auto_scaling_enabled="true").finish()
        self.settle(self.bystander)

    def load(self, now, api, new_cloud, memories, subject=None):
        self._clock.move_to(now)
        self._random.seed(api.version)
        random.seed(api.version)
        self.api, self.cloud, self._memories = api, new_cloud, memories
        self.kube = MemoryClient(api)
        self.conductors = [Conductor(api), Conductor(api)]
        runtime.install(Process())
        self.tasks, self.log, self._seen, self.notifications = [], [], {}, []
        self.writes, self.crash_after, self._idle_at = 0, None, None
        self.shared = peers.namespace_in(api)
        self.referee = (peers.Referee if self.shared else Referee)(self, subject or self.cluster)
        self.backups = Backups(self)
        self.backups.take()
        self._row_news(self.referee.cluster)
        api.watchers.append(self._changed)

    # Moves

    def task(self, cluster, kind, facts, work, on=0):
        title = f"{kind}#{len(self.tasks)}"
        task = tasks.Task(title, work, self.conductors[on], self._ended)
        task.cluster, task.kind, task.facts = cluster, kind, facts
        self.tasks.append(task)
        if kind not in POLLS:
            self.note(f"{title} is sent: {facts}")
        self.referee.began(task)
        return task

    @property
    def running(self):
        return [task for task in self.tasks if not task.done]

    def stop_tasks(self):
        for task in self.running:
            task.crash()

    def wait(self, seconds):
        self.note(f"{seconds} seconds pass")
        self._clock.shift(seconds)
        if self.referee.disruption.troubled:
            self._idle_at = None  # The controllers have timeouts running.

    def set_clock(self, on, skew):
        self.note(f"the clock of conductor {on} is {skew} seconds ahead")
        self.conductors[on].skew = skew

    def step_controllers(self, passes=simulator.MAX_STEPS, cluster=None):
        namespace = (cluster or self.cluster).namespace
        self._memories.setdefault(namespace, Memory())
        controllers = Controllers(self.kube, self._memories, OF_PEERS if self.shared else ())
        for _ in range(passes if self._idle_at != self.api.version else 0):
            moved = controllers.step(namespace) | self.api.collect()
            self.referee.disruption.controllers_ran()
            if not moved:
                self._idle_at = self.api.version
                return

    def configure(self, **options):
        """As a restart with other options. They last until the end of the test."""
        for option, value in options.items():
            CONF.set_override(option, value and str(value), "magnum_capi")
            self.overridden.add(option)

    def forget_controllers(self):
        self._memories.pop(self.cluster.namespace, None)

    def pause(self, paused=True):
        """As ``clusterctl move`` and backups do."""
        for obj in self.cluster.objects(kinds.CLUSTER):
            if bool(obj["spec"].get("paused")) != paused:
                self.note(f"an operator sets paused={paused}")
                self.kube.patch(obj, {"spec": {"paused": paused or None}})

    def scale(self, deployment, count, who="the autoscaler"):
        self.note(f"{who} scales {name(deployment)} to {count}")
        self.kube.patch(deployment, {"spec": {"replicas": count}})

    def poll(self, which, cluster=None, on=0):
        """A whole poll from an up-to-date cache. True if it changed anything but the health."""
        self.conductors[on].catch_up()
        before = len(self.log)
        (cluster or self.cluster).poll(which, on).finish()
        self.referee.check()
        news = self.log[before:]
        if self.referee.restored:
            # With a revoked credential no server boots, and healing tries again for ever.
            news = [line for line in news if kinds.HEALTH_CHECK.name not in line]
        return bool(news)

    def settle(self, cluster=None):
        """Lets all run until nothing changes, with ever longer waits while only time can help."""
        cluster, pause = cluster or self.cluster, 2 * HANDOVER
        for task in self.running:
            task.finish()
        self.pause(False)
        wakes, quiet = self.conductors[0].wakes, 0
        for round_ in range(MAX_ROUNDS):
            self.step_controllers(cluster=cluster)
            before = len(wakes)
            moved = self.poll("status", cluster) or self.poll("health", cluster)
            rows = [cluster.row, *cluster.groups.values()] if cluster.row else []
            quiet = 0 if moved else quiet + 1
            # A poll that sees a row for the first time leaves its count to the request behind it.
            waits = not round_ or any(seconds <= HANDOVER + 1 for seconds in wakes[before:])
            if not cluster.row or quiet > waits:
                if not any(row["status"].endswith("_IN_PROGRESS") for row in rows):
                    self.referee.check_settled()
                    return
                pause = min(6 * pause, 4000)
            self.wait(pause)
        self.referee.fail("Not every status settles")

    # The record of what happened

    def note(self, line):
        self.log.append(line)

    def wrote(self, what):
        if task := tasks.current():
            self._count(task, what)
            self.referee.called_cloud(task, what)

    def _committed(self, statement):
        if task := tasks.current():
            if news := statement if "x509" in statement else self._row_news(task.cluster):
                self._count(task, news)
            self.referee.committed(task, statement)
            self.backups.take()

    def _count(self, task, write):
        self.note(f"{task}: {write}")
        self.writes += 1
        task.crashed |= self.writes == self.crash_after

    def _row_news(self, cluster):
        rows = {row["name"]: row for row in [cluster.row, *cluster.groups.values()] if row}
        news = [f"row {gone} is deleted" for gone in self._seen.keys() - rows.keys()]
        for title, row in rows.items():
            old = self._seen.get(title, {})
            changed = {k: v for k, v in row.items() if old.get(k) != v and k not in UNTOLD}
            if not old:
                changed = {key: row.get(key) for key in ("uuid", "status", "node_count")}
            if changed:
                news.append(f"row {title} {str(changed)[:300]}")
        self._seen = rows
        return "; ".join(news)

    def _changed(self, change):
        if task := tasks.current():
            verb = "deletes" if "deletionTimestamp" in change.obj["metadata"] else "updates"
            verb = "creates" if not change.before else verb if change.after else "deletes"
            line = f"{verb} {change.obj['kind']} {name(change.obj)}"
            if (count := dig(change.after, "spec", "replicas")) is not None:
                low, high = map(annotations(change.obj).get, (MIN_SIZE, MAX_SIZE))
                agreed = sorted(state_of(change.obj).agreed)
                line += f" replicas={count} bounds={low}..{high} agreed={agreed}"
            self._count(task, line)
        if (
            change.obj["kind"] == kinds.CLUSTER.name
            and name(change.obj) == self.cluster.names.cluster
        ):
            was = self.referee.paused_at
            paused = dig(change.after, "spec", "paused")
            self.referee.paused_at = min(was, len(self.log)) if paused else math.inf
        self.referee.changed(task, change)
        if task:
            self.backups.take(rows_changed=False)

    def _ended(self, task):
        if task.crashed or task.error:
            self.note(f"{task} {'crashes' if task.crashed else f'raises {task.error!r}'}")
        elif task.kind not in POLLS:
            self.note(f"{task} returns")
        self.referee.ended(task)

    def _notify(self, context, action, outcome, cluster=None):
        self.notifications.append(f"{action} {outcome}")

    def _refuses_credential(self, scope, cluster, condition):
        secret = scope.get(kinds.SECRET, CLOUD_SECRET)
        if scope.namespace == self.shared:
            clouds = scope.secret(openstack.identity(scope, cluster).get("name"), "clouds.yaml")
            if any(each.encode() in (clouds or b"") for each in self.cloud.credentials):
                return None
        if secret and annotations(secret)[CREDENTIAL].partition("/")[0] in self.cloud.credentials:
            return None
        return Condition(condition, False, "OpenStackAuthenticationFailed", "Authentication failed")

    def _send(self, call, method, body=None, accept=None, decode=None):
        tasks.boundary("kube", write=method != "GET")
        runtime.current().hear_the_time()
        try:
            return dict(self.api.serve(method, call.path, body))
        except Refused as refusal:
            raise failures.error_for(call, refusal.status, refusal.body) from None


class _Swallowed(logging.Handler):
    """Magnum's timers and the driver's polls log what they do not expect, and go on."""

    def emit(self, record):
        if record.exc_info:
            tasks.current().error = record.exc_info[1]


def _management_objects():
    text = resources.files("magnum_capi.etc").joinpath("management.yaml").read_text()
    wanted = (kinds.NAMESPACE.name, kinds.HELM_REPOSITORY.name, kinds.LEASE.name)
    return [obj for obj in yaml.safe_load_all(text) if obj and obj["kind"] in wanted]


@contextlib.contextmanager
def installed():
    with contextlib.ExitStack() as stack:
        for (group, option), value in OPTIONS.items():
            CONF.set_override(option, value, group)
            stack.callback(CONF.clear_override, option, group)
        stack.callback(runtime.install, runtime.current())
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for log in (periodic.LOG, polls.LOG):
            patch.setattr(log.logger, "handlers", [_Swallowed()])
        rig = Rig(patch, stack.enter_context(time_machine.travel(START, tick=False)))
        stack.callback(rig.database.close)
        stack.callback(lambda: [CONF.clear_override(o, "magnum_capi") for o in rig.overridden])
        stack.callback(rig.stop_tasks)
        yield rig
