"""What a spec needs to know of the cloud, as plain data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    name: str
    kube_version: str | None = None
    architecture: str | None = None  # as Glance has it, such as x86_64
    min_disk_gib: int = 0  # by its property, or by its size
    min_ram_mib: int = 0
    distro: str = ""
    cpu_policy: str | None = None


@dataclass(frozen=True, slots=True)
class Flavor:
    id: str
    name: str
    vcpus: int
    ram_mib: int
    disk_gib: int
    extra_specs: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Network:
    id: str
    name: str
    external: bool
    port_security: bool = True


@dataclass(frozen=True, slots=True)
class Subnet:
    id: str
    network_id: str
    cidr: str


@dataclass(frozen=True, slots=True)
class VolumeTypes:
    names: tuple[str, ...]
    default: str | None


@dataclass(frozen=True, slots=True)
class ShareType:
    name: str
    needs_network: bool


@dataclass(frozen=True, slots=True)
class Credential:
    """An application credential, with all that its holder needs to log in."""

    id: str
    user_id: str
    secret: str = field(repr=False)
    auth_url: str
    region: str | None = None
    ca_bundle: str | None = None
    verify: bool = True  # the endpoints' certificates
    federated: bool = field(default=False, compare=False)  # known only when it is made

    @property
    def owner(self) -> str:
        return owner(self.auth_url, self.region)


def owner(keystone_url: str, region: str | None) -> str:
    """Names a Magnum. A Keystone's catalog lists only one in each region."""
    return f"{keystone_url} {region or ''}".strip()


@dataclass(frozen=True, slots=True)
class KeyPair:
    certificate: str
    private_key: str = field(repr=False)


# What is left of each resource. One that has no limit, or cannot be read, is left out.
Quota = Mapping[str, int]


class Services(Protocol):
    """What the cloud offers to a cluster's add-ons."""

    def volume_type(self, reference: str, source: str) -> str:
        """The type's name."""

    def volume_types(self) -> VolumeTypes: ...

    def zones(self) -> tuple[str, ...]:
        """Nova's availability zones."""

    def volume_zones(self) -> tuple[str, ...]:
        """Cinder's, which are another list."""

    def load_balancer_providers(self) -> tuple[str, ...]:
        """None of them if Octavia does not let the caller in."""

    def share_types(self) -> tuple[ShareType, ...] | None:
        """None if the cloud has no Manila."""

    def share_network(self, reference: str, source: str) -> str:
        """Its ID."""

    def has_load_balancers(self) -> bool: ...

    def has_volumes(self) -> bool: ...

    def has_object_store(self) -> bool: ...


class Catalog(Services, Protocol):
    """Finds cloud resources by name or ID, as a member of the cluster's project sees them.

    A reference that matches nothing, or several things, raises ``InvalidInput``. Its text names
    ``source``, the field or label that held the reference.
    """

    def image(self, reference: str, source: str) -> Image: ...

    def flavor(self, reference: str, source: str) -> Flavor: ...

    def flavors(self, pattern: str) -> tuple[Flavor, ...]:
        """Those whose names match the shell pattern, in any case."""

    def network(self, reference: str, source: str) -> Network: ...

    def subnet(self, reference: str, source: str) -> Subnet: ...

    def subnets(self, network_id: str) -> tuple[Subnet, ...]: ...

    def external_networks(self) -> tuple[Network, ...]: ...

    def is_routed(self, subnet: Subnet, external_network_id: str) -> bool | None:
        """Whether a router joins the subnet to the external network. None if nobody can tell."""

    def router(self, subnet: Subnet, external_network_id: str) -> str | None:
        """That router's ID, if the caller can see it."""

    def is_spare_floating_ip(self, address: str) -> bool:
        """Whether it is the project's, and on no port."""

    def public_key(self, keypair: str, source: str) -> str: ...

    def load_balancer_zones(self) -> tuple[str, ...]: ...

    def load_balancer_flavor(self, reference: str, source: str) -> str:
        """The flavor's name, which is what CAPO takes."""

    def quota(self, needed: Collection[str] = ()) -> Quota:
        """The project's, by the names in ``spec/quota.py``. It may leave out what is not needed."""
