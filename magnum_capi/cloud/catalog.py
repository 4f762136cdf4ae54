"""Finds cloud resources by name or ID."""

import contextlib
import fnmatch
import functools
import math
import reprlib
from collections.abc import Collection, Sequence

from oslo_utils.strutils import bool_from_string
from oslo_utils.uuidutils import is_uuid_like

from magnum_capi.cloud import logins, quota
from magnum_capi.cloud.client import Client, Query, Record
from magnum_capi.cloud.endpoints import (
    CINDER,
    GLANCE,
    MANILA,
    NEUTRON,
    NOVA,
    OCTAVIA,
    SWIFT,
    Service,
)
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.spec.catalog import Flavor, Image, Network, Quota, ShareType, Subnet, VolumeTypes
from magnum_capi.spec.causes import nearest

_MAX_NAME_LENGTH = 255
_MAX_IDS_SHOWN = 5
_OPEN = ("public", "community")
_ROUTER_PORTS = [
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
]

_QUOTER = reprlib.Repr()
_QUOTER.maxstring = 100
_quoted = _QUOTER.repr


class CloudCatalog:
    """Serves one operation, and asks the cloud each question once.

    A reference travels only as a query's value, never in a path. An admin's lists hold other
    projects' resources too, which the cluster's credential could not use, so those are left out.
    """

    def __init__(self, login: logins.Login) -> None:
        self._client = Client(login)
        self._answers: dict[str, list[Record]] = {}
        self._subnet_owners: dict[str, str] = {}

    def image(self, reference: str, source: str) -> Image:
        usable = [each for each in self._images(reference) if self._may_boot(each)]
        found = _one(usable, "image", reference, source)
        self._answers[f"{GLANCE.name} /images/{found['id']}"] = [found]
        size = found.get("virtual_size") or found.get("size") or 0
        if found["status"] != "active":
            raise InvalidInput(
                f"{source}: image {_quoted(reference)} is {found['status']}, so it cannot boot. "
                "Use another."
            )
        return Image(
            found["id"],
            found.get("name") or found["id"],
            found.get("kube_version") or None,
            found.get("architecture") or found.get("hw_architecture") or None,
            max(found.get("min_disk") or 0, math.ceil(size / 2**30)),
            found.get("min_ram") or 0,
            (found.get("os_distro") or "").lower(),
            found.get("hw_cpu_policy"),
        )

    def flavor(self, reference: str, source: str) -> Flavor:
        return _flavor(_one(self._flavors(), "flavor", reference, source))

    def flavors(self, pattern: str) -> tuple[Flavor, ...]:
        return tuple(
            _flavor(each)
            for each in self._flavors()
            if fnmatch.fnmatchcase(each["name"].lower(), pattern.lower())
            if not each.get("OS-FLV-DISABLED:disabled")
        )

    def _flavors(self) -> list[Record]:
        # With no filter, even an admin gets only the public flavors and the project's own.
        return self._list(NOVA, "/flavors/detail", "flavors")

    def network(self, reference: str, source: str) -> Network:
        return _network(_one(self._neutron("networks", reference), "network", reference, source))

    def subnet(self, reference: str, source: str) -> Subnet:
        return self._subnet(_one(self._neutron("subnets", reference), "subnet", reference, source))

    def subnets(self, network_id: str) -> tuple[Subnet, ...]:
        found = self._list(NEUTRON, "/subnets", "subnets", {"network_id": network_id})
        return tuple(map(self._subnet, found))

    def external_networks(self) -> tuple[Network, ...]:
        found = self._list(NEUTRON, "/networks", "networks", {"router:external": "true"})
        return tuple(map(_network, found))

    def is_routed(self, subnet: Subnet, external_network_id: str) -> bool | None:
        """A project sees no router of another's. Magnum's own user does, if it is an admin."""
        routers, hidden = self._routers(subnet, external_network_id)
        if routers or (self._sees_every_port(subnet) and not hidden):
            return bool(routers)
        with contextlib.suppress(Misconfigured):
            if self._as_magnum._admins_project():
                return bool(self._as_magnum.router(subnet, external_network_id))
        return None

    @functools.cached_property
    def _as_magnum(self) -> "CloudCatalog":
        return CloudCatalog(logins.MagnumLogin(self._client.login.region))

    def router(self, subnet: Subnet, external_network_id: str) -> str | None:
        return min(self._routers(subnet, external_network_id)[0], default=None)

    def _routers(self, subnet: Subnet, external_network_id: str) -> tuple[list[str], bool]:
        """The routers that lead there, and whether there is one that the caller cannot see."""
        query: Query = {"fixed_ips": f"subnet_id={subnet.id}", "device_owner": _ROUTER_PORTS}
        ports = self._list(NEUTRON, "/ports", "ports", {"network_id": subnet.network_id, **query})
        router_ids = sorted({port["device_id"] for port in ports})
        routers = self._list(NEUTRON, "/routers", "routers", {"id": router_ids}) if ports else []
        leading = [
            router["id"]
            for router in routers
            if (router.get("external_gateway_info") or {}).get("network_id") == external_network_id
        ]
        return leading, len(routers) < len(router_ids)

    def is_spare_floating_ip(self, address: str) -> bool:
        query = {"floating_ip_address": address, "project_id": str(self._client.token().project_id)}
        found = self._list(NEUTRON, "/floatingips", "floatingips", query)
        return any(not each["port_id"] for each in found)

    def public_key(self, keypair: str, source: str) -> str:
        listed = [each["keypair"] for each in self._list(NOVA, "/os-keypairs", "keypairs")]
        keypairs = [each | {"id": each["name"]} for each in listed]
        found = _one(keypairs, "keypair of yours", keypair, source)
        if found["type"] != "ssh":
            raise InvalidInput(
                f"{source}: keypair {_quoted(keypair)} holds an {found['type']} certificate, "
                "and nodes need an SSH key. Name another."
            )
        return str(found["public_key"]).strip()

    def zones(self) -> tuple[str, ...]:
        return self._zones(NOVA)

    def volume_zones(self) -> tuple[str, ...]:
        return self._zones(CINDER) if self.has_volumes() else ()

    def load_balancer_providers(self) -> tuple[str, ...]:
        if not self.has_load_balancers():
            return ()
        answers = self._show(OCTAVIA, "/lbaas/providers", absent=403)
        return tuple(each["name"] for answer in answers for each in answer["providers"])

    def load_balancer_zones(self) -> tuple[str, ...]:
        if not self.has_load_balancers():
            return ()
        zones = self._list(OCTAVIA, "/lbaas/availabilityzones", "availability_zones")
        return tuple(zone["name"] for zone in zones if zone["enabled"])

    def volume_type(self, reference: str, source: str) -> str:
        self._require(CINDER, source)
        types = self._list(CINDER, "/types", "volume_types")
        return str(_one(types, "volume type", reference, source)["name"])

    def volume_types(self) -> VolumeTypes:
        if not self.has_volumes():
            return VolumeTypes((), None)
        names = tuple(each["name"] for each in self._list(CINDER, "/types", "volume_types"))
        defaults = [each["volume_type"]["name"] for each in self._show(CINDER, "/types/default")]
        return VolumeTypes(names, next((name for name in defaults if name in names), None))

    def load_balancer_flavor(self, reference: str, source: str) -> str:
        self._require(OCTAVIA, source)
        flavors = self._list(OCTAVIA, "/lbaas/flavors", "flavors")
        found = _one(flavors, "load balancer flavor", reference, source)
        if not found["enabled"]:
            raise InvalidInput(
                f"{source}: load balancer flavor {_quoted(reference)} is disabled. Name another."
            )
        return str(found["name"])

    def share_types(self) -> tuple[ShareType, ...] | None:
        if not self._client.offers(MANILA):
            return None
        key = "driver_handles_share_servers"
        return tuple(
            ShareType(each["name"], bool_from_string(each["extra_specs"].get(key)))
            for each in self._list(MANILA, "/types", "share_types")
        )

    def share_network(self, reference: str, source: str) -> str:
        networks = self._list(MANILA, "/share-networks", "share_networks")
        return str(_one(networks, "share network", reference, source)["id"])

    def quota(self, needed: Collection[str] = ()) -> Quota:
        return quota.left(self._client, needed)

    def has_load_balancers(self) -> bool:
        return self._client.offers(OCTAVIA)

    def has_object_store(self) -> bool:
        return self._client.offers(SWIFT)

    def has_volumes(self) -> bool:
        return self._client.offers(CINDER)

    def _require(self, service: Service, source: str) -> None:
        if not self._client.offers(service):
            raise InvalidInput(
                f"{source} needs {service.name}, which the cloud's catalog does not list. Ask the "
                "operator, or do without it."
            )

    def _images(self, reference: str) -> list[Record]:
        if _is_id(reference) and (found := self._show(GLANCE, f"/images/{reference}")):
            return found
        if not _could_be_name(reference):
            return []
        # Glance reads whatever precedes a colon as an operator.
        query = {"name": f"eq:{reference}" if ":" in reference else reference}
        listed = self._list(GLANCE, "/images", "images", query)
        return listed or self._list(GLANCE, "/images", "images", query | {"os_hidden": "true"})

    def _may_boot(self, image: Record) -> bool:
        project_id = self._admins_project()
        if project_id in (None, image.get("owner")) or image["visibility"] in _OPEN:
            return True
        member = f"/images/{image['id']}/members/{project_id}"
        return image["visibility"] == "shared" and bool(self._show(GLANCE, member))

    def _neutron(self, key: str, reference: str) -> list[Record]:
        queries: list[Query] = [{"id": reference}] if _is_id(reference) else []
        # The whole list is the last resort, for a name in another case.
        queries += [{"name": reference}, {}] if _could_be_name(reference) else []
        for query in queries:
            listed = self._list(NEUTRON, f"/{key}", key, query)
            if found := [each for each in listed if self._may_use(each)]:
                return found
        return []

    def _may_use(self, record: Record) -> bool:
        """Neutron says ``shared`` of a network that is shared with the caller's project."""
        if self._admins_project() in (None, record["project_id"]):
            return True
        if "network_id" not in record:
            return bool(record.get("shared") or record.get("router:external"))
        networks = self._list(NEUTRON, "/networks", "networks")
        return any(self._may_use(each) for each in networks if each["id"] == record["network_id"])

    def _admins_project(self) -> str | None:
        """None for a caller whose lists hold only what the project may use."""
        token = self._client.token()
        return token.project_id if "admin" in map(str.lower, token.role_names or ()) else None

    def _zones(self, service: Service) -> tuple[str, ...]:
        zones = self._list(service, "/os-availability-zone", "availabilityZoneInfo")
        return tuple(zone["zoneName"] for zone in zones if zone["zoneState"]["available"])

    def _subnet(self, record: Record) -> Subnet:
        self._subnet_owners[record["id"]] = record["project_id"]
        return Subnet(record["id"], record["network_id"], record["cidr"])

    def _sees_every_port(self, subnet: Subnet) -> bool:
        if subnet.id not in self._subnet_owners:
            self.subnets(subnet.network_id)
        own = self._subnet_owners.get(subnet.id) == self._client.token().project_id
        return own or bool(self._admins_project())

    def _list(
        self, service: Service, path: str, key: str, query: Query | None = None
    ) -> list[Record]:
        question = f"{service.name} {path} {query}"
        if question not in self._answers:
            self._answers[question] = self._client.list(service, path, key, query)
        return self._answers[question]

    def _show(self, service: Service, path: str, absent: int = 404) -> list[Record]:
        """The one record at the path, or none."""
        question = f"{service.name} {path}"
        if question not in self._answers:
            found = self._client.find(service, path, absent)
            self._answers[question] = [] if found is None else [found]
        return self._answers[question]


