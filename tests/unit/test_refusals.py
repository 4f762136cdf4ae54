"""Bad input is refused before anything is rendered, with the cause and the cure."""

import dataclasses

import pytest

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.spec.catalog import Flavor, Image
from tests.support.planning import PERMISSIVE, cloud, plan

ON = {"auto_scaling_enabled": "true"}
ALLOW = {"api_master_lb_allowed_cidrs": "198.51.100.0/24"}


NO_OCTAVIA = cloud(has_load_balancers=False)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"auto_scaling_enabled": "ture"}, "auto_scaling_enabled cannot be 'ture'. Use true or"),
        ({"auto_scaling_enabled": "true,false"}, "more than once, with different values"),
        ({"Max_Pods": "20", "max_pods": "30"}, "max_pods is given twice"),
        ({"max_node_count": "five"}, "max_node_count cannot be 'five'. Use a whole number"),
        ({"min_node_count": "-1"}, "min_node_count cannot be '-1': it is out of range"),
        ({**ON, "min_node_count": "4", "max_node_count": "2"}, "min_node_count 4 is above max"),
        ({**ON, "max_node_count": "2000"}, "above this cloud's limit of 1000"),
        ({"autoscaler_scan_interval": "30"}, "Use a time with its unit, from 10s to 1h"),
        ({"autoscaler_scan_interval": "1s"}, "out of range"),
        ({"autoscaler_expander": "grpc"}, "each item one of least-waste"),
        ({"autoscaler_scale_down_utilization_threshold": "50"}, "a fraction from 0 to 1"),
        ({"kube_tag": "latest"}, "kube_tag cannot be 'latest'"),
        ({"kube_tag": "v1.33.1"}, "asks for v1.33.1, but image 'example-image' holds v1.34.3"),
        ({"kube_tag": "v1.34.1"}, "asks for v1.34.1, but image"),
        ({"availability_zone": "dc3"}, "cannot be 'dc3'. Use one of nova, az1, DC2"),
        ({"api_master_lb_allowed_cidrs": "10.0.0.0/8,oops"}, "allowed_cidrs cannot be"),
        ({"api_master_lb_allowed_cidrs": ","}, "it has no item"),
        ({"api_master_lb_allowed_cidrs": "2001:db8::/32"}, "an IPv4 CIDR"),
        ({"api_master_lb_allowed_cidrs": "10.1.2.3/8"}, "its network is 10.0.0.0/8"),
        ({**ALLOW, "api_server_lb_provider": "OVN"}, "cannot be honoured by the provider ovn"),
        ({"octavia_provider": "ovn", "octavia_lb_algorithm": "ROUND_ROBIN"}, "Use SOURCE_IP_PORT"),
        ({"fixed_subnet_cidr": "10.100.0.0/24"}, "fixed_subnet_cidr 10.100.0.0/24 overlaps pod_"),
        ({"octavia_provider": "amphorra"}, "cannot be 'amphorra'. Use one of amphora, amphorav2"),
        ({"api_server_lb_availability_zone": "x"}, "zone cannot be 'x'. Use one of nova"),
        ({"csi_cinder_availability_zone": "x"}, "zone cannot be 'x'. Use one of nova"),
        ({"boot_volume_size": "20", "boot_volume_availability_zone": "x"}, "zone cannot be 'x'"),
        ({"etcd_volume_size": "5", "etcd_volume_availability_zone": "x"}, "zone cannot be 'x'"),
        ({"admission_control_list": "PodSecurityPolicy"}, "is not in Kubernetes v1.34. Drop it."),
        ({"admission_control_list": "PodResizeValidator"}, "is not in Kubernetes v1.34"),
        ({"admission_control_list": "AlwaysPullImage"}, "Did you mean AlwaysPullImages?"),
        ({"admission_control_list": "EventRateLimit"}, "needs a configuration file"),
        ({"api_server_tls_cipher_suites": "TLS_DHE_DSS_WITH_SEED"}, "is no cipher suite"),
        ({"kubelet_tls_cipher_suites": "TLS_AES_128_GCM_SHA256"}, "HTTP/2 needs TLS_ECDHE_RSA"),
        ({"kube_tag": "v1.34.3-rc.1"}, "kube_tag cannot be"),
        ({"oidc_client_id": "k8s"}, "go together"),
        ({"oidc_groups_claim": "{{ 7*7 }}"}, "as template code"),
        ({"oidc_groups_claim": "a\nb"}, "control character"),
        ({"container_infra_prefix": "https://r.example.org/"}, "with no scheme"),
        ({"note": "x" * 5000}, "is too long. Use at most 4096"),
        ({f"k{i}": "v" for i in range(257)}, "Use at most 256"),
        ({"api_server_cert_sans": ",".join(f"h{i}" for i in range(65))}, "more than 64 items"),
    ],
)
def test_bad_label(given, expected):
    with pytest.raises(InvalidInput) as refusal:
        plan(given)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"labels": {**ON, "max_node_count": "3"}, "count": 4}, "node_count 4 is above max"),
        ({"template": {"tls_disabled": True}}, "Field tls_disabled cannot be True"),
        ({"template": {"registry_enabled": True}}, "Field registry_enabled"),
        ({"template": {"apiserver_port": 443}}, "Field apiserver_port cannot be 443"),
        ({"template": {"docker_storage_driver": "devicemapper"}}, "Field docker_storage_driver"),
        ({"template": {"network_driver": "weave"}}, "Field network_driver cannot be 'weave'"),
        ({"template": {"dns_nameserver": "dns.example.org"}}, "Field dns_nameserver"),
        (
            {"template": {"http_proxy": "http://u:hunter2@p:1"}},
            "'http://***@p:1'. Use a URL with no",
        ),
        ({"template": {"insecure_registry": "../../etc"}}, "Field insecure_registry"),
        ({"floating_ip_enabled": False, "settings": Settings()}, "about allow_private_api"),
        ({"floating_ip_enabled": False, "catalog": NO_OCTAVIA}, "which needs a load balancer"),
        ({"master_lb_enabled": True, "catalog": NO_OCTAVIA}, "this cloud has no Octavia"),
        ({"labels": ALLOW, "catalog": NO_OCTAVIA}, "needs an API load balancer"),
        ({"labels": ALLOW, "settings": Settings()}, "set management_egress_cidrs"),
        ({"labels": ALLOW, "fixed_network": "n", "catalog": cloud(router=None)}, "out the nodes"),
        ({"fixed_network": "n", "catalog": cloud(is_routed=False)}, "no router joins subnet"),
        ({"fixed_network": "other", "fixed_subnet": "s"}, "is not on fixed_network 'other'"),
        ({"keypair": "k", "catalog": cloud(public_key="-----BEGIN")}, "holds no SSH public key"),
        ({"docker_volume_size": 5, "catalog": cloud(has_volumes=False)}, "size needs Cinder"),
        ({"catalog": cloud(image=Image("i", "plain"))}, "The Kubernetes version is unknown"),
        ({"catalog": cloud(image=Image("i", "old", "v1.28.9"))}, "v1.28.9 is too old"),
        ({"catalog": cloud(image=Image("i", "big", "v1.34.3", None, 50))}, "needs 50 GiB of disk"),
        ({"catalog": cloud(image=Image("i", "big", "v1.34.3", None, 0, 8192))}, "needs 8192 MiB"),
        (
            {
                "labels": {"boot_volume_size": "8"},
                "catalog": cloud(image=Image("i", "big", "v1.34.3", None, 20)),
            },
            "the boot volume has 8",
        ),
        ({"labels": ALLOW, "catalog": cloud(load_balancer_providers=("ovn",))}, "ovn. Ask the"),
        ({"catalog": cloud(load_balancer_providers=())}, "the role load-balancer_member"),
        ({"labels": {"pod_network_cidr": "10.100.0.0/22"}, "count": 16}, "10.100.0.0/22 holds 16"),
        ({"labels": {"fixed_subnet_cidr": "10.0.0.0/29"}, "count": 5}, "10.0.0.0/29 holds 5"),
        ({"catalog": cloud(flavor=Flavor("f", "tiny", 1, 512, 1))}, "too small for a control"),
        ({"catalog": cloud(flavor=Flavor("f", "bare", 2, 4096, 0))}, "Set label boot_volume_size"),
    ],
)
def test_what_cannot_be_honoured(arguments, expected):
    with pytest.raises(InvalidInput) as refusal:
        plan(**arguments)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"node_labels": {"a b": "c"}}, "Field node_labels: the key cannot be 'a b'"),
        ({"node_labels": {"a": "b,c=d"}}, "Field node_labels: a cannot be 'b,c=d'"),
        ({"node_labels": {"magnum.openstack.org/role": "x"}}, "the driver sets"),
        ({"node_taints": [{"key": "a", "effect": "Never"}]}, "the effect cannot be 'Never'"),
        ({"role": "control-plane"}, "Field role"),
        ({"image": Image("i", "newer", "v1.35.0")}, "'newer' holds Kubernetes v1.35.0"),
        ({"image": Image("i", "older", "v1.33.9")}, "'older' holds Kubernetes v1.33.9"),
        ({"docker_volume_size": 10**11}, "Field docker_volume_size cannot be"),
        ({"node_count": 1001}, "above this cloud's limit"),
    ],
)
def test_bad_group(fields, expected):
    with pytest.raises(InvalidInput) as refusal:
        plan().with_group(**fields)
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("default_labels", ["no_such_label=1"]),
        ("default_labels", ["max_pods=lots"]),
        ("label_limits", ["max_pods=20"]),
        ("label_limits", ["kube_tag=1..2"]),
        ("autoscaler_tags", {"latest": "v1"}),
        ("autoscaler_tolerations", ["a:Never"]),
        ("management_egress_cidrs", ["everywhere"]),
        ("management_egress_cidrs", ["0.0.0.0/0"]),
        ("autoscaler_image", "mirror.example/ca:v1.34.5"),
        ("autoscaler_image", "https://mirror.example/ca"),
        ("autoscaler_requests", {"memory": "2Gi"}),
        ("autoscaler_requests", {"ram": "1Gi"}),
        ("autoscaler_limits", {"memory": "512m"}),
        ("autoscaler_limits", {"memory": "1GB"}),
        ("autoscaler_node_selector", {"a b": "c"}),
        ("autoscaler_priority_class", "High Priority"),
        ("autoscaler_chart_version", "latest"),
    ],
)
def test_a_bad_option_is_named_to_the_operator_alone(option, value):
    with pytest.raises(Misconfigured) as refusal:
        plan(ON | ALLOW, settings=dataclasses.replace(PERMISSIVE, **{option: value})).objects()
    assert option in refusal.value.operator_text
    assert option not in refusal.value.tenant_text


