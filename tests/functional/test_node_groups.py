"""Node groups of one shared cluster. Each test brings its own."""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import annotations, names
from tests.support.steps import (
    annotate,
    bounds,
    created,
    machine_names,
    machines,
    marks,
    release,
    replicas,
    turn,
    wait_for_count,
    wait_for_health_reason,
    wait_for_reason,
)
from tests.support.waiting import eventually

ON = {"auto_scaling_enabled": "true"}


@pytest.fixture(scope="module")
def shared(module_tenant):
    return created(module_tenant, node_count=0)


@pytest.fixture
def cluster(shared):
    yield shared
    listed = shared.user.magnum.request("GET", f"/clusters/{shared.uuid}/nodegroups")["nodegroups"]
    extra = [group["uuid"] for group in listed if not group["is_default"]]
    for group in extra:
        shared.delete_nodegroup(group)
    for group in extra:
        shared.wait_until_gone(group)
    shared.wait_for("UPDATE_COMPLETE")


def added(cluster, name, **fields):
    cluster.create_nodegroup(name, **fields)
    cluster.wait_for("CREATE_COMPLETE", name)
    cluster.wait_for("UPDATE_COMPLETE")
    return name


def test_delete_takes_every_object_and_frees_the_name(cluster):
    """The autoscaler comes with the first autoscaled group and goes with the last."""
    name = added(cluster, "Weird_Name.X y", labels=ON | {"max_node_count": "4"}, role="batch")
    row = cluster.nodegroup(name)
    assert f"{names.NODE_GROUP_LABEL}=Weird-Name-X-y-" in row["status_reason"]
    assert (row["max_node_count"], row["version"], bounds(cluster, name)) == (
        4,
        "v1.34.3",
        ("0", "4"),
    )
    assert release(cluster)

    cluster.delete_nodegroup(name)
    cluster.wait_until_gone(name)
    for kind in (
        kinds.MACHINE_DEPLOYMENT,
        kinds.MACHINE,
        kinds.MACHINE_TEMPLATE,
        kinds.BOOTSTRAP_TEMPLATE,
        kinds.HEALTH_CHECK,
    ):
        assert cluster.objects(kind, f"{names.GROUP_UUID_LABEL}={row['uuid']}") == []
    eventually(lambda: not release(cluster) and not cluster.objects(kinds.ROLE))

    added(cluster, name, node_count=0)
    cluster.kube.delete(cluster.machine_deployment(name))
    assert wait_for_health_reason(cluster, f"nodegroup/{name}", "has no object") == "UNHEALTHY"


def test_a_refused_group_fails_with_its_reason_and_does_not_block_the_cluster(cluster):
    cluster.create_nodegroup("bad", image_id="no-such-image")
    row = cluster.wait_for("CREATE_FAILED", "bad")
    assert "image_id" in row["status_reason"]
    assert not cluster.objects(kinds.MACHINE_TEMPLATE, f"{names.GROUP_UUID_LABEL}={row['uuid']}")
    assert "no-such-image" in cluster.wait_for("UPDATE_COMPLETE")["status_reason"]


def test_refused_bounds_and_labels_are_put_back(cluster):
    name = added(cluster, "limits", labels=ON, max_node_count=3)
    cluster.update_nodegroup(name, max_node_count=5000)
    row = wait_for_reason(cluster, "above this cloud's limit", name)
    assert (row["max_node_count"], bounds(cluster, name)) == (3, ("0", "3"))
    assert "The last request failed" in cluster.wait_for("UPDATE_COMPLETE", name)["status_reason"]

    cluster.update_nodegroup(name, **{"labels/auto_scaling_enabled": "perhaps"})
    assert wait_for_reason(cluster, "cannot be 'perhaps'", name)["labels"] == ON


def test_a_resize_removes_the_named_nodes(cluster):
    name = added(cluster, "chosen", node_count=4)
    first, second, *rest = sorted(machines(cluster, name), key=lambda m: m["metadata"]["name"])
    cluster.resize(3, nodegroup=name, nodes_to_remove=["nobody"])
    assert wait_for_reason(cluster, "'nobody' is no node of this group", name)["node_count"] == 4

    server_id = first["spec"]["providerID"].rpartition("/")[2]
    cluster.resize(2, nodegroup=name, nodes_to_remove=[server_id, second["metadata"]["name"]])
    cluster.wait_for("UPDATE_COMPLETE", name)
    assert machine_names(cluster, name) == {machine["metadata"]["name"] for machine in rest}


