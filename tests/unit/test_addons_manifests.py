"""The add-ons' HelmReleases and the cloud Secret."""

import base64
import dataclasses
import json
import re

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from magnum_capi.errors import DriverError
from magnum_capi.manifests.addons import releases, storage_class_name
from magnum_capi.manifests.credential import from_secret, secret
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import addons, annotations, names
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.model import HostSpec, ServiceLoadBalancerSpec
from tests.support.addons import NETWORK, STORAGE, UUID, cluster, values

PEM = "-----BEGIN CERTIFICATE-----\nQUJD\nREVG\n-----END CERTIFICATE-----\n"
CREDENTIAL = Credential("id-1", "user-1", "s3cret", "https://keystone.test/v3", "RegionOne", PEM)
MIRROR = "mirror.test:5000/k8s"
HOSTILE = '"\n---\nkind: {{ .Release }} <no value> \\ ; # $(A) \x85\u2028\U0001f600'
FEW = settings(max_examples=40, deadline=None)


def files(credential=CREDENTIAL, spec=None):
    data = secret(Renderer(spec or cluster()), credential)["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def classes(**changes):
    spec = cluster(storage=dataclasses.replace(STORAGE, **changes))
    text = values(spec)["cinder-csi"]["storageClass"]["custom"]
    # Helm deletes this text, and splits documents by line before it parses them.
    documents = re.split(r"(?m)^---\n", text.replace("<no value>", ""))
    return [yaml.safe_load(document) for document in documents[1:]]


def defaults(found):
    key = "storageclass.kubernetes.io/is-default-class"
    return [each for each in found if each["metadata"]["annotations"].get(key) == "true"]


def leaves(data, key=None):
    if isinstance(data, dict | list):
        for name, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from leaves(item, name)
    else:
        yield key, data


def global_options(cloud_conf):
    """Reads cloud.conf by gcfg's rules for quoted values."""
    header, *lines = cloud_conf.removesuffix("\n").split("\n")
    assert header == "[Global]"
    pairs = [re.fullmatch(r'([a-z-]+) = "((?:[^"\\]|\\[nt"\\])*)"', line) for line in lines]
    escapes = {"n": "\n", "t": "\t", '"': '"', "\\": "\\"}
    return {pair[1]: re.sub(r"\\(.)", lambda match: escapes[match[1]], pair[2]) for pair in pairs}


@pytest.mark.parametrize("driver", addons.NETWORK_DRIVERS)
def test_releases_install_into_the_workload_and_wait_for_nothing(driver):
    spec = cluster(driver, minor=36)
    for addon, release in zip(spec.addons, releases(Renderer(spec), "id-1"), strict=True):
        body = release["spec"]
        assert release["metadata"]["labels"][names.COMPONENT_LABEL] == "addon"
        assert body["chart"]["spec"]["version"] == addon.version
        assert body["chart"]["spec"]["interval"] == "24h"
        assert body["kubeConfig"]["secretRef"]["name"] == spec.names.kubeconfig
        assert body["targetNamespace"] == body["storageNamespace"] == addon.namespace
        assert body["install"]["strategy"]["name"] == "RetryOnFailure"
        assert "dependsOn" not in body
        assert None not in [value for _, value in leaves(body)]


@pytest.mark.parametrize(
    ("driver", "tunnel"),
    [("calico", "encapsulation"), ("cilium", "tunnelProtocol"), ("flannel", "backend")],
)
def test_each_cni_tunnels_the_pod_range(driver, tunnel):
    found = list(leaves(values(cluster(driver))[driver]))
    assert dict(found)[tunnel].lower() == "vxlan"
    assert NETWORK.pod_cidr in [value for _, value in found]


def test_one_node_is_enough():
    found = values(cluster("cilium"))
    assert found["cilium"]["operator"]["replicas"] == 1
    assert found["cloud-controller"]["tolerations"] == [{"operator": "Exists"}]
    assert found["cloud-controller"]["dnsPolicy"] == "Default"
    assert found["cinder-csi"]["csi"]["plugin"]["controllerPlugin"]["tolerations"] == [
        {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}
    ]


def test_calico_starts_on_a_new_node_and_leaves_a_cordoned_one():
    found = values(cluster())["calico"]
    for tolerations in (found["tolerations"], found["installation"]["controlPlaneTolerations"]):
        assert {each["key"].rpartition("/")[2] for each in tolerations} == {
            *("control-plane", "not-ready", "network-unavailable", "uninitialized")
        }


def test_typha_runs_on_any_groups_nodes_and_leaves_a_dead_one():
    typha = values(cluster())["calico"]["installation"]["typhaDeployment"]
    *dead, rest = typha["spec"]["template"]["spec"]["tolerations"]
    assert rest == {"operator": "Exists"}
    assert {(each["key"], each["effect"], each["tolerationSeconds"]) for each in dead} == {
        (f"node.kubernetes.io/{state}", "NoExecute", 300) for state in ("not-ready", "unreachable")
    }


def test_the_autoscaler_may_evict_every_controller():
    found = values(cluster()) | values(cluster("cilium"))
    for marks in (
        found["calico"]["podAnnotations"],
        found["cilium"]["operator"]["podAnnotations"],
        found["cinder-csi"]["commonAnnotations"],
    ):
        assert marks["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "true"


def test_flux_repairs_every_add_on_but_leaves_calico_its_defaults():
    found = {r["metadata"]["name"]: r["spec"] for r in releases(Renderer(cluster()), "id-1")}
    drift = {name: spec["driftDetection"] for name, spec in found.items()}
    assert drift.pop("calico") == {
        "mode": "enabled",
        "ignore": [{"paths": ["/spec"], "target": {"group": "operator.tigera.io"}}],
    }
    assert list(drift.values()) == [{"mode": "enabled"}] * len(drift)


BALANCED = {
    "enabled": True,
    "floating-network-id": "public-id",
    "subnet-id": "subnet-id",
    "lb-method": "SOURCE_IP_PORT",
    "create-monitor": False,
}


@pytest.mark.parametrize(
    ("enabled", "provider", "expected"),
    [
        (False, None, {"enabled": False}),
        (True, None, BALANCED),
        (True, "amphorav2", {**BALANCED, "lb-provider": "amphorav2"}),
        (True, "ovn", {**BALANCED, "lb-provider": "ovn", "manage-security-groups": True}),
    ],
)
def test_service_load_balancers(enabled, provider, expected):
    spec = cluster(
        network=dataclasses.replace(NETWORK, subnet_id="subnet-id"),
        service_load_balancers=ServiceLoadBalancerSpec(enabled, provider, "SOURCE_IP_PORT", False),
    )
    found = values(spec)["cloud-controller"]
    assert found["cluster"]["name"] == UUID
    assert found["cloudConfig"]["loadBalancer"] == expected
    assert ("service" in found["enabledControllers"]) == enabled


@pytest.mark.parametrize(("driver", "count"), [("calico", 10), ("cilium", 11), ("flannel", 10)])
def test_a_mirror_serves_every_image(driver, count):
    def places(**changes):
        found = leaves(values(cluster(driver, **changes)))
        return [value for key, value in found if key in ("repository", "registry")]

    mirrored = places(host=HostSpec("ubuntu", image_registry=MIRROR))
    assert [place[: len(MIRROR)] for place in mirrored] == [MIRROR] * count
    assert places() == []


def test_a_class_per_type_with_one_default():
    found = classes(zone="az-1")
    assert {each["metadata"]["name"] for each in found} == {"cinder-hdd", "cinder-ssd"}
    (default,) = defaults(found)
    assert default["parameters"] == {
        "type": "ssd",
        "availability": "az-1",
        "csi.storage.k8s.io/fstype": "xfs",
    }
    assert (default["reclaimPolicy"], default["volumeBindingMode"]) == ("Retain", "Immediate")


@pytest.mark.parametrize("types", [(), ("hdd",)])
def test_without_a_default_type_cinder_picks(types):
    found = classes(volume_types=types, default_type=None)
    (default,) = defaults(found)
    assert (default["metadata"]["name"], len(found)) == ("cinder", len(types) + 1)
    assert "type" not in default["parameters"]


@pytest.mark.parametrize("mirror", [None, MIRROR])
@pytest.mark.parametrize(
    ("zone", "ignored", "topology"), [(None, "false", "true"), ("nova", "true", "false")]
)
def test_volumes_of_a_named_zone_attach_in_any(zone, ignored, topology, mirror):
    storage = dataclasses.replace(STORAGE, zone=zone)
    found = values(cluster(storage=storage, host=HostSpec("u", image_registry=mirror)))[
        "cinder-csi"
    ]
    assert f"ignore-volume-az = {ignored}\n" in found["secret"]["data"]["block-storage.conf"]
    assert found["csi"]["provisioner"]["topology"] == topology


@pytest.mark.parametrize("name", ["SSD", "!"])
def test_no_type_can_take_the_hashed_name_of_another(name):
    hashed = storage_class_name(name)
    assert storage_class_name(hashed.removeprefix("cinder-")) != hashed


@FEW
@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True), st.text(min_size=1))
@example([HOSTILE, "ssd", "SSD", "ssd\n", "a" * 56, "a" * 255], HOSTILE)
def test_any_volume_type_stays_text_in_a_class_of_its_own(types, zone):
    found = classes(volume_types=tuple(types), default_type=types[0], zone=zone)
    assert [each["parameters"]["type"] for each in found] == types
    assert {each["parameters"]["availability"] for each in found} == {zone}
    class_names = {each["metadata"]["name"] for each in found}
    assert len(class_names) == len(types)
    assert all(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in class_names)


