"""One task pauses after each of its steps, and others overtake it. The referee judges the rest.

These are the narrow races, which the state machine's short run would seldom meet.
"""

import pytest

from magnum_capi import kinds
from magnum_capi.errors import Unavailable
from magnum_capi.kube.transport import Transport
from magnum_capi.sandbox.controllers.objects import name
from tests.support.markers import needs_node_labels
from tests.support.rig.cluster import VERSIONS, WORKER, column
from tests.support.rig.scenes import AUTOSCALED, CREATED, GROUPS, NOTHING, SERVER_GROUP


def replicas(rig, group=WORKER):
    return rig.cluster.deployment(group)["spec"]["replicas"]


def autoscale(rig, count):
    rig.scale(rig.cluster.deployment(), count)


def delete_entirely(rig):
    """While other tasks stay paused."""
    if task := rig.cluster.delete():
        task.finish()
    while rig.cluster.row and rig.poll("status"):
        rig.step_controllers()


def resize_and_crash_before_the_driver(rig, count):
    task = rig.cluster.resize(count)
    while rig.cluster.groups[WORKER]["node_count"] != count:
        task.advance(1)
    task.crash()


def edit_and_crash_at_the_commit(rig, **changes):
    def record():
        return rig.cluster.objects(kinds.CONFIG_MAP)

    task, before = rig.cluster.update_group(**changes), record()
    while record() == before:
        task.advance(1)
    task.crash()


def test_a_copy_back_loses_no_resize(rig):
    def copy_back(cluster):
        autoscale(rig, 4)
        rig.conductors[1].catch_up()
        return cluster.poll("health", on=1)

    for _ in rig.pauses(CREATED, copy_back):
        resize_and_crash_before_the_driver(rig, 5)
        rig.settle()
        assert replicas(rig) == 5


def test_a_copy_back_does_not_undo_the_autoscaler(rig):
    def copy_back(cluster):
        autoscale(rig, 4)
        rig.conductors[1].catch_up()
        return cluster.poll("health", on=1)

    for _ in rig.pauses(CREATED, copy_back):
        autoscale(rig, 5)
        rig.poll("health")
        rig.settle()
        assert replicas(rig) == 5


def test_a_slow_poll_does_not_copy_back_a_count_that_is_no_longer_agreed(rig):
    for steps in range(1, 5):
        cluster = rig.start(*CREATED)
        autoscale(rig, 4)
        rig.crash_after = 1
        rig.poll("health")
        rig.conductors[1].catch_up()
        cluster.poll("health", on=1).advance(steps)
        autoscale(rig, 2)
        rig.poll("health")
        rig.settle()
        assert replicas(rig) == 2


def test_a_slow_poll_does_not_apply_a_resize_a_second_time(rig):
    for steps in range(2, 7):
        cluster = rig.start(*CREATED)
        resize_and_crash_before_the_driver(rig, 3)
        cluster.poll("health", on=1).advance(steps)
        rig.poll("health")
        autoscale(rig, 5)
        rig.settle()
        assert replicas(rig) == 5


def test_a_slow_resize_that_polls_have_applied_does_not_ask_again_as_it_dies(rig):
    for steps in range(1, 8):
        cluster = rig.start(*CREATED)
        task = cluster.resize(3)
        while cluster.groups[WORKER]["node_count"] != 3:
            task.advance(1)
        rig.poll("health")
        autoscale(rig, 5)
        rig.poll("health")
        task.advance(steps).crash()
        count = replicas(rig)
        rig.settle()
        assert replicas(rig) == count


def test_a_resize_that_polls_cannot_finish_fails_with_a_reason(rig, monkeypatch):
    def down(*request):
        raise Unavailable("The management cluster does not answer.")

    cluster = rig.start(*CREATED)
    autoscale(rig, 4)
    # The row still says 2, so the next poll takes this request for a row that lags.
    task = cluster.resize(2)
    while cluster.groups[WORKER]["status"] != "UPDATE_IN_PROGRESS":
        task.advance(1)
    rig.poll("health")
    with monkeypatch.context() as outage:
        outage.setattr(Transport, "send", down)
        task.finish()
    assert cluster.groups[WORKER]["status"] == "UPDATE_FAILED"
    assert "does not answer" in cluster.groups[WORKER]["status_reason"]
    rig.settle()
    assert replicas(rig) == 4


def test_a_slow_group_create_does_not_bring_back_a_deleted_group(rig):
    for task in rig.pauses(CREATED, lambda cluster: cluster.create_group("a", 0), stride=2):
        if "a" in rig.cluster.groups:
            rig.poll("status")
            rig.cluster.delete_group("a").finish()
            task.finish()
            assert len(rig.cluster.objects(kinds.MACHINE_DEPLOYMENT)) == 1
            rig.referee.check()