def test_the_operator_sets_the_range_of_a_label():
    settings = Settings(label_limits=["autoscaler_scan_interval = 1m..5m"])
    assert plan({"autoscaler_scan_interval": "2m"}, settings=settings)
    with pytest.raises(InvalidInput, match="from 1m to 5m"):
        plan({"autoscaler_scan_interval": "30s"}, settings=settings)


def test_every_cause_is_given_at_once_and_only_once():
    labels = {
        "auto_scaling_enabled": "ture",
        "max_pods": "lots",
        "kube_tag": "latest",
        "availability_zone": "mars",
        "octavia_provider": "amphorra",
        "service_cluster_ip_range": "10.100.0.0/20",
        "oidc_issuer_url": "http://plain.example",
        "oidc_client_id": "k8s",
    }
    tiny = cloud(flavor=Flavor("f", "tiny", 1, 512, 1))
    with pytest.raises(InvalidInput) as refusal:
        plan(labels, template={"tls_disabled": True}, catalog=tiny)
    named = [*labels.keys() - {"oidc_client_id"}, "tls_disabled", "master_flavor_id"]
    causes = refusal.value.causes
    assert [sum(name in cause for cause in causes) for name in named] == [1] * len(causes), causes


def test_so_is_every_cause_of_a_group():
    bad = {"labels": {"gpu_count": "x", "availability_zone": "mars"}, "node_labels": {"a b": "c"}}
    with pytest.raises(InvalidInput) as refusal:
        plan().with_group(node_count=1001, **bad)
    assert len(refusal.value.causes) == 4


def test_a_flood_of_causes_is_cut_short():
    with pytest.raises(InvalidInput, match=r"10 more causes follow once these are mended\.$"):
        plan({"admission_control_list": " ".join("X" * n for n in range(1, 21))})
