"""Zones, spares and failover with the real autoscaler. The tests share a cluster, in order."""

import contextlib
import json
from collections import Counter

import pytest

from magnum_capi.sandbox import accounts
from tests.support.inventory import listed
from tests.support.projects import new_tenant
from tests.support.real_cluster import PATIENCE, QUICK, WORKERS
from tests.support.steps import wait_for_health_reason
from tests.support.waiting import eventually

ZONE = "topology.kubernetes.io/zone"
ZONES = ("az1", "DC2", "nova")
LABELS = {
    **QUICK,
    "min_node_count": "0",
    "max_node_count": "9",
    "availability_zones": " ".join(ZONES),
}


@pytest.fixture(scope="module")
def cluster(sandbox):
    with new_tenant(sandbox) as tenant:
        created = tenant.create_cluster("k8s-1.34", node_count=0, labels=LABELS)
        created.wait_for("CREATE_COMPLETE", timeout=2 * PATIENCE)
        yield created


def zones(workload):
    return Counter(node["metadata"]["labels"][ZONE] for node in workload.items("nodes", WORKERS))


def label(cluster, pair):
    cluster.user.openstack("coe", "nodegroup", "label", "set", cluster.uuid, "default-worker", pair)


@contextlib.contextmanager
def no_host_in(sandbox, zone):
    operator = sandbox.cloud(accounts.ADMIN)
    found = operator.request("compute", "GET", "/os-services?binary=nova-compute", version="2.53")

    def set_hosts(status):
        for service in (each for each in found["services"] if each["zone"] == zone):
            path = f"/os-services/{service['id']}"
            operator.request("compute", "PUT", path, {"status": status}, version="2.53")

    set_hosts("disabled")
    try:
        yield
    finally:
        set_hosts("enabled")


def test_three_zones_grow_evenly_and_shrink_to_zero(cluster, workload):
    workload.start("web", 6)
    workload.wait_until_running("web", 6)
    workload.wait_for_size(6)
    assert zones(workload) == dict.fromkeys(ZONES, 2)
    cluster.wait_for_health("HEALTHY")
    workload.stop_all()
    workload.wait_for_size(0)


def test_a_pod_wakes_the_zone_that_its_volume_is_in(cluster, workload, tmp_path):
    storage = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    there = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["DC2"]}]}
    specs = {
        "PersistentVolume": {
            "capacity": {"storage": "1Gi"},
            "nfs": {"server": "nfs.invalid", "path": "/"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [there]}},
        },
        "PersistentVolumeClaim": {
            "volumeName": "data",
            "resources": {"requests": {"storage": "1Gi"}},
        },
    }
    # No controller binds claims here.
    metadata = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    items = [
        {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec | storage}
        for kind, spec in specs.items()
    ]
    (file := tmp_path / "data.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    workload.kubectl("apply", f"--filename={file}")
    workload.start(
        "db", 1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    )
    workload.wait_until_running("db", 1)
    assert zones(workload) == {"DC2": 1}


def test_a_pod_takes_a_spare_and_the_spare_is_replaced(cluster, workload):
    def spares(count):
        def running():
            pods = workload.items(
                "pods", "--namespace=kube-system", "--selector=magnum.openstack.org/spare"
            )
            nodes = {pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"}
            return len(nodes) == count and nodes

        return eventually(running, cluster.describe, PATIENCE)

    label(cluster, "spare_nodes=2")
    before = spares(2)
    workload.wait_for_size(2)
    workload.start("web", 1)
    [taken] = workload.wait_until_running("web", 1)
    assert taken in before
    assert taken not in spares(2)
    workload.wait_for_size(3)
    label(cluster, "spare_nodes=0")
    workload.stop_all()
    workload.wait_for_size(0)


@pytest.mark.real_cloud
def test_pods_get_servers_in_other_zones_until_a_full_one_has_room(sandbox, cluster, workload):
    workload.wait_for_size(0)
    with no_host_in(sandbox, "az1"):
        workload.start("web", 3)
        workload.wait_until_running("web", 3)
        assert zones(workload).keys() == {"DC2", "nova"}
        text = "The cloud refused new servers in az1"
        assert wait_for_health_reason(cluster, "nodegroup/default-worker", text) == "HEALTHY"
        eventually(
            lambda: {each["status"] for each in listed(cluster.user, "servers")} == {"ACTIVE"}
        )
    workload.start("pinned", 1, nodeSelector={ZONE: "az1"})
    workload.wait_until_running("pinned", 1)
    row = cluster.nodegroup()
    assert (row["min_node_count"], row["max_node_count"]) == (0, 9)
