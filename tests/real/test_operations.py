"""What the simulators say of failures and removals, asked of Cluster API itself."""

import pytest

from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.magnum import DEFAULT_WORKER
from tests.support.real_cluster import PATIENCE, Workload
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


def test_ca_rotate_revokes_a_kubeconfig_once_the_control_plane_is_new(cluster, workload, tmp_path):
    def is_refused():
        kubectl = ("kubectl", f"--kubeconfig={tmp_path / 'config'}", "get", "--raw=/api", "-v=6")
        return "401 Unauthorized" in cluster.user.sandbox.run(*kubectl).stderr

    before, old = machine_names(cluster), machine_names(cluster, "default-master")
    assert not is_refused()
    cluster.user.openstack("coe", "ca", "rotate", cluster.uuid)
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    assert machine_names(cluster) & before == before - old
    eventually(is_refused, timeout=PATIENCE)
    (tmp_path / "new").mkdir()
    assert len(Workload(cluster, tmp_path / "new").items("nodes")) == len(before)
    cluster.wait_for_health("HEALTHY", PATIENCE)