def test_a_wait_names_the_machine_and_what_it_waits_for(cluster):
    name = added(cluster, "slow", node_count=1)
    [machine] = machines(cluster, name)
    assert cluster.machine_deployment(name)["spec"]["template"]["spec"]["deletion"] == {
        "nodeDrainTimeoutSeconds": 0,
        "nodeVolumeDetachTimeoutSeconds": 300,
    }
    turn(cluster, Knob.HOLD, "drain", machine)
    cluster.resize(0, nodegroup=name)
    row = wait_for_reason(cluster, f"Machine {machine['metadata']['name']}: Drain not completed")
    assert row["status"] == "UPDATE_IN_PROGRESS"
    turn(cluster, Knob.HOLD, None, machine)
    cluster.wait_for("UPDATE_COMPLETE")


def test_one_dead_node_is_repaired_in_a_group_of_any_size(cluster):
    groups = {f"of-{size}": size for size in (1, 2, 3)}
    for name, size in groups.items():
        cluster.create_nodegroup(name, node_count=size)
    added(cluster, "unhealed", labels={"auto_healing_enabled": "false"})
    dead = {name: machines(cluster, name)[0] for name in [*groups, "unhealed"]}
    before = {name: machine_names(cluster, name) for name in dead}
    for machine in dead.values():
        turn(cluster, Knob.DEAD_NODE, "yes", machine)
    for name, size in groups.items():
        gone = {dead[name]["metadata"]["name"]}
        eventually(lambda name=name, gone=gone: before[name] - machine_names(cluster, name) == gone)
        wait_for_count(cluster, size, name)
    node = dead["unhealed"]["status"]["nodeRef"]["name"]
    assert (
        wait_for_health_reason(cluster, "nodegroup/unhealed", f"Node {node} is not") == "UNHEALTHY"
    )
    assert machine_names(cluster, "unhealed") == before["unhealed"]


def test_new_node_labels_and_taints_roll_that_group_alone(cluster):
    name = added(cluster, "edited", labels=ON, max_node_count=2)
    if "node_labels" not in cluster.nodegroup(name):
        pytest.skip("Magnum 22 has no node_labels")
    own, everyone = machine_names(cluster, name), machine_names(cluster)
    cluster.user.openstack(
        *("coe", "nodegroup", "update", cluster.uuid, name),
        *("--node-labels", "team=ml", "--node-taints", "ml:NoSchedule"),
    )
    eventually(lambda: cluster.nodegroup(name)["node_labels"] == {"team": "ml"})
    cluster.wait_for("UPDATE_COMPLETE", name)
    assert everyone - machine_names(cluster) == own
    assert marks(cluster, name)[f"{annotations.CAPACITY_PREFIX}taints"] == "ml:NoSchedule"
    selector = f"{names.GROUP_UUID_LABEL}={cluster.nodegroup(name)['uuid']}"
    eventually(lambda: len(cluster.objects(kinds.BOOTSTRAP_TEMPLATE, selector)) == 1)
    assert "team=ml" in str(cluster.objects(kinds.BOOTSTRAP_TEMPLATE, selector))


@pytest.mark.parametrize("key", [annotations.MANAGED_BY, annotations.MANAGED_BY_AUTOSCALER])
def test_a_group_is_handed_to_another_owner_and_back(cluster, key):
    """Once for an autoscaled group, and once for a fixed one."""
    autoscaled = key == annotations.MANAGED_BY
    name = added(cluster, "lent", labels=ON if autoscaled else {"a": "b"}, max_node_count=4)
    annotate(cluster, cluster.machine_deployment(name), {key: "keda"})
    cluster.kube.scale(cluster.machine_deployment(name), 3)
    wait_for_count(cluster, 3, name)
    eventually(lambda: bounds(cluster, name) == (None, None), cluster.describe)
    nodes = machine_names(cluster, name)

    cluster.resize(1, nodegroup=name)
    assert wait_for_reason(cluster, "is managed by keda", name)["node_count"] == 3

    annotate(cluster, cluster.machine_deployment(name), {key: None})
    wanted = ("0", "4") if autoscaled else (None, None)
    eventually(lambda: bounds(cluster, name) == wanted, cluster.describe)
    cluster.wait_for_polls()
    assert bounds(cluster, name) == wanted
    assert (replicas(cluster, name), machine_names(cluster, name)) == (3, nodes)
