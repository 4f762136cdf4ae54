"""A cluster's Nova server groups."""

from collections.abc import Collection

from magnum_capi.cloud.client import Client, ExpectedStatus, Query, Record, retried
from magnum_capi.cloud.endpoints import NOVA
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.errors import Code, InvalidInput, Unavailable
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.spec.catalog import Credential

_PATH = "/os-server-groups"
_PAGE_SIZE = 100
_MAX_ROUNDS = 8


def ensure(credential: Credential, name: str, policy: str) -> None:
    """Leave exactly one group of this name, since CAPO finds it by name.

    Nova allows duplicates, and two conductors may get here at once. Whoever changes something looks
    again afterwards, so the last of them sees the outcome.
    """
    client = Client(ClusterLogin(credential))
    own_id = None
    for _ in range(_MAX_ROUNDS):
        groups = _named(client, name)
        if not groups:
            made = _create(client, name, policy)
            own_id = own_id or made
            continue
        # Ours gives way, as the other may already be in a machine's spec. It does so only once,
        # or two conductors in step would give way to each other for ever.
        groups.sort(key=lambda group: (not group["members"], group["id"] == own_id, group["id"]))
        if not (surplus := [group for group in groups[1:] if not group["members"]]):
            return
        for group in surplus:
            client.delete(NOVA, f"{_PATH}/{group['id']}")
    raise Unavailable(f"Server group {name} keeps changing in Nova.")


def exists(credential: Credential, name: str) -> bool:
    return bool(_named(Client(ClusterLogin(credential)), name))


def sweep(credential: Credential, prefix: str, named: Collection[str] = ()) -> None:
    client = Client(ClusterLogin(credential))
    for group in listed(client):
        if group["name"].startswith(prefix) or group["name"] in named:
            client.delete(NOVA, f"{_PATH}/{group['id']}")


def _create(client: Client, name: str, policy: str) -> str | None:
    """The new group's ID, or None if an attempt landed and lost its answer."""
    body = {"server_group": {"name": name, "policy": policy}}
    attempted = False

    def attempt() -> str | None:
        nonlocal attempted
        if attempted and _named(client, name):
            return None
        attempted = True
        try:
            made = client.request(
                NOVA, "POST", _PATH, body=body, expect={400, 403, 413}, idempotent=False
            )
        except ExpectedStatus as answer:
            code = CloudError.of(str(answer)).code
            if answer.status == 403 and code is not Code.QUOTA:
                raise client.login.forbidden(str(answer)) from None
            raise InvalidInput(
                f"The {policy} server group cannot be made. {answer}", code=code
            ) from None
        return str(made["server_group"]["id"])

    return retried(attempt)


def _named(client: Client, name: str) -> list[Record]:
    return [group for group in listed(client) if group["name"] == name]


def listed(client: Client, scope: Query | None = None) -> list[Record]:
    """Nova has no filter for this list, and pages it by offset."""
    groups: dict[str, Record] = {}
    while True:
        query = {**(scope or {}), "limit": str(_PAGE_SIZE), "offset": str(len(groups))}
        page = client.list(NOVA, _PATH, "server_groups", query)
        news = {group["id"]: group for group in page if group["id"] not in groups}
        groups |= news
        if len(page) < _PAGE_SIZE or not news:
            return list(groups.values())
