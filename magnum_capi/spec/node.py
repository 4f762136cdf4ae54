"""What a group's nodes are made of: image, flavor, zone, volumes and ports."""

import dataclasses
from collections.abc import Collection, Iterable
from functools import partial

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import gpu, labels, node_metadata
from magnum_capi.spec.catalog import Catalog, Image, Network
from magnum_capi.spec.causes import check_all, in_any_case, refuse
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels import accepted
from magnum_capi.spec.labels.label import Label
from magnum_capi.spec.labels.reading import Labels, one_of, parse
from magnum_capi.spec.model import NodeFlavor, NodeImage, NodeSpec, Pairs, Volume

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_MINIMUM_CONTROL_PLANE = (2, 1700)  # CPUs and MiB, below which kubeadm stops


_SIZES = {
    labels.BOOT_TYPE: f"Label {labels.BOOT_SIZE.name}",
    labels.CONTAINER_VOLUME_TYPE: "Field docker_volume_size",
    labels.ETCD_TYPE: f"Label {labels.ETCD_SIZE.name}",
}
_VOLUMES = tuple(_SIZES)


def image_of(image: Image, version: str) -> NodeImage:
    architecture = image.architecture or "x86_64"
    return NodeImage(
        image.id, version, _ARCHITECTURES.get(architecture, architecture), image.distro
    )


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
    return gpu.described(flavor)


def refreshed(recorded: NodeFlavor, row: GroupRow, catalog: Catalog) -> NodeFlavor:
    """Nova cannot resize a flavor, so operators make it anew under the same name."""
    try:
        return gpu.described(catalog.flavor(recorded.id, "flavor_id"))
    except InvalidInput:
        return flavor_of(row, catalog)


def living(image: NodeImage, catalog: Catalog) -> Image | None:
    """None once it has been deleted or deactivated."""
    try:
        return catalog.image(image.id, "image_id")
    except InvalidInput:
        return None


def check(row: GroupRow, given: Labels, catalog: Catalog, used_zones: Collection[str] = ()) -> None:
    """All that needs neither the image nor the flavor."""
    check_all(
        lambda: zone_of(row, given, catalog),
        *(partial(_volume, kind, row, given, catalog, used_zones) for kind in _VOLUMES),
        *(partial(_extra_network, each, catalog) for each in _extra_references(given)),
        lambda: node_metadata.labels(row),
        lambda: node_metadata.taints(row),
        lambda: _kubelet_arguments(given),
    )


def check_fit(image: Image | None, flavor: NodeFlavor, given: Labels) -> None:
    refuse(misfits(image, flavor, given))


def misfits(image: Image | None, flavor: NodeFlavor, given: Labels) -> list[str]:
    boot_size, faults = given[labels.BOOT_SIZE], []
    if not flavor.disk_gib and not boot_size:
        faults.append(f"Flavor {flavor.name!r} has no disk. Set label boot_volume_size.")
    elif image and image.min_disk_gib > (boot_size or flavor.disk_gib):
        disk = "the boot volume" if boot_size else f"flavor {flavor.name!r}"
        faults.append(
            f"Image {image.name!r} needs {image.min_disk_gib} GiB of disk, and {disk} has "
            f"{boot_size or flavor.disk_gib}. Set label boot_volume_size to at least that."
        )
    if image and image.min_ram_mib > flavor.memory_mib:
        faults.append(
            f"Image {image.name!r} needs {image.min_ram_mib} MiB of memory, and flavor "
            f"{flavor.name!r} has {flavor.memory_mib}. Use a larger flavor."
        )
    return faults


