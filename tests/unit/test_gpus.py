"""Which flavors have GPUs, and which nodes the autoscaler expects them on."""

import dataclasses
import json

import pytest

from magnum_capi.spec import annotations
from magnum_capi.spec.catalog import Flavor, Image
from tests.support.planning import CATALOG, PERMISSIVE, plan

ON = {"auto_scaling_enabled": "true", "max_node_count": "3", "gpu_operator_enabled": "true"}
ALIAS, NVIDIA, AMD = "pci_passthrough:alias", "nvidia.com/gpu", "amd.com/gpu"


def planned(specs, labels=None, distro="ubuntu-magnum-capi", settings=PERMISSIVE):
    """With a last group whose flavor has these extra specs. Another flavor's name is its alias."""

    class Cloud(type(CATALOG)):
        def image(self, reference, source):
            return Image("id", "image", "v1.34.3", distro=distro)

        def flavor(self, reference, source):
            own = {"own": specs, "m1.medium": {}}.get(reference, {ALIAS: reference})
            return Flavor(reference, reference, 8, 8192, 50, own)

    cluster = plan(ON, catalog=Cloud(), settings=settings)
    return cluster.with_group(flavor_id="own", labels=ON | (labels or {}), max_node_count=3)


def shapes(cluster):
    """For each placement: its count of GPUs, their resource, and whether its nodes are marked."""
    found = []
    kinds = ("MachineDeployment", "KubeadmConfigTemplate")
    for deployment, bootstrap in zip(*(cluster.objects(kind)[1:] for kind in kinds), strict=True):
        marks = deployment["metadata"]["annotations"]
        [marked] = {"cluster-api/accelerator=nvidia" in json.dumps(o) for o in (marks, bootstrap)}
        hints = (marks.get(f"{annotations.CAPACITY_PREFIX}gpu-{key}") for key in ("count", "type"))
        found.append((*hints, marked))
    return found


def said(cluster):
    return " ".join(cluster.record.groups[-1].notices)


NONE = (None, None, False)


@pytest.mark.parametrize(
    ("specs", "shape", "asks"),
    [
        ({ALIAS: "a100:2"}, ("2", NVIDIA, True), False),
        ({ALIAS: "T4:1, mlx-nic:2"}, ("1", NVIDIA, True), False),
        ({ALIAS: "H100_SXM"}, ("1", NVIDIA, True), False),
        ({ALIAS: "rtx4090:1,rtx4090-audio:1"}, ("1", NVIDIA, True), False),
        ({ALIAS: "l40s-sriov:1"}, ("1", NVIDIA, True), False),
        ({ALIAS: "mi300x:8"}, ("8", AMD, False), False),
        ({ALIAS: "nvme:1"}, NONE, False),
        ({ALIAS: "nvidia-connectx7:1"}, NONE, False),
        ({ALIAS: "QuickAssist:1"}, NONE, True),
        ({ALIAS: "a1:2"}, NONE, True),
        ({ALIAS: "qat4:1"}, NONE, True),
        ({"resources:VGPU": "1"}, ("1", NVIDIA, True), False),
        ({"resources:CUSTOM_NVIDIA_700": "1"}, ("1", NVIDIA, True), False),
        (
            {"resources_a-1:CUSTOM_VGPU_A100": "2", "resources:VGPU": "0"},
            ("2", NVIDIA, True),
            False,
        ),
        ({"resources:CUSTOM_RADEON_PRO": "1"}, ("1", AMD, False), False),
        ({"resources:CUSTOM_PCI_10DE_20B5": "1"}, NONE, True),
        ({"resources:CUSTOM_NVME": "1"}, NONE, False),
    ],
)
def test_a_device_is_a_gpu_only_if_its_name_tells(specs, shape, asks):
    cluster = planned(specs)
    assert (shapes(cluster), "set label gpu_count" in said(cluster)) == ([shape], asks)


@pytest.mark.parametrize(("count", "shape"), [("1", ("1", NVIDIA, True)), ("0", NONE)])
def test_the_label_says_what_an_unknown_device_is(count, shape):
    cluster = planned({ALIAS: "card:1"}, {"gpu_count": count})
    assert (shapes(cluster), said(cluster)) == ([shape], "")


@pytest.mark.parametrize("resource", ["nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared", AMD])
def test_nodes_that_offer_another_resource_are_not_marked(resource):
    assert shapes(planned({ALIAS: "a100"}, {"gpu_type": resource})) == [("1", resource, False)]


def test_a_fallback_flavor_is_marked_only_if_it_has_such_gpus_too():
    cluster = planned({ALIAS: "a100:2"}, {"fallback_flavors": "t4 m1.medium mi210 card"})
    assert shapes(cluster) == [
        ("2", NVIDIA, True),
        ("1", NVIDIA, True),
        NONE,
        ("1", AMD, False),
        NONE,
    ]
    assert "asks for card" in said(cluster)
    assert f"flavor m1.medium, mi210, card will have no {NVIDIA}" in said(cluster)
    for labels in ({"fallback_flavors": "t4"}, {"fallback_flavors": "card", "gpu_count": "1"}):
        assert "will have no" not in said(planned({ALIAS: "a100:2"}, labels))


def test_without_the_operator_nodes_are_not_marked_and_the_tenant_is_told():
    cluster = plan({"auto_scaling_enabled": "true"})
    cluster = cluster.with_group(labels={"gpu_count": "1"}, max_node_count=2)
    assert shapes(cluster) == [("1", NVIDIA, False)]
    assert "gpu_operator_enabled=true" in said(cluster)


@pytest.mark.parametrize("own_driver", [False, True])
def test_on_debian_gpus_are_expected_only_with_the_operators_own_driver(tmp_path, own_driver):
    file = tmp_path / "addons.yaml"
    file.write_text("gpu-operator: {values: {driver: {enabled: false}}}")
    settings = dataclasses.replace(PERMISSIVE, addons_file=str(file) if own_driver else None)
    cluster = planned({ALIAS: "a100"}, distro="debian-magnum-capi", settings=settings)
    assert shapes(cluster) == [("1", NVIDIA, own_driver)]
    assert ("cannot build on Debian" in said(cluster)) is not own_driver
