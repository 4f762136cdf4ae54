"""An example cluster in an example cloud, in which any name resolves."""

import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from magnum_capi.spec.catalog import Flavor, Image, Network, Quota, ShareType, Subnet, VolumeTypes
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.model import ClientCA

KUBE_VERSION = "v1.34.3"
CLIENT_CA = ClientCA("x" * 800)  # as long as that of a cluster with the longest name


def identifier(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"magnum-capi:{name}"))


@dataclass(frozen=True)
class ExampleCatalog:
    kube_version: str | None = KUBE_VERSION
    zone_names: tuple[str, ...] = ("nova",)
    # None: the same as Nova's.
    volume_zone_names: tuple[str, ...] | None = None
    providers: tuple[str, ...] = ("amphora", "ovn")

    def image(self, reference: str, source: str) -> Image:
        return Image(identifier(reference), reference, self.kube_version)

    def flavor(self, reference: str, source: str) -> Flavor:
        return Flavor(identifier(reference), reference, vcpus=2, ram_mib=4096, disk_gib=40)

    def flavors(self, pattern: str) -> tuple[Flavor, ...]:
        name = pattern.replace("*", "example")
        return (Flavor(identifier(name), name, vcpus=4, ram_mib=8192, disk_gib=40),)

    def network(self, reference: str, source: str) -> Network:
        return Network(identifier(reference), reference, external=source == "external_network_id")

    def subnet(self, reference: str, source: str) -> Subnet:
        return Subnet(identifier(reference), identifier("private"), "192.168.0.0/24")

    def subnets(self, network_id: str) -> tuple[Subnet, ...]:
        return (Subnet(identifier(network_id), network_id, "192.168.0.0/24"),)

    def external_networks(self) -> tuple[Network, ...]:
        return (self.network("public", "external_network_id"),)

    def is_routed(self, subnet: Subnet, external_network_id: str) -> bool:
        return True

    def router(self, subnet: Subnet, external_network_id: str) -> str | None:
        return identifier("router")

    def is_spare_floating_ip(self, address: str) -> bool:
        return True

    def public_key(self, keypair: str, source: str) -> str:
        return "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExample"

    def zones(self) -> tuple[str, ...]:
        return self.zone_names

    def volume_zones(self) -> tuple[str, ...]:
        return self.zone_names if self.volume_zone_names is None else self.volume_zone_names

    def load_balancer_zones(self) -> tuple[str, ...]:
        return self.zone_names

    def load_balancer_providers(self) -> tuple[str, ...]:
        return self.providers if self.has_load_balancers() else ()

    def volume_type(self, reference: str, source: str) -> str:
        return reference

    def volume_types(self) -> VolumeTypes:
        return VolumeTypes(("standard",), "standard")

    def load_balancer_flavor(self, reference: str, source: str) -> str:
        return reference

    def share_types(self) -> tuple[ShareType, ...] | None:
        return (ShareType("default", False), ShareType("isolated", True))

    def share_network(self, reference: str, source: str) -> str:
        return identifier(reference)

    def quota(self, needed: Collection[str] = ()) -> Quota:
        return {}

    def has_load_balancers(self) -> bool:
        return True

    def has_object_store(self) -> bool:
        return True

    def has_volumes(self) -> bool:
        return True


TEMPLATE = TemplateRow(
    uuid=identifier("template"),
    name="example",
    image_id="example-image",
    flavor_id="m1.medium",
    master_flavor_id="m1.medium",
    external_network_id="public",
    network_driver="calico",
)


def rows(
    labels: Mapping[str, str], node_count: int, template: TemplateRow = TEMPLATE
) -> tuple[ClusterRow, list[GroupRow]]:
    """The rows that Magnum would make for ``openstack coe cluster create``."""
    cluster = ClusterRow(
        uuid=identifier("cluster"),
        name="example",
        labels=labels,
        project_id=identifier("project").replace("-", ""),
        user_id=identifier("user").replace("-", ""),
        cluster_template_id=template.uuid,
        flavor_id=template.flavor_id,
        master_flavor_id=template.master_flavor_id,
        docker_volume_size=template.docker_volume_size,
        fixed_network=template.fixed_network,
        fixed_subnet=template.fixed_subnet,
        floating_ip_enabled=template.floating_ip_enabled,
    )
    groups = [
        GroupRow(
            uuid=identifier(role),
            name=f"default-{role}",
            labels=labels,
            role=role,
            is_default=True,
            flavor_id=template.master_flavor_id if role == "master" else template.flavor_id,
            image_id=template.image_id,
            node_count=count,
        )
        for role, count in (("master", 1), ("worker", node_count))
    ]
    return cluster, groups
