"""What Keystone says of a project."""

from magnum_capi.cloud.client import Client
from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.cloud.logins import MagnumLogin


def takes_logins(project_id: str) -> bool:
    """False if it is deleted or disabled, so that nobody can make a credential for it."""
    found = Client(MagnumLogin()).find(KEYSTONE, f"/projects/{project_id}")
    return bool(found and found["project"]["enabled"])
