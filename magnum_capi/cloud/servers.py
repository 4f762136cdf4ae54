"""What Nova says of one server."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from magnum_capi.cloud.client import Client
from magnum_capi.cloud.endpoints import NOVA
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.spec.catalog import Credential

_ATTACHED = "os-extended-volumes:volumes_attached"


def fault(credential: Credential, server_id: str) -> str | None:
    """Why it is in ERROR. With the cluster's own login, Nova says only what its tenant may see."""
    found = _server(Client(ClusterLogin(credential)), server_id).get("fault") or {}
    return str(found["message"]) if found.get("message") else None


def any_has_more_volumes(credential: Credential, server_ids: Iterable[str], own: int) -> bool:
    client = Client(ClusterLogin(credential))
    return any(len(_server(client, each).get(_ATTACHED, ())) > own for each in server_ids)


def _server(client: Client, server_id: str) -> dict[str, Any]:
    found = client.find(NOVA, f"/servers/{quote(server_id, safe='')}") or {}
    return dict(found.get("server", {}))
