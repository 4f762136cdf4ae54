"""The real autoscaler picks among a group's flavors. The tests share a cluster, in order."""

from collections import Counter

import pytest

from magnum_capi import kinds
from tests.support.projects import new_tenant
from tests.support.real_cluster import PATIENCE, QUICK, WORKERS
from tests.support.steps import wait_for_health_reason
from tests.support.waiting import eventually

MOST = 5
LABELS = {
    **QUICK,
    "min_node_count": "0",
    "max_node_count": str(MOST),
    "autoscaler_flavors": "m1.*large r1.large",
}


@pytest.fixture(scope="module")
def cluster(sandbox):
    with new_tenant(sandbox) as tenant:
        created = tenant.create_cluster("k8s-1.34", node_count=0, labels=LABELS)
        created.wait_for("CREATE_COMPLETE", timeout=PATIENCE)
        yield created


def flavors(workload):
    nodes = workload.items("nodes", WORKERS)
    return Counter(node["metadata"]["labels"]["node.kubernetes.io/instance-type"] for node in nodes)


def test_each_pod_wakes_the_flavor_that_fits_it_from_zero(cluster, workload):
    workload.start("job", 1, {"cpu": "15500m", "memory": "20Gi"})
    workload.wait_until_running("job", 1)
    assert flavors(workload) == {"m1.2xlarge": 1}
    workload.start("web", 1)
    workload.wait_until_running("web", 1)
    assert flavors(workload) == {"m1.2xlarge": 1, "m1.medium": 1}
    wait_for_health_reason(cluster, "nodegroup/default-worker", "18 cores and 36 GiB")
    workload.stop_all()
    workload.wait_for_size(0)


def test_demand_far_above_the_maximum_never_passes_it(cluster, workload):
    sizes = []

    def is_full():
        found = cluster.objects(kinds.MACHINE_DEPLOYMENT)
        sizes.append(sum(each["spec"]["replicas"] for each in found))
        return sizes[-1] >= MOST

    workload.start("web", 100)
    workload.start("cache", 20, {"cpu": "500m", "memory": "12Gi"})
    eventually(is_full, cluster.describe, PATIENCE)
    # A node that has been asked for would outlast these scans, since pods wait for it.
    workload.wait_for_scans(4)
    assert is_full() and max(sizes) == MOST
    workload.wait_for_size(MOST)
    workload.stop_all()
    workload.wait_for_size(0)


def test_a_pod_that_fits_only_the_largest_flavor_gets_the_last_slot(cluster, workload):
    cluster.resize(MOST - 1)
    workload.start("web", MOST - 1)
    workload.wait_until_running("web", MOST - 1)
    workload.start("job", 1, {"cpu": "10", "memory": "20Gi"})
    workload.wait_until_running("job", 1)
    assert flavors(workload)["m1.2xlarge"] == 1