def test_the_count_that_magnum_restores_after_a_refusal_is_no_resize(rig):
    for _ in rig.pauses(CREATED, lambda cluster: cluster.resize(1, remove=["no-such-node"]), 3):
        autoscale(rig, 4)
        rig.poll("health")
        rig.settle()
        assert replicas(rig) == 4
        assert "no-such-node" in rig.cluster.groups[WORKER]["status_reason"]


def test_nor_is_it_after_a_refused_cluster_update(rig):
    def update(cluster):
        autoscale(rig, 4)
        return cluster.update(20)

    for _ in rig.pauses(CREATED, update):
        rig.poll("health")
        rig.settle()
        assert replicas(rig) == 4


@pytest.mark.parametrize("edit", [{"max_node_count": 6}, {"labels": AUTOSCALED | {"a": "b"}}])
def test_nor_is_it_once_an_edit_follows_the_refusal(rig, edit):
    for steps in range(8):
        cluster = rig.start(*CREATED)
        refused = cluster.resize(1, remove=["no-such-node"])
        autoscale(rig, 4)
        rig.poll("health")
        editing = cluster.update_group(**edit).advance(steps)
        refused.finish()
        editing.finish()
        rig.settle()
        assert replicas(rig) == 4


def test_an_edit_ends_an_earlier_refusal_at_once(rig):
    cluster = rig.start(*CREATED)
    cluster.update_group(labels=AUTOSCALED | {"max_pods": "many"}).finish()
    assert cluster.groups[WORKER]["status"] == "UPDATE_FAILED"
    cluster.update_group(min_node_count=2).finish()
    assert cluster.groups[WORKER]["status"] == "UPDATE_IN_PROGRESS"
    rig.settle()
    assert not cluster.groups[WORKER]["status_reason"]


def test_a_poll_leaves_a_shrink_to_the_request_that_names_the_nodes(rig):
    def remove_the_oldest(cluster):
        return cluster.resize(1, remove=[name(cluster.objects(kinds.MACHINE, WORKER)[0])])

    for task in rig.pauses(CREATED, remove_the_oldest, stride=3):
        rig.poll("health")
        rig.step_controllers()
        rig.settle()
        [left] = rig.cluster.objects(kinds.MACHINE, WORKER)
        assert not task.error
        assert name(left) not in task.facts["remove"]


@pytest.mark.parametrize("scaled", [False, True])
def test_a_resize_that_a_pause_overtakes_fails_only_if_it_removes_nothing(rig, scaled):
    def remove_the_oldest(cluster):
        return cluster.resize(1, remove=[name(cluster.objects(kinds.MACHINE, WORKER)[0])])

    for task in rig.pauses(CREATED, remove_the_oldest):
        rig.pause()
        # Its refusal writes the row, so the resize loses a race and starts again.
        rig.cluster.update_group(max_node_count=4).finish()
        autoscale(rig, 2 if scaled else replicas(rig))
        task.finish()
        rig.settle()
        left = map(name, rig.cluster.objects(kinds.MACHINE, WORKER))
        assert (task.facts["remove"][0] in left) == bool(task.error)
        assert scaled or replicas(rig) == (2 if task.error else 1)


def test_a_fixed_groups_resize_that_died_outlasts_its_switch_to_autoscaling(rig):
    cluster = rig.start(*CREATED)
    cluster.label(WORKER, auto_scaling_enabled="false").finish()
    rig.settle()
    resize = cluster.resize(4)
    while cluster.groups[WORKER]["node_count"] != 4:
        resize.advance(1)
    resize.crash()
    cluster.label(WORKER, auto_scaling_enabled="true").finish()
    rig.settle()
    assert replicas(rig) == 4


def test_of_two_resizes_of_a_fixed_group_one_wins_for_good(rig):
    for task in rig.pauses(GROUPS, lambda cluster: cluster.resize(0, "b"), stride=3):
        rig.cluster.resize(2, "b").finish()
        task.advance(3)
        rig.poll("status")
        rig.settle()
        assert replicas(rig, "b") in (0, 2)


@pytest.mark.parametrize(("first", "second"), [(4, 0), (2, 4)])
def test_two_resizes_that_cross_leave_the_row_and_the_nodes_in_agreement(rig, first, second):
    slow = []

    def applied_by_a_poll(cluster):
        task = cluster.resize(first, "b")
        while cluster.groups["b"]["node_count"] != first:
            task.advance(1)
        rig.poll("health")
        rig.wait(40)
        rig.poll("health")
        assert replicas(rig, "b") == first
        slow.append(task)
        return cluster.resize(second, "b")

    for task in rig.pauses(GROUPS, applied_by_a_poll):
        slow.pop().finish()
        task.finish()
        rig.settle()
        assert rig.cluster.groups["b"]["node_count"] == replicas(rig, "b")
        assert replicas(rig, "b") in (first, second)


