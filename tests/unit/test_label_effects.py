"""Each label and field shows in the objects."""

import dataclasses
import functools

import pytest
import yaml

from magnum_capi.cli.example import identifier
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import VolumeTypes
from tests.support.label_effects import (
    EFFECTS,
    EVERY_CLUSTER_FIELD,
    EVERY_LABEL,
    EVERY_TEMPLATE_FIELD,
    STORAGE_EFFECTS,
)
from tests.support.planning import CATALOG, leaves, node_files, plan

POD_LABELS = {
    "calico": "calico_ipv4pool",
    "cilium": "cilium_ipv4pool",
    "flannel": "flannel_network_cidr",
}
# These have tests of their own, below or with their feature.
APART = {
    *POD_LABELS.values(),
    "kube_tag",
    "master_lb_floating_ip_enabled",
    "csi_cinder_default_volume_type",
    "nodegroup_images",
    "machine_pool",
    "etcd_backup_keep",
    "addons",
    "hibernation_schedule",
    "block_metadata_service",
    "autoscaler_failover_enabled",
    "autoscaler_scale_down_enabled",
    *(label.name for label in labels.TABLE.labels if label.topic in ("Capacity", "Maintenance")),
}


@functools.cache
def objects(everything):
    off = ("auto_healing_enabled", "cinder_csi_enabled", "metrics_server_enabled")
    off += ("secrets_encryption_enabled",)
    given = EVERY_LABEL if everything else dict.fromkeys(off, "0")
    catalog = dataclasses.replace(CATALOG, kube_version="v1.35.1")
    return plan(given, catalog=catalog, **EVERY_CLUSTER_FIELD).objects()


def shows(found, ending):
    return any(leaf.endswith(ending) for leaf in leaves(found))


def storage_classes(planned):
    [release] = [r for r in planned.objects("HelmRelease") if "csi" in r["metadata"]["name"]]
    return list(yaml.safe_load_all(release["spec"]["values"]["storageClass"]["custom"]))


def test_no_label_lacks_a_test():
    assert {label.name for label in labels.TABLE.labels} - APART == EVERY_LABEL.keys()


@pytest.mark.parametrize("name", EFFECTS)
def test_label(name):
    _, kind, ending = EFFECTS[name]
    assert shows([obj for obj in objects(True) if obj["kind"] == kind], ending)
    assert not shows([obj for obj in objects(False) if obj["kind"] == kind], ending)


@pytest.mark.parametrize("name", STORAGE_EFFECTS)
def test_storage_label(name):
    value, ending = STORAGE_EFFECTS[name]
    assert shows(storage_classes(plan({name: value})), ending)
    assert not shows(storage_classes(plan()), ending)


def test_the_default_storage_class_is_the_named_type():
    class TwoTypes(type(CATALOG)):
        def volume_types(self):
            return VolumeTypes(("hdd", "ssd"), "hdd")

    classes = storage_classes(plan({"csi_cinder_default_volume_type": "ssd"}, catalog=TwoTypes()))
    defaults = [each for each in classes if shows(each, "is-default-class=true")]
    assert [each["parameters"]["type"] for each in defaults] == ["ssd"]


@pytest.mark.parametrize("driver", POD_LABELS)
def test_each_network_driver_reads_its_own_pod_range(driver):
    ranges = {name: f"10.{70 + i}.0.0/16" for i, name in enumerate(POD_LABELS.values())}
    planned = plan(ranges, template={"network_driver": driver})
    assert shows(planned.last("Cluster"), f"pods.cidrBlocks={ranges[POD_LABELS[driver]]}")
    assert driver in [release["metadata"]["name"] for release in planned.objects("HelmRelease")]


@pytest.mark.parametrize("keypair", [None, "default"])
def test_nodes_are_open_to_each_other_and_with_a_keypair_to_ssh_from_their_subnet(keypair):
    planned = plan({"fixed_subnet_cidr": "172.20.0.0/22"}, keypair=keypair)
    groups = planned.last("OpenStackCluster")["spec"]["managedSecurityGroups"]
    between, *others = groups["allNodesSecurityGroupRules"]
    assert between["remoteManagedGroups"] == ["controlplane", "worker"]
    assert not {"protocol", "portRangeMin", "remoteIPPrefix"} & between.keys()
    opened = [(r["portRangeMin"], r["portRangeMax"], r["remoteIPPrefix"]) for r in others]
    assert opened == [(22, 22, "172.20.0.0/22")] * bool(keypair)


def test_kube_tag_gives_the_version_where_the_image_does_not():
    catalog = dataclasses.replace(CATALOG, kube_version=None)
    planned = plan({"kube_tag": "1.33.2", "auto_scaling_enabled": "true"}, catalog=catalog)
    assert planned.last("KubeadmControlPlane")["spec"]["version"] == "v1.33.2"
    assert shows(planned.last("MachineDeployment"), "version=v1.33.2")
    assert planned.last("HelmRelease")["spec"]["values"]["image"]["tag"].startswith("v1.33.")


