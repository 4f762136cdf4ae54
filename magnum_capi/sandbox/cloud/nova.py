"""Simulated Nova: flavors, keypairs, availability zones, server groups and failed servers."""

import hashlib
import re

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record
from magnum_capi.sandbox.cloud.quotas import Quotas

# In the order of Nova's list.
ZONES = ("DC2", "az1", "nova")
DEFAULT_ZONE = "nova"
# In a new server's metadata: why it cannot be scheduled.
FAULT_KEY = "sandbox_fault"

_LATEST = 96
_POLICY_SINCE = {"affinity": 1, "anti-affinity": 1, "soft-affinity": 15, "soft-anti-affinity": 15}


def _flavor(name: str, vcpus: int, ram: int, disk: int, specs: Record | None = None) -> Record:
    return {
        "id": api.fixed_id("flavor", name),
        "name": name,
        "vcpus": vcpus,
        "ram": ram,
        "disk": disk,
        "swap": "",
        "rxtx_factor": 1.0,
        "OS-FLV-EXT-DATA:ephemeral": 0,
        "OS-FLV-DISABLED:disabled": False,
        "os-flavor-access:is_public": True,
        "links": [],
        "extra_specs": specs or {},
    }


FLAVORS = [
    _flavor("m1.medium", 2, 4096, 40),
    _flavor("m1.large", 4, 8192, 80),
    _flavor("m1.2xlarge", 16, 32768, 160),
    _flavor("r1.large", 4, 32768, 80),
    _flavor("g1.gpu", 8, 32768, 100, {"pci_passthrough:alias": "a100:1"}),
    _flavor("m1.tiny", 1, 512, 1),
    _flavor("m1.diskless", 2, 4096, 0),
]


def _microversion() -> int:
    """The minor of the requested 2.x."""
    asked = request.headers.get("OpenStack-API-Version", "").removeprefix("compute ")
    asked = asked or request.headers.get("X-OpenStack-Nova-API-Version", "2.1")
    if asked == "latest":
        return _LATEST
    if not (parsed := re.fullmatch(r"2\.(\d+)", asked)) or not 1 <= int(parsed[1]) <= _LATEST:
        raise ApiError(406, f"Version {asked} is not supported by the API.")
    return int(parsed[1])


def _without(record: Record, *names: str) -> Record:
    return {name: value for name, value in record.items() if name not in names}


def _flavor_view(flavor: Record) -> Record:
    return flavor if _microversion() >= 61 else _without(flavor, "extra_specs")


def _group_view(group: Record) -> Record:
    if _microversion() >= 64:
        return group | {"rules": {}}
    hidden = ("project_id", "user_id") if _microversion() < 13 else ()
    return _without(group, "policy", *hidden) | {"policies": [group["policy"]], "metadata": {}}


def new_public_key() -> str:
    key = Ed25519PrivateKey.generate().public_key()
    encoded = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return f"{encoded.decode()} Generated-by-Nova"


def _keypair(name: str, user_id: str, public_key: str | None = None, kind: str = "ssh") -> Record:
    if public_key is None:
        public_key = new_public_key()
    fingerprint = hashlib.md5(public_key.encode(), usedforsecurity=False).digest().hex(":")
    return {
        "name": name,
        "user_id": user_id,
        "type": kind,
        "public_key": public_key,
        "fingerprint": fingerprint,
    }


def _is_key(text: str, kind: str) -> bool:
    load = x509.load_pem_x509_certificate if kind == "x509" else serialization.load_ssh_public_key
    try:
        load(text.encode())
    except ValueError:
        return False
    return True


def _keypair_view(keypair: Record) -> Record:
    return keypair if _microversion() >= 2 else _without(keypair, "type")


