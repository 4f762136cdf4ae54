"""One autoscaled cluster, from ``openstack coe cluster create`` to delete."""

import json

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec import annotations, names
from tests.support.steps import (
    AUTOSCALED,
    annotate,
    assert_nothing_left,
    bounds,
    created,
    machine_names,
    machines,
    marks,
    release,
    replicas,
    wait_for_count,
)
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def settled(module_tenant):
    cluster = created(module_tenant, node_count=2, labels=AUTOSCALED)
    cluster.wait_for_health("HEALTHY")
    return cluster


def test_create_and_delete_with_the_real_client(tenant, keystone):
    tenant.openstack(
        *("coe", "cluster", "create", "main", "--cluster-template", "k8s-1.34"),
        *("--node-count", "2"),
        *("--labels", "auto_scaling_enabled=true,min_node_count=1,max_node_count=5"),
    )
    cluster = tenant.cluster("main")
    cluster.wait_for("CREATE_COMPLETE")
    row = cluster.wait_for_health("HEALTHY")

    assert (replicas(cluster), bounds(cluster)) == (2, ("1", "5"))
    charts = [r["spec"]["chart"]["spec"]["chart"] for r in cluster.objects(kinds.HELM_RELEASE)]
    assert charts.count("cluster-autoscaler") == 1
    shown = json.loads(
        tenant.openstack("coe", "nodegroup", "show", "main", "default-worker", "-f", "json")
    )
    assert (shown["min_node_count"], shown["node_count"], shown["max_node_count"]) == (1, 2, 5)
    [endpoint] = [obj["spec"]["controlPlaneEndpoint"] for obj in cluster.objects(kinds.CLUSTER)]
    assert row["api_address"] == f"https://{endpoint['host']}:{endpoint['port']}"
    assert row["coe_version"] == "v1.34.3"
    addresses = [machine["status"]["addresses"][0]["address"] for machine in machines(cluster)]
    assert sorted(row["node_addresses"] + row["master_addresses"]) == sorted(addresses)
    [credential] = keystone.credentials(tenant)
    assert credential["name"].startswith(f"magnum-{cluster.uuid}-")

    tenant.openstack("coe", "cluster", "delete", "main")
    cluster.wait_until_gone()
    assert cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace) is None
    assert_nothing_left(cluster, keystone)


def test_without_the_switch_the_row_is_the_truth(tenant):
    cluster = created(tenant, node_count=2, labels={"min_node_count": "1", "max_node_count": "5"})
    assert release(cluster) is None
    assert not [key for key in marks(cluster) if "autoscal" in key]
    for count in (1, 10):
        cluster.resize(count)
        cluster.wait_for("UPDATE_COMPLETE")
        assert len(machines(cluster, "default-worker")) == cluster.show()["node_count"] == count
    cluster.kube.scale(cluster.machine_deployment(), 9)
    cluster.wait_for_polls()
    wait_for_count(cluster, 10)


def test_a_count_set_from_outside_stays_and_reaches_magnum(settled):
    status = settled.show()["status"]
    settled.kube.scale(settled.machine_deployment(), 4)
    wait_for_count(settled, 4)
    row = settled.show()
    assert (row["status"], row["health_status"], row["node_count"]) == (status, "HEALTHY", 4)

    nodes = machine_names(settled)
    settled.create_nodegroup("unrelated", node_count=0)
    settled.update_nodegroup(max_node_count=6)
    settled.delete_nodegroup("unrelated")
    settled.update_nodegroup(max_node_count=5)
    settled.wait_for("UPDATE_COMPLETE")
    settled.wait_for_polls()
    assert (replicas(settled), settled.show()["node_count"], machine_names(settled)) == (
        4,
        4,
        nodes,
    )


def test_drift_is_repaired_by_the_first_health_poll_that_sees_it(settled):
    """That may be the second, since a poll reads the cache, which lags behind a write."""
    before, values = marks(settled), release(settled)["spec"]["values"]
    hint = f"{annotations.CAPACITY_PREFIX}cpu"
    damage = {annotations.MIN_SIZE: None, annotations.MAX_SIZE: "banana", hint: "96"}
    settled.kube.delete(deleted := release(settled))
    eventually(
        lambda: (
            (release(settled) or {}).get("metadata", {}).get("uid") != deleted["metadata"]["uid"]
        )
    )
    annotate(settled, settled.machine_deployment(), damage)
    settled.wait_for_polls(2)
    assert marks(settled) == before
    assert release(settled)["spec"]["values"] == values

    settled.kube.patch(release(settled), {"spec": {"suspend": True, "values": {"replicaCount": 0}}})
    settled.kube.delete(settled.kube.get(kinds.ROLE, settled.namespace, names.AUTOSCALER))
    settled.wait_for_polls(2)
    assert (release(settled)["spec"].get("suspend"), release(settled)["spec"]["values"]) == (
        None,
        values,
    )
    assert settled.objects(kinds.ROLE)


def test_new_bounds_and_a_resize_that_takes_effect_once(settled):
    settled.user.openstack(
        "coe", "nodegroup", "update", settled.uuid, "default-worker", "--max-nodes", "9"
    )
    eventually(lambda: bounds(settled) == ("1", "9"))
    settled.wait_for("UPDATE_COMPLETE", "default-worker")
    settled.wait_for("UPDATE_COMPLETE")

    settled.resize(7)
    settled.wait_for("UPDATE_COMPLETE")
    assert (len(machines(settled, "default-worker")), bounds(settled)) == (7, ("1", "9"))
    settled.kube.scale(settled.machine_deployment(), 3)
    wait_for_count(settled, 3)
    settled.wait_for_polls()
    assert replicas(settled) == 3

    settled.update(node_count=2)
    wait_for_count(settled, 2)
    settled.wait_for("UPDATE_COMPLETE")
    settled.update_nodegroup(max_node_count=5)
    settled.wait_for("UPDATE_COMPLETE")


def test_an_autoscalers_account_ends_at_its_namespace_and_reads_no_secret(
    settled, outsider, sandbox
):
    other = created(outsider, labels=AUTOSCALED)
    token = settled.kube.token_for(settled.namespace, names.AUTOSCALER)
    account = sandbox.management.client(token)

    assert account.list(kinds.MACHINE_POOL, settled.namespace) == []
    [own] = account.list(kinds.MACHINE_DEPLOYMENT, settled.namespace)
    account.scale(own, own["spec"]["replicas"])
    for attempt in (
        lambda: account.list(kinds.MACHINE_DEPLOYMENT, other.namespace),
        lambda: account.list(kinds.MACHINE),
        lambda: account.scale(other.machine_deployment(), 0),
        lambda: account.patch(own, {"spec": {"paused": True}}),
        lambda: account.list(kinds.SECRET, settled.namespace),
        lambda: account.request(
            "GET", path_of(kinds.SECRET, settled.namespace, names.CLOUD_SECRET)
        ),
        lambda: account.request(
            "GET", path_of(kinds.SECRET, other.namespace, other.names.kubeconfig)
        ),
    ):
        with pytest.raises(HttpError) as refusal:
            attempt()
        assert refusal.value.status == 403
