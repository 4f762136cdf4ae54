"""What Nova says of one server."""

from urllib.parse import quote

from magnum_capi.cloud.client import Client, ExpectedStatus
from magnum_capi.cloud.endpoints import NOVA
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.spec.catalog import Credential


def fault(credential: Credential, server_id: str) -> str | None:
    """Why it is in ERROR. With the cluster's own login, Nova says only what its tenant may see."""
    path = f"/servers/{quote(server_id, safe='')}"
    try:
        answer = Client(ClusterLogin(credential)).request(NOVA, "GET", path, expect={404})
    except ExpectedStatus:
        return None
    message = (answer.get("server", {}).get("fault") or {}).get("message")
    return str(message) if message else None
