"""Each declared add-on against its real chart, in every version. A new declaration joins in."""

import base64
import dataclasses
import functools
import re
from collections import Counter

import pytest

from magnum_capi.addons import network
from magnum_capi.addons.declaration import MINORS, mirror_path
from magnum_capi.addons.table import BUILT_IN, SWITCHES
from magnum_capi.kinds import Kind
from magnum_capi.spec.addons import NETWORK_DRIVERS
from magnum_capi.spec.catalog import Credential
from tests.support.api_server import api_server
from tests.support.helm import release_of
from tests.support.label_effects import EVERY_TEMPLATE_FIELD
from tests.support.planning import CATALOG, PERMISSIVE, leaves, plan

MIRROR = "mirror.test:5000/k8s"
PEM = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
PLAIN = Credential("id-1", "user-1", "s3cret", "https://keystone.test/v3", "RegionOne")
WITH_CA = dataclasses.replace(PLAIN, id="id-2", secret="an0ther", ca_bundle=PEM)
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")
INSTALLATION = Kind("operator.tigera.io/v1", "Installation")
SECRET = Kind("v1", "Secret")
# The GPU operator starts these only for virtual machines.
FOR_SANDBOXES = (
    "vfioManager",
    "vgpuDeviceManager",
    "sandboxDevicePlugin",
    "kataSandboxDevicePlugin",
)
CALLERS = {
    "cloud-controller": {"openstack-cloud-controller-manager"},
    "cinder-csi": {"cinder-csi-plugin"},
    "keystone-auth": {"webhook"},
    "manila-csi": {"nfs-nodeplugin", "cephfs-nodeplugin"},
    "traefik": {"traefik"},
    "monitoring": {"alertmanager", "grafana", "prometheus"},
}


@functools.cache
def planned(driver, minor, everything):
    labels = {switch.label: switch.word or "true" for switch in SWITCHES}
    labels |= {"manila_csi_cephfs_share_types": "default"}
    template = {"network_driver": driver}
    if everything:
        labels |= {"container_infra_prefix": MIRROR, "manila_csi_share_network_id": "shares"}
        labels |= {"octavia_provider": "ovn", "csi_cinder_availability_zone": "az1"}
        template |= EVERY_TEMPLATE_FIELD
    catalog = dataclasses.replace(CATALOG, kube_version=f"v1.{minor}.0")
    return plan(labels, template=template, settings=PERMISSIVE, catalog=catalog)


def release(name, minor, everything=True):
    """With everything: a mirror, a proxy, a CA bundle and another credential."""
    cluster = planned(name if name in NETWORK_DRIVERS else "calico", minor, everything)
    return release_of(cluster, name, WITH_CA if everything else PLAIN)


def steps(name):
    """The first minor of each version."""
    declared, found = BUILT_IN[name], {}
    for minor, version in declared.versions.items():
        found.setdefault((version, *declared.images_of(version, minor)), minor)
    return list(found.values())


each_version = pytest.mark.parametrize(
    ("name", "minor"), [(name, minor) for name in BUILT_IN for minor in steps(name)]
)


@pytest.fixture(scope="module")
def rendered(helm):
    return functools.cache(lambda *which: helm.template(release(*which)))


def pods(objects):
    """Each workload with its pods' annotations and spec."""
    for obj in objects:
        spec = obj.get("spec") or {}
        if obj["kind"] in ("Prometheus", "Alertmanager"):
            made = {"volumes": [{"emptyDir": {}}], "containers": [{"image": spec["image"]}]}
            yield obj, spec["podMetadata"]["annotations"], spec | made
        elif "template" in spec and spec.get("replicas") != "0":
            marks = spec["template"].get("metadata", {}).get("annotations") or {}
            yield obj, marks, spec["template"]["spec"]


def images(objects):
    found = set()
    for _, _, pod in pods(objects):
        for container in [*(pod.get("initContainers") or ()), *pod["containers"]]:
            found.add(container["image"].partition("@")[0])
            flag = "--prometheus-config-reloader="
            found |= {a.removeprefix(flag) for a in container.get("args", ()) if flag in a}
    for policy in (obj["spec"] for obj in objects if obj["kind"] == "ClusterPolicy"):
        parts = [part for key, part in policy.items() if key not in FOR_SANDBOXES]
        for part in (*parts, policy["driver"]["manager"]):
            if "image" in part and part.get("enabled") != "false":
                system = "-ubuntu24.04" * (part["image"] == "driver")
                found.add(f"{part['repository']}/{part['image']}:{part['version']}{system}")
    return found


