import sqlite3

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import names, record
from tests.support.steps import (
    AUTOSCALED,
    assert_nothing_left,
    created,
    release,
    turn,
    wait_for_health_reason,
    wait_for_reason,
)
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.cloud"]


def stored(sandbox, query, *values):
    [file] = sandbox.directory.glob("magnum/magnum.db")
    connection = sqlite3.connect(f"file:{file}?mode=ro", uri=True)
    try:
        return connection.execute(query, values).fetchone()[0]
    finally:
        connection.close()


def test_all_that_the_cluster_made_goes_and_nothing_else(tenant, keystone, cloud, sandbox):
    cluster = created(tenant, labels={"server_group_policies": "soft-anti-affinity"})
    turn(cluster, Knob.SERVICES, "default/web,a/b")
    made = cloud.create_service_load_balancer(cluster.uuid)
    cloud.create_floating_ip(made, cluster.uuid)
    supplied = cloud.create_floating_ip(cloud.create_service_load_balancer(cluster.uuid, "a/b"))
    others = cloud.create_service_load_balancer(cluster.show()["name"])
    cloud.wait_for_load_balancers()
    for owner in (cluster.uuid, "another"):
        about = f"Security Group for default/web Service LoadBalancer in cluster {owner}"
        cloud.create("security-group", name=f"lb-sg-{owner}", description=about)
    certificates = "SELECT count(*) FROM x509keypair WHERE project_id = ?"
    assert (len(cloud.server_groups()), stored(sandbox, certificates, tenant.project_id)) == (2, 4)

    cluster.delete()
    cluster.wait_until_gone()
    assert [balancer["id"] for balancer in cloud.load_balancers()] == [others["id"]]
    assert [address["id"] for address in cloud.listed("floatingip")] == [supplied["id"]]
    assert [group["name"] for group in cloud.listed("security-group")] == ["lb-sg-another"]
    assert (cloud.server_groups(), stored(sandbox, certificates, tenant.project_id)) == ([], 0)
    assert stored(sandbox, "SELECT count(*) FROM nodegroup WHERE cluster_id = ?", cluster.uuid) == 0
    assert_nothing_left(cluster, keystone)


def test_the_order_holds_whatever_else_is_asked_meanwhile(tenant, keystone):
    cluster = created(tenant, labels=AUTOSCALED)
    turn(cluster, Knob.HOLD, "delete")
    cluster.delete()
    wait_for_reason(cluster, " left. Machine")
    eventually(lambda: release(cluster) is None)

    # Magnum's handler overwrites DELETE_IN_PROGRESS.
    cluster.create_nodegroup("late")
    cluster.wait_for_polls()
    assert cluster.show()["status"] == "DELETE_IN_PROGRESS"
    assert len(cluster.objects(kinds.MACHINE_TEMPLATE)) == 2
    assert release(cluster) is None
    for addon in cluster.objects(kinds.HELM_RELEASE):
        assert "deletionTimestamp" not in addon["metadata"]
        assert not addon["spec"].get("suspend")
    assert cluster.kube.get(kinds.SECRET, cluster.namespace, names.CLOUD_SECRET)
    assert keystone.credentials(tenant)

    turn(cluster, Knob.WORKLOAD_API, "down")
    turn(cluster, Knob.HOLD, None)
    cluster.wait_until_gone()
    assert_nothing_left(cluster, keystone)


def test_a_newer_record_is_left_as_it_is_and_a_damaged_one_stops_no_delete(tenant, keystone):
    cluster = created(tenant, node_count=0)
    config_map = cluster.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD)
    newer = {record.KEY: '{"format": 4}'}
    cluster.kube.patch(config_map, {"data": newer})
    assert wait_for_health_reason(cluster, "cluster", "has format 4") == "UNKNOWN"
    cluster.delete()
    assert "has format 4" in cluster.wait_for("DELETE_FAILED")["status_reason"]
    assert cluster.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD)["data"] == newer

    cluster.kube.patch(config_map, {"data": {record.KEY: "{oops"}})
    cluster.delete()
    cluster.wait_until_gone()
    assert_nothing_left(cluster, keystone)
