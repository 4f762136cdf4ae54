"""Requests, polls on two conductors, the autoscaler, controllers, drift and crashes, in any order.

MAGNUM_CAPI_RACES=N runs N histories from a new seed. ``--hypothesis-seed`` repeats such a run.
"""

import math

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from magnum import objects

from magnum_capi import kinds
from magnum_capi.kube import reader
from magnum_capi.sandbox.controllers.objects import annotations, deleting, name
from magnum_capi.spec.annotations import MAX_SIZE, MIN_SIZE
from tests.support.rig.cluster import COLLEAGUE, OWNER, VERSIONS, WORKER, column
from tests.support.rig.scenes import AUTOSCALED, CREATED, GROUPS, NOTHING, SERVER_GROUP
from tests.support.rig.world import LONG_RUN

SETTINGS = settings(
    max_examples=LONG_RUN or 20,
    stateful_step_count=30,
    derandomize=not LONG_RUN,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    # A failure prints its whole history, and shrinking one takes many minutes.
    phases=[Phase.generate],
)

# How far a task runs before another gets its turn: the arguments of Task.advance.
strides = st.tuples(
    st.sampled_from([1, 2, 3, 3, 4, 4, 5, 6, 7, 9, 12, 0, math.inf, math.inf]),
    st.sampled_from([*[math.inf] * 6, 0, 1, 4, 11]),
)
scenes = st.sampled_from([CREATED, GROUPS, CREATED, GROUPS, NOTHING])
picks = st.integers(0, 11)
counts = st.integers(0, 5)
conductors = st.integers(0, 1)
LAGGING = [(), (kinds.MACHINE_DEPLOYMENT,), (kinds.CONFIG_MAP,), (kinds.MACHINE, kinds.MACHINE_SET)]


