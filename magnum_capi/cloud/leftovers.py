"""What a cluster has in the cloud, found and deleted with Magnum's own login.

CAPO puts the name of the cluster's namespace as a tag on all that it makes. Tenants can set tags
too, and a service may ignore a filter, so each record is also checked for its project and its tag.
"""

import contextlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from magnum_capi.cloud import load_balancers, server_groups
from magnum_capi.cloud.client import Client, ExpectedStatus, Record
from magnum_capi.cloud.endpoints import CINDER, NEUTRON, NOVA, OCTAVIA, Service
from magnum_capi.cloud.logins import MagnumLogin
from magnum_capi.spec.names import Location


@dataclass(frozen=True, slots=True)
class _Type:
    title: str
    service: Service
    path: str
    key: str


_SERVER = _Type("server", NOVA, "/servers", "servers")
_BALANCER = _Type("load balancer", OCTAVIA, "/lbaas/loadbalancers", "loadbalancers")
_ROUTER = _Type("router", NEUTRON, "/routers", "routers")
_NETWORK = _Type("network", NEUTRON, "/networks", "networks")
_SERVER_GROUP = _Type("server group", NOVA, "/os-server-groups", "server_groups")
_VOLUME = _Type("volume", CINDER, "/volumes", "volumes")
# Each is in use until those of the stages before it have gone. A server takes its volumes along,
# and a network its subnet.
_STAGES = (
    (_SERVER, _BALANCER, _Type("floating IP", NEUTRON, "/floatingips", "floatingips")),
    (_Type("port", NEUTRON, "/ports", "ports"), _SERVER_GROUP, _VOLUME),
    (_ROUTER, _NETWORK, _Type("security group", NEUTRON, "/security-groups", "security_groups")),
)
_PROJECT_KEYS = ("project_id", "tenant_id", "os-vol-tenant-attr:tenant_id")


class Leftovers:
    def __init__(self, cluster: Location, project_id: str, region: str | None) -> None:
        self._cluster, self._project_id = cluster, project_id
        self._client = Client(MagnumLogin(region))
        self._own = (self._client.login, cluster.uuid, project_id)

    def describe(self) -> list[str]:
        services = [(_BALANCER, each) for each in load_balancers.find(*self._own)[1]]
        found = (each for stage in _STAGES for each in self._find(stage))
        return [_title(*each) for each in (*services, *found)]

    def servers(self) -> dict[str, str]:
        """Their names, by ID."""
        return {each["id"]: each["name"] for _, each in self._find((_SERVER,))}

    def sweep(self, releasing: Collection[str]) -> tuple[str, ...]:
        """Start to delete what can go now, and describe that. Empty means done."""
        left = load_balancers.sweep(*self._own, releasing)
        for stage in _STAGES:
            found = list(self._find(stage))
            self._detach(found)
            if left := (*left, *(self._delete(*each) for each in found)):
                return left
        load_balancers.sweep_security_groups(*self._own)
        return ()

    def _find(self, stage: tuple[_Type, ...]) -> Iterator[tuple[_Type, Record]]:
        for kind in stage:
            for each in self._candidates(kind):
                in_project = self._project_id in map(each.get, _PROJECT_KEYS)
                if in_project and each.get("provisioning_status") != "DELETED":
                    yield kind, each

    def _candidates(self, kind: _Type) -> list[Record]:
        if kind is _SERVER_GROUP:
            groups = server_groups.listed(self._client, {"all_projects": "true"})
            return [each for each in groups if each["name"].startswith(self._cluster.cloud_prefix)]
        if kind in (_BALANCER, _VOLUME) and not self._client.has(kind.service):
            return []
        tag, path, query = self._cluster.namespace, kind.path, {"project_id": self._project_id}
        if kind in (_SERVER, _VOLUME):
            path, query = f"{path}/detail", {**query, "all_tenants": "true"}
        if kind is _VOLUME:
            return list(filter(self._is_spare, self._client.list(CINDER, path, kind.key, query)))
        listed = self._client.list(kind.service, path, kind.key, {**query, "tags": tag})
        return [each for each in listed if tag in (each.get("tags") or ())]

    def _is_spare(self, volume: Record) -> bool:
        """CAPO makes a server's volumes first, with no tag. They stay if Nova then refuses it."""
        pattern = r"(?:Root volume|Additional block device) for (\S+)"
        server = re.fullmatch(pattern, volume["description"] or "")
        unused = volume["status"] in ("available", "error")
        return bool(server and unused and self._cluster.is_in(server[1]))

    def _detach(self, found: list[tuple[_Type, Record]]) -> None:
        """A subnet that the tenant has added to the router stays on it, and so keeps the router."""
        subnets = [s for kind, each in found if kind is _NETWORK for s in each["subnets"]]
        for router in (each for kind, each in found if kind is _ROUTER):
            path = f"{_ROUTER.path}/{router['id']}/remove_router_interface"
            for subnet in subnets:
                with contextlib.suppress(ExpectedStatus):
                    body = {"subnet_id": subnet}
                    self._client.request(NEUTRON, "PUT", path, body=body, expect={404, 409})

    def _delete(self, kind: _Type, record: Record) -> str:
        query = {"cascade": "true"} if kind is _BALANCER else None
        path = f"{kind.path}/{record['id']}"
        answer = self._client.delete(kind.service, path, query, expect={400, 409})
        return _title(kind, record) + (f" ({answer})" if answer else "")


def _title(kind: _Type, record: Record) -> str:
    name = record.get("floating_ip_address") or record["name"]
    return " ".join(filter(None, (kind.title, record["id"], name)))
