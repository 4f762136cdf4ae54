"""A flavor's GPUs, and what NVIDIA's operator means for a group that has some."""

import dataclasses
import json
import re
from collections.abc import Iterator

from magnum_capi.addons.optional import GPU_OPERATOR
from magnum_capi.spec import labels, names
from magnum_capi.spec.catalog import Flavor
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.model import NVIDIA_GPU, Addon, ClusterSpec, GroupSpec, NodeFlavor

# Nova gives each type of virtual GPU, MIG slices among them, a resource class of its own.
_RESOURCE = re.compile(r"resources[-\w]*:([VP]GPU|CUSTOM_\w+)")
# Those classes and PCI aliases are the operator's own words. These are the ones that tell.
_MODELS = "t4|l4|l20|l40s?|a(10g?|16|30|40|100|800|[2456]000)|[pv]100s?|p40|h20|g?[hb][1238]00|mig"
_AMD = re.compile(r"radeon|instinct|amd.*gpu|gpu.*amd|(?<![a-z0-9])mi[0-9]{2,3}(?![0-9])", re.I)
_GPU = re.compile(
    rf"gpu|nvidia|tesla|geforce|quadro|[rg]tx|(?<![a-z0-9])({_MODELS})(?![a-z0-9])|{_AMD.pattern}",
    re.I,
)
# A card's other functions, and its maker's network cards.
_BESIDE_A_GPU = re.compile(r"audio|usb|nvswitch|connectx|bluefield|(?<![a-z])nic", re.I)
_NO_GPU = re.compile(r"nic|nvme|ssd|eth|sr-?iov|mlx|mellanox|infiniband|fpga", re.I)


def described(flavor: Flavor) -> NodeFlavor:
    devices = [(name, count) for name, count in _devices(flavor) if not _BESIDE_A_GPU.search(name)]
    gpus = [(name, count) for name, count in devices if _GPU.search(name)]
    return NodeFlavor(
        *(flavor.id, flavor.name, flavor.vcpus, flavor.ram_mib, flavor.disk_gib),
        gpus=sum(count for _, count in gpus),
        other_devices=tuple(
            name for name, _ in devices if not (_GPU.search(name) or _NO_GPU.search(name))
        ),
        gpu_resource="amd.com/gpu" if any(_AMD.search(name) for name, _ in gpus) else NVIDIA_GPU,
    )


def _devices(flavor: Flavor) -> Iterator[tuple[str, int]]:
    specs = flavor.extra_specs
    asked = [(match[1], specs[key]) for key in specs if (match := _RESOURCE.fullmatch(key))]
    for request in specs.get("pci_passthrough:alias", "").split(","):
        alias, _, count = request.partition(":")
        asked.append((alias.strip(), count or "1"))
    for name, count in asked:
        if name and count.strip().isdecimal() and int(count):
            yield name, int(count)


def operator(cluster: ClusterSpec) -> Addon | None:
    return next((addon for addon in cluster.addons if addon.name == GPU_OPERATOR.name), None)


def labelled(group: GroupSpec, cluster: ClusterSpec) -> GroupSpec:
    """The autoscaler takes such a node for starting until it offers nvidia.com/gpu, and so adds no
    second one. A few that never do would make it stop all scaling."""
    if not group.scaling.gpus or group.scaling.gpu_resource != NVIDIA_GPU or _lack(group, cluster):
        return group
    found = tuple(sorted({names.ACCELERATOR_LABEL: "nvidia", **dict(group.node.labels)}.items()))
    return dataclasses.replace(group, node=dataclasses.replace(group.node, labels=found))


def notices(group: GroupSpec, cluster: ClusterSpec, given: Labels) -> list[str]:
    said, shapes = [], [part.scaling for part in group.parts]
    has_nvidia = any(each.gpus and each.gpu_resource.startswith("nvidia.com/") for each in shapes)
    if has_nvidia and (lack := _lack(group, cluster)):
        said.append(f"Pods cannot use its GPUs until {lack}")
    plain = dict.fromkeys(
        part.node.flavor.name
        for part in group.parts
        if group.scaling.gpus and not part.placement.retired
        if not part.scaling.gpus or part.scaling.gpu_resource != group.scaling.gpu_resource
    )
    if plain:
        said.append(
            f"Nodes of its fallback flavor {', '.join(plain)} will have no "
            f"{group.scaling.gpu_resource}, so pods that need that cannot run on them."
        )
    unknown = dict.fromkeys(name for each in group.placements for name in each.flavor.other_devices)
    if unknown and group.scaling.enabled and given.get(labels.GPU_COUNT) is None:
        said.append(
            f"Its flavor asks for {', '.join(unknown)}. If that is a GPU, set label "
            f"{labels.GPU_COUNT.name}, so that the group can grow from zero for it."
        )
    return said


def _lack(group: GroupSpec, cluster: ClusterSpec) -> str | None:
    if not (addon := operator(cluster)):
        return (
            "a driver and a device plug-in are installed. The cluster's label "
            "gpu_operator_enabled=true does that."
        )
    own_driver = "driver" in json.loads(addon.operator_values)
    if group.node.image.distro.startswith("debian") and not own_driver:
        return (
            "the nodes have NVIDIA's driver, which its operator cannot build on Debian. Use an "
            "image that holds the driver, or one of Ubuntu or Rocky Linux."
        )
    return None