def undeclared(values, defaults, path=()):
    for key, value in values.items():
        if key not in defaults:
            yield (*path, key)
        elif isinstance(value, dict) and isinstance(defaults[key], dict) and defaults[key]:
            yield from undeclared(value, defaults[key], (*path, key))


def without(values, path):
    first, *rest = path
    others = {key: value for key, value in values.items() if key != first}
    return others | ({first: without(values[first], rest)} if rest else {})


def unknown_keys(helm, wanted):
    """Those that the chart has no default for, and whose absence changes nothing."""
    paths = list(undeclared(wanted.inline, helm.defaults(wanted)))
    if not paths:
        return []
    # Some charts make up passwords and keys.
    stable = Counter(leaves(helm.template(wanted))) & Counter(leaves(helm.template(wanted)))

    def matters(path):
        less = helm.template(dataclasses.replace(wanted, inline=without(wanted.inline, path)))
        return stable - Counter(leaves(less))

    return [".".join(path) for path in paths if not matters(path)]


@each_version
def test_the_chart_knows_every_key(helm, name, minor):
    assert unknown_keys(helm, release(name, minor)) == []


def test_a_misspelt_key_is_found(helm):
    wanted = release("metrics-server", MINORS[0])
    slips = {"podAnotations": {"a": "b"}, "image": {"repo": "x"}}
    found = unknown_keys(helm, dataclasses.replace(wanted, inline=wanted.inline | slips))
    assert sorted(found) == ["image.repo", "podAnotations"]


@each_version
def test_the_declared_images_are_the_charts_and_follow_the_mirror(rendered, name, minor):
    declared = BUILT_IN[name].images_of(BUILT_IN[name].versions[minor], minor)
    # Calico's operator holds these names in its code.
    expected = {image for image in declared if not image.startswith("quay.io/calico/")}
    assert images(rendered(name, minor, False)) == expected
    assert images(rendered(name, minor, True)) == {f"{MIRROR}/{mirror_path(i)}" for i in expected}


@each_version
def test_no_pod_keeps_a_worker_alive_or_holds_up_a_drain(rendered, name, minor):
    for obj, marks, pod in pods(rendered(name, minor, True)):
        if obj["kind"] in ("DaemonSet", "Job"):
            continue
        tolerated = {each.get("key") for each in pod["tolerations"]}
        assert CONTROL_PLANE in tolerated
        assert not tolerated & {None, "node.kubernetes.io/unschedulable"}
        local = any({"emptyDir", "hostPath"} & each.keys() for each in pod.get("volumes") or ())
        if local or BUILT_IN[name].namespace == "kube-system":
            assert marks.get(SAFE) == "true" or CONTROL_PLANE in pod.get("nodeSelector", {})


@each_version
def test_flux_does_not_empty_an_aggregated_role_again_and_again(rendered, name, minor):
    patterns = [each.target["name"] for each in BUILT_IN[name].rewritten if each.path == "/rules"]
    for role in (obj for obj in rendered(name, minor, True) if obj["kind"] == "ClusterRole"):
        ignored = any(re.fullmatch(each, role["metadata"]["name"]) for each in patterns)
        assert ignored == ({"aggregationRule", "rules"} <= role.keys())


@pytest.mark.parametrize("minor", MINORS)
@pytest.mark.parametrize("name", ["cloud-controller", "cinder-csi", "manila-csi"])
def test_what_reads_the_metadata_service_is_on_the_hosts_network(rendered, name, minor):
    [pod] = [p for obj, _, p in pods(rendered(name, minor, True)) if obj["kind"] == "DaemonSet"]
    assert pod["hostNetwork"] == "true"


@pytest.mark.parametrize("minor", MINORS)
def test_both_of_cinders_plug_ins_find_both_configs(rendered, minor):
    found = [
        c for _, _, pod in pods(rendered("cinder-csi", minor, True)) for c in pod["containers"]
    ]
    controller, node = (each for each in found if each["name"] == "cinder-csi-plugin")
    for plugin in (controller, node):
        assert {"name": "CLOUD_CONFIG", "value": "/etc/config/cloud.conf"} in plugin["env"]
        assert "--cloud-config=/etc/config/block-storage.conf" in plugin["args"]
        assert "/etc/config" in [each["mountPath"] for each in plugin["volumeMounts"]]


