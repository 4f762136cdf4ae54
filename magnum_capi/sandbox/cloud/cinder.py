"""Simulated Cinder: a fixed set of volume types, in one zone."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record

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
    for root in "/v3", "/v3/<project_id>":
        routes.get(f"{root}/os-availability-zone")(_list_zones)
        routes.get(f"{root}/types")(_list)
        routes.get(f"{root}/types/<type_id>")(_show)
    return routes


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


def _list(project_id: str | None = None) -> Record:
    _check_project(project_id)
    types, following = api.page(TYPES[::-1])  # Newest first.
    if following is None:
        return {"volume_types": types}
    # Cinder names the links in the singular here.
    links = [{"rel": "next", "href": f"{request.base_url}?{following}"}]
    return {"volume_types": types, "volume_type_links": links}


def _show(type_id: str, project_id: str | None = None) -> Record:
    _check_project(project_id)
    found = TYPES[0] if type_id == "default" else api.find(TYPES, type_id, "Volume type")
    return {"volume_type": found}
