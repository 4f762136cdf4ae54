"""Who gets a site's proxy, prefix, mirrors and CA bundle. A new add-on needs a row here."""

import base64
import dataclasses
import functools
import json
import os
import subprocess
import tomllib

import pytest

from magnum_capi.addons.table import BUILT_IN, SWITCHES
from magnum_capi.manifests import credential, spares
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec.addons import NETWORK_DRIVERS
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.model import Baseline
from magnum_capi.spec.upgrade import resolve_upgrade
from tests.support.helm import release_of
from tests.support.planning import CATALOG, PERMISSIVE, node_files, plan

PROXY, PREFIX, MIRROR, CA = "proxy.test:3128", "prefix.test/k8s", "mirror.test", "Q0FDQQ"
BUNDLE = f"-----BEGIN CERTIFICATE-----\n{CA}\n-----END CERTIFICATE-----\n"
CREDENTIAL = Credential("id", "user", "s3cret", "https://keystone.test/v3", "RegionOne", BUNDLE)

CONSUMERS = {
    # The bundle is for OpenStack's APIs, and would not fit into user data.
    "control plane's containerd": {PROXY, PREFIX, MIRROR},
    "worker's containerd": {PROXY, PREFIX, MIRROR},
    "kubeadm's images": {PREFIX},
    "API server": {PROXY},
    # These call only the cluster's API, which a proxy may not reach.
    "kubelets": set(),
    "controller manager": set(),
    "spare pods": {PREFIX},
    # These run on the management cluster.
    "CAPO": {CA},
    "autoscaler": set(),
    "calico": {PREFIX},
    "cilium": {PREFIX},
    "flannel": {PREFIX},
    "cloud-controller": {PROXY, PREFIX, CA},
    "cinder-csi": {PROXY, PREFIX, CA},
    "keystone-auth": {PROXY, PREFIX, CA},
    # The plug-in takes the bundle from the storage classes' Secret.
    "manila-csi": {PROXY, PREFIX},
    "manila-classes": {CA},
    "manila-nfs": {PREFIX},
    "manila-cephfs": {PREFIX},
    "metrics-server": {PREFIX},
    "gpu-operator": {PROXY, PREFIX},
    "traefik": {PROXY, PREFIX},
    "monitoring": {PROXY, PREFIX},
}


@functools.cache
def site(driver="calico"):
    labels = {switch.label: switch.word or "true" for switch in SWITCHES}
    labels |= {"container_infra_prefix": f"{PREFIX}/", "auto_scaling_enabled": "true"}
    labels |= {
        "max_node_count": "3",
        "spare_nodes": "1",
        "manila_csi_cephfs_share_types": "default",
    }
    template = {"network_driver": driver, "http_proxy": PROXY, "https_proxy": f"http://{PROXY}"}
    settings = dataclasses.replace(PERMISSIVE, registry_mirrors=[f"docker.io=https://{MIRROR}"])
    return plan(labels, template=template, settings=settings)


def control_plane(cluster, group):
    return group_manifests.scalable(Renderer(cluster), group, 1)["spec"]["kubeadmConfigSpec"]


def bootstraps(planned):
    worker = planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"]
    return control_plane(planned.record.cluster, planned.record.control_plane), worker


def given_to(consumer):
    planned = site(consumer if consumer in NETWORK_DRIVERS else "calico")
    if consumer in BUILT_IN:
        return dataclasses.asdict(release_of(planned, consumer, CREDENTIAL))
    plane, worker = bootstraps(planned)
    kubeadm = plane["clusterConfiguration"]
    secret = credential.secret(Renderer(planned.record.cluster), CREDENTIAL)["data"]
    return {
        "control plane's containerd": [node_files(plane), plane["preKubeadmCommands"]],
        "worker's containerd": [node_files(worker), worker["preKubeadmCommands"]],
        "kubeadm's images": kubeadm["imageRepository"],
        "API server": kubeadm["apiServer"],
        "kubelets": [each["joinConfiguration"] for each in (plane, worker)],
        "controller manager": kubeadm["controllerManager"],
        "spare pods": spares.objects(Renderer(planned.record.cluster), planned.record, {}),
        "CAPO": base64.b64decode(secret[credential.CA_KEY]).decode(),
        "autoscaler": named(planned.objects("HelmRelease"))["cluster-autoscaler"],
    }[consumer]


def named(objects):
    return {obj["metadata"]["name"]: obj for obj in objects}


def variables(entries):
    return {each["name"]: each["value"] for each in entries}


@pytest.mark.parametrize("consumer", {**CONSUMERS, **BUILT_IN})
def test_each_consumer_gets_what_it_needs_and_no_more(consumer):
    text = json.dumps(given_to(consumer))
    assert {each for each in (PROXY, PREFIX, MIRROR, CA) if each in text} == CONSUMERS[consumer]


def test_the_api_server_reaches_nodes_pods_and_services_without_the_proxy():
    found, network = variables(given_to("API server")["extraEnvs"]), site().record.cluster.network
    assert found["HTTPS_PROXY"] == f"http://{PROXY}"
    inside = {"127.0.0.1", ".svc", network.node_cidr, network.pod_cidr, network.service_cidr}
    assert inside <= set(found["NO_PROXY"].split(","))


