"""Races that users of other drivers have met."""

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import annotations
from magnum_capi.spec.annotations import MAX_SIZE, OPTIONS_PREFIX
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER
from tests.support.rig.conductor import Conductor
from tests.support.rig.scenes import CREATED, GROUPS


def assert_both_groups_are_gone(rig):
    rig.settle()
    assert set(rig.cluster.groups) == {MASTER, WORKER}
    assert len(rig.cluster.objects(kinds.MACHINE_DEPLOYMENT)) == 1
    assert len(rig.cluster.objects(kinds.MACHINE)) == 3
    assert len(rig.cloud.named(rig.cluster.names.cloud_prefix)) == 2  # as before the groups
    assert rig.cluster.row["status"] == "UPDATE_COMPLETE"


def test_two_groups_deleted_at_once_both_go(rig):
    for _ in rig.pauses(GROUPS, lambda cluster: cluster.delete_group("a")):
        rig.cluster.delete_group("b").finish()
        assert_both_groups_are_gone(rig)


def test_a_poll_repeats_a_group_delete_that_did_not_land(rig):
    cluster = rig.start(*GROUPS)
    for group in "ab":
        task = cluster.delete_group(group)
        while cluster.groups[group]["status"] != "DELETE_IN_PROGRESS":
            task.advance(1)
        task.crash()
        assert "deletionTimestamp" not in cluster.deployment(group)["metadata"]
    assert_both_groups_are_gone(rig)


def test_new_bounds_settle_wherever_a_poll_lands(rig):
    cluster = rig.cluster
    for task in rig.pauses(CREATED, lambda cluster: cluster.update_group(max_node_count=9)):
        rig.poll("status")
        task.finish()
        assert annotations(cluster.deployment())[MAX_SIZE] == "9"
        rig.poll("status")
        assert cluster.row["status"] == cluster.groups[WORKER]["status"] == "UPDATE_COMPLETE"


def test_a_settled_cluster_with_an_unsettled_group_heals(rig):
    cluster = rig.start(*CREATED)
    _, group = cluster.read(WORKER)
    group.status = "UPDATE_IN_PROGRESS"
    group.save()
    rig.kube.patch(cluster.deployment(), {"metadata": {"annotations": {MAX_SIZE: "9"}}})

    assert not rig.poll("status")
    rig.poll("health")

    assert annotations(cluster.deployment())[MAX_SIZE] == "5"
    assert cluster.groups[WORKER]["status"] == "UPDATE_COMPLETE"


def test_scale_down_resumes_after_an_upgrade_whose_conductor_died(rig):
    def paused():
        return f"{OPTIONS_PREFIX}scaledownunneededtime" in annotations(rig.cluster.deployment())

    upgrade = rig.start(*CREATED).upgrade(VERSIONS[1])
    while not paused():
        upgrade.advance(1)
    upgrade.crash()
    rig.conductors[:] = [Conductor(rig.api), Conductor(rig.api)]
    rig.step_controllers(3)
    rig.poll("health")
    assert paused()
    rig.settle()
    assert not paused()
