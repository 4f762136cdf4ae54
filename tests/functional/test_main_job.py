"""One autoscaled cluster, from ``openstack coe cluster create`` to delete."""

import json
import uuid

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec import annotations, names
from tests.support.logs import MagnumLog
from tests.support.magnum import select
from tests.support.openstack_shell import Shell, wait_until_shown
from tests.support.steps import (
    AUTOSCALED,
    annotate,
    assert_nothing_left,
    bounds,
    machine_names,
    machines,
    marks,
    release,
    replicas,
    turn,
    wait_for_count,
    wait_for_health_reason,
)
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.cloud"]

LABELS = {
    **AUTOSCALED,
    "server_group_policies": "soft-anti-affinity",
    # So only the driver can give a refused machine another try, and it holds no group for minutes.
    "auto_healing_enabled": "false",
    "autoscaler_failover_enabled": "false",
}
REFUSALS = {
    Knob.SERVER_ERROR: "Quota exceeded for instances: Requested 1, but already used 2 of 2",
    Knob.SERVER_FAULT: "No valid host was found",
}


@pytest.fixture
def tenant(module_tenant):
    return module_tenant


@pytest.fixture(scope="module")
def shell(module_tenant):
    with Shell(module_tenant) as opened:
        yield opened


@pytest.fixture(scope="module")
def coe(shell):
    def run(line):
        code, output = shell.run(f"coe {line}")
        assert code == 0, output
        return output

    return run


@pytest.fixture(scope="module")
def settled(module_tenant, coe):
    labels = ",".join(map("=".join, LABELS.items()))
    coe(f"cluster create main --cluster-template k8s-1.34 --node-count 2 --labels {labels}")
    cluster = module_tenant.cluster("main")
    cluster.wait_for("CREATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")
    return cluster


def test_the_create_gives_what_was_asked(settled, coe, keystone):
    cluster, row = settled, settled.show()
    assert (replicas(cluster), bounds(cluster)) == (2, ("1", "5"))
    charts = [r["spec"]["chart"]["spec"]["chart"] for r in cluster.objects(kinds.HELM_RELEASE)]
    assert charts.count("cluster-autoscaler") == 1
    shown = json.loads(coe("nodegroup show main default-worker -f json"))
    assert (shown["min_node_count"], shown["node_count"], shown["max_node_count"]) == (1, 2, 5)
    [endpoint] = [obj["spec"]["controlPlaneEndpoint"] for obj in cluster.objects(kinds.CLUSTER)]
    assert row["api_address"] == f"https://{endpoint['host']}:{endpoint['port']}"
    assert row["coe_version"] == "v1.34.3"
    addresses = [machine["status"]["addresses"][0]["address"] for machine in machines(cluster)]
    assert sorted(row["node_addresses"] + row["master_addresses"]) == sorted(addresses)
    [credential] = keystone.credentials(cluster.user)
    assert credential["name"].startswith(f"magnum-{cluster.uuid}-")


def test_the_conductor_polls_a_cluster_that_only_its_project_sees(settled, colleague, outsider):
    log = MagnumLog(settled.user.sandbox)
    settled.wait_for_polls(2)
    assert sum(f"health status for cluster {settled.uuid}" in line for line in log.lines()) >= 2
    assert colleague.cluster(settled.uuid).show()["user_id"] == settled.user.user_id
    assert outsider.magnum.request("GET", "/clusters")["clusters"] == []


