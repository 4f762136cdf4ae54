"""What the simulators say of failures and removals, asked of Cluster API itself."""

import pytest

from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.magnum import DEFAULT_WORKER
from tests.support.real_cluster import PATIENCE
from tests.support.steps import machine_names, machines, turn
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_cloud

QUOTA = "Quota exceeded for instances"


def test_the_clouds_error_reaches_the_reason_and_can_pass(cluster):
    turn(cluster, Knob.SERVER_ERROR, QUOTA)
    labels = {"auto_healing_timeout": "1m"}
    cluster.create_nodegroup("fixed", node_count=2, labels=labels)
    eventually(
        lambda: QUOTA in (cluster.nodegroup("fixed")["status_reason"] or ""),
        cluster.describe,
        PATIENCE,
    )
    turn(cluster, Knob.SERVER_ERROR, None)
    cluster.wait_for("CREATE_COMPLETE", "fixed", PATIENCE)


def test_a_resize_removes_the_named_node(cluster, workload):
    kept, named = sorted(machine_names(cluster, "fixed"))
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    cluster.resize(1, nodegroup="fixed", nodes_to_remove=[named])
    workload.wait_for_size(1, "fixed")
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    assert machine_names(cluster, "fixed") == {kept}


def test_the_only_node_of_a_group_is_healed(cluster):
    [dead] = machines(cluster, "fixed")
    turn(cluster, Knob.DEAD_NODE, "true", dead)
    cluster.wait_for_health("UNHEALTHY", PATIENCE)
    name = dead["metadata"]["name"]
    successors = eventually(lambda: machine_names(cluster, "fixed") - {name}, timeout=PATIENCE)
    cluster.wait_for_health("HEALTHY", PATIENCE)
    assert machine_names(cluster, "fixed") == successors


def test_the_control_plane_grows_to_three(cluster, workload):
    workers = machine_names(cluster, DEFAULT_WORKER)
    cluster.resize(3, nodegroup="default-master")
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    assert len(workload.items("nodes", "--selector=node-role.kubernetes.io/control-plane")) == 3
    assert machine_names(cluster, DEFAULT_WORKER) == workers
