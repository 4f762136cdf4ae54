"""What Horizon, Terraform and the ``openstack`` command send and print, on either cloud."""

import re

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec.labels.values import DOT
from tests.support.openstack_shell import Shell
from tests.support.private_sandbox import EGRESS, SITE

# magnum-ui's form with only the required fields filled in. Its server turns each field into text.
HORIZON = {
    "discovery_url": "",
    "create_timeout": "60",
    "keypair": "default",
    "master_lb_enabled": "False",
    "master_count": "1",
    "node_count": "1",
    "master_flavor_id": "m1.medium",
    "flavor_id": "m1.medium",
    "labels": {
        "availability_zone": "az1",
        "auto_scaling_enabled": False,
        "auto_healing_enabled": True,
        "master_lb_floating_ip_enabled": False,
    },
}
# The provider sends each switch of a template resource, and false for one that is unset.
TERRAFORM_TEMPLATE = dict.fromkeys(
    ("floating_ip_enabled", "master_lb_enabled", "public", "registry_enabled", "tls_disabled"),
    False,
)


def as_horizon(tenant):
    return tenant.create_cluster(tenant.create_template(docker_volume_size=10), **HORIZON)


def as_terraform(tenant):
    return tenant.create_cluster(tenant.create_template(**TERRAFORM_TEMPLATE), node_count=1)


@pytest.mark.private_sandbox(config=SITE)
def test_their_defaults_give_a_cluster_whose_api_is_not_public(tenant):
    for cluster in (as_horizon(tenant), as_terraform(tenant)):
        assert "The API is private" in cluster.wait_for("CREATE_COMPLETE")["status_reason"]
        [infrastructure] = cluster.objects(kinds.OPENSTACK_CLUSTER)
        balancer = infrastructure["spec"]["apiServerLoadBalancer"]
        assert (balancer["allowedCIDRs"], balancer["provider"]) == ([EGRESS], "amphora")
        # Cinder has no zone az1.
        assert "Machine" not in str([t["spec"] for t in cluster.objects(kinds.MACHINE_TEMPLATE)])


def test_without_the_option_each_is_told_its_own_cure(tenant):
    for create, cure in ((as_horizon, "Floating IP"), (as_terraform, "floating_ip_enabled = true")):
        assert cure in create(tenant).wait_for("CREATE_FAILED")["status_reason"]


def test_a_refused_create_names_every_cause_that_the_cloud_has(tenant):
    labels = {
        "octavia_provider": "ovn",
        "api_server_lb_availability_zone": "az1",
        "csi_cinder_availability_zone": "az1",
        "extra_network_names": "nowhere",
        "max_pods": "lots",
    }
    reason = tenant.create_cluster(labels=labels).wait_for("CREATE_FAILED")["status_reason"]
    assert [reason.count(name) for name in labels] == [1] * len(labels), reason
    assert len(reason) < 500


@pytest.fixture(scope="module")
def cluster(module_tenant):
    made = module_tenant.create_cluster(name="My.Shop")
    made.wait_for("CREATE_COMPLETE")
    return made


@pytest.mark.simulated_cloud
def test_a_refused_upgrade_changes_nothing(cluster, audit):
    def refusal(request, *args, **fields):
        with pytest.raises(HttpError) as error:
            request(*args, **fields)
        assert error.value.status == 400
        return str(error.value)

    tenant = cluster.user
    cluster.create_nodegroup("own", image_id="ubuntu-k8s-1.34-patched", node_count=0)
    cluster.wait_for("UPDATE_COMPLETE")
    before, log = cluster.wait_for_health("HEALTHY"), audit()
    foreign = tenant.create_template("ubuntu-k8s-1.35")
    patch = [{"op": "replace", "path": "/driver", "value": "k8s_capi_helm_v1"}]
    tenant.magnum.request("PATCH", f"/clustertemplates/{foreign}", patch)
    for template, cause in {
        "k8s-1.36": "skips a minor version",
        "k8s-1.33": "is a downgrade",
        tenant.create_template(network_driver="cilium"): "Use one with calico",
        "k8s-1.35": "nodegroup_images=own:",
        foreign: "another driver",
    }.items():
        assert cause in refusal(cluster.upgrade, template, max_batch_size=1)
    refusal(cluster.resize, 2, nodegroup="default-master")

    after = cluster.show()
    for field in ("status", "status_reason", "cluster_template_id", "labels"):
        assert after[field] == before[field]
    assert log.writes(namespace=cluster.namespace) == []
    cluster.delete_nodegroup("own")
    cluster.wait_until_gone("own")
    cluster.wait_for("UPDATE_COMPLETE")


def test_the_client_prints_the_cause_and_the_cure_of_each_refusal(cluster):
    tenant = cluster.user
    for machine in cluster.objects(kinds.MACHINE):
        pattern = r"my-shop-default-(master|worker)-[0-9a-f]{6}-\w{5}"
        assert re.fullmatch(pattern, machine["metadata"]["name"])
    cilium = tenant.create_template(network_driver="cilium", labels={"max_pods": "1.5"})
    upgrade = f"cluster upgrade {cluster.uuid}"
    refusals = {
        f"{upgrade} k8s-1.36": "from v1.34.3 to v1.36.0 skips a minor version. Use a template for",
        f"{upgrade} {cilium}": "Use one with calico, as the cluster has. Label max_pods cannot be",
        f"{upgrade} k8s-1.34 --max-batch-size 99999999999": "cannot be 99999999999. Use 1 to 5000",
        f"cluster resize {cluster.uuid} 11 --nodegroup default-master": "Use an odd number up to 9",
    }
    with Shell(tenant) as shell:
        for line, expected in refusals.items():
            code, printed = shell.run(f"coe {line}")
            assert (code, expected in printed.replace(DOT, ".")) == (1, True), printed
