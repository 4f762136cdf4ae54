"""Cluster API and cluster-autoscaler themselves, driven through Magnum's API. They run in order."""

import json

from magnum_capi import kinds
from magnum_capi.sandbox.management import DRIVER_USER
from tests.support.logs import AuditLog
from tests.support.real_cluster import PATIENCE
from tests.support.waiting import eventually

GROUP = "magnum.openstack.org/nodegroup"


def add_group(cluster, name, **fields):
    labels = {**cluster.show()["labels"], **fields.pop("labels", {})}
    cluster.create_nodegroup(name, node_count=0, max_node_count=2, labels=labels, **fields)
    cluster.wait_for("CREATE_COMPLETE", name, PATIENCE)


def wait_until_named(cluster, workload, config_map, *groups):
    names = [cluster.machine_deployment(group)["metadata"]["name"] for group in groups]

    def named():
        text = workload.config_map(config_map)
        return all(name in text for name in names)

    eventually(named, cluster.describe, PATIENCE)


def test_pending_pods_scale_a_group_up_and_back_down(cluster, workload):
    workload.start("web", 3)
    assert len(set(workload.wait_until_running("web", 3))) == 3
    workload.wait_for_size(3)
    assert cluster.wait_for_health("HEALTHY")["status"] == "CREATE_COMPLETE"
    workload.stop_all()
    workload.wait_for_size(1)


def test_a_settled_cluster_is_left_alone(cluster, sandbox):
    """The real webhooks add defaults, which must not look like drift."""
    cluster.wait_for_health("HEALTHY")
    cluster.wait_for_polls(3)
    audit = AuditLog(sandbox.management)
    cluster.wait_for_polls(2)
    assert [
        each for each in audit.writes(namespace=cluster.namespace) if "-status" not in each
    ] == []


def test_a_pod_wakes_a_tainted_gpu_group_from_zero(cluster, workload):
    taint = {"key": "gpu", "value": "only", "effect": "NoSchedule"}
    add_group(cluster, "gpu", flavor_id="g1.gpu", role="gpu", node_taints=[taint])
    selector = {GROUP: "gpu", "node-role.kubernetes.io/gpu": ""}
    workload.start("train", 1, {"nvidia.com/gpu": "1"}, nodeSelector=selector, tolerations=[taint])
    workload.wait_until_running("train", 1)
    workload.wait_for_size(1, "gpu")
    [node] = workload.items("nodes", f"--selector={GROUP}=gpu")
    assert node["spec"]["taints"] == [taint]
    workload.stop_all()
    workload.wait_for_size(0, "gpu")
    cluster.delete_nodegroup("gpu")
    cluster.wait_until_gone("gpu", PATIENCE)


def test_priority_picks_the_group(cluster, workload):
    # Left to itself, the autoscaler would choose the smaller flavor, which wastes less.
    add_group(cluster, "small", flavor_id="m1.medium", labels={"autoscaler_priority": "10"})
    add_group(cluster, "large", flavor_id="m1.large", labels={"autoscaler_priority": "50"})
    for config_map in ("cluster-autoscaler-priority-expander", "cluster-autoscaler-status"):
        wait_until_named(cluster, workload, config_map, "small", "large")
    workload.start("web", 2)
    workload.wait_until_running("web", 2)
    workload.wait_for_size(1, "large")
    assert cluster.nodegroup("small")["node_count"] == 0
    workload.stop_all()
    for group in ("small", "large"):
        cluster.delete_nodegroup(group)
        cluster.wait_until_gone(group, PATIENCE)
    workload.wait_for_size(1)


def test_a_raised_minimum_and_a_lowered_maximum_take_effect(cluster, workload):
    """Magnum refuses bounds that leave out the present count, so they act on later scaling."""
    workload.start("web", 4)
    workload.wait_for_size(4)
    cluster.update_nodegroup(min_node_count=3)
    workload.stop_all()
    workload.wait_for_size(3)
    workload.wait_for_scans(4)
    assert cluster.machine_deployment()["spec"]["replicas"] == 3

    cluster.update_nodegroup(min_node_count=1)
    workload.wait_for_size(1)
    cluster.update_nodegroup(max_node_count=2)
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    workload.start("web", 4)
    workload.wait_for_size(2)
    workload.wait_for_scans(2)
    assert cluster.machine_deployment()["spec"]["replicas"] == 2
    workload.stop_all()
    workload.wait_for_size(1)


def test_an_upgrade_completes(cluster, workload):
    workload.start("web", 2)
    before = workload.wait_until_running("web", 2)
    cluster.upgrade("k8s-1.34", max_batch_size=1)
    row = cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    assert row["coe_version"].startswith("v1.34.")
    assert {m["spec"]["version"] for m in cluster.objects(kinds.MACHINE)} == {row["coe_version"]}
    assert not set(before) & set(workload.wait_until_running("web", 2))
    cluster.wait_for_health("HEALTHY", PATIENCE)
    workload.stop_all()
    workload.wait_for_size(1)


def test_delete_leaves_nothing(cluster):
    cluster.delete()
    cluster.wait_until_gone(timeout=PATIENCE)
    assert not cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)


def test_the_audit_log_has_no_denial(cluster, sandbox):
    audit = AuditLog(sandbox.management, from_start=True)
    for user in (DRIVER_USER, f"system:serviceaccount:{cluster.namespace}:cluster-autoscaler"):
        events = audit.events(user)
        assert any(event["verb"] in ("update", "patch") for event in events)
        denied = [e for e in events if e["annotations"]["authorization.k8s.io/decision"] != "allow"]
        assert not denied, json.dumps(denied[0])
