"""The driver beside the simulated autoscaler, which knows only the release and the annotations."""

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import annotations, names
from tests.support.steps import (
    AUTOSCALED,
    annotate,
    bounds,
    created,
    machine_names,
    marks,
    release,
    replicas,
    turn,
    wait_for_count,
    wait_for_health_reason,
    wait_for_reason,
)
from tests.support.waiting import eventually

WORKERS = "nodegroup/default-worker"


@pytest.fixture(scope="module")
def cluster(module_tenant):
    tuning = {"autoscaler_profile": "optimize-utilization", "autoscaler_max_nodes_total": "30"}
    # With failover, a refused machine would be withdrawn, and the group held for five minutes.
    tuning["autoscaler_failover_enabled"] = "false"
    return created(module_tenant, labels=AUTOSCALED | tuning)


def mirrored(cluster):
    found = cluster.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.AUTOSCALER_STATUS)
    return found and yaml.safe_load(found["data"]["status"])


def demand(cluster, nodes, group="default-worker"):
    turn(cluster, Knob.DEMAND, nodes and str(nodes), cluster.machine_deployment(group))


def test_a_gpu_group_grows_from_zero_and_returns(cluster):
    cluster.create_nodegroup(
        "gpu",
        flavor_id="g1.gpu",
        role="gpu",
        node_count=0,
        max_node_count=3,
        labels={"autoscaler_priority": "20", "autoscaler_scale_down_unneeded_time": "30s"},
    )
    cluster.wait_for("CREATE_COMPLETE", "gpu")
    found = marks(cluster, "gpu")
    hints = [found[annotations.CAPACITY_PREFIX + key] for key in ("cpu", "memory", "gpu-count")]
    assert hints == ["7908m", "29692Mi", "1"]
    assert found[f"{annotations.OPTIONS_PREFIX}scaledownunneededtime"] == "30s"
    assert release(cluster)["spec"]["values"]["extraArgs"]["expander"] == "priority,least-waste"
    [resource_set] = eventually(lambda: cluster.objects(kinds.RESOURCE_SET))

    def applied():
        now = cluster.kube.get(
            kinds.RESOURCE_SET, cluster.namespace, resource_set["metadata"]["name"]
        )
        conditions = now.get("status", {}).get("conditions", ())
        return ("ResourcesApplied", "True") in [(c["type"], c["status"]) for c in conditions]

    eventually(applied)
    demand(cluster, 2, "gpu")
    wait_for_count(cluster, 2, "gpu")
    demand(cluster, "0", "gpu")
    wait_for_count(cluster, 0, "gpu")
    assert (cluster.show()["status"], cluster.show()["health_status"]) == (
        "UPDATE_COMPLETE",
        "HEALTHY",
    )


def test_health_says_why_a_group_does_not_grow(cluster):
    demand(cluster, 9)
    assert wait_for_health_reason(cluster, WORKERS, "1 to 5, target 5, at maximum") == "HEALTHY"
    name = cluster.machine_deployment()["metadata"]["name"]
    eventually(lambda: mirrored(cluster)["groups"][name]["target"] == 5)
    demand(cluster, 1)
    wait_for_count(cluster, 1)

    deployment = cluster.machine_deployment()
    turn(cluster, Knob.SERVER_ERROR, "Quota exceeded, too many servers in group", deployment)
    demand(cluster, 2)
    assert wait_for_health_reason(cluster, WORKERS, "too many servers in group") == "UNHEALTHY"
    turn(cluster, Knob.AUTOSCALER_BACKOFF, "out of cores", deployment)
    wait_for_health_reason(cluster, WORKERS, "out of cores")
    assert cluster.show()["status"].endswith("_COMPLETE")

    # A bounds edit does not wait for the machine that it did not ask for.
    cluster.update_nodegroup(max_node_count=5)
    cluster.wait_for("UPDATE_COMPLETE")
    annotate(cluster, deployment, {Knob.SERVER_ERROR.key: None, Knob.AUTOSCALER_BACKOFF.key: None})
    demand(cluster, None)
    cluster.wait_for_health("HEALTHY")


def test_a_group_is_pinned_and_released_with_no_node_lost(cluster):
    """Magnum refuses bounds that exclude the count, so: widen, resize, narrow."""
    cluster.update_nodegroup(max_node_count=8)
    cluster.resize(6)
    cluster.wait_for("UPDATE_COMPLETE", "default-worker")
    nodes = machine_names(cluster, "default-worker")
    cluster.update_nodegroup(min_node_count=6, max_node_count=6)
    wait_for_health_reason(cluster, WORKERS, "Pinned at 6")
    assert bounds(cluster) == (None, None)
    cluster.update_nodegroup(min_node_count=1, max_node_count=7)
    cluster.wait_for("UPDATE_COMPLETE")
    assert (bounds(cluster), machine_names(cluster, "default-worker")) == (("1", "7"), nodes)

    # Magnum lets this one request past the bounds.
    cluster.update(node_count=20 + cluster.show()["node_count"] - 6)
    wait_for_reason(cluster, "is above max_node_count 7")
    assert (replicas(cluster), cluster.nodegroup()["node_count"]) == (6, 6)
    cluster.resize(2)
    cluster.update_nodegroup(max_node_count=5)
    cluster.wait_for("UPDATE_COMPLETE")


def test_a_count_below_the_minimum_is_raised_and_one_above_the_maximum_is_reported(cluster):
    turn(cluster, Knob.AUTOSCALER, "initializing")
    cluster.kube.scale(cluster.machine_deployment(), 7)
    assert wait_for_health_reason(cluster, WORKERS, "above its maximum of 5") == "UNHEALTHY"
    wait_for_count(cluster, 7)
    cluster.kube.scale(cluster.machine_deployment(), 0)
    wait_for_count(cluster, 1)
    turn(cluster, Knob.AUTOSCALER, None)


def test_the_autoscaler_restarts_with_a_renewed_kubeconfig(cluster):
    def pod_annotations():
        return release(cluster)["spec"]["values"]["podAnnotations"]

    before = pod_annotations()
    cluster.wait_for_polls()
    assert pod_annotations() == before
    turn(cluster, Knob.RENEW_KUBECONFIG, "1")
    eventually(lambda: pod_annotations() != before)


def test_health_works_with_no_route_to_the_workload_api(tenant):
    cluster = created(tenant, labels=AUTOSCALED)
    turn(cluster, Knob.WORKLOAD_API, "unreachable")
    # A read that got through would last for three minutes, unless a count changes.
    cluster.resize(2)
    cluster.wait_for("UPDATE_COMPLETE")
    assert wait_for_health_reason(cluster, "autoscaler", "cannot be read from here") == "HEALTHY"
    assert "Autoscaled from 1 to 5" in cluster.show()["health_status_reason"][WORKERS]
