"""Creates that are refused, or ask the cloud for something special."""

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.label_effects import EVERY_TEMPLATE_FIELD
from tests.support.planning import leaves
from tests.support.steps import (
    AUTOSCALED,
    assert_nothing_left,
    release,
    turn,
    wait_for_health_reason,
)

pytest_plugins = ["tests.support.cloud"]


def test_bad_input_fails_with_its_cause_and_leaves_nothing(tenant, keystone, cloud):
    plain = tenant.create_template("ubuntu-plain")
    cases = {
        "auto_scaling_enabled cannot be 'maybe'": {"labels": {"auto_scaling_enabled": "maybe"}},
        # Magnum itself stumbles over these two, and never calls the driver.
        "min_node_count cannot be 'abc'": {"labels": {"min_node_count": "abc"}},
        "give --labels either once": {"labels": {"min_node_count": "1,max_node_count=3"}},
        "node_count 9 is above max_node_count 5": {"labels": AUTOSCALED, "node_count": 9},
        "boot_volume_type": {"labels": {"boot_volume_size": "9", "boot_volume_type": "none"}},
        "no router joins subnet": {"fixed_network": "isolated"},
        "about allow_private_api": {"floating_ip_enabled": False},
        "The Kubernetes version is unknown": {"template": plain},
    }
    clusters = {reason: tenant.create_cluster(**fields) for reason, fields in cases.items()}
    for reason, cluster in clusters.items():
        assert reason in cluster.wait_for("CREATE_FAILED")["status_reason"]
        cluster.wait_for("CREATE_FAILED", "default-master")
        assert cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace) is None
        cluster.delete()
    assert keystone.credentials(tenant) == cloud.server_groups() == []
    for cluster in clusters.values():
        cluster.wait_until_gone()


def test_a_failure_after_the_first_write_is_undone(tenant, keystone, cloud):
    cloud.inject(match="POST .*os-server-groups", status=403)
    cluster = tenant.create_cluster()
    cluster.wait_for("CREATE_FAILED")
    assert_nothing_left(cluster, keystone)


def test_fields_and_labels_resolve_in_the_cloud(tenant, cloud):
    template = tenant.create_template(
        "ubuntu-plain",
        keypair_id="default",
        docker_volume_size=10,
        network_driver=None,
        **EVERY_TEMPLATE_FIELD,
    )
    labels = {
        "kube_tag": "1.33.1",
        "extra_network_names": "storage-net backup-net",
        "availability_zone": "DC2",
        "server_group_policies": "anti-affinity",
        "auto_scaling": "true",
    }
    cluster = tenant.create_cluster(
        template, labels=labels, fixed_network="private", master_count=3, master_lb_enabled=True
    )
    row = cluster.wait_for("CREATE_COMPLETE")
    assert (row["coe_version"], len(row["master_addresses"])) == ("v1.33.1", 3)
    assert "Did you mean auto_scaling_enabled?" in row["status_reason"]

    assert release(cluster, "flannel"), "Magnum's default"

    ids = {network["name"]: network["id"] for network in cloud.listed("network")}
    [infrastructure] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    assert infrastructure["spec"]["network"] == {"id": ids["private"]}
    groups = {group["name"] for group in cloud.server_groups()}
    for template in cluster.objects(kinds.MACHINE_TEMPLATE):
        server = template["spec"]["template"]["spec"]
        assert [port["network"]["id"] for port in server["ports"][1:]] == [
            ids["storage-net"],
            ids["backup-net"],
        ]
        groups.remove(server["serverGroup"]["filter"]["name"])
    assert not groups
    key = cloud.request("compute", "GET", "/os-keypairs/default")["keypair"]["public_key"]
    for kind in (kinds.BOOTSTRAP_TEMPLATE, kinds.CONTROL_PLANE):
        assert any(key.split()[1] in leaf for leaf in leaves(cluster.objects(kind)))

    turn(cluster, Knob.WORKLOAD_API, "down")
    assert wait_for_health_reason(cluster, "api", "cannot reach it") == "UNHEALTHY"
