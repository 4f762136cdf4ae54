"""Creates that are refused, stall or ask for something special."""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import EVERYWHERE, Knob
from tests.support.label_effects import EVERY_TEMPLATE_FIELD
from tests.support.planning import leaves
from tests.support.steps import (
    AUTOSCALED,
    assert_nothing_left,
    created,
    machines,
    release,
    turn,
    wait_for_health_reason,
    wait_for_reason,
)

pytest_plugins = ["tests.support.cloud"]

QUOTA = "Quota exceeded for instances"


@pytest.fixture
def from_the_start(management):
    """Sets a knob for a cluster that does not exist yet, and gives the way to lift it."""
    everywhere = management.get(kinds.NAMESPACE, None, EVERYWHERE)

    def set_knob(key, value):
        management.patch(everywhere, {"metadata": {"annotations": {key: value}}})
        return lambda: set_knob(key, None)

    return set_knob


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


@pytest.mark.slow
def test_a_stall_shows_the_clouds_error_and_ends_at_the_timeout(tenant, from_the_start):
    """Given more quota in time, the create finishes."""
    name = f"stall-{tenant.project_id[:6]}"
    lift = from_the_start(Knob.SERVER_ERROR.narrowed(name), QUOTA)
    lift_network = from_the_start(Knob.INFRASTRUCTURE_ERROR.narrowed(f"{name}n"), "No more routers")
    doomed = tenant.create_cluster(name=f"{name}n", create_timeout=1)
    saved = tenant.create_cluster(name=name)

    row = wait_for_reason(saved, QUOTA)
    assert row["status"] == "CREATE_IN_PROGRESS"
    assert "Machine stall-" in wait_for_reason(saved, QUOTA, "default-master")["status_reason"]
    assert release(saved, "calico") is None
    lift()
    saved.wait_for("CREATE_COMPLETE")

    reason = doomed.wait_for("CREATE_FAILED")["status_reason"]
    lift_network()
    assert "create_timeout of 1m" in reason
    assert f"OpenStackCluster {doomed.names.cluster}" in reason
    assert "No more routers" in reason
    doomed.delete()
    doomed.wait_until_gone()


def test_releases_gate_the_create_and_show_in_health(tenant, from_the_start):
    name = f"gate-{tenant.project_id[:6]}"
    mend_csi, mend_autoscaler = (
        from_the_start(Knob.RELEASE_ERROR.narrowed(name, chart), f"{chart} broke")
        for chart in ("openstack-cinder-csi", "cluster-autoscaler")
    )
    cluster = tenant.create_cluster(name=name, labels=AUTOSCALED)
    cluster.wait_for("CREATE_COMPLETE", "default-worker")
    assert wait_for_reason(cluster, "cinder-csi broke")["status"] == "CREATE_IN_PROGRESS"
    assert wait_for_health_reason(cluster, "addon/cinder-csi", "broke") == "UNHEALTHY"
    mend_csi()
    assert wait_for_reason(cluster, "autoscaler broke")["status"] == "CREATE_IN_PROGRESS"
    assert wait_for_health_reason(cluster, "autoscaler", "autoscaler broke") == "UNHEALTHY"
    mend_autoscaler()
    cluster.wait_for("CREATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")


@pytest.mark.parametrize("driver", ["flannel", "cilium"])
def test_a_cluster_with_no_workers_completes(tenant, driver):
    template = tenant.create_template(network_driver=None if driver == "flannel" else driver)
    cluster = created(tenant, template, node_count=0)
    assert (
        release(cluster, driver)["spec"]["kubeConfig"]["secretRef"]["name"]
        == cluster.names.kubeconfig
    )
    assert len(machines(cluster)) == 1


def test_fields_and_labels_resolve_in_the_cloud(tenant, cloud):
    template = tenant.create_template(
        "ubuntu-plain", keypair_id="default", docker_volume_size=10, **EVERY_TEMPLATE_FIELD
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


@pytest.mark.slow
@pytest.mark.private_sandbox(config={"magnum_capi.allow_private_api": "true"})
def test_a_cluster_on_a_subnet_without_a_router_completes(tenant):
    template = tenant.create_template(
        external_network_id=None, fixed_network="isolated", floating_ip_enabled=False
    )
    cluster = tenant.create_cluster(template)
    assert "no floating IPs" in cluster.wait_for("CREATE_COMPLETE")["status_reason"]
    [infrastructure] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    assert infrastructure["spec"]["disableExternalNetwork"]
