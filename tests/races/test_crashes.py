"""The conductor dies after each write of each operation, and of the polls that finish it."""

import pytest
from magnum import objects

from magnum_capi import conf, kinds
from magnum_capi.sandbox.controllers.objects import name
from tests.support.rig.cluster import COLLEAGUE, MASTER, OWNER, VERSIONS, WORKER
from tests.support.rig.looks import credentials, done
from tests.support.rig.referee import POLLS
from tests.support.rig.scenes import ASLEEP, AUTOSCALED, CREATED, GROUPS, NOTHING, SERVER_GROUP
from tests.support.rig.world import LONG_RUN


def remove_a_node(cluster):
    return cluster.resize(1, remove=[name(cluster.objects(kinds.MACHINE, WORKER)[-1])])


def autoscale(cluster):
    cluster.rig.scale(cluster.deployment(), 4)


def resize_after_autoscaling(cluster):
    autoscale(cluster)
    return cluster.resize(3)


def lower_the_maximum_below_the_live_count(cluster):
    autoscale(cluster)
    return cluster.update_group(max_node_count=3)


def edit_node_labels(cluster):
    if "node_labels" not in objects.NodeGroup.fields:
        pytest.skip("needs Magnum 23")
    return cluster.update_group(node_labels={"tier": "gold"})


def switch_autoscaling_off(cluster):
    autoscale(cluster)
    return cluster.update_group(labels=AUTOSCALED | {"auto_scaling_enabled": "false"})


def delete_with_a_dead_credential(cluster):
    for each in cluster.rig.cloud.named(cluster.names.cloud_prefix):
        cluster.rig.cloud.credentials.pop(each["id"], None)
    return cluster.delete(user=COLLEAGUE)


def result(cluster):
    columns = ("node_count", "max_node_count", "labels", "node_labels", "version")
    groups = {title: list(map(row.get, columns)) for title, row in cluster.groups.items()}
    return cluster.row and (cluster.row["user_id"], cluster.row["cluster_template_id"], groups)


def failed(cluster):
    """The referee has seen to it that a failure has a reason."""
    return any(row["status"] == "CREATE_FAILED" for row in [cluster.row, *cluster.groups.values()])


def outline(cluster):
    rows = [cluster.row, *cluster.groups.values()]
    things = sorted(each.split()[0] for each in cluster.remains())
    return things, [(row["status"], row.get("user_id"), not row.get("ca_cert_ref")) for row in rows]


OPERATIONS = {
    "create": (NOTHING, lambda cluster: cluster.create(1, **AUTOSCALED)),
    "update": (CREATED, lambda cluster: cluster.update(3)),
    "grow": (CREATED, lambda cluster: cluster.resize(3)),
    "shrink": (CREATED, resize_after_autoscaling),
    "remove a node": (CREATED, remove_a_node),
    "resize a fixed group": (GROUPS, lambda cluster: cluster.resize(0, "b")),
    "resize the control plane": (CREATED, lambda cluster: cluster.resize(3, MASTER)),
    "upgrade": (CREATED, lambda cluster: cluster.upgrade(VERSIONS[1])),
    "rotate the credential": (CREATED, lambda cluster: cluster.rotate_credential()),
    "rotate the CA": (CREATED, lambda cluster: cluster.rotate_ca()),
    "delete": (CREATED, lambda cluster: cluster.delete()),
    "delete with a dead credential": (CREATED, delete_with_a_dead_credential),
    "create a group": (CREATED, lambda c: c.create_group("a", 1, 0, 3, **SERVER_GROUP)),
    "edit bounds": (CREATED, lower_the_maximum_below_the_live_count),
    "edit node labels": (CREATED, edit_node_labels),
    "edit labels": (CREATED, switch_autoscaling_off),
    "change the cluster's labels": (CREATED, lambda c: c.relabel(autoscaler_scan_interval="30s")),
    "hibernate": (GROUPS, lambda cluster: cluster.hibernate()),
    "wake": (ASLEEP, lambda cluster: cluster.wake()),
    "delete a group": (GROUPS, lambda cluster: cluster.delete_group("a")),
    "copy the count back": (CREATED, autoscale),
}
# After the others, polls write much the same each time, so the short run tries one write in four.
MOSTLY_POLLS = ("delete", "delete a group", "copy the count back")


