"""A MachinePool with a stand-in provider, scaled by an autoscaler that a resource set delivers."""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox import crds
from magnum_capi.spec.names import AUTOSCALER, CLUSTER_NAME_LABEL
from tests.support import optional_features
from tests.support.optional_features import BOTH_ON, HOME, MANAGEMENT, PROVIDER_POOL
from tests.support.plain_cluster import reference
from tests.support.real_cluster import PATIENCE
from tests.support.waiting import eventually

GROUP = "magnum.openstack.org/nodegroup"


@pytest.fixture(scope="module", autouse=True)
def operator(sandbox):
    kube = sandbox.management.client()
    if not kube.get(kinds.NAMESPACE, None, HOME):
        provider = crds.stand_in(PROVIDER_POOL)
        provider["metadata"]["labels"] = {"cluster.x-k8s.io/v1beta1": "v1beta1"}
        kube.create(provider)
        describe_itself(kube, sandbox.management.admin_kubeconfig.read_text())
    with optional_features.set_up(kube):
        sandbox.restart_magnum(BOTH_ON)
        yield
    sandbox.restart_magnum({})


def describe_itself(kube, kubeconfig):
    """Gives the management cluster the Cluster object and Secret that a self-managed one has."""

    def add(kind, name, **body):
        metadata = {"name": name, "namespace": HOME, "labels": {CLUSTER_NAME_LABEL: MANAGEMENT}}
        kube.create(
            {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}
        )

    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}})
    add(kinds.SECRET, f"{MANAGEMENT}-kubeconfig", stringData={"value": kubeconfig})
    add(kinds.CLUSTER, MANAGEMENT, spec={"controlPlaneRef": reference(kinds.CONTROL_PLANE, "none")})


def deployment(cluster):
    return cluster.kube.get(kinds.DEPLOYMENT, cluster.namespace, AUTOSCALER)


def test_the_resource_set_delivers_the_autoscaler_and_restores_it(cluster):
    first = eventually(lambda: deployment(cluster), cluster.describe, PATIENCE)
    assert not cluster.kube.get(kinds.HELM_RELEASE, cluster.namespace, AUTOSCALER)
    cluster.kube.delete(first)
    second = eventually(lambda: deployment(cluster), cluster.describe, PATIENCE)
    assert second["metadata"]["uid"] != first["metadata"]["uid"]
    cluster.wait_for_health("HEALTHY", PATIENCE)


def test_pending_pods_scale_a_pool_up(cluster, workload):
    labels = {**cluster.show()["labels"], "machine_pool": "true"}
    cluster.create_nodegroup("pool", node_count=1, max_node_count=3, labels=labels)
    cluster.wait_for("CREATE_COMPLETE", "pool", PATIENCE)
    workload.start("web", 3, nodeSelector={GROUP: "pool"})
    workload.wait_until_running("web", 3)
    workload.wait_for_size(3, "pool")
    [pool] = cluster.objects(kinds.MACHINE_POOL)
    assert pool["spec"]["replicas"] == 3


def test_delete_leaves_nothing(cluster):
    assert cluster.kube.get(kinds.RESOURCE_SET, HOME, cluster.names.resource_set)
    cluster.delete()
    cluster.wait_until_gone(timeout=PATIENCE)
    assert not cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)
    assert not cluster.kube.get(kinds.RESOURCE_SET, HOME, cluster.names.resource_set)
