"""A small client for the sandbox's API server. It shares no code with the driver that it checks."""

from pathlib import Path
from typing import Any

import requests

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.loopback import HttpError


class KubeClient:
    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self._url = url
        self._session = loopback.session()
        self._session.verify = str(ca_file)
        self._session.headers["Authorization"] = f"Bearer {token}"

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        response = self._session.request(method, self._url + path, timeout=60, **options)
        if not response.ok:
            raise HttpError(response)
        return response

    def serves(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except (HttpError, requests.RequestException):
            return False
        return True

    def get(self, kind: Kind, namespace: str | None, name: str) -> Object | None:
        try:
            return self._json("GET", path_of(kind, namespace, name))
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    def list(self, kind: Kind, namespace: str | None = None, selector: str = "") -> list[Object]:
        found = self._json("GET", path_of(kind, namespace), params={"labelSelector": selector})
        return [
            {"apiVersion": kind.api_version, "kind": kind.name, **obj} for obj in found["items"]
        ]

    def create(self, obj: Object, dry_run: bool = False) -> Object:
        """Refuses fields that the schema does not know, where the default is to drop them."""
        path = path_of(Kind.of(obj), obj["metadata"].get("namespace"))
        params = {"fieldValidation": "Strict", "dryRun": "All" if dry_run else None}
        return self._json("POST", path, json=obj, params=params)

    def patch(self, obj: Object, changes: Object, subresource: str = "") -> Object:
        """A merge patch: None removes a key."""
        headers = {"Content-Type": "application/merge-patch+json"}
        return self._json("PATCH", _path_to(obj, subresource), json=changes, headers=headers)

    def scale(self, obj: Object, replicas: int) -> None:
        self.patch(obj, {"spec": {"replicas": replicas}}, "scale")

    def delete(self, obj: Object) -> None:
        self.request("DELETE", _path_to(obj))

    def token_for(self, namespace: str, service_account: str) -> str:
        path = path_of(kinds.SERVICE_ACCOUNT, namespace, service_account, "token")
        granted = self._json("POST", path, json={"spec": {"expirationSeconds": 365 * 86400}})
        return str(granted["status"]["token"])

    def _json(self, method: str, path: str, **options: Any) -> Object:
        return dict(self.request(method, path, **options).json())


def path_of(kind: Kind, namespace: str | None, *rest: str) -> str:
    parts = ["apis" if kind.group else "api", kind.api_version]
    if namespace:
        parts += ["namespaces", namespace]
    return "/" + "/".join(filter(None, [*parts, kind.plural, *rest]))


def _path_to(obj: Object, subresource: str = "") -> str:
    metadata = obj["metadata"]
    return path_of(Kind.of(obj), metadata.get("namespace"), metadata["name"], subresource)
