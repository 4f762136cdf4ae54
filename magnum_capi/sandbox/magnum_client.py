"""Magnum's REST API, without the seconds that the ``openstack`` command takes to start."""

import re
from typing import Any

import tenacity
from keystoneauth1.session import Session

from magnum_capi.sandbox.loopback import HttpError

HEADERS = {"OpenStack-API-Version": "container-infra latest", "Accept": "application/json"}
HALF_PURGED = re.compile(r"GET \S+ 400 .*master_count\. Value: '0'")


def _met_a_purge(error: BaseException) -> bool:
    """Magnum purges a cluster's node groups before its row, and cannot show it in between."""
    return isinstance(error, HttpError) and bool(HALF_PURGED.match(str(error)))


class MagnumClient:
    def __init__(self, url: str, session: Session) -> None:
        self._url = url
        self.session = session

    @tenacity.retry(
        retry=tenacity.retry_if_exception(_met_a_purge),
        wait=tenacity.wait_fixed(0.2),
        stop=tenacity.stop_after_delay(30),
        reraise=True,
    )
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
