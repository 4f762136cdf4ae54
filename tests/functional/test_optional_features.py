"""MachinePool groups, and the autoscaler by ClusterResourceSet.

The real API server enforces the rights that the pages give. tests/races has the scenarios.
"""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import annotations, names
from tests.support import optional_features
from tests.support.guide import Terminal
from tests.support.magnum import DEFAULT_WORKER
from tests.support.optional_features import BOTH_ON, HOME, MANAGEMENT, PROVIDER_POOL
from tests.support.steps import (
    AUTOSCALED,
    annotate,
    release,
    turn,
    wait_for_reason,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.private_sandbox(config=BOTH_ON)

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


def carriers(cluster):
    """The resource set and its payload, so far as they exist."""
    wanted = (kinds.RESOURCE_SET, kinds.CONFIG_MAP)
    return [obj for k in wanted if (obj := cluster.kube.get(k, HOME, cluster.names.resource_set))]


def test_their_sections_give_a_delivered_autoscaler_that_scales_a_pool(
    tenant, management, tmp_path
):
    target = management.get(kinds.CLUSTER, HOME, MANAGEMENT)
    management.patch(target, {"metadata": {"labels": {names.CLUSTER_NAME_LABEL: None}}})
    cluster = tenant.create_cluster(name="shop", labels=AUTOSCALED)
    wait_for_reason(cluster, "misconfigured")
    assert carriers(cluster) == []
    with Terminal(tenant, tmp_path) as terminal:
        with terminal.reading(
            "operators/customizing",
            start="The autoscaler without Helm",
            until="MachinePool node groups",
        ) as page:
            assert "labeled" in page.through("kubectl label")
        cluster.wait_for("CREATE_COMPLETE")
        assert (len(carriers(cluster)), release(cluster)) == (2, None)
        with terminal.reading("operators/customizing", start="MachinePool node groups") as page:
            assert "kind: MachinePool" in page.through("magnum-capi render")
    cluster.wait_for("CREATE_COMPLETE", "burst")
    assert pool_bounds(cluster) == ("1", "4")

    # The simulated autoscaler has only the rights of its Role.
    turn(cluster, Knob.DEMAND.narrowed("burst"), "2")
    annotate(cluster, pool(cluster), {annotations.MIN_SIZE: None})
    management.delete(deployment(cluster))
    wait_for_pool(cluster, 2, "burst")
    eventually(lambda: pool_bounds(cluster) == ("1", "4") and deployment(cluster), cluster.describe)

    cluster.delete_nodegroup("burst")
    cluster.wait_until_gone("burst")
    assert pool_objects(cluster) == []
    turn(cluster, Knob.HOLD, "delete")
    cluster.delete()
    eventually(lambda: not carriers(cluster) and not deployment(cluster), cluster.describe)
    turn(cluster, Knob.HOLD, None)
    cluster.wait_until_gone()  # While the driver has the rights for it.