@FEW
@given(st.text())
@example(HOSTILE)
def test_any_proxy_stays_text_in_the_pods_that_call_openstack(text):
    found = values(cluster(host=HostSpec("ubuntu", proxy_environment=(("NO_PROXY", text),))))
    for chart in (found["cloud-controller"], found["cinder-csi"]["csi"]["plugin"]):
        variable, _ = chart["extraEnv"]
        expanded = re.sub(r"\$(\$)|\$\(.*?\)", r"\1", variable["value"])
        assert (variable["name"], expanded) == ("NO_PROXY", text)


@FEW
@given(st.text(min_size=1), st.text(min_size=1))
@example(HOSTILE, "1e3")
def test_any_credential_stays_text_in_every_file(password, region):
    credential = dataclasses.replace(CREDENTIAL, secret=password, region=region)
    assert from_secret(secret(Renderer(cluster()), credential)) == credential
    found = files(credential)
    options = yaml.safe_load(found["cloud-controller-values.yaml"])["cloudConfig"]["global"]
    assert (options["application-credential-secret"], options["region"]) == (password, region)
    cinder = yaml.safe_load(found["cinder-csi-values.yaml"])["secret"]["data"]
    assert global_options(cinder["cloud.conf"]) == options


def test_the_credential_goes_by_reference_and_its_id_restarts_the_pods():
    found = {r["metadata"]["name"]: r["spec"] for r in releases(Renderer(cluster()), "id-2")}
    assert "valuesFrom" not in found["calico"]
    assert "id-2" not in json.dumps(found["calico"])
    for name in ("cloud-controller", "cinder-csi"):
        (reference,) = found[name]["valuesFrom"]
        assert (reference["kind"], reference["name"]) == ("Secret", names.CLOUD_SECRET)
        assert CREDENTIAL.secret in files()[reference["valuesKey"]]
        assert found[name]["values"]["commonAnnotations"][annotations.CREDENTIAL_ID] == "id-2"