def test_nvidias_driver_gets_the_proxy_as_apt_reads_it():
    found = variables(given_to("gpu-operator")["inline"]["driver"]["env"])
    assert found["http_proxy"] == found["https_proxy"] == found["HTTP_PROXY"] == f"http://{PROXY}"
    assert found["no_proxy"] == found["NO_PROXY"]


def test_grafana_reaches_its_data_sources_without_the_proxy():
    assert given_to("monitoring")["inline"]["grafana"]["env"].keys() == {"HTTPS_PROXY", "NO_PROXY"}


V1 = 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\n sandbox_image = "{}"\nsandbox_mode = 1'
V2 = "version = 3\n[plugins.'io.containerd.cri.v1.images'.pinned_images]\n  sandbox = '{}'\n"


@pytest.mark.parametrize("whole", [V1, V2], ids=["containerd 1", "containerd 2"])
@pytest.mark.parametrize("state", ["names one", "names none", "missing"])
def test_containerd_takes_kubeadms_pause_image_from_the_prefix(tmp_path, whole, state):
    """With stand-ins for kubeadm and containerd."""
    _, worker = bootstraps(site())
    commands = [each.removesuffix(" || exit 1") for each in worker["preKubeadmCommands"]]
    [command] = [each for each in commands if "pause-image" in each]
    assert commands.index(command) < commands.index("systemctl start containerd")
    script, repository, _ = command.split()
    config, upstream = tmp_path / "etc/config.toml", whole.format("registry.k8s.io/pause:3.8")
    (tmp_path / "dump").write_text(upstream if state != "names one" else "not asked for")
    programs = {
        "kubeadm": '[ "$1" = version ] && echo v1.34.3 || printf "$5/%s\\n" etcd:3 pause:3.10.1',
        "containerd": f"cat {tmp_path}/dump",
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    if state != "missing":
        config.parent.mkdir()
        config.write_text(upstream if state == "names one" else '# sandbox_image = "old"\n')
    subprocess.run(
        ["sh", "-c", node_files(worker)[script], script, repository, config],
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        check=True,
    )
    wanted = whole.format(f"{PREFIX}/pause:3.10.1")
    assert tomllib.loads(config.read_text()) == tomllib.loads(wanted)


def upgraded(planned, minor=34, **fields):
    """The cluster and its control plane's kubeadm settings."""
    new = dataclasses.replace(planned.template, uuid="new", **fields)
    catalog = dataclasses.replace(CATALOG, kube_version=f"v1.{minor}.3")
    new = dataclasses.replace(new, image_id=f"image-{minor}") if minor != 34 else new
    rows = list(planned.rows.values())
    after = resolve_upgrade(
        planned.record, planned.row, rows, planned.template, new, catalog, planned.settings
    )
    return after.cluster, control_plane(after.cluster, after.groups[0][0])


def with_baseline(planned, baseline):
    host = dataclasses.replace(planned.record.cluster.host, control_plane_baseline=baseline)
    cluster = dataclasses.replace(planned.record.cluster, host=host)
    return dataclasses.replace(planned, record=dataclasses.replace(planned.record, cluster=cluster))


def test_an_upgrade_that_drops_the_prefix_names_upstreams_repository():
    labels = {"container_infra_prefix": PREFIX}
    planned = plan(labels, template={"labels": labels})
    _, plane = upgraded(planned, labels={"container_infra_prefix": ""})
    assert plane["clusterConfiguration"]["imageRepository"] == "registry.k8s.io"
    assert "imageRepository" not in upgraded(plan())[1]["clusterConfiguration"]


@pytest.mark.parametrize(
    ("minor", "dns"), [(34, {"imageTag": "v1.12.1"}), (35, {"imageTag": "v1.13.1"})]
)
def test_an_upgrade_brings_coredns_to_its_minors_version(minor, dns):
    _, plane = upgraded(with_baseline(plan(), Baseline()), minor)
    assert plane["clusterConfiguration"]["dns"] == dns


def test_coredns_is_left_to_a_kubeadm_that_the_driver_does_not_know():
    planned = plan(catalog=dataclasses.replace(CATALOG, kube_version="v1.30.6"))
    assert "dns" not in bootstraps(planned)[0]["clusterConfiguration"]


def test_a_control_plane_that_cannot_be_replaced_stays_as_an_earlier_driver_made_it():
    labels = {"container_infra_prefix": PREFIX}
    settings = dataclasses.replace(PERMISSIVE, always_load_balance_api=False)
    planned = plan(labels, template={"https_proxy": PROXY}, settings=settings)
    planned = with_baseline(planned, Baseline(block_metadata=True))
    before, _ = bootstraps(planned)
    assert not any(word in str(before) for word in ("extraEnvs", "imageTag", "pause-image"))
    assert before["clusterConfiguration"]["imageRepository"] == PREFIX
    cluster, after = upgraded(planned)
    assert after == before
    assert "The API server goes on without the proxy" in " ".join(n.text for n in cluster.notices)