def test_a_count_set_from_outside_stays_and_reaches_magnum(settled):
    status = settled.show()["status"]
    settled.kube.scale(settled.machine_deployment(), 1)
    wait_for_count(settled, 1)
    row = settled.show()
    assert (row["status"], row["health_status"], row["node_count"]) == (status, "HEALTHY", 1)

    nodes = machine_names(settled)
    settled.create_nodegroup("unrelated", node_count=0)
    settled.update_nodegroup(max_node_count=6)
    settled.delete_nodegroup("unrelated")
    settled.update_nodegroup(max_node_count=5)
    settled.wait_for("UPDATE_COMPLETE")
    settled.wait_for_polls()
    assert (replicas(settled), settled.show()["node_count"], machine_names(settled)) == (
        1,
        1,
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


def test_an_autoscalers_account_ends_at_its_namespace_and_reads_no_secret(settled, sandbox):
    """With the right to another cluster's objects, it would get an empty list or a 404."""
    other = names.Location.usual(str(uuid.uuid4()))
    token = settled.kube.token_for(settled.namespace, names.AUTOSCALER)
    account = sandbox.management.client(token)

    assert account.list(kinds.MACHINE_POOL, settled.namespace) == []
    [own] = account.list(kinds.MACHINE_DEPLOYMENT, settled.namespace)
    account.scale(own, own["spec"]["replicas"])
    for attempt in (
        lambda: account.list(kinds.MACHINE_DEPLOYMENT, other.namespace),
        lambda: account.list(kinds.MACHINE),
        lambda: account.scale({**own, "metadata": {"name": "w", "namespace": other.namespace}}, 0),
        lambda: account.patch(own, {"spec": {"paused": True}}),
        lambda: account.list(kinds.SECRET, settled.namespace),
        lambda: account.request(
            "GET", path_of(kinds.SECRET, settled.namespace, names.CLOUD_SECRET)
        ),
        lambda: account.request("GET", path_of(kinds.SECRET, other.namespace, other.kubeconfig)),
    ):
        with pytest.raises(HttpError) as refusal:
            attempt()
        assert refusal.value.status == 403


@pytest.mark.parametrize("knob", REFUSALS)
def test_the_clouds_refusal_is_shown_and_the_group_recovers(settled, shell, cloud, knob):
    count = replicas(settled) + 1
    turn(settled, knob, REFUSALS[knob])
    turn(settled, Knob.DEMAND, str(count))
    wait_for_health_reason(settled, "nodegroup/default-worker", REFUSALS[knob])
    assert wait_until_shown(shell, settled, REFUSALS[knob])["health_status"] == "UNHEALTHY"
    turn(settled, knob, None)
    wait_for_count(settled, count)
    turn(settled, Knob.DEMAND, None)
    assert REFUSALS[knob] not in str(settled.wait_for_health("HEALTHY"))
    assert cloud.request("compute", "GET", "/servers/detail")["servers"] == []


def test_a_refused_group_fails_with_its_reason_and_does_not_block_the_cluster(settled):
    settled.create_nodegroup("bad", image_id="no-such-image")
    row = settled.wait_for("CREATE_FAILED", "bad")
    assert "image_id" in row["status_reason"]
    assert not settled.objects(kinds.MACHINE_TEMPLATE, f"{names.GROUP_UUID_LABEL}={row['uuid']}")
    assert "no-such-image" in settled.wait_for("UPDATE_COMPLETE")["status_reason"]
    settled.delete_nodegroup("bad")
    settled.wait_until_gone("bad")
    settled.wait_for("UPDATE_COMPLETE")


def test_new_node_labels_and_taints_roll_that_group_alone(settled, coe):
    if "node_labels" not in settled.nodegroup():
        pytest.skip("Magnum 22 has no node_labels")
    cluster, name = settled, "edited"
    cluster.create_nodegroup(name, labels={"auto_scaling_enabled": "true"}, max_node_count=2)
    cluster.wait_for("CREATE_COMPLETE", name)
    cluster.wait_for("UPDATE_COMPLETE")
    own, everyone = machine_names(cluster, name), machine_names(cluster)
    coe(f"nodegroup update main {name} --node-labels team=ml --node-taints ml:NoSchedule")
    eventually(lambda: cluster.nodegroup(name)["node_labels"] == {"team": "ml"})
    cluster.wait_for("UPDATE_COMPLETE", name)
    assert everyone - machine_names(cluster) == own
    assert marks(cluster, name)[f"{annotations.CAPACITY_PREFIX}taints"] == "ml:NoSchedule"
    selector = f"{names.GROUP_UUID_LABEL}={cluster.nodegroup(name)['uuid']}"
    eventually(lambda: len(cluster.objects(kinds.BOOTSTRAP_TEMPLATE, selector)) == 1)
    assert "team=ml" in str(cluster.objects(kinds.BOOTSTRAP_TEMPLATE, selector))
    cluster.delete_nodegroup(name)
    cluster.wait_until_gone(name)
    cluster.wait_for("UPDATE_COMPLETE")


def test_all_that_the_cluster_made_goes_and_nothing_else(settled, coe, keystone, cloud, sandbox):
    """The last in this file."""
    cluster = settled
    turn(cluster, Knob.SERVICES, "default/web,a/b")
    made = cloud.create_service_load_balancer(cluster.uuid)
    cloud.create_floating_ip(made, cluster.uuid)
    supplied = cloud.create_floating_ip(cloud.create_service_load_balancer(cluster.uuid, "a/b"))
    others = cloud.create_service_load_balancer(cluster.show()["name"])
    cloud.wait_for_load_balancers()
    for owner in (cluster.uuid, "another"):
        about = f"Security Group for default/web Service LoadBalancer in cluster {owner}"
        cloud.create("security-group", name=f"lb-sg-{owner}", description=about)
    certificates = ("id FROM x509keypair WHERE project_id = ?", cluster.user.project_id)
    assert (len(cloud.server_groups()), len(select(sandbox, *certificates))) == (2, 4)

    coe("cluster delete main")
    cluster.wait_until_gone()
    assert cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace) is None
    assert [balancer["id"] for balancer in cloud.load_balancers()] == [others["id"]]
    assert [address["id"] for address in cloud.listed("floatingip")] == [supplied["id"]]
    assert [group["name"] for group in cloud.listed("security-group")] == ["lb-sg-another"]
    assert (cloud.server_groups(), len(select(sandbox, *certificates))) == ([], 0)
    assert not select(sandbox, "id FROM nodegroup WHERE cluster_id = ?", cluster.uuid)
    assert_nothing_left(cluster, keystone)
