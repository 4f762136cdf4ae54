import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec import annotations
from tests.support.steps import (
    AUTOSCALED,
    created,
    machine_names,
    machines,
    marks,
    release,
    replicas,
    turn,
    wait_for_count,
    wait_for_reason,
)
from tests.support.waiting import eventually

UNNEEDED_TIME = f"{annotations.OPTIONS_PREFIX}scaledownunneededtime"


def refusal(cluster, template, **fields):
    with pytest.raises(HttpError) as error:
        cluster.upgrade(template, max_batch_size=1, **fields)
    assert error.value.status == 400
    return str(error.value)


def test_the_whole_cluster_moves_to_the_next_minor(tenant):
    cluster = created(tenant, "k8s-1.33", labels=AUTOSCALED | {"max_pods": "77"})
    cluster.create_nodegroup("fixed", node_count=1)
    cluster.kube.scale(cluster.machine_deployment(), 3)
    wait_for_count(cluster, 3)
    cluster.wait_for("UPDATE_COMPLETE")
    old_nodes, old_charts = (
        machine_names(cluster),
        release(cluster, "cloud-controller")["spec"]["chart"],
    )
    [infrastructure] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    slow = machines(cluster, "default-worker")[0]
    turn(cluster, Knob.HOLD, "drain", slow)

    cluster.upgrade("k8s-1.34", max_batch_size=2)
    deployment = cluster.machine_deployment()
    assert deployment["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxSurge"] == 2
    assert deployment["metadata"]["annotations"][UNNEEDED_TIME] == "8760h"
    turn(cluster, Knob.DEMAND, "1", deployment)
    wait_for_reason(cluster, f"Machine {slow['metadata']['name']}: Drain not completed")
    cluster.wait_for_polls()
    assert (cluster.show()["status"], replicas(cluster)) == ("UPDATE_IN_PROGRESS", 3)
    turn(cluster, Knob.DEMAND, None, deployment)
    turn(cluster, Knob.HOLD, None, slow)

    row = cluster.wait_for("UPDATE_COMPLETE")
    assert not old_nodes & machine_names(cluster)
    assert {machine["spec"]["version"] for machine in machines(cluster)} == {"v1.34.3"}
    new = tenant.magnum.request("GET", "/clustertemplates/k8s-1.34")
    assert (row["coe_version"], row["cluster_template_id"]) == ("v1.34.3", new["uuid"])
    assert (row["labels"]["max_pods"], row["node_count"]) == ("77", 4)
    assert (
        cluster.nodegroup()["image_id"] == new["image_id"] != cluster.nodegroup("fixed")["image_id"]
    )
    assert release(cluster)["spec"]["values"]["image"]["tag"].startswith("v1.34.")
    assert release(cluster, "cloud-controller")["spec"]["chart"] != old_charts
    assert cluster.objects(kinds.OPENSTACK_CLUSTER)[0]["spec"] == infrastructure["spec"]
    assert UNNEEDED_TIME not in marks(cluster)
    eventually(lambda: len(cluster.objects(kinds.MACHINE_TEMPLATE)) == 3)
    turn(cluster, Knob.DEMAND, "1", deployment)
    wait_for_count(cluster, 1)


@pytest.mark.slow
def test_a_new_image_or_flavor_at_the_same_version_rolls_what_it_touches(tenant):
    cluster = created(tenant)
    nodes, workers = machine_names(cluster), machine_names(cluster, "default-worker")
    cluster.upgrade("k8s-1.34", max_batch_size=1)
    cluster.wait_for("UPDATE_COMPLETE")
    assert machine_names(cluster) == nodes

    cluster.upgrade(tenant.create_template(flavor_id="m1.large"), max_batch_size=1)
    assert cluster.wait_for("UPDATE_COMPLETE")["flavor_id"] == "m1.medium"
    assert cluster.nodegroup()["flavor_id"] == "m1.large"
    assert nodes - machine_names(cluster) == workers

    nodes, patched = machine_names(cluster), tenant.create_template("ubuntu-k8s-1.34-patched")
    cluster.upgrade(patched, max_batch_size=1)
    assert cluster.wait_for("UPDATE_COMPLETE")["cluster_template_id"] == patched
    assert not nodes & machine_names(cluster)


def test_a_refusal_changes_nothing(tenant, audit):
    cluster = created(tenant)
    cluster.create_nodegroup("own", image_id="ubuntu-k8s-1.34-patched", node_count=0)
    cluster.wait_for("UPDATE_COMPLETE")
    before, log = cluster.wait_for_health("HEALTHY"), audit()

    assert "skips a minor version" in refusal(cluster, "k8s-1.36")
    assert "is a downgrade" in refusal(cluster, "k8s-1.33")
    assert "Use one with calico" in refusal(
        cluster, tenant.create_template(network_driver="cilium")
    )
    next_minor = tenant.create_template("ubuntu-k8s-1.35")
    assert "nodegroup_images=own:" in refusal(cluster, next_minor)
    foreign = tenant.create_template("ubuntu-k8s-1.35")
    patch = [{"op": "replace", "path": "/driver", "value": "k8s_capi_helm_v1"}]
    tenant.magnum.request("PATCH", f"/clustertemplates/{foreign}", patch)
    assert "another driver" in refusal(cluster, foreign)

    after = cluster.show()
    for field in ("status", "status_reason", "cluster_template_id", "labels"):
        assert after[field] == before[field]
    assert log.writes(namespace=cluster.namespace) == []

    # On its own, a group gives up its image for the cluster's.
    cluster.upgrade("k8s-1.34", max_batch_size=1, nodegroup="own")
    cluster.wait_for("UPDATE_COMPLETE")
    cluster.upgrade(next_minor, max_batch_size=1)
    assert cluster.wait_for("UPDATE_COMPLETE")["coe_version"].startswith("v1.35.")


@pytest.mark.slow
def test_the_control_plane_takes_another_odd_count(tenant):
    cluster = created(tenant, node_count=0)
    for count in (3, 1):
        cluster.resize(count, nodegroup="default-master")
        assert len(cluster.wait_for("UPDATE_COMPLETE")["master_addresses"]) == count
    with pytest.raises(HttpError) as error:
        cluster.resize(2, nodegroup="default-master")
    assert error.value.status == 400
