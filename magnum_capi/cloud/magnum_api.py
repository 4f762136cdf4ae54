"""Magnum's own API, for an operator's command that is to be treated like any other request."""

from magnum_capi.cloud.client import Client
from magnum_capi.cloud.endpoints import MAGNUM
from magnum_capi.cloud.logins import MagnumLogin


def upgrade(cluster_uuid: str, template_uuid: str, max_batch_size: int) -> None:
    """Returns once a conductor has accepted it. Magnum's user is an admin, and so may ask."""
    Client(MagnumLogin()).request(
        MAGNUM,
        "POST",
        f"/clusters/{cluster_uuid}/actions/upgrade",
        body={"cluster_template": template_uuid, "max_batch_size": max_batch_size},
        idempotent=False,
    )
