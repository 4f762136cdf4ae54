"""Magnum's REST API, without the seconds that the ``openstack`` command takes to start."""

from typing import Any

from keystoneauth1.session import Session

from magnum_capi.sandbox.loopback import HttpError

HEADERS = {"OpenStack-API-Version": "container-infra latest", "Accept": "application/json"}


class MagnumClient:
    def __init__(self, url: str, session: Session) -> None:
        self._url = url
        self.session = session

    def request(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        response = self.session.request(
            self._url + path, method, json=body, headers={**HEADERS}, raise_exc=False
        )
        if not response.ok:
            raise HttpError(response)
        return dict(response.json()) if response.content else {}

    def create_template(self, name: str, image: str, **fields: object) -> dict[str, Any]:
        template = {
            "name": name,
            "image_id": image,
            "coe": "kubernetes",
            "network_driver": "calico",
            "external_network_id": "public",
            "flavor_id": "m1.medium",
            "master_flavor_id": "m1.medium",
        }
        return self.request("POST", "/clustertemplates", template | fields)
