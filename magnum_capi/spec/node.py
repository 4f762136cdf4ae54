"""What a group's nodes are made of: image, flavor, zone, volumes and ports."""

import re

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels, node_metadata
from magnum_capi.spec.catalog import Catalog, Flavor, Image
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.label import Label
from magnum_capi.spec.model import NodeFlavor, NodeImage, NodeSpec, Pairs, Volume
from magnum_capi.spec.reading import Labels, shown

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_MINIMUM_CONTROL_PLANE = (2, 1700)  # CPUs and MiB, below which kubeadm stops
# PCI aliases are the operator's own words. These tell a GPU from a NIC or a disk.
_NOT_A_GPU = re.compile(r"nic|nvme|ssd|eth|sr-?iov|mlx|mellanox|infiniband|fpga|audio|usb", re.I)


def image_of(image: Image, version: str) -> NodeImage:
    architecture = image.architecture or "x86_64"
    return NodeImage(image.id, version, _ARCHITECTURES.get(architecture, architecture))


def flavor_of(row: GroupRow, catalog: Catalog) -> NodeFlavor:
    field = "master_flavor_id" if row.is_control_plane else "flavor_id"
    if not row.flavor_id:
        raise InvalidInput(f"Field {field} is unset. Name a flavor, here or in the template.")
    flavor = catalog.flavor(row.flavor_id, field)
    cpus, memory = _MINIMUM_CONTROL_PLANE
    if row.is_control_plane and (flavor.vcpus < cpus or flavor.ram_mib < memory):
        raise InvalidInput(
            f"Field {field}: {flavor.name!r} is too small for a control plane. Use a flavor with "
            f"at least {cpus} CPUs and 2 GiB of memory."
        )
    return NodeFlavor(
        flavor.id, flavor.name, flavor.vcpus, flavor.ram_mib, flavor.disk_gib, _gpus(flavor)
    )


def resolve(
    row: GroupRow, given: Labels, image: NodeImage, flavor: NodeFlavor, catalog: Catalog
) -> NodeSpec:
    zone = None if row.is_control_plane else given.get(labels.NODE_ZONE)
    volume_zone = given.get(labels.VOLUME_ZONE)

    def volume(size: int | None, kind: Label[str], zone: str | None) -> Volume | None:
        if not size:
            return None
        if not catalog.has_volumes():
            raise InvalidInput(
                "This cloud has no Cinder. Unset boot_volume_size, etcd_volume_size and "
                "docker_volume_size."
            )
        reference = given.get(kind)
        return Volume(size, reference and catalog.volume_type(reference, kind.name), zone)

    if not flavor.disk_gib and not given[labels.BOOT_SIZE]:
        raise InvalidInput(f"Flavor {flavor.name!r} has no disk. Set label boot_volume_size.")
    etcd_size = given[labels.ETCD_SIZE] if row.is_control_plane else 0
    return NodeSpec(
        image=image,
        flavor=flavor,
        zone=zone and check_zone(zone, labels.NODE_ZONE.name, catalog),
        boot_volume=volume(given[labels.BOOT_SIZE], labels.BOOT_TYPE, volume_zone),
        container_volume=volume(row.docker_volume_size, labels.CONTAINER_VOLUME_TYPE, volume_zone),
        etcd_volume=volume(etcd_size, labels.ETCD_TYPE, given.get(labels.ETCD_ZONE) or volume_zone),
        extra_network_ids=tuple(
            catalog.network(reference, labels.EXTRA_NETWORKS.name).id
            for reference in given.get(labels.EXTRA_NETWORKS) or ()
        ),
        server_group_policy=_server_group_policy(row, given),
        labels=node_metadata.labels(row),
        taints=node_metadata.taints(row),
        kubelet_arguments=_kubelet_arguments(given),
    )


def check_zone(zone: str, label: str, catalog: Catalog) -> str:
    if zone not in catalog.zones():
        raise InvalidInput(
            f"Label {label} cannot be {shown(zone)}. Use one of {', '.join(catalog.zones())}."
        )
    return zone


def _server_group_policy(row: GroupRow, given: Labels) -> str | None:
    # Nova's default quota is 10 servers a group, which would cap the workers.
    policy = given.get(labels.SERVER_GROUP) or (
        "soft-anti-affinity" if row.is_control_plane else "none"
    )
    return None if policy == "none" else policy


def _kubelet_arguments(given: Labels) -> Pairs:
    arguments = {
        "max-pods": str(given.get(labels.MAX_PODS) or ""),
        "tls-cipher-suites": ",".join(given.get(labels.KUBELET_CIPHERS) or ()),
    }
    return tuple((name, value) for name, value in arguments.items() if value)


def _gpus(flavor: Flavor) -> int:
    specs = flavor.extra_specs
    counts = [value for key, value in specs.items() if re.fullmatch(r"resources\w*:[VP]GPU", key)]
    for request in specs.get("pci_passthrough:alias", "").split(","):
        alias, _, count = request.partition(":")
        if alias.strip() and not _NOT_A_GPU.search(alias):
            counts.append(count or "1")
    return sum(int(count) for count in counts if count.strip().isdecimal())