def _one(records: Sequence[Record], kind: str, reference: str, source: str) -> Record:
    """An ID wins over a name, and a name over one in another case."""
    by_id = [record for record in records if record["id"] == reference]
    named = [each for each in records if (each.get("name") or "").lower() == reference.lower()]
    matches = by_id or [each for each in named if each["name"] == reference] or named
    if len(matches) == 1:
        return matches[0]
    if matches:
        ids = ", ".join(sorted(record["id"] for record in matches)[:_MAX_IDS_SHOWN])
        raise InvalidInput(
            f"{source}: {len(matches)} {kind}s are named {_quoted(reference)}. "
            f"Give the ID of one: {ids}."
        )
    near = nearest(reference, (record.get("name") or "" for record in records))
    hint = f" Did you mean {_quoted(near)}?" if near else " Name one that exists."
    raise InvalidInput(f"{source}: no {kind} has the name or ID {_quoted(reference)}.{hint}")


def _flavor(record: Record) -> Flavor:
    sizes = record["vcpus"], record["ram"], record["disk"]
    return Flavor(record["id"], record["name"], *sizes, record.get("extra_specs", {}))


def _network(record: Record) -> Network:
    return Network(
        record["id"],
        record["name"],
        bool(record.get("router:external")),
        record.get("port_security_enabled", True),
    )


def _is_id(reference: str) -> bool:
    return len(reference) == 36 and is_uuid_like(reference)


def _could_be_name(reference: str) -> bool:
    """The cloud's databases take three-byte UTF-8, and answer anything else with an error."""
    storable = all(" " <= c < "\ud800" or "\ue000" <= c <= "\uffff" for c in reference)
    return storable and 0 < len(reference) <= _MAX_NAME_LENGTH
