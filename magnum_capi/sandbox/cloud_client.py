"""A small client for either cloud. It shares no code with the driver that it checks."""

from collections.abc import Mapping
from typing import Any

from keystoneauth1.session import Session

from magnum_capi.sandbox.loopback import HttpError

Record = dict[str, Any]


class CloudClient:
    def __init__(self, endpoints: Mapping[str, str], session: Session) -> None:
        self._endpoints = endpoints
        self.session = session

    def request(
        self, service: str, method: str, path: str, body: object = None, version: str = ""
    ) -> Record:
        """``service`` is its type in the catalog, and ``version`` a microversion."""
        headers = {"OpenStack-API-Version": f"{service} {version}"} if version else {}
        return self._send(service, method, path, json=body, headers=headers)

    def upload(self, service: str, path: str, content: bytes) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        self._send(service, "PUT", path, data=content, headers=headers)

    def create(self, kind: str, **fields: object) -> Record:
        """Anything of Neutron's."""
        key = kind.replace("-", "_")
        return dict(self.request("network", "POST", f"/v2.0/{kind}s", {key: fields})[key])

    def listed(self, kind: str, query: str = "") -> list[Record]:
        found = self.request("network", "GET", f"/v2.0/{kind}s?{query}")
        return list(found[f"{kind.replace('-', '_')}s"])

    def _send(self, service: str, method: str, path: str, **options: Any) -> Record:
        url = self._endpoints[service] + path
        response = self.session.request(url, method, raise_exc=False, **options)
        if not response.ok:
            raise HttpError(response)
        return dict(response.json()) if response.content else {}