class Nova:
    def __init__(self, quotas: Quotas) -> None:
        self._keypairs: dict[str, dict[str, Record]] = {}
        self._groups: dict[str, Record] = {}
        self._servers: dict[str, Record] = {}
        self._quotas = quotas

    def blueprint(self) -> Blueprint:
        routes = Blueprint("nova", __name__, url_prefix="/compute")
        routes.get("/")(self._versions)
        routes.get("/v2.1/")(self._version)
        routes.get("/v2.1/flavors")(self._list_flavor_names)
        routes.get("/v2.1/flavors/detail")(self._list_flavors)
        routes.get("/v2.1/flavors/<flavor_id>")(self._show_flavor)
        routes.get("/v2.1/flavors/<flavor_id>/os-extra_specs")(self._show_extra_specs)
        routes.get("/v2.1/os-availability-zone")(self._list_zones)
        routes.get("/v2.1/os-availability-zone/detail")(self._list_zones_in_detail)
        routes.get("/v2.1/os-keypairs")(self._list_keypairs)
        routes.post("/v2.1/os-keypairs")(self._create_keypair)
        routes.get("/v2.1/os-keypairs/<name>")(self._show_keypair)
        routes.delete("/v2.1/os-keypairs/<name>")(self._delete_keypair)
        routes.get("/v2.1/os-server-groups")(self._list_groups)
        routes.post("/v2.1/os-server-groups")(self._create_group)
        routes.get("/v2.1/os-server-groups/<group_id>")(self._show_group)
        routes.delete("/v2.1/os-server-groups/<group_id>")(self._delete_group)
        routes.get("/v2.1/servers/detail")(self._list_servers)
        routes.post("/v2.1/servers")(self._create_server)
        routes.get("/v2.1/servers/<server_id>")(self._show_server)
        routes.delete("/v2.1/servers/<server_id>")(self._delete_server)
        return routes

    def _versions(self) -> Record:
        return {"versions": [self._version()["version"]]}

    def _version(self) -> Record:
        version = {"id": "v2.1", "status": "CURRENT", "min_version": "2.1"}
        links = [api.link("compute/v2.1/")]
        return {"version": {**version, "version": f"2.{_LATEST}", "links": links}}

    def _list_flavor_names(self) -> Record:
        brief = [{name: flavor[name] for name in ("id", "name", "links")} for flavor in FLAVORS]
        return api.listing("flavors", brief)

    def _list_flavors(self) -> Record:
        return api.listing("flavors", [_flavor_view(flavor) for flavor in FLAVORS])

    def _show_flavor(self, flavor_id: str) -> Record:
        return {"flavor": _flavor_view(api.find(FLAVORS, flavor_id, "Flavor"))}

    def _show_extra_specs(self, flavor_id: str) -> Record:
        return {"extra_specs": api.find(FLAVORS, flavor_id, "Flavor")["extra_specs"]}

    def _list_zones(self) -> Record:
        zones = [{"zoneName": z, "zoneState": {"available": True}, "hosts": None} for z in ZONES]
        return {"availabilityZoneInfo": zones}

    def _list_zones_in_detail(self) -> Record:
        if not api.caller().is_admin:
            action = "os_compute_api:os-availability-zone:detail"
            raise ApiError(403, f"Policy doesn't allow {action} to be performed.")
        return self._list_zones()

    def _own_keypairs(self) -> dict[str, Record]:
        caller = api.caller()
        user_id = (_microversion() >= 10 and request.args.get("user_id")) or caller.user_id
        if user_id != caller.user_id and not caller.is_admin:
            raise ApiError(403, "Policy doesn't allow os_compute_api:os-keypairs to be performed.")
        if user_id not in self._keypairs:
            self._keypairs[user_id] = {"default": _keypair("default", user_id)}
        return self._keypairs[user_id]

    def _list_keypairs(self) -> Record:
        return {"keypairs": [{"keypair": _keypair_view(k)} for k in self._own_keypairs().values()]}

    def _create_keypair(self) -> ResponseReturnValue:
        fields = api.body("keypair", "name", *(["public_key"] if _microversion() >= 92 else []))
        name, keypairs = fields["name"], self._own_keypairs()
        if not re.fullmatch(r"[-\w @.]+" if _microversion() >= 92 else r"[-\w ]+", name, re.ASCII):
            raise ApiError(400, "Keypair data is invalid: Keypair name contains unsafe characters")
        if "type" in fields and _microversion() < 2:
            raise ApiError(400, "Additional properties are not allowed ('type' was unexpected)")
        if "public_key" in fields and not _is_key(fields["public_key"], fields.get("type", "ssh")):
            raise ApiError(400, "Keypair data is invalid: failed to generate fingerprint")
        if name in keypairs:
            raise ApiError(409, f"Key pair '{name}' already exists.")
        keypairs[name] = _keypair(
            name, api.caller().user_id, fields.get("public_key"), fields.get("type", "ssh")
        )
        return {"keypair": _keypair_view(keypairs[name])}, 201 if _microversion() >= 2 else 200

    def _show_keypair(self, name: str) -> Record:
        if name not in self._own_keypairs():
            raise ApiError(404, f"Keypair {name} not found for user {api.caller().user_id}")
        return {"keypair": _keypair_view(self._own_keypairs()[name])}

    def _delete_keypair(self, name: str) -> ResponseReturnValue:
        self._show_keypair(name)
        del self._own_keypairs()[name]
        return "", 204 if _microversion() >= 2 else 202

    def _project_groups(self) -> list[Record]:
        project_id = api.caller().project_id
        return [group for group in self._groups.values() if group["project_id"] == project_id]

    def _list_groups(self) -> Record:
        """Unlike the other lists, this one pages by offset and gives no links."""
        everyone = "all_projects" in request.args and api.caller().is_admin
        groups = list(self._groups.values()) if everyone else self._project_groups()
        groups, _ = api.page(groups[request.args.get("offset", 0, type=int) :])
        return {"server_groups": [_group_view(group) for group in groups]}

    def _create_group(self) -> Record:
        caller, modern = api.caller(), _microversion() >= 64
        fields = api.body("server_group", "name", "policy" if modern else "policies")
        policy = fields["policy"] if modern else fields["policies"][0]
        if _microversion() < _POLICY_SINCE.get(policy, _LATEST + 1):
            raise ApiError(400, f"Invalid input for field/attribute policy. Value: {policy}.")
        if 0 <= self._quotas.limit("server_groups") <= len(self._project_groups()):
            raise ApiError(403, "Quota exceeded, too many server groups.")
        group = {
            "id": api.new_id(),
            "name": fields["name"],
            "policy": policy,
            "members": [],
            "project_id": caller.project_id,
            "user_id": caller.user_id,
        }
        self._groups[group["id"]] = group
        return {"server_group": _group_view(group)}

    def _show_group(self, group_id: str) -> Record:
        visible = filter(api.caller().owns, self._groups.values())
        return {"server_group": _group_view(api.find(visible, group_id, "Instance group"))}

    def _delete_group(self, group_id: str) -> ResponseReturnValue:
        self._show_group(group_id)
        del self._groups[group_id]
        return "", 204

    def _list_servers(self) -> Record:
        project_id = api.caller().project_id
        if "all_tenants" in request.args:
            if not api.caller().is_admin:
                raise ApiError(403, "Policy doesn't allow listing the servers of all projects.")
            project_id = request.args.get("project_id", "")
        own = [s for s in self._servers.values() if project_id in ("", s["project_id"])]
        return api.listing("servers", [_without(server, "project_id") for server in own])

    def _create_server(self) -> ResponseReturnValue:
        """This cloud has no hypervisor, so every server goes to ERROR."""
        fields, caller = api.body("server", "name"), api.caller()
        fault = fields.get("metadata", {}).get(FAULT_KEY, "No valid host was found. ")
        server = {
            "id": api.new_id(),
            "name": fields["name"],
            "status": "ERROR",
            "fault": {"code": 500, "created": api.CREATED, "message": fault},
            "addresses": {},
            "metadata": {},
            "tags": fields.get("tags", []),
            "project_id": caller.project_id,
            "tenant_id": caller.project_id,
            "user_id": caller.user_id,
        }
        self._servers[server["id"]] = server
        return {"server": {"id": server["id"]}}, 202

    def _show_server(self, server_id: str) -> Record:
        visible = filter(api.caller().owns, self._servers.values())
        return {"server": _without(api.find(visible, server_id, "Instance"), "project_id")}

    def _delete_server(self, server_id: str) -> ResponseReturnValue:
        self._show_server(server_id)
        del self._servers[server_id]
        return "", 204