@pytest.mark.parametrize("minor", steps("cinder-csi"))
@pytest.mark.parametrize(("one_zone", "topology"), [(False, "true"), (True, "false")])
def test_a_volume_of_cinders_one_zone_gets_no_node_affinity(rendered, minor, one_zone, topology):
    found = pods(rendered("cinder-csi", minor, one_zone))
    [own] = [c for _, _, pod in found for c in pod["containers"] if c["name"] == "csi-provisioner"]
    assert f"--feature-gates=Topology={topology}" in own["args"]


@pytest.mark.parametrize("minor", steps("manila-csi"))
def test_each_of_manilas_classes_has_a_plug_in_that_finds_its_mounter(rendered, minor):
    def folders(name):
        [pod] = [p for obj, _, p in pods(rendered(name, minor, True)) if obj["kind"] == "DaemonSet"]
        return {v["name"]: v["hostPath"]["path"] for v in pod["volumes"] if "hostPath" in v}

    classes, plugins = (rendered(name, minor, True) for name in ("manila-classes", "manila-csi"))
    drivers = {obj["metadata"]["name"] for obj in plugins if obj["kind"] == "CSIDriver"}
    assert {obj["provisioner"] for obj in classes if obj["kind"] == "StorageClass"} == drivers
    for protocol in ("nfs", "cephfs"):
        socket = folders(f"manila-{protocol}")["socket-dir"]
        assert folders("manila-csi")[f"{protocol}-fwd-plugin-dir"] == socket


@each_version
def test_each_container_that_calls_outside_has_the_proxy(rendered, name, minor):
    found = {
        container["name"]
        for obj in rendered(name, minor, True)
        for pod in [
            (obj.get("spec") or {}).get("template", {}).get("spec") or obj.get("spec") or {}
        ]
        for container in pod.get("containers", ())
        if "HTTPS_PROXY" in [each["name"] for each in container.get("env") or ()]
    }
    assert found == CALLERS.get(name, set())


def test_nvidias_driver_has_the_proxy(rendered):
    objects = rendered("gpu-operator", MINORS[0], True)
    [driver] = [obj["spec"]["driver"] for obj in objects if obj["kind"] == "ClusterPolicy"]
    assert {"name": "http_proxy", "value": EVERY_TEMPLATE_FIELD["http_proxy"]} in driver["env"]


def test_manilas_secret_follows_the_credential(rendered):
    def secret(everything):
        objects = rendered("manila-classes", MINORS[0], everything)
        [data] = [obj["data"] for obj in objects if obj["kind"] == "Secret"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    assert secret(False) == {
        "os-authURL": PLAIN.auth_url,
        "os-region": "RegionOne",
        "os-applicationCredentialID": "id-1",
        "os-applicationCredentialSecret": "s3cret",
    }
    changed = secret(True).items() - secret(False).items()
    assert {value for _, value in changed} == {"id-2", "an0ther", PEM}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("workload")) as started:
        yield started


@pytest.mark.parametrize("name", BUILT_IN)
def test_it_installs_upgrades_through_its_versions_and_leaves_its_crds(helm, cluster, name):
    client, kubeconfig = cluster.client(), cluster.admin_kubeconfig
    first, *later = steps(name)
    helm.install(release(name, first, everything=False), kubeconfig)
    for minor in (first, *later):
        if name == network.CALICO.name and (crds := release(network.CALICO_CRDS, minor)):
            # As Flux does, it takes over what the older chart brought.
            helm.install(crds, kubeconfig, "--take-ownership")
        helm.install(last := release(name, minor), kubeconfig)
    history = client.list(SECRET, last.namespace, f"owner=helm,name={name}")
    assert len(history) == len(later) + 2

    def definitions():
        return {each["metadata"]["name"] for each in client.list(CRD)}

    before = definitions()
    helm.uninstall(last, kubeconfig)
    assert definitions() == before


def test_calicos_schema_keeps_typhas_tolerations(helm, cluster):
    wanted = release("calico", MINORS[0])
    helm.install(wanted, cluster.admin_kubeconfig)
    stored = cluster.client().get(INSTALLATION, None, "default")["spec"]["typhaDeployment"]
    assert stored == wanted.inline["installation"]["typhaDeployment"]
    helm.uninstall(wanted, cluster.admin_kubeconfig)


def test_grafanas_password_is_made_up_once(helm, cluster):
    def password():
        helm.install(wanted, cluster.admin_kubeconfig)
        secret = cluster.client().get(SECRET, wanted.namespace, "monitoring-grafana")
        return base64.b64decode(secret["data"]["admin-password"]).decode()

    wanted = release("monitoring", MINORS[-1])
    first = password()
    assert (len(first) >= 32, password()) == (True, first)
    helm.uninstall(wanted, cluster.admin_kubeconfig)
    assert password() != first
