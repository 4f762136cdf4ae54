"""Specs follow what the cloud really offers, and take names as people really type them."""

import base64
import dataclasses

import pytest

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import credential
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import versions
from magnum_capi.spec.catalog import Credential, Network
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.values import DOT
from magnum_capi.status import outcome
from tests.support.planning import cloud, leaves, plan

ON = {"auto_scaling_enabled": "true"}
AT_ZERO = {**ON, "min_node_count": "0"}
ALLOW = {"api_master_lb_allowed_cidrs": "198.51.100.0/24"}
EGRESS = Settings(management_egress_cidrs=["192.0.2.0/28"])
CSI_ZONE = "topology.cinder.csi.openstack.org/zone"


def notices(planned):
    return " ".join(outcome.notices(planned.record, planned.rows))


def balancer(planned):
    return planned.last("OpenStackCluster")["spec"]["apiServerLoadBalancer"]


def has(planned, kind, text):
    return any(text in leaf for obj in planned.objects(kind) for leaf in leaves(obj))


@pytest.mark.parametrize(
    ("offered", "labels", "api", "services"),
    [
        (("ovn", "amphora"), {}, None, None),
        (("ovn",), {}, None, "ovn"),
        (("ovn", "amphora"), {"octavia_provider": "OVN"}, "ovn", "ovn"),
        (("ovn", "amphora"), {**ALLOW, "octavia_provider": "ovn"}, "amphora", "ovn"),
        (("ovn", "amphorav2"), ALLOW, "amphorav2", "amphorav2"),
    ],
)
def test_providers_are_those_that_octavia_has(offered, labels, api, services):
    planned = plan(labels, catalog=cloud(load_balancer_providers=offered))
    assert balancer(planned).get("provider") == api
    assert planned.record.cluster.service_load_balancers.provider == services
    assert has(planned, "HelmRelease", "manage-security-groups=True") == (services == "ovn")


@pytest.mark.parametrize(
    "asked",
    [{"labels": {"master_lb_floating_ip_enabled": "False"}}, {"floating_ip_enabled": False}],
)
def test_a_private_api_lets_only_the_controllers_in(asked):
    planned = plan(settings=EGRESS, fixed_network="own", **asked)
    spec = planned.last("OpenStackCluster")["spec"]
    assert balancer(planned) == {
        "enabled": True,
        "provider": "amphora",
        "allowedCIDRs": ["192.0.2.0/28"],
    }
    assert ("disableAPIServerFloatingIP" in spec, "router" in spec) == (False, True)
    assert "The API is private" in notices(planned)


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"labels": {"api_master_lb_allowed_cidrs": "0.0.0.0/0"}}, "lets 0.0.0.0/0 in"),
        ({"catalog": cloud(load_balancer_providers=("ovn",))}, "cannot keep others out"),
        ({"settings": Settings()}, "in Terraform: floating_ip_enabled = true"),
        (
            {"settings": Settings(), "labels": {"master_lb_floating_ip_enabled": "false"}},
            "in Horizon: Enable Load Balancer, and then Floating IP",
        ),
    ],
)
def test_a_private_api_never_turns_public(asked, expected):
    with pytest.raises(InvalidInput, match=expected):
        plan(floating_ip_enabled=False, **{"settings": EGRESS} | asked)


@pytest.mark.parametrize(
    ("cinder", "follows", "csi", "told"),
    [
        (("az1", "az2"), True, None, False),
        (("nova",), False, "nova", False),
        (("az1",), True, "az1", False),
        (("ceph-b", "ceph-a"), False, "ceph-a", False),
        (("az1", "az3"), True, None, True),
    ],
)
def test_novas_zone_goes_to_cinder_only_if_cinder_has_it(cinder, follows, csi, told):
    labels = {"availability_zone": "az1", "boot_volume_size": "20"}
    planned = plan(labels, catalog=cloud(zones=("az1", "az2"), volume_zones=cinder))
    for template in planned.objects("OpenStackMachineTemplate"):
        zone = template["spec"]["template"]["spec"]["rootVolume"].get("availabilityZone")
        assert zone == ({"from": "Machine"} if follows else None)
    assert planned.record.cluster.storage.zone == csi
    assert has(planned, "HelmRelease", "ignore-volume-az = true") == bool(csi)
    assert ("Cinder has no zone az2" in notices(planned)) == told


@pytest.mark.parametrize(
    ("zones", "labels", "hint"),
    [
        (("nova",), {}, "nova"),
        (("az1", "az2"), {"availability_zone": "az2"}, "az2"),
        (("az1", "az2"), {}, None),
    ],
)
def test_an_empty_group_has_the_zone_of_its_volumes_or_says_that_it_lacks_it(zones, labels, hint):
    planned = plan(AT_ZERO | labels, catalog=cloud(zones=zones, volume_zones=zones))
    assert has(planned, "MachineDeployment", f"{CSI_ZONE}={hint or ''}") == bool(hint)
    assert ("will not grow for a pod that has a volume" in notices(planned)) == (not hint)