def test_a_slow_resize_that_writes_the_row_last_writes_the_object_too(rig):
    def applied_by_a_poll(cluster):
        task = cluster.resize(2, "b")
        while cluster.groups["b"]["node_count"] != 2:
            task.advance(1)
        rig.poll("health")
        rig.wait(40)
        rig.poll("health")
        assert replicas(rig, "b") == 2
        return task

    for task in rig.pauses(GROUPS, applied_by_a_poll):
        rig.cluster.resize(1, "b").finish()
        task.finish()
        assert rig.cluster.groups["b"]["node_count"] == replicas(rig, "b")


@needs_node_labels
def test_a_slow_poll_does_not_put_back_an_earlier_edit(rig):
    def poll(cluster):
        edit_and_crash_at_the_commit(rig, node_labels={"tier": "first"})
        rig.conductors[1].catch_up()
        return cluster.poll("status", on=1)

    for steps in range(1, 6):
        poll(rig.start(*CREATED)).advance(steps)
        rig.cluster.update_group(node_labels={"tier": "second"}).finish()
        rig.settle()
        assert "second" in rig.cluster.groups[WORKER]["node_labels"]


@needs_node_labels
def test_an_edit_builds_on_one_that_crashed_after_its_commit(rig):
    cluster = rig.start(*CREATED)
    edit_and_crash_at_the_commit(rig, node_labels={"tier": "first"})
    cluster.update_group(labels=AUTOSCALED | {"auto_scaling_enabled": "false"}).finish()
    rig.settle()
    assert "first" in cluster.groups[WORKER]["node_labels"]


@needs_node_labels
def test_a_rollout_writes_no_bounds_that_exclude_the_count(rig):
    cluster = rig.start(*CREATED)
    autoscale(rig, 5)
    cluster.update_group(max_node_count=3, node_labels={"tier": "gold"}).finish()
    rig.settle()
    assert replicas(rig) == 3


def test_an_upgrade_keeps_the_default_workers_edited_labels(rig):
    cluster = rig.start(*CREATED)
    cluster.update_group(labels=AUTOSCALED | {"auto_scaling_enabled": "false"}).finish()
    rig.settle()
    cluster.upgrade(VERSIONS[1]).finish()
    assert column(cluster.groups[WORKER], "labels")["auto_scaling_enabled"] == "false"


OVERTAKEN = {
    "create": (NOTHING, lambda cluster: cluster.create(1), 7),
    "group create": (CREATED, lambda cluster: cluster.create_group("a", 0, **SERVER_GROUP), 3),
    "rotation": (CREATED, lambda cluster: cluster.rotate_credential(), 2),
}


@pytest.mark.parametrize("request_", OVERTAKEN)
def test_a_request_that_a_delete_overtakes_leaves_nothing(rig, request_):
    for task in rig.pauses(*OVERTAKEN[request_]):
        began = rig.cluster.row
        delete_entirely(rig)
        task.finish()
        rig.settle()
        assert not began or not rig.cluster.remains()


def test_a_slow_poll_does_not_fail_a_delete_that_another_has_carried_on(rig):
    cluster = rig.cluster
    for steps in range(1, 9):
        rig.start(*CREATED)
        cluster.delete().finish()
        rig.poll("status")
        slow = cluster.poll("status", on=1).advance(steps)
        rig.step_controllers()
        rig.poll("status")
        rig.step_controllers()
        fast = cluster.poll("status")
        while cluster.objects(kinds.SECRET) and not fast.done:
            fast.advance(1)
        slow.finish()
        rig.settle()
        assert not cluster.remains()


def test_a_resize_does_not_take_back_the_delete_of_a_group_that_was_never_made(rig):
    cluster = rig.start(*CREATED)
    create = cluster.create_group("a")
    while "a" not in cluster.groups:
        create.advance(1)
    create.crash()
    resize = cluster.resize(2, "a")
    cluster.delete_group("a").finish()
    resize.finish()
    rig.settle()
    assert "a" not in cluster.groups


def test_nor_that_of_one_that_was(rig):
    cluster = rig.start(*GROUPS)
    resize, delete = cluster.resize(2, "a"), cluster.delete_group("a")
    while cluster.groups["a"]["status"] != "DELETE_IN_PROGRESS":
        delete.advance(1)
    resize.finish()
    delete.finish()
    rig.settle()
    assert "a" not in cluster.groups


def test_a_refused_group_create_does_not_overwrite_a_delete_that_waits(rig):
    cluster = rig.start(*CREATED)
    create = cluster.create_group("a")
    while "a" not in cluster.groups:
        create.advance(1)
    rig.pause()
    cluster.delete_group("a").finish()
    create.finish()
    rig.settle()
    assert "a" not in cluster.groups
