"""MachinePool groups, and the autoscaler by ClusterResourceSet.

These take turns on the private sandbox, so each follows one cluster a long way.
"""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.management import DRIVER_USER
from magnum_capi.spec import annotations, names
from tests.support import optional_features
from tests.support.guide import Terminal
from tests.support.magnum import DEFAULT_WORKER
from tests.support.optional_features import BOTH_ON, HOME, MANAGEMENT, PROVIDER_POOL
from tests.support.steps import (
    AUTOSCALED,
    annotate,
    bounds,
    created,
    machines,
    release,
    turn,
    wait_for_count,
    wait_for_health_reason,
    wait_for_reason,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.private_sandbox(config=BOTH_ON)

POOL = {"machine_pool": "true", "auto_scaling_enabled": "true"}
POOL_KINDS = (kinds.MACHINE_POOL, PROVIDER_POOL, kinds.BOOTSTRAP_CONFIG)


@pytest.fixture(autouse=True)
def operator(management):
    with optional_features.set_up(management):
        yield


def pool(cluster):
    [found] = cluster.objects(kinds.MACHINE_POOL)
    return found


def pool_bounds(cluster):
    marks = pool(cluster)["metadata"]["annotations"]
    return marks.get(annotations.MIN_SIZE), marks.get(annotations.MAX_SIZE)


def pool_objects(cluster):
    return [obj for kind in POOL_KINDS for obj in cluster.objects(kind)]


def wait_for_pool(cluster, count, group=DEFAULT_WORKER):
    def agreed():
        live, row = pool(cluster), cluster.nodegroup(group)
        ready = live.get("status", {}).get("readyReplicas")
        settled = row["status"].endswith("_COMPLETE")
        return settled and live["spec"]["replicas"] == ready == row["node_count"] == count

    eventually(agreed, cluster.describe)


def deployment(cluster):
    return cluster.kube.get(kinds.DEPLOYMENT, cluster.namespace, names.AUTOSCALER)


def command(cluster):
    return deployment(cluster)["spec"]["template"]["spec"]["containers"][0]["command"]


def carriers(cluster):
    """The resource set and its payload, so far as they exist."""
    wanted = (kinds.RESOURCE_SET, kinds.CONFIG_MAP)
    return [obj for k in wanted if (obj := cluster.kube.get(k, HOME, cluster.names.resource_set))]


def autoscaler_writes(log, cluster):
    """The first of each sort of write, in the API server's order."""
    events = [
        event
        for user in ("controllers", DRIVER_USER)
        for event in log.events(user, verbs=("create", "delete", "patch"))
        if event["responseStatus"]["code"] < 300
    ]
    places = {
        ("helmreleases", cluster.namespace, names.AUTOSCALER),
        ("deployments", cluster.namespace, names.AUTOSCALER),
        ("clusterresourcesets", HOME, cluster.names.resource_set),
    }
    writes = [
        f"{event['verb']} {event['objectRef']['resource']}"
        for event in sorted(events, key=lambda each: each["requestReceivedTimestamp"])
        if tuple(map(event["objectRef"].get, ("resource", "namespace", "name"))) in places
    ]
    return list(dict.fromkeys(writes))


def test_a_pool_scales_and_is_upgraded_while_empty(tenant, management):
    cluster = created(tenant, "k8s-1.33", labels={**AUTOSCALED, **POOL, "max_node_count": "2"})
    before = {obj["metadata"]["uid"] for obj in pool_objects(cluster)}
    assert (len(before), pool_bounds(cluster)) == (3, ("1", "2"))

    # The simulated autoscaler has only the rights of its Role.
    turn(cluster, Knob.DEMAND, "3")
    annotate(cluster, pool(cluster), {annotations.MIN_SIZE: None})
    wait_for_pool(cluster, 2)
    eventually(lambda: pool_bounds(cluster) == ("1", "2"), cluster.describe)
    subject = f"nodegroup/{DEFAULT_WORKER}"
    assert wait_for_health_reason(cluster, subject, "no Machine objects") == "HEALTHY"

    cluster.update_nodegroup(min_node_count=0, max_node_count=3)
    wait_for_pool(cluster, 3)
    cluster.wait_for("UPDATE_COMPLETE")
    with pytest.raises(HttpError, match="First resize the group to 0"):
        cluster.upgrade("k8s-1.34", max_batch_size=1)

    turn(cluster, Knob.DEMAND, None)
    cluster.resize(0)
    wait_for_pool(cluster, 0)
    cluster.wait_for("UPDATE_COMPLETE")
    turn(cluster, Knob.HOLD, "boot")
    cluster.upgrade("k8s-1.34", max_batch_size=1)
    wait_for_reason(cluster, "waits for the control plane's upgrade", DEFAULT_WORKER)
    assert pool(cluster)["metadata"]["uid"] in before
    turn(cluster, Knob.HOLD, None)
    cluster.wait_for("UPDATE_COMPLETE")
    after = {obj["metadata"]["uid"] for obj in pool_objects(cluster)}
    assert (len(after), after & before) == (3, set())

    turn(cluster, Knob.POOL_MACHINES, "true")
    annotate(cluster, pool(cluster), {annotations.MANAGED_BY: "the provider"})
    management.scale(pool(cluster), 4)
    wait_for_pool(cluster, 4)
    assert pool_bounds(cluster) == (None, None)
    versions = {machine["spec"]["version"][:5] for machine in machines(cluster, DEFAULT_WORKER)}
    assert versions == {"v1.34"}
    # No group is left to autoscale.
    eventually(lambda: not carriers(cluster) and not deployment(cluster), cluster.describe)


@pytest.mark.slow
def test_a_resource_set_is_repaired_and_removed(tenant, management, audit, tmp_path):
    target = management.get(kinds.CLUSTER, HOME, MANAGEMENT)
    management.patch(target, {"metadata": {"labels": {names.CLUSTER_NAME_LABEL: None}}})
    try:
        cluster = tenant.create_cluster(labels=AUTOSCALED)
        wait_for_reason(cluster, "misconfigured")
        assert carriers(cluster) == []
        with Terminal(tenant, tmp_path).reading("operators/autoscaler-delivery") as page:
            assert "labeled" in page.through("kubectl label")
    finally:
        management.patch(target, {"metadata": {"labels": target["metadata"]["labels"]}})
    cluster.wait_for("CREATE_COMPLETE")
    assert (len(carriers(cluster)), release(cluster)) == (2, None)

    log = audit()
    turn(cluster, Knob.DEMAND, "4")
    cluster.update_nodegroup(max_node_count=6)
    eventually(lambda: bounds(cluster) == ("1", "6"))
    wait_for_count(cluster, 4)
    assert [write for write in log.writes(namespace=f"/{HOME}/") if cluster.uuid in write] == []

    # While the set is paused, nothing brings the Deployment back.
    flags, [resource_set, _] = command(cluster), carriers(cluster)
    annotate(cluster, resource_set, {"cluster.x-k8s.io/paused": ""})
    management.delete(deployment(cluster))
    # Not "it is missing": a poll before the first delivery says that too, and may still show.
    assert wait_for_health_reason(cluster, "autoscaler", "asked to apply it again") == "UNHEALTHY"
    annotate(cluster, resource_set, {"cluster.x-k8s.io/paused": None})
    eventually(lambda: deployment(cluster), cluster.describe)
    assert command(cluster) == flags

    # So the garbage collector takes them, should the driver never get to it.
    namespace = management.get(kinds.NAMESPACE, None, cluster.namespace)["metadata"]["uid"]
    owners = [obj["metadata"]["ownerReferences"][0]["uid"] for obj in carriers(cluster)]
    assert owners == [namespace, namespace]
    cluster.delete()
    eventually(lambda: not carriers(cluster) and not deployment(cluster), cluster.describe)


@pytest.mark.slow
def test_the_options_are_unset_and_set_again(tenant, sandbox, audit, tmp_path):
    cluster = created(tenant, name="shop", labels=AUTOSCALED)
    with (
        Terminal(tenant, tmp_path) as terminal,
        terminal.reading("operators/machine-pools") as page,
    ):
        assert "kind: MachinePool" in page.through("magnum-capi render")
    cluster.wait_for("CREATE_COMPLETE", "burst")
    assert pool_bounds(cluster) == ("1", "4")

    log = audit()
    sandbox.restart_magnum({})
    cluster.resize(2, nodegroup="burst")
    wait_for_pool(cluster, 2, "burst")
    eventually(lambda: release(cluster), cluster.describe)
    assert (carriers(cluster), deployment(cluster)) == ([], None)
    assert autoscaler_writes(log, cluster)[:4] == [
        "delete clusterresourcesets",
        "patch clusterresourcesets",  # Its finalizer goes.
        "delete deployments",
        "create helmreleases",
    ]
    cluster.wait_for("UPDATE_COMPLETE")
    cluster.delete_nodegroup("burst")
    cluster.wait_until_gone("burst")
    assert pool_objects(cluster) == []

    cluster.wait_for("UPDATE_COMPLETE")
    log = audit()
    cluster.resize(2)
    asked = {event["objectRef"]["resource"] for event in log.events(namespace=cluster.uuid)}
    assert "machinedeployments" in asked
    assert not asked & {"machinepools", "deployments"}

    turn(cluster, Knob.HOLD, "uninstall")
    sandbox.restart_magnum(BOTH_ON)
    wait_for_health_reason(cluster, "autoscaler", "Flux is uninstalling it")
    assert (carriers(cluster), deployment(cluster)) == ([], None)
    turn(cluster, Knob.HOLD, "delete")
    eventually(lambda: deployment(cluster), cluster.describe)
    assert release(cluster) is None

    # The autoscaler goes first, and does not wait for the namespace.
    cluster.delete()
    eventually(lambda: not carriers(cluster) and not deployment(cluster), cluster.describe)
    turn(cluster, Knob.HOLD, None)
