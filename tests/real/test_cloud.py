"""CAPO itself on OpenStack's own services. The tests share a cluster, and run in order."""

import contextlib

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox import accounts
from tests.support import recorded_servers
from tests.support.inventory import inventory, kinds_in, listed
from tests.support.openstack_shell import Shell, wait_until_shown
from tests.support.projects import new_tenant
from tests.support.real_cluster import PATIENCE, QUICK
from tests.support.waiting import eventually

pytestmark = pytest.mark.real_cloud

LABELS = {
    **QUICK,
    "min_node_count": "1",
    "max_node_count": "4",
    "boot_volume_size": "20",
    # So that only the driver can give a refused machine another try.
    "auto_healing_enabled": "false",
    # Holds would add 15 minutes. test_capacity.py waits for one.
    "autoscaler_failover_enabled": "false",
}


@pytest.fixture(scope="module")
def tenant(sandbox):
    with new_tenant(sandbox) as user:
        yield user


@pytest.fixture(scope="module")
def before(tenant):
    return inventory(tenant)


@pytest.fixture(scope="module")
def cluster(tenant, before):
    labels = ",".join(f"{name}={value}" for name, value in LABELS.items())
    tenant.openstack(
        *("coe", "cluster", "create", "shop", "--cluster-template", "k8s-1.34"),
        *("--master-lb-enabled", "--labels", labels),
    )
    created = tenant.cluster("shop")
    created.wait_for("CREATE_COMPLETE", timeout=2 * PATIENCE)
    return created


def wait_for_servers(cluster, count):
    def states():
        return [server["status"] for server in listed(cluster.user, "servers")]

    eventually(
        lambda: states() == ["ACTIVE"] * count,
        lambda: f"{states()}\n{cluster.describe()}",
        PATIENCE,
    )


def wait_until_as_recorded(cluster, case):
    """The simulator is held to the same recording."""

    def shapes():
        servers = cluster.objects(kinds.OPENSTACK_SERVER)
        return [recorded_servers.shape(cluster.kube, server) for server in servers]

    eventually(lambda: recorded_servers.RECORDED[case] in shapes(), shapes, PATIENCE)


@contextlib.contextmanager
def quota(operator, project):
    path = f"/os-quota-sets/{project}"
    operator.request("compute", "PUT", path, {"quota_set": {"instances": 2}})
    try:
        yield "Quota exceeded for instances"
    finally:
        operator.request("compute", "DELETE", path)


@contextlib.contextmanager
def no_valid_host(operator, project):
    def set_hosts(status):
        for service in operator.request("compute", "GET", hosts, version="2.53")["services"]:
            path = f"/os-services/{service['id']}"
            operator.request("compute", "PUT", path, {"status": status}, version="2.53")

    hosts = "/os-services?binary=nova-compute"
    set_hosts("disabled")
    try:
        yield "No valid host was found"
    finally:
        set_hosts("enabled")


@contextlib.contextmanager
def port(operator, project):
    path = f"/v2.0/quotas/{project}"
    operator.request("network", "PUT", path, {"quota": {"port": 1, "force": True}})
    try:
        yield "Quota exceeded for resources"
    finally:
        operator.request("network", "DELETE", path)


def test_a_create_ends_with_active_servers(cluster, tenant, before):
    wait_for_servers(cluster, 2)
    row = cluster.wait_for_health("HEALTHY", PATIENCE)
    [address] = listed(tenant, "floatingips")
    assert row["api_address"] == f"https://{address['floating_ip_address']}:6443"
    made = {"servers", "ports", "volumes", "loadbalancers", "floatingips", "secrets", "routers"}
    assert kinds_in(inventory(tenant) - before) >= made


def test_helm_installed_the_charts(pytestconfig, workload):
    if not pytestconfig.getoption("--charts"):
        pytest.skip("needs --charts DIR")
    found = workload.items("daemonsets,deployments", "--all-namespaces")
    assert {each["metadata"]["name"] for each in found} >= {
        "tigera-operator",
        "openstack-cloud-controller-manager",
        "openstack-cinder-csi-nodeplugin",
    }
    classes = {each["metadata"]["name"] for each in workload.items("storageclasses")}
    assert "cinder-ssd" in classes


def test_pending_pods_add_a_server_and_it_goes_again(cluster, workload):
    workload.start("web", 2)
    workload.wait_until_running("web", 2)
    wait_for_servers(cluster, 3)
    workload.wait_for_size(2)
    wait_until_as_recorded(cluster, "active")
    workload.stop_all()
    wait_until_as_recorded(cluster, "delete")
    workload.wait_for_size(1)
    wait_for_servers(cluster, 2)


@pytest.mark.parametrize("refusal", [quota, no_valid_host, port])
def test_a_refusal_is_shown_and_the_group_recovers(sandbox, cluster, tenant, workload, refusal):
    with refusal(sandbox.cloud(accounts.ADMIN), tenant.project_id) as text, Shell(tenant) as shell:
        workload.start("web", 2)
        wait_until_as_recorded(cluster, refusal.__name__)
        assert wait_until_shown(shell, cluster, text, PATIENCE)["health_status"] == "UNHEALTHY"
    workload.wait_until_running("web", 2)
    wait_for_servers(cluster, 3)
    assert text not in str(cluster.wait_for_health("HEALTHY", PATIENCE))
    workload.stop_all()
    workload.wait_for_size(1)
    wait_for_servers(cluster, 2)


def test_delete_leaves_nothing(cluster, tenant, before):
    tenant.openstack("coe", "cluster", "delete", "shop")
    cluster.wait_until_gone(timeout=PATIENCE)
    assert inventory(tenant) == before
    assert not cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)
