"""Simulated Neutron: networks, subnets, routers, ports, floating IPs and security groups."""

import ipaddress
import itertools
from collections.abc import Iterator

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record

PUBLIC_ID = api.fixed_id("network", "public")

PROJECT_NETWORKS = {
    "private": ("private-subnet", "127.10.0.0/24"),
    "isolated": ("isolated-subnet", "127.11.0.0/24"),
    "storage-net": ("storage-subnet", "127.12.0.0/24"),
    "backup-net": ("backup-subnet", "127.13.0.0/24"),
}
_DEFAULTS: dict[str, Record] = {
    "network": {
        "router:external": False,
        "shared": False,
        "status": "ACTIVE",
        "mtu": 1450,
        "port_security_enabled": True,
    },
    "subnet": {"enable_dhcp": False, "dns_nameservers": [], "allocation_pools": []},
    "router": {"external_gateway_info": None, "status": "ACTIVE"},
    "port": {"device_id": "", "device_owner": "", "fixed_ips": [], "status": "ACTIVE"},
    "floatingip": {"port_id": None, "status": "ACTIVE"},
    "security-group": {},
}
_REQUIRED = {
    "subnet": ("network_id", "cidr", "ip_version"),
    "port": ("network_id",),
    "floatingip": ("floating_network_id",),
}


def _key(kind: str) -> str:
    """Neutron has dashes in its paths and underscores in its bodies."""
    return kind.replace("-", "_")


