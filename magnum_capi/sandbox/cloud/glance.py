"""Simulated Glance: ready-made public images, and those that an admin adds."""

from functools import partial

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError, Record

KUBE_VERSIONS = {
    "1.31": "v1.31.14",
    "1.32": "v1.32.11",
    "1.33": "v1.33.7",
    "1.34": "v1.34.3",
    "1.35": "v1.35.0",
    "1.36": "v1.36.0",
}


def _image(name: str, **properties: str) -> Record:
    image_id = api.fixed_id("image", name)
    return {
        "id": image_id,
        "name": name,
        "status": "active",
        "visibility": "public",
        "os_hidden": False,
        "protected": False,
        "owner": api.OPERATOR_PROJECT,
        "container_format": "bare",
        "disk_format": "qcow2",
        "size": 4 << 30,
        "min_disk": 0,
        "min_ram": 0,
        "tags": [],
        "created_at": api.CREATED,
        "updated_at": api.CREATED,
        "self": f"/v2/images/{image_id}",
        "file": f"/v2/images/{image_id}/file",
        "schema": "/v2/schemas/image",
        "architecture": "x86_64",
        "os_distro": "ubuntu-magnum-capi",
        "magnum_driver": "k8s_magnum_capi_v1",
        **properties,
    }


IMAGES = [
    *(_image(f"ubuntu-k8s-{minor}", kube_version=full) for minor, full in KUBE_VERSIONS.items()),
    _image("ubuntu-k8s-1.34-patched", kube_version=KUBE_VERSIONS["1.34"]),
    _image("ubuntu-plain"),
    _image("Ubuntu 24.04: k8s/1.34?", kube_version=KUBE_VERSIONS["1.34"]),
    _image("ubuntu-hidden", kube_version=KUBE_VERSIONS["1.34"]) | {"os_hidden": True},
    _image("ubuntu-deactivated", kube_version=KUBE_VERSIONS["1.34"], status="deactivated"),
]


def blueprint() -> Blueprint:
    routes = Blueprint("glance", __name__, url_prefix="/image")
    routes.get("/")(_versions)
    routes.get("/v2/schemas/image")(_schema)
    images = [*IMAGES]
    for method, path, view in (
        ("GET", "", _list),
        ("POST", "", _create),
        ("GET", "/<image_id>", _show),
        ("PUT", "/<image_id>/file", _upload),
    ):
        routes.add_url_rule(
            f"/v2/images{path}", view.__name__, partial(view, images), methods=[method]
        )
    return routes


def _versions() -> ResponseReturnValue:
    versions = [
        {"id": version, "status": status, "links": [api.link("image/v2/")]}
        for version, status in (("v2.16", "CURRENT"), ("v2.0", "SUPPORTED"))
    ]
    return {"versions": versions}, 300


def _schema() -> Record:
    properties: Record = {name: {} for name in IMAGES[0]}
    return {"name": "image", "properties": properties, "additionalProperties": {"type": "string"}}


def _list(stored: list[Record]) -> Record:
    filters = {"os_hidden": [request.args.get("os_hidden", "false")]}
    for key in {"id", "name", "status"} & request.args.keys():
        filters[key] = _alternatives(request.args[key])
    images = api.filtered(stored, **filters)
    images, following = api.page(images, default_size=25)
    document = {"images": images, "first": "/v2/images", "schema": "/v2/schemas/images"}
    return document | ({"next": f"/v2/images?{following}"} if following else {})


def _alternatives(expression: str) -> list[str]:
    match expression.split(":", 1):
        case [value] | ["eq", value]:
            return [value]
        case ["in", values]:
            return values.split(",")
        case parts:
            raise ApiError(400, f"Unable to filter by unknown operator '{parts[0]}'.")


def _show(stored: list[Record], image_id: str) -> Record:
    return api.find(stored, image_id, "Image")


def _create(stored: list[Record]) -> ResponseReturnValue:
    fields = request.get_json(force=True)
    if not (api.caller().is_admin and fields.get("visibility") == "public"):
        raise ApiError(403, "The simulated Glance takes only an admin's public images.")
    image = _image(api.new_id(), status="queued")
    del image["os_distro"], image["magnum_driver"]
    stored.append(image | fields)
    return stored[-1], 201


def _upload(stored: list[Record], image_id: str) -> ResponseReturnValue:
    """Only the data's size is kept."""
    image = _show(stored, image_id)
    if not api.caller().is_admin or image["status"] != "queued":
        raise ApiError(403, f"Image {image_id} takes no data from you.")
    size = sum(map(len, iter(partial(request.stream.read, 1 << 20), b"")))
    image.update(status="active", size=size)
    return "", 204
