"""Creates that stall or ask for something special."""

import pytest

from magnum_capi import kinds
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.sandbox.controllers.knobs import EVERYWHERE, Knob
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER, create_template
from tests.support.rig.looks import (
    annotate,
    assert_healthy,
    done,
    nodes,
    releases,
    run_until_health,
    run_until_row,
    turn,
)
from tests.support.rig.scenes import AUTOSCALED, NOTHING

QUOTA = "Quota exceeded for instances"


@pytest.fixture
def cluster(rig):
    return rig.start(*NOTHING)


def test_a_stall_shows_the_clouds_error_and_ends_with_more_quota(cluster):
    cluster.create(1).finish()
    turn(cluster, Knob.SERVER_ERROR, QUOTA)
    assert run_until_row(cluster, reason=QUOTA)["status"] == "CREATE_IN_PROGRESS"
    assert "Machine subject-" in run_until_row(cluster, reason=QUOTA, group=MASTER)["status_reason"]
    assert "calico" not in releases(cluster)
    turn(cluster, Knob.SERVER_ERROR, None)
    run_until_row(cluster, "CREATE_COMPLETE")


def test_a_stall_ends_at_the_timeout(cluster):
    cluster.create(1, fields={"create_timeout": 1}).finish()
    turn(cluster, Knob.INFRASTRUCTURE_ERROR, "No more routers")
    reason = run_until_row(cluster, "CREATE_FAILED")["status_reason"]
    assert "create_timeout of 1m" in reason
    assert f"OpenStackCluster {cluster.names.cluster}" in reason
    assert "No more routers" in reason
    turn(cluster, Knob.INFRASTRUCTURE_ERROR, None)
    done(cluster.delete())
    assert not cluster.row


def test_releases_gate_the_create_and_show_in_health(rig, cluster):
    """The knobs are set for every cluster of this name, before it exists."""
    metadata = {"name": EVERYWHERE}
    everywhere = rig.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    csi, autoscaler = (
        Knob.RELEASE_ERROR.narrowed(cluster.name, chart)
        for chart in ("openstack-cinder-csi", "cluster-autoscaler")
    )
    annotate(cluster, everywhere, {csi: "cinder-csi broke", autoscaler: "autoscaler broke"})
    cluster.create(1, **AUTOSCALED).finish()
    run_until_row(cluster, "CREATE_COMPLETE", group=WORKER)
    assert run_until_row(cluster, reason="cinder-csi broke")["status"] == "CREATE_IN_PROGRESS"
    assert run_until_health(cluster, "addon/cinder-csi", "broke") == "UNHEALTHY"
    annotate(cluster, everywhere, {csi: None})
    assert run_until_row(cluster, reason="autoscaler broke")["status"] == "CREATE_IN_PROGRESS"
    assert run_until_health(cluster, "autoscaler", "autoscaler broke") == "UNHEALTHY"
    annotate(cluster, everywhere, {autoscaler: None})
    run_until_row(cluster, "CREATE_COMPLETE")
    assert_healthy(cluster)


@pytest.mark.parametrize("driver", ["flannel", "cilium"])
def test_a_cluster_with_no_workers_completes(cluster, driver):
    done(cluster.create(0, create_template(driver, VERSIONS[1], network_driver=driver)))
    assert cluster.row["status"] == "CREATE_COMPLETE"
    assert releases(cluster)[driver]["kubeConfig"]["secretRef"]["name"] == cluster.names.kubeconfig
    assert len(nodes(cluster)) == 1


def test_a_cluster_on_a_subnet_without_a_router_completes(rig, cluster, monkeypatch):
    rig.configure(allow_private_api=True)
    monkeypatch.setattr(CloudCatalog, "is_routed", lambda *question: False)
    monkeypatch.setattr(CloudCatalog, "router", lambda *question: None)
    private = {"fixed_network": "isolated", "floating_ip_enabled": False}
    template = create_template("private", VERSIONS[1], external_network_id=None, **private)
    done(cluster.create(1, template, private))
    assert cluster.row["status"] == "CREATE_COMPLETE"
    assert "no floating IPs" in cluster.row["status_reason"]
    [infrastructure] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    assert infrastructure["spec"]["disableExternalNetwork"]