def resolve(
    row: GroupRow,
    given: Labels,
    image: NodeImage,
    flavor: NodeFlavor,
    catalog: Catalog,
    control_plane_zones: Collection[str],
    used_zones: Collection[str],
) -> NodeSpec:
    """``used_zones`` are those that the group's volumes have, which Cinder may fall back from."""
    check_all(
        lambda: check(row, given, catalog, used_zones),
        lambda: check_fit(living(image, catalog), flavor, given),
    )
    zone = zone_of(row, given, catalog)
    boot, container, etcd = (_volume(kind, row, given, catalog, used_zones) for kind in _VOLUMES)
    networks = [_extra_network(each, catalog) for each in _extra_references(given)]
    node = NodeSpec(
        image=image,
        flavor=flavor,
        zone=zone,
        boot_volume=boot,
        container_volume=container,
        etcd_volume=etcd,
        extra_network_ids=tuple(each.id for each in networks),
        server_group_policy=_server_group_policy(row, given),
        labels=node_metadata.labels(row),
        taints=node_metadata.taints(row),
        kubelet_arguments=_kubelet_arguments(given),
        without_port_security=tuple(each.id for each in networks if not each.port_security),
    )
    zones = control_plane_zones if row.is_control_plane else filter(None, [zone])
    return dataclasses.replace(node, volumes_follow_zone=volumes_follow(node, zones, catalog))


def volumes_follow(node: NodeSpec, zones: Iterable[str], catalog: Catalog) -> bool:
    """False if a volume would go to its server's zone, and Cinder lacks one of these."""
    wanted = set(zones)
    would_follow = wanted and any(not each.zone for each in node.volumes)
    return not would_follow or wanted <= set(catalog.volume_zones())


def check_cinder(running: NodeSpec, catalog: Catalog) -> None:
    """Cinder was there when these were made, so this is no reason to give up their volumes."""
    if running.volumes and not catalog.has_volumes():
        raise InvalidInput(
            "The nodes have volumes, and the cloud's catalog does not list Cinder now. Ask the "
            "operator, and try again once it is back."
        )


def zone_of(row: GroupRow, given: Labels, catalog: Catalog) -> str | None:
    zone = None if row.is_control_plane else given.get(labels.NODE_ZONE)
    return zone and one_of(labels.NODE_ZONE, zone, catalog.zones())


def _volume(
    kind: Label[str], row: GroupRow, given: Labels, catalog: Catalog, used_zones: Collection[str]
) -> Volume | None:
    """``kind`` is the label of the volume's type."""
    zone_label = labels.VOLUME_ZONE
    if kind is labels.BOOT_TYPE:
        size = given[labels.BOOT_SIZE]
    elif kind is labels.ETCD_TYPE:
        size = given[labels.ETCD_SIZE] if row.is_control_plane else 0
        zone_label = labels.ETCD_ZONE if given.get(labels.ETCD_ZONE) else zone_label
    else:
        size = parse(_SIZES[kind], labels.VOLUME_SIZE, str(row.docker_volume_size or 0))
    if not size:
        return None
    if not catalog.has_volumes():
        raise InvalidInput(
            f"{_SIZES[kind]} needs Cinder, which the cloud's catalog does not list. Ask the "
            "operator, or use the flavor's disk, with a size of 0."
        )

    def volume_type() -> str | None:
        reference = given.get(kind)
        return reference and catalog.volume_type(reference, kind.name)

    def zone() -> str | None:
        if not (named := given.get(zone_label)):
            return None
        offered = catalog.volume_zones()
        used = named in used_zones and not in_any_case(named, offered)
        return named if used else one_of(zone_label, named, offered)

    return Volume(size, *check_all(volume_type, zone))


def _extra_references(given: Labels) -> tuple[str, ...]:
    return () if labels.EXTRA_NETWORKS in given.refused else given.get(labels.EXTRA_NETWORKS) or ()


def _extra_network(reference: str, catalog: Catalog) -> Network:
    return catalog.network(reference, labels.EXTRA_NETWORKS.name)


def _server_group_policy(row: GroupRow, given: Labels) -> str | None:
    # Nova's default quota is 10 servers a group, which would cap the workers.
    policy = given.get(labels.SERVER_GROUP) or (
        "soft-anti-affinity" if row.is_control_plane else "none"
    )
    return None if policy == "none" else policy


def _kubelet_arguments(given: Labels) -> Pairs:
    ciphers = given.get(labels.KUBELET_CIPHERS) or ()
    arguments = {
        "max-pods": str(given.get(labels.MAX_PODS) or ""),
        "tls-cipher-suites": ",".join(accepted.ciphers(labels.KUBELET_CIPHERS, ciphers)),
    }
    return tuple((name, value) for name, value in arguments.items() if value)