class Neutron:
    def __init__(self) -> None:
        self._records: dict[str, dict[str, Record]] = {kind: {} for kind in _DEFAULTS}
        self._free_addresses: dict[str, Iterator[object]] = {}
        self._furnished: set[str] = set()
        operator = api.OPERATOR_PROJECT
        self.add("network", operator, {"id": PUBLIC_ID, "name": "public", "router:external": True})
        subnet = {"name": "public-subnet", "network_id": PUBLIC_ID, "cidr": "127.64.0.0/16"}
        self.add("subnet", operator, subnet)

    def blueprint(self) -> Blueprint:
        routes = Blueprint("neutron", __name__, url_prefix="/network")
        collection = f"/v2.0/<any({','.join(map(repr, _DEFAULTS))}):kind>s"
        routes.get("/")(self._versions)
        routes.get(collection)(self._list)
        routes.post(collection)(self._create)
        routes.get(f"{collection}/<record_id>")(self._show)
        routes.put(f"{collection}/<record_id>")(self._update)
        routes.delete(f"{collection}/<record_id>")(self._delete)
        routes.put("/v2.0/routers/<router_id>/add_router_interface")(self._add_interface)
        routes.put("/v2.0/routers/<router_id>/remove_router_interface")(self._remove_interface)
        return routes

    def furnish(self, project_id: str) -> None:
        """Give a project its networks and router, the first time that it calls."""
        if project_id in self._furnished:
            return
        self._furnished.add(project_id)
        for name, (subnet_name, cidr) in PROJECT_NETWORKS.items():
            network = self.add("network", project_id, {"name": name})
            fields = {"name": subnet_name, "network_id": network["id"], "cidr": cidr}
            subnet = self.add("subnet", project_id, fields)
            if name == "private":
                fields = {"name": "router", "external_gateway_info": {"network_id": PUBLIC_ID}}
                self._join(self.add("router", project_id, fields), subnet)

    def add(self, kind: str, project_id: str, fields: Record) -> Record:
        record: Record = {"id": api.new_id(), "name": "", "description": "", "tags": []}
        record |= _DEFAULTS[kind] | fields | {"project_id": project_id, "tenant_id": project_id}
        if kind == "network":
            record["subnets"] = []
        elif kind == "subnet":
            self._lay_out(record)
        elif kind == "port":
            record["fixed_ips"] = self._allocate(record["network_id"], record["fixed_ips"])
        elif kind == "floatingip":
            addresses = self._allocate(record["floating_network_id"], [])
            record["floating_ip_address"] = addresses[0]["ip_address"]
        self._records[kind][record["id"]] = record
        return record

    def remove_port(self, port_id: str) -> None:
        """A floating IP outlives its port, detached."""
        self._records["port"].pop(port_id, None)
        for address in self._records["floatingip"].values():
            if address["port_id"] == port_id:
                address["port_id"] = None

    def find(self, kind: str, record_id: str) -> Record:
        return api.find(self._visible(kind), record_id, kind.title())

    def _lay_out(self, subnet: Record) -> None:
        cidr = ipaddress.ip_network(subnet["cidr"])
        if not cidr.is_loopback:
            raise ApiError(400, f"The simulated cloud has only loopback addresses, not {cidr}.")
        subnet["ip_version"] = cidr.version
        subnet.setdefault("gateway_ip", str(cidr[1]))
        self._free_addresses[subnet["id"]] = itertools.islice(cidr.hosts(), 1, None)
        self._records["network"][subnet["network_id"]]["subnets"].append(subnet["id"])

    def _allocate(self, network_id: str, asked: list[Record]) -> list[Record]:
        subnet_ids = self._records["network"][network_id]["subnets"]
        addresses = [dict(each) for each in asked] or [{"subnet_id": s} for s in subnet_ids[:1]]
        for address in addresses:
            if "ip_address" not in address:
                if (free := next(self._free_addresses[address["subnet_id"]], None)) is None:
                    raise ApiError(409, f"No more IP addresses available on network {network_id}.")
                address["ip_address"] = str(free)
        return addresses

    def _join(self, router: Record, subnet: Record) -> Record:
        fields = {
            "network_id": subnet["network_id"],
            "device_id": router["id"],
            "device_owner": "network:router_interface",
            "fixed_ips": [{"subnet_id": subnet["id"], "ip_address": subnet["gateway_ip"]}],
        }
        return self.add("port", router["project_id"], fields)

    def _visible(self, kind: str) -> list[Record]:
        return [record for record in self._records[kind].values() if self._sees(kind, record)]

    def _sees(self, kind: str, record: Record) -> bool:
        if api.caller().owns(record):
            return True
        if kind == "network":
            return bool(record["shared"] or record["router:external"])
        network = self._records["network"].get(record.get("network_id", ""))
        if network is None:
            return False
        return api.caller().owns(network) or (kind == "subnet" and network["shared"])

    def _owned(self, kind: str, record_id: str) -> Record:
        record = self.find(kind, record_id)
        if not api.caller().owns(record):
            raise ApiError(403, f"A change to {kind} {record_id} is disallowed by policy")
        return record

    def _checked_body(self, kind: str, *required: str) -> Record:
        fields = api.body(_key(kind), *required)
        if (fields.get("shared") or fields.get("router:external")) and not api.caller().is_admin:
            raise ApiError(403, "Sharing a network is disallowed by policy")
        for name in "network_id", "floating_network_id", "port_id":
            if fields.get(name):
                self.find(name.split("_")[-2], fields[name])
        return fields

    def _versions(self) -> Record:
        version = {"id": "v2.0", "status": "CURRENT", "links": [api.link("network/v2.0/")]}
        return {"versions": [version]}

    def _list(self, kind: str) -> Record:
        return api.listing(f"{_key(kind)}s", api.filtered(self._visible(kind)))

    def _create(self, kind: str) -> ResponseReturnValue:
        fields = self._checked_body(kind, *_REQUIRED.get(kind, ()))
        if kind == "subnet" and fields.get("enable_dhcp", True):
            raise ApiError(400, "Loopback IP subnet is not supported if enable_dhcp is True")
        return {_key(kind): self.add(kind, api.caller().project_id, fields)}, 201

    def _show(self, kind: str, record_id: str) -> Record:
        return {_key(kind): self.find(kind, record_id)}

    def _update(self, kind: str, record_id: str) -> Record:
        record = self._owned(kind, record_id)
        record |= self._checked_body(kind)
        return {_key(kind): record}

    def _delete(self, kind: str, record_id: str) -> ResponseReturnValue:
        record = self._owned(kind, record_id)
        for port in self._records["port"].values():
            subnet_ids = [address["subnet_id"] for address in port["fixed_ips"]]
            if record_id in (port["network_id"], port["device_id"], *subnet_ids):
                raise ApiError(409, f"{kind.title()} {record_id} still has ports.")
        if kind == "network":
            for subnet_id in record["subnets"]:
                del self._records["subnet"][subnet_id]
        elif kind == "subnet":
            self._records["network"][record["network_id"]]["subnets"].remove(record_id)
        del self._records[kind][record_id]
        if kind == "port":
            self.remove_port(record_id)
        return "", 204

    def _add_interface(self, router_id: str) -> Record:
        subnet = self.find("subnet", request.get_json(force=True).get("subnet_id", ""))
        port = self._join(self._owned("router", router_id), subnet)
        return {"id": router_id, "subnet_id": subnet["id"], "port_id": port["id"]}

    def _remove_interface(self, router_id: str) -> Record:
        subnet_id = request.get_json(force=True).get("subnet_id")
        self._owned("router", router_id)
        for port in list(self._records["port"].values()):
            on_subnet = any(each["subnet_id"] == subnet_id for each in port["fixed_ips"])
            if port["device_id"] == router_id and on_subnet:
                self.remove_port(port["id"])
                return {"id": router_id, "subnet_id": subnet_id, "port_id": port["id"]}
        raise ApiError(404, f"Router {router_id} has no interface on subnet {subnet_id}")