@pytest.mark.parametrize(
    ("field", "label", "public"),
    [(True, None, True), (False, None, False), (True, "false", False), (False, "true", True)],
)
def test_the_floating_ip_label_wins_over_the_field(field, label, public):
    given = {"master_lb_floating_ip_enabled": label} if label else {}
    spec = plan(given, floating_ip_enabled=field).last("OpenStackCluster")["spec"]
    assert spec.get("disableAPIServerFloatingIP", False) is not public


def test_an_allow_list_admits_the_operator_and_the_nodes_router_and_pins_a_provider():
    planned = plan({"master_lb_allowed_cidrs": "198.51.100.0/24"}, fixed_network="private")
    spec = planned.last("OpenStackCluster")["spec"]
    assert spec["apiServerLoadBalancer"] == {
        "enabled": True,
        "provider": "amphora",
        "allowedCIDRs": ["198.51.100.0/24", "192.0.2.0/28"],
    }
    assert spec["router"] == {"id": identifier("router")}


def test_a_fixed_network_replaces_the_managed_subnet():
    spec = plan(fixed_network="private", fixed_subnet="sub").last("OpenStackCluster")["spec"]
    assert (spec["network"], spec["subnets"]) == (
        {"id": identifier("private")},
        [{"id": identifier("sub")}],
    )
    assert "managedSubnets" not in spec


def test_the_zone_covers_the_control_plane_and_the_volumes():
    planned = plan({"availability_zone": "DC2", "boot_volume_size": "30"})
    assert planned.last("OpenStackCluster")["spec"]["controlPlaneAvailabilityZones"] == ["DC2"]
    for template in planned.objects("OpenStackMachineTemplate"):
        assert shows(template, "rootVolume.availabilityZone.from=Machine")


def test_only_the_control_plane_has_a_server_group_by_default():
    control_plane, worker = plan().objects("OpenStackMachineTemplate")
    assert shows(control_plane, "-soft-anti-affinity")
    assert "serverGroup" not in worker["spec"]["template"]["spec"]


def test_template_fields_reach_every_node():
    planned = plan(template=EVERY_TEMPLATE_FIELD, **EVERY_CLUSTER_FIELD)
    [subnet] = planned.last("OpenStackCluster")["spec"]["managedSubnets"]
    assert subnet["dnsNameservers"] == ["192.0.2.53", "192.0.2.54"]
    for bootstrap in (
        planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"],
        planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"],
    ):
        files = node_files(bootstrap)
        proxy = files["/etc/systemd/system/containerd.service.d/proxy.conf"]
        assert 'Environment="HTTPS_PROXY=http://proxy.example.org:3128"' in proxy
        assert "NO_PROXY=.example.org,localhost" in proxy
        assert "10.254.0.0/16" in proxy
        hosts = files["/etc/containerd/certs.d/registry.example.org:5000/hosts.toml"]
        assert "skip_verify = true" in hosts
        assert any("containerd /var/lib/containerd" in c for c in bootstrap["preKubeadmCommands"])
        assert bootstrap["users"][0]["sshAuthorizedKeys"] == [CATALOG.public_key("", "")]
    assert not shows(planned.objects("OpenStackMachineTemplate"), "sshKeyName=default")


def test_every_node_has_the_identity_that_the_cloud_controller_expects():
    planned = plan()
    control_plane = planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    worker = planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"]
    for joining in (
        control_plane["initConfiguration"],
        control_plane["joinConfiguration"],
        worker["joinConfiguration"],
    ):
        assert joining["nodeRegistration"]["name"] == "{{ local_hostname }}"
        assert shows(joining, "cloud-provider.value=external")
        assert shows(joining, "provider-id.value=openstack:///'{{ instance_id }}'")
    components = control_plane["clusterConfiguration"]
    assert shows(components["controllerManager"], "cloud-provider.value=external")
    assert "cloud-provider" not in str(components["apiServer"])
    assert "region" not in planned.last("OpenStackCluster")["spec"]["identityRef"]
    assert not any(
        "floatingIP" in leaf for leaf in leaves(planned.objects("OpenStackMachineTemplate"))
    )


def test_a_groups_labels_taints_and_role_reach_its_nodes_and_its_hints():
    planned = plan({"auto_scaling_enabled": "true"}).with_group(
        role="gpu",
        max_node_count=2,
        node_labels={"team": "ml"},
        node_taints=[{"key": "gpu", "value": "a", "effect": "NoSchedule"}],
    )
    own = "magnum.openstack.org/nodegroup=extra,magnum.openstack.org/role=gpu"
    joining = planned.last("KubeadmConfigTemplate")
    assert shows(joining, f"node-labels.value={own},team=ml")
    assert shows(joining, "taints.effect=NoSchedule")
    deployment = planned.last("MachineDeployment")
    assert shows(deployment["spec"]["template"], "node-role.kubernetes.io/gpu=")
    assert shows(deployment["metadata"], "/taints=gpu=a:NoSchedule")
    assert shows(
        deployment["metadata"],
        f"/labels=kubernetes.io/arch=amd64,{own},node-role.kubernetes.io/gpu=,"
        "node.kubernetes.io/instance-type=m1.medium,team=ml",
    )
