"""A cluster's life on OpenStack's own services, through the ``openstack`` command."""

import pytest

from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.cloud import Cloud
from tests.support.inventory import inventory, kinds_in
from tests.support.steps import bounds, turn, wait_for_count
from tests.support.waiting import eventually

pytestmark = pytest.mark.real_cloud


def test_create_to_delete_leaves_nothing(tenant, keystone):
    def coe(line):
        return tenant.openstack("coe", *line.split())

    before = inventory(tenant)
    coe(
        "cluster create shop --cluster-template k8s-1.33 --node-count 2 --keypair default "
        "--labels auto_scaling_enabled=true,min_node_count=1,max_node_count=5"
    )
    cluster = tenant.cluster("shop")
    cluster.wait_for("CREATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")
    assert bounds(cluster) == ("1", "5")
    made = {"credentials", "server_groups", "secrets", "containers"}
    assert kinds_in(inventory(tenant) - before) == made
    assert "BEGIN CERTIFICATE" in coe("ca show shop")
    turn(cluster, Knob.DEMAND, "3", cluster.machine_deployment())
    wait_for_count(cluster, 3)

    coe(
        "nodegroup create shop batch --flavor m1.large --node-count 1 --min-nodes 1 --max-nodes 4 "
        "--merge-labels --labels availability_zone=az1,boot_volume_size=20,boot_volume_type=ssd"
    )
    cluster.wait_for("CREATE_COMPLETE", "batch")
    assert cluster.machine_deployment("batch")["spec"]["template"]["spec"]["failureDomain"] == "az1"
    cluster.wait_for("UPDATE_COMPLETE")

    [old] = keystone.credentials(tenant)
    assert "accepted" in coe("credential rotate shop")
    eventually(lambda: old not in keystone.credentials(tenant), cluster.describe)
    assert len(keystone.credentials(tenant)) == 1
    cluster.wait_for("UPDATE_COMPLETE")

    coe("cluster upgrade shop k8s-1.34")
    eventually(lambda: cluster.show()["coe_version"].startswith("v1.34."), cluster.describe)
    cluster.wait_for("UPDATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")

    # What the cloud controller makes for a Service of type LoadBalancer.
    turn(cluster, Knob.SERVICES, "default/web")
    cloud = Cloud(tenant)
    cloud.create_floating_ip(cloud.create_service_load_balancer(cluster.uuid), cluster.uuid)
    cloud.wait_for_load_balancers()
    service = {"loadbalancers", "amphorae", "floatingips", "ports"}
    assert kinds_in(inventory(tenant) - before) >= made | service

    coe("cluster delete shop")
    cluster.wait_until_gone()
    eventually(lambda: inventory(tenant) == before, lambda: inventory(tenant) ^ before)
