"""Simulated quotas of Nova, Cinder, Neutron and Octavia. They start unlimited.

Only Nova's server groups are enforced. Use is always 0, since simulated nodes are not in the cloud.
"""

from collections import defaultdict
from collections.abc import Iterable

from flask import Blueprint, request

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record

_OF_NOVA = {"instances": "Instances", "cores": "Cores", "ram": "RAM"}
_OF_CINDER = ("volumes", "gigabytes", "volumes_ssd", "gigabytes_ssd")
_OF_NEUTRON = (
    *("port", "floatingip", "network", "subnet", "router"),
    *("security_group", "security_group_rule"),
)
_OF_OCTAVIA = ("loadbalancer", "listener", "pool", "healthmonitor", "member")


class Quotas:
    def __init__(self) -> None:
        self._limits: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def blueprint(self) -> Blueprint:
        routes = Blueprint("quotas", __name__)
        routes.get("/compute/v2.1/limits")(self._of_nova)
        routes.get("/compute/v2.1/os-quota-sets/<project_id>")(self._novas_set)
        routes.put("/compute/v2.1/os-quota-sets/<project_id>")(self._set)
        for root in "/volume/v3", "/volume/v3/<caller>":
            routes.get(f"{root}/os-quota-sets/<project_id>")(self._of_cinder)
            routes.put(f"{root}/os-quota-sets/<project_id>")(self._set)
        routes.get("/network/v2.0/quotas/<project_id>/details")(self._of_neutron)
        routes.get("/network/v2.0/quotas/<project_id>")(self._neutrons_limits)
        routes.put("/network/v2.0/quotas/<project_id>")(self._set_as_quota)
        routes.get("/load-balancer/v2/lbaas/quotas/<project_id>")(self._of_octavia)
        routes.put("/load-balancer/v2/lbaas/quotas/<project_id>")(self._set_as_quota)
        return routes

    def limit(self, name: str, project_id: str | None = None) -> int:
        caller = api.caller()
        if project_id not in (None, caller.project_id) and not caller.is_admin:
            raise ApiError(403, "Policy doesn't allow this to be performed.")
        return self._limits[project_id or caller.project_id].get(name, -1)

    def _of_nova(self) -> Record:
        found = {"maxServerGroupMembers": self.limit("server_group_members")}
        for name, word in _OF_NOVA.items():
            found[f"maxTotal{word}{'Size' if name == 'ram' else ''}"] = self.limit(name)
            found[f"total{word}Used"] = 0
        return {"limits": {"rate": [], "absolute": found}}

    def _plain(self, names: Iterable[str], project_id: str) -> Record:
        return {name: self.limit(name, project_id) for name in names}

    def _novas_set(self, project_id: str) -> Record:
        names = (*_OF_NOVA, "server_groups", "server_group_members")
        return {"quota_set": {"id": project_id, **self._plain(names, project_id)}}

    def _neutrons_limits(self, project_id: str) -> Record:
        return {"quota": self._plain(_OF_NEUTRON, project_id)}

    def _of_octavia(self, project_id: str) -> Record:
        return {"quota": self._plain(_OF_OCTAVIA, project_id)}

    def _of_cinder(self, project_id: str, caller: str | None = None) -> Record:
        if request.args.get("usage", "").lower() != "true":
            return {"quota_set": {"id": project_id, **self._plain(_OF_CINDER, project_id)}}
        unused = {"in_use": 0, "reserved": 0}
        found = {name: unused | {"limit": self.limit(name, project_id)} for name in _OF_CINDER}
        return {"quota_set": {"id": project_id, **found}}

    def _of_neutron(self, project_id: str) -> Record:
        unused = {"used": 0, "reserved": 0}
        return {"quota": {n: unused | {"limit": self.limit(n, project_id)} for n in _OF_NEUTRON}}

    def _set_as_quota(self, project_id: str) -> Record:
        return self._set(project_id, key="quota")

    def _set(self, project_id: str, caller: str | None = None, key: str = "quota_set") -> Record:
        if not api.caller().is_admin:
            raise ApiError(403, "Policy doesn't allow this to be performed.")
        limits = {name: int(limit) for name, limit in api.body(key).items() if name != "force"}
        self._limits[project_id] |= limits
        return {key: limits}
