"""What Keystone says of a project."""

from magnum_capi.cloud.client import Client, ExpectedStatus
from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.cloud.logins import MagnumLogin


def takes_logins(project_id: str) -> bool:
    """False if it is deleted or disabled, so that nobody can make a credential for it."""
    try:
        found = Client(MagnumLogin()).request(
            KEYSTONE, "GET", f"/projects/{project_id}", expect={404}
        )
    except ExpectedStatus:
        return False
    return bool(found["project"]["enabled"])