def test_the_secret_is_what_capo_reads():
    metadata = secret(Renderer(cluster()), CREDENTIAL)["metadata"]
    assert metadata["annotations"] == {annotations.CREDENTIAL: "id-1/user-1"}
    assert files()["cacert"] == PEM
    assert yaml.safe_load(files()["clouds.yaml"])["clouds"][names.CLOUD_NAME] == {
        "auth_type": "v3applicationcredential",
        "auth": {
            "auth_url": "https://keystone.test/v3",
            "application_credential_id": "id-1",
            "application_credential_secret": "s3cret",
        },
        "region_name": "RegionOne",
        "interface": "public",
        "identity_api_version": "3",
    }


def test_no_region_and_no_ca_are_left_out():
    bare = dataclasses.replace(CREDENTIAL, region=None, ca_bundle=None)
    assert not re.search("cacert|cafile|region", json.dumps(files(bare)))
    assert from_secret(secret(Renderer(cluster()), bare)) == bare


def test_cloud_conf_gets_only_the_certificates_of_a_bundle():
    bundle = f"\ufeff# F\u0151\u200b\n{PEM}\n# Two\n{PEM}".replace("\n", "\r\n")
    found = files(dataclasses.replace(CREDENTIAL, ca_bundle=bundle))
    options = yaml.safe_load(found["cloud-controller-values.yaml"])["cloudConfig"]["global"]
    assert options["cafilecontents"] == PEM * 2


def test_an_upgrade_needs_no_new_secret():
    other = cluster("cilium", 36, storage=None, host=HostSpec("core", image_registry=MIRROR))
    assert files(spec=other) == files()


@pytest.mark.parametrize("clouds", [b"", b"clouds: {}", b"a: 's3cret", b"\xffs3cret"])
def test_a_damaged_secret_is_reported_without_its_content(clouds):
    obj = secret(Renderer(cluster()), CREDENTIAL)
    obj["data"]["clouds.yaml"] = base64.b64encode(clouds).decode()
    with pytest.raises(DriverError, match="damaged") as raised:
        from_secret(obj)
    assert "s3cret" not in raised.value.operator_text
