"""Simulated Swift: each project's containers in memory, with listings as plain text only."""

import hashlib

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud import api
from magnum_capi.sandbox.cloud.api import ApiError


def blueprint() -> Blueprint:
    routes, store = Blueprint("swift", __name__, url_prefix="/object-store/v1"), _Store()
    root = "/AUTH_<project_id>/<container>"
    routes.route(root, methods=["GET", "PUT"])(store.container)
    routes.route(f"{root}/<name>", methods=["GET", "PUT", "DELETE"])(store.object)
    return routes


class _Store:
    def __init__(self) -> None:
        self._containers: dict[tuple[str, str], dict[str, bytes]] = {}

    def container(self, project_id: str, container: str) -> ResponseReturnValue:
        found = self._find(project_id, container, create=request.method == "PUT")
        if request.method == "PUT":
            return "", 201
        names = sorted(name for name in found if name > request.args.get("marker", ""))
        page = names[: request.args.get("limit", 10000, int)]
        return "".join(f"{name}\n" for name in page), 200 if page else 204

    def object(self, project_id: str, container: str, name: str) -> ResponseReturnValue:
        found = self._find(project_id, container)
        if request.method == "PUT":
            etag = hashlib.md5(request.get_data(), usedforsecurity=False).hexdigest()
            if request.headers.get("ETag", etag) != etag:
                raise ApiError(422, "The ETag does not match.")
            found[name] = request.get_data()
            return "", 201, {"ETag": etag}
        if name not in found:
            raise ApiError(404, "No such object.")
        if request.method == "GET":
            return found[name], 200, {"Content-Type": "application/octet-stream"}
        del found[name]
        return "", 204

    def _find(self, project_id: str, container: str, create: bool = False) -> dict[str, bytes]:
        if project_id != api.caller().project_id or "member" not in api.caller().roles:
            raise ApiError(403, "Access was denied to this resource.")
        if not (create or (project_id, container) in self._containers):
            raise ApiError(404, "No such container.")
        return self._containers.setdefault((project_id, container), {})