def test_a_network_without_port_security_gets_no_security_group():
    bare = cloud(network=Network("bare", "bare", external=True, port_security=False))
    planned = plan({"extra_network_names": "bare"}, catalog=bare)
    ports = planned.last("OpenStackMachineTemplate")["spec"]["template"]["spec"]["ports"]
    assert ports == [{"nameSuffix": "0"}, {"network": {"id": "bare"}, "disablePortSecurity": True}]
    with pytest.raises(InvalidInput, match="fixed_network: that network has port security off"):
        plan(fixed_network="bare", catalog=bare)


@pytest.mark.parametrize(
    ("driver", "most", "told"), [("flannel", 2, True), ("calico", 13, False), ("calico", 14, True)]
)
def test_a_maximum_that_the_ranges_cannot_hold(driver, most, told):
    labels = {**ON, "max_node_count": str(most), "pod_network_cidr": "10.100.0.0/22"}
    assert ("Lower a maximum" in notices(plan(labels, template={"network_driver": driver}))) == told


def test_bounds_without_autoscaling_are_pointed_out_once_for_all_groups():
    planned = plan({"max_node_count": "3"})
    for name in "ab":
        planned = planned.with_group(name, max_node_count=8)
    assert "max_node_count has no effect without auto_scaling_enabled" in notices(planned)
    assert "Node groups a, b: Autoscaling is off" in notices(planned)
    assert notices(planned).count("auto_scaling_enabled to true") == 1


def test_horizons_lower_case_gives_the_same_cluster():
    proper = {
        "availability_zone": "DC2",
        "admission_control_list": "AlwaysPullImages",
        "api_server_tls_cipher_suites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "kubelet_tls_cipher_suites": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "dns_cluster_domain": "K8s.Example",
        "csi_cinder_availability_zone": "DC2",
    }
    lower = plan({name: text.lower() for name, text in proper.items()})
    assert lower.record.cluster == plan(proper).record.cluster
    assert [g.node for g in lower.record.groups] == [g.node for g in plan(proper).record.groups]


@pytest.mark.parametrize(
    "text",
    [
        *("V1.34.3", "1.34.3-1.1", "v1.34.3+rke2r1", "v1.34.3-eks-113cf36", "1.34.3-gke.1000"),
        *("v1.34.3+vmware.1", "kube-v1.34.3", "Kubernetes 1.34.3", "v1.34.3-rancher1"),
    ],
)
def test_versions_as_vendors_write_them(text):
    assert str(versions.parse(text)) == "v1.34.3"


def test_what_is_copied_from_a_refusal_is_taken():
    assert plan({"kube_tag": f"v1{DOT}34{DOT}3"}).record.cluster.version == "v1.34.3"


@pytest.mark.parametrize(
    ("name", "hint"),
    [("autoscaling_enabled", "auto_scaling_enabled"), ("tiller_enabled", None), ("team", None)],
)
def test_a_hint_is_given_only_when_it_is_close(name, hint):
    assert reading.notice(name).partition("Did you mean ")[2] == (f"{hint}?" if hint else "")


def test_servers_show_their_cluster_and_group():
    planned = plan(name="My Shop {{ .x }} " + "x" * 200).with_group("GPU/ñ")
    names = planned.record.cluster.names
    template = planned.last("MachineDeployment")["spec"]["machineNaming"]["template"]
    assert template == f"my-shop-x-xxxxxxxxxx-gpu-{names.machine_mark}-{{{{ .random }}}}"
    server = template.replace("{{ .random }}", "b8qml")
    old_style = f"{names.cluster}-23d7a132ef-5m4wv-b8qml"
    assert all(map(names.is_in, (server, f"{server}.novalocal", old_style, names.namespace)))
    assert not dataclasses.replace(names, uuid="another").is_in(server)


@pytest.mark.parametrize("verify", [True, False])
def test_verify_ca_reaches_capo_and_the_add_ons(verify):
    held = Credential("id", "user", "secret", "https://keystone.example/v3", verify=verify)
    secret = credential.secret(Renderer(plan().record.cluster), held)
    files = {key: base64.b64decode(text).decode() for key, text in secret["data"].items()}
    assert credential.from_secret(secret) == held
    assert ('"verify": false' in files.pop(credential.CLOUDS_KEY)) != verify
    assert {"insecure" in text.lower() for text in files.values()} == {not verify}


@pytest.mark.parametrize(
    "label",
    [
        "cilium_ipv4pool=10.9.0.0/16",
        "fixed_subnet_cidr=10.9.0.0/24",
        "max_node_count=9",
        "ingress_controller=nginx",
        "autoscaler_schedule=08:00-18:00 min 2",
    ],
)
def test_no_notice_is_about_a_label_that_the_operator_has_set(label):
    name, _, value = label.partition("=")
    site = {"settings": Settings(default_labels=[label]), "fixed_network": "own"}
    assert (notices(plan(**site)), name in notices(plan({name: value}, **site))) == ("", True)


@pytest.mark.parametrize(("server", "told"), [("8.8.8.8", False), ("192.0.2.53", True)])
def test_no_notice_is_about_the_dns_server_that_the_client_has_set(server, told):
    planned = plan(template={"dns_nameserver": server}, fixed_network="own")
    assert ("dns_nameserver" in notices(planned)) == told