class Conductors(RuleBasedStateMachine):
    def __init__(self, rig):
        super().__init__()
        self.rig = rig
        self.edits = 0

    @initialize(scene=scenes, focus=picks, doomed=picks, stride=strides)
    def start(self, scene, focus, doomed, stride):
        self.cluster = self.rig.start(*scene)
        # Races need company, so most moves go to one group, and few histories end in a delete.
        self.focus = [WORKER, WORKER, "a", "b"][focus % (2 + 2 * (scene == GROUPS))]
        self.doomed = doomed % 3 == 1 or not scene
        if not scene:
            self.run(self.cluster.create(2, **AUTOSCALED), stride)

    def teardown(self):
        try:
            if hasattr(self, "cluster") and not self.rig.referee.faults:
                self.rig.settle()
                if self.cluster.row and (self.doomed or any(t.crashed for t in self.rig.tasks)):
                    self.cluster.delete()
                    self.rig.settle()
        finally:
            self.rig.stop_tasks()

    @invariant()
    def nothing_is_wrong(self):
        self.rig.referee.check()

    def run(self, task, stride):
        if task:
            task.advance(*stride)

    def group(self, pick):
        return {9: WORKER, 10: "a", 11: "b"}.get(pick, self.focus)

    def deployment(self, pick):
        found = self.group(pick) in self.cluster.groups and self.cluster.deployment(
            self.group(pick)
        )
        return found if found and not deleting(found) else None

    # Requests

    @rule(pick=picks, count=counts, stride=strides)
    def resize(self, pick, count, stride):
        self.run(self.cluster.resize(count, self.group(pick)), stride)

    @rule(pick=picks, stride=strides)
    def remove_a_node(self, pick, stride):
        group = self.group(pick)
        if self.deployment(pick) and (machines := self.cluster.objects(kinds.MACHINE, group)):
            victim = name(machines[pick % len(machines)])
            self.run(self.cluster.resize(len(machines) - 1, group, [victim]), stride)

    @rule(count=st.integers(0, 6), stride=strides)
    def update_cluster(self, count, stride):
        self.run(self.cluster.update(count), stride)

    @rule(pick=picks, end=st.sampled_from(["max", "min"]), count=counts, stride=strides)
    def edit_bounds(self, pick, end, count, stride):
        changes = {f"{end}_node_count": count}
        self.run(self.cluster.update_group(self.group(pick), **changes), stride)

    @rule(pick=picks, stride=strides)
    def edit_labels(self, pick, stride):
        if not (row := self.cluster.groups.get(self.group(pick))):
            return
        self.edits += 1
        changes = {"node_labels": {"edit": f"number-{self.edits}"}}
        if pick % 2 or "node_labels" not in objects.NodeGroup.fields:
            labels = column(row, "labels")
            switch = "false" if labels["auto_scaling_enabled"] == "true" else "true"
            changes = {"labels": labels | {"auto_scaling_enabled": switch}}
        self.run(self.cluster.update_group(row["name"], **changes), stride)

    @rule(pick=picks, count=st.integers(0, 2), stride=strides)
    def create_or_delete_group(self, pick, count, stride):
        group = "ab"[pick % 2]
        if group in self.cluster.groups:
            self.run(self.cluster.delete_group(group), stride)
        else:
            high, labels = (4, SERVER_GROUP) if group == "a" else (None, {})
            self.run(self.cluster.create_group(group, count, 0, high, **labels), stride)

    @rule(pick=picks, stride=strides)
    def upgrade_or_rotate(self, pick, stride):
        if pick % 2:
            self.run(self.cluster.rotate_credential([OWNER, COLLEAGUE][pick % 4 // 2]), stride)
        else:
            self.run(self.cluster.upgrade(VERSIONS[1 + pick // 8]), stride)

    @precondition(lambda self: self.doomed)
    @rule(stride=strides)
    def delete_cluster(self, stride):
        self.run(self.cluster.delete(), stride)

    # Conductors

    @rule(on=conductors, lagging=st.none() | st.sampled_from(LAGGING), stride=strides)
    def poll_status(self, on, lagging, stride):
        self.poll("status", on, lagging, stride)

    @rule(on=conductors, lagging=st.none() | st.sampled_from(LAGGING), stride=strides)
    def poll_health(self, on, lagging, stride):
        self.poll("health", on, lagging, stride)

    def poll(self, which, on, lagging, stride):
        if lagging is not None:
            self.rig.conductors[on].catch_up(set(reader.kinds_read()) - set(lagging))
        self.run(self.cluster.poll(which, on), stride)

    @precondition(lambda self: self.rig.running)
    @rule(turns=st.lists(st.tuples(picks, strides), min_size=1, max_size=4))
    def take_turns(self, turns):
        for pick, stride in turns:
            if running := self.rig.running:
                self.run(running[pick % len(running)], stride)

    @precondition(lambda self: self.rig.running)
    @rule(pick=picks, dies=st.booleans())
    def end_a_task(self, pick, dies):
        task = self.rig.running[pick % len(self.rig.running)]
        task.crash() if dies else task.finish()

    # The world around

    @rule(pick=picks, count=counts)
    def autoscale(self, pick, count):
        deployment = self.deployment(pick)
        low, high = (annotations(deployment or {}).get(key, "") for key in (MIN_SIZE, MAX_SIZE))
        if low.isdecimal() and high.isdecimal():
            self.rig.scale(deployment, int(low) + count % (int(high) - int(low) + 1))

    @rule(passes=st.sampled_from([1, 3, 100]), seconds=st.sampled_from([0, 1, 10, 10, 40, 400]))
    def let_time_pass(self, passes, seconds):
        self.rig.step_controllers(passes)
        self.rig.wait(seconds)

    @rule(pick=picks, count=counts)
    def drift(self, pick, count):
        deployment = self.deployment(pick)
        if not deployment:
            return
        if count < 3:
            damage = [{MIN_SIZE: None}, {MIN_SIZE: None, MAX_SIZE: None}, {MAX_SIZE: "many"}][count]
            self.rig.note(f"an admin annotates {name(deployment)}: {damage}")
            self.rig.kube.patch(deployment, {"metadata": {"annotations": damage}})
        elif count == 3 and not self.cluster.groups[self.group(pick)]["max_node_count"]:
            self.rig.referee.tampered.add(self.cluster.groups[self.group(pick)]["uuid"])
            self.rig.scale(deployment, pick % 4, who="an admin")
        elif found := self.cluster.objects([kinds.HELM_RELEASE, kinds.ROLE][count % 2]):
            self.rig.note(f"an admin deletes {found[0]['kind']} {name(found[pick % len(found)])}")
            self.rig.kube.delete(found[pick % len(found)])

    @precondition(lambda self: len(self.rig.running) > 3)
    @rule()
    def settle(self):
        self.rig.settle()


def test_the_invariants_hold(rig):
    run_state_machine_as_test(lambda: Conductors(rig), settings=SETTINGS)
