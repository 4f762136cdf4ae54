"""A cluster's container in the project's object store, as its own credential sees it."""

from magnum_capi.cloud.client import Client
from magnum_capi.cloud.endpoints import SWIFT
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.errors import Unavailable
from magnum_capi.spec import snapshots
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.snapshots import Backup, Order


class Container:
    def __init__(self, credential: Credential, name: str) -> None:
        self._client, self._path = Client(ClusterLogin(credential)), f"/{name}"

    def backups(self) -> tuple[Backup, ...]:
        query = {"format": "plain", "limit": "1000"}
        return snapshots.listed(self._client.text(SWIFT, "GET", self._path, query) or "")

    def order(self, key: bytes) -> Order | None:
        text = self._client.text(SWIFT, "GET", f"{self._path}/restore")
        return snapshots.verified(text or "", key)

    def place(self, order: Order, key: bytes) -> None:
        body = snapshots.signed(order, key)
        if self._client.text(SWIFT, "PUT", f"{self._path}/restore", body=body) is None:
            raise Unavailable(f"Container {self._path[1:]} is gone.")
