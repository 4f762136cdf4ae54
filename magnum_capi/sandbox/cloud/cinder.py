"""Simulated Cinder: ready-made volume types, and volumes that are never attached."""

from functools import partial

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record

_PROJECT = "os-vol-tenant-attr:tenant_id"
TYPES: list[Record] = [
    {
        "id": api.fixed_id("volume-type", name),
        "name": name,
        "description": None,
        "is_public": True,
        "os-volume-type-access:is_public": True,
        "extra_specs": {},
    }
    for name in ("__DEFAULT__", "ssd", "Bulk HDD")
]


def blueprint() -> Blueprint:
    routes = Blueprint("cinder", __name__, url_prefix="/volume")
    routes.get("/")(_versions)
    routes.get("/v3/")(_version)
    volumes = _Volumes()
    routes.get("/v3/volumes/detail")(volumes.list)
    routes.post("/v3/volumes")(volumes.create)
    routes.delete("/v3/volumes/<volume_id>")(volumes.delete)
    types = [*TYPES]
    routes.delete("/v3/types/<type_id>", endpoint="delete_type")(partial(_delete, types))
    for root in "/v3", "/v3/<project_id>":
        routes.get(f"{root}/os-availability-zone")(_list_zones)
        routes.get(f"{root}/types", endpoint=f"{root}/types")(partial(_list, types))
        routes.get(f"{root}/types/<type_id>", endpoint=f"{root}/type")(partial(_show, types))
    return routes


class _Volumes:
    def __init__(self) -> None:
        self._records: dict[str, Record] = {}

    def list(self) -> Record:
        project_id = api.caller().project_id
        if "all_tenants" in request.args and api.caller().is_admin:
            project_id = request.args.get("project_id", "")
        found = [each for each in self._records.values() if project_id in ("", each[_PROJECT])]
        return api.listing("volumes", found)

    def create(self) -> ResponseReturnValue:
        volume: Record = {"name": None, "description": None, **api.body("volume", "size")}
        volume |= {"id": api.new_id(), "status": "available", _PROJECT: api.caller().project_id}
        self._records[volume["id"]] = volume
        return {"volume": volume}, 202

    def delete(self, volume_id: str) -> ResponseReturnValue:
        own = (v for v in self._records.values() if api.caller().owns({"project_id": v[_PROJECT]}))
        del self._records[api.find(own, volume_id, "Volume")["id"]]
        return "", 202


def _versions() -> ResponseReturnValue:
    return _version(), 300


def _version() -> Record:
    version = {"id": "v3.0", "status": "CURRENT", "min_version": "3.0", "version": "3.71"}
    return {"versions": [version | {"links": [api.link("volume/v3/")]}]}


def _check_project(project_id: str | None) -> None:
    if project_id not in (None, api.caller().project_id):
        raise ApiError(400, "Malformed request url")


def _list_zones(project_id: str | None = None) -> Record:
    _check_project(project_id)
    return {"availabilityZoneInfo": [{"zoneName": "nova", "zoneState": {"available": True}}]}


def _list(stored: list[Record], project_id: str | None = None) -> Record:
    _check_project(project_id)
    types, following = api.page(stored[::-1])  # Newest first.
    if following is None:
        return {"volume_types": types}
    # Cinder names the links in the singular here.
    links = [{"rel": "next", "href": f"{request.base_url}?{following}"}]
    return {"volume_types": types, "volume_type_links": links}


def _show(stored: list[Record], type_id: str, project_id: str | None = None) -> Record:
    _check_project(project_id)
    found = stored[0] if type_id == "default" else api.find(stored, type_id, "Volume type")
    return {"volume_type": found}


def _delete(stored: list[Record], type_id: str) -> ResponseReturnValue:
    if not api.caller().is_admin:
        raise ApiError(403, "Policy doesn't allow volume_extension:type_delete to be performed.")
    stored.remove(api.find(stored, type_id, "Volume type"))
    return "", 202
