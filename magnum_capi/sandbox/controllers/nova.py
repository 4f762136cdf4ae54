"""The simulated CAPO's calls to the simulated Nova."""

import uuid

from keystoneauth1.session import Session

from magnum_capi.sandbox.cloud.nova import FAULT_KEY

COMPUTE = {"service_type": "compute", "interface": "public"}


def create_failed(session: Session | None, name: str, fault: str) -> str:
    """The ID of a new server in ERROR. A cluster that is not on the sandbox's cloud gets any ID."""
    if not session:
        return str(uuid.uuid4())
    server = {"name": name, "metadata": {FAULT_KEY: fault}}
    answer = session.post("/servers", json={"server": server}, endpoint_filter=COMPUTE)
    return str(answer.json()["server"]["id"])


def delete(session: Session | None, server_id: str) -> None:
    if session:
        answer = session.delete(f"/servers/{server_id}", endpoint_filter=COMPUTE, raise_exc=False)
        if answer.status_code != 404:
            answer.raise_for_status()
