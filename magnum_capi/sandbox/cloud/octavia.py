"""Simulated Octavia: load balancers that take a moment to come and go, and flavors."""

import time

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record
from magnum_capi.sandbox.cloud.neutron import Neutron

PENDING_SECONDS = 0.5

FLAVORS: list[Record] = [
    {"id": api.fixed_id("lb-flavor", name), "name": name, "description": "", "enabled": enabled}
    for name, enabled in (("small", True), ("ha", True), ("retired", False))
]

_FORBIDDEN = "Policy does not allow this request to be performed."


class Octavia:
    def __init__(self, neutron: Neutron) -> None:
        self._neutron = neutron
        self._balancers: dict[str, Record] = {}
        self._pending_until: dict[str, float] = {}

    def blueprint(self) -> Blueprint:
        routes = Blueprint("octavia", __name__, url_prefix="/load-balancer")
        routes.get("/")(self._versions)
        for root in "/v2/lbaas", "/v2.0/lbaas":
            routes.get(f"{root}/providers")(self._list_providers)
            routes.get(f"{root}/availabilityzones")(self._list_zones)
            routes.get(f"{root}/flavors")(self._list_flavors)
            routes.get(f"{root}/flavors/<flavor_id>")(self._show_flavor)
            routes.get(f"{root}/pools")(self._list_pools)
            routes.get(f"{root}/loadbalancers")(self._list)
            routes.post(f"{root}/loadbalancers")(self._create)
            routes.get(f"{root}/loadbalancers/<balancer_id>")(self._show)
            routes.delete(f"{root}/loadbalancers/<balancer_id>")(self._delete)
        return routes

    def catch_up(self) -> None:
        """Finish the operations whose time has come."""
        for balancer_id, deadline in list(self._pending_until.items()):
            if deadline > time.monotonic():
                continue
            del self._pending_until[balancer_id]
            balancer = self._balancers[balancer_id]
            if balancer["provisioning_status"] == "PENDING_DELETE":
                self._neutron.remove_port(self._balancers.pop(balancer_id)["vip_port_id"])
            else:
                balancer |= {"provisioning_status": "ACTIVE", "operating_status": "ONLINE"}

    def _begin(self, balancer: Record, status: str) -> None:
        balancer["provisioning_status"] = status
        self._pending_until[balancer["id"]] = time.monotonic() + PENDING_SECONDS

    def _authorize(self, project_id: str) -> None:
        caller = api.caller()
        is_member = bool(caller.roles & {"member", "load-balancer_member"})
        if not caller.is_admin and not (is_member and project_id == caller.project_id):
            raise ApiError(403, _FORBIDDEN)

    def _versions(self) -> Record:
        versions = [
            {"id": version, "status": status, "links": [api.link("load-balancer/v2")]}
            for version, status in (("v2.0", "SUPPORTED"), ("v2.27", "CURRENT"))
        ]
        return {"versions": versions}

    def _list_providers(self) -> Record:
        return {"providers": [{"name": "amphora", "description": "Amphorae that run nothing"}]}

    def _list_zones(self) -> Record:
        return api.listing("availability_zones", [])

    def _list_pools(self) -> Record:
        return api.listing("pools", [])

    def _list_flavors(self) -> Record:
        return api.listing("flavors", api.filtered(FLAVORS))

    def _show_flavor(self, flavor_id: str) -> Record:
        return {"flavor": api.find(FLAVORS, flavor_id, "Flavor")}

    def _list(self) -> Record:
        self._authorize(request.args.get("project_id", api.caller().project_id))
        visible = filter(api.caller().owns, self._balancers.values())
        return api.listing("loadbalancers", api.filtered(visible))

    def _create(self) -> ResponseReturnValue:
        project_id, balancer_id = api.caller().project_id, api.new_id()
        self._authorize(project_id)
        fields = api.body("loadbalancer", "vip_subnet_id")
        subnet = self._neutron.find("subnet", fields["vip_subnet_id"])
        port_fields = {
            "name": f"octavia-lb-{balancer_id}",
            "network_id": subnet["network_id"],
            "device_id": f"lb-{balancer_id}",
            "device_owner": "Octavia",
            "fixed_ips": [{"subnet_id": subnet["id"]}],
        }
        port = self._neutron.add("port", project_id, port_fields)
        balancer = self._balancers[balancer_id] = {
            "name": "",
            "description": "",
            "tags": [],
            "provider": "amphora",
            **fields,
            "id": balancer_id,
            "project_id": project_id,
            "operating_status": "OFFLINE",
            "listeners": [{"id": api.new_id()} for _ in fields.get("listeners", ())],
            "vip_network_id": subnet["network_id"],
            "vip_port_id": port["id"],
            "vip_address": port["fixed_ips"][0]["ip_address"],
        }
        self._begin(balancer, "PENDING_CREATE")
        return {"loadbalancer": balancer}, 201

    def _show(self, balancer_id: str) -> Record:
        balancer = api.find(self._balancers.values(), balancer_id, "Load Balancer")
        self._authorize(balancer["project_id"])
        return {"loadbalancer": balancer}

    def _delete(self, balancer_id: str) -> ResponseReturnValue:
        balancer = self._show(balancer_id)["loadbalancer"]
        if balancer["listeners"] and request.args.get("cascade", "").lower() != "true":
            message = f"Cannot delete Load Balancer {balancer_id} with children"
            raise ApiError(400, f"Validation failure: {message}")
        if (status := balancer["provisioning_status"]) not in ("ACTIVE", "ERROR"):
            raise ApiError(409, f"Invalid state {status} of loadbalancer resource {balancer_id}")
        self._begin(balancer, "PENDING_DELETE")
        return "", 204