# The writes before the commit. Magnum never repeats a request, so one that dies there is dropped.
UNCOMMITTED = {
    "update": 1,
    "shrink": 1,
    "remove a node": 2,
    "resize a fixed group": 1,
    "create a group": 1,
    "edit bounds": 1,
    "edit node labels": 1,
    "edit labels": 1,
    "change the cluster's labels": 1,
    "hibernate": 1,
    "wake": 1,
    "delete a group": 1,
    "rotate the credential": 2,
    "rotate the CA": 8,
    "delete with a dead credential": 6,
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_polls_finish_or_fail_it_and_a_delete_leaves_nothing(rig, operation):
    scene, request = OPERATIONS[operation]
    cluster = rig.start(*scene)
    request(cluster)
    rig.settle()
    assert not any(task.error for task in rig.tasks), "\n".join(rig.log)
    finished, total = result(cluster), rig.writes
    assert total > UNCOMMITTED.get(operation, 0)

    deleted_from, point = [], 1
    while point <= total:
        rig.start(*scene)
        rig.crash_after = point
        request(cluster)
        rig.settle()
        [victim] = [task for task in rig.tasks if task.crashed]
        dropped = point <= UNCOMMITTED.get(operation, 0)
        assert result(cluster) == finished or dropped or failed(cluster), "\n".join(rig.log)
        # Most crashes end in the same state, and one delete from each state is enough.
        if cluster.row and (state := outline(cluster)) not in deleted_from:
            deleted_from.append(state)
            cluster.delete(user=COLLEAGUE)
            rig.settle()
            assert not cluster.remains()
        point += 1 if victim.kind not in POLLS or operation in MOSTLY_POLLS or LONG_RUN else 4


def test_the_spare_of_a_rotation_that_died_goes_with_the_next_rotation(rig):
    cluster = rig.start(*CREATED)
    rig.crash_after = 2  # The new owner, and then the credential.
    assert cluster.rotate_credential(COLLEAGUE).finish().crashed
    rig.settle()
    assert len(before := credentials(cluster)) == 2
    done(cluster.rotate_credential(OWNER))
    assert (len(credentials(cluster)), credentials(cluster) & before) == (1, set())


def test_but_not_that_of_one_that_is_under_way(rig):
    def rotate_twice(cluster):
        assert not cluster.rotate_credential(OWNER).finish().error
        return cluster.rotate_credential(COLLEAGUE)

    for rotation in rig.pauses(CREATED, rotate_twice):
        for _ in range(3):
            rig.poll("health")
            rig.step_controllers()
        done(rotation)
        assert (len(credentials(rig.cluster)), rig.cluster.row["user_id"]) == (1, COLLEAGUE)


def test_a_group_that_was_never_recorded_fails_its_cluster_only_until_the_next_health_poll(rig):
    cluster = rig.start(*CREATED)
    # Magnum marks the cluster, and then saves the group.
    rig.crash_after = 2
    cluster.create_group("a", 1, 0, 3).finish()
    rig.poll("status")
    rig.wait(conf.settings().request_timeout + 1)
    rig.poll("status")
    assert cluster.groups["a"]["status"] == "CREATE_FAILED"
    assert cluster.row["status"] == "UPDATE_FAILED"

    rig.poll("health")
    assert cluster.groups["a"]["status"] == "CREATE_FAILED"
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert "Delete it and create it again" in cluster.row["status_reason"]

    cluster.delete_group("a")
    rig.settle()
    cluster.create_group("a", 1, 0, 3)
    rig.settle()
    assert cluster.groups["a"]["status"] == "CREATE_COMPLETE"
    assert (cluster.row["status"], cluster.row["status_reason"]) == ("UPDATE_COMPLETE", None)
