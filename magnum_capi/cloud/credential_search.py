"""Finds the application credentials that the driver has made, whoever owns them."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import parse_qs, quote, urlsplit

from magnum_capi.cloud import endpoints
from magnum_capi.cloud.client import Client, ExpectedStatus, Record
from magnum_capi.cloud.credentials import OWNED_BY
from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.cloud.logins import MagnumLogin
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.spec.catalog import owner

_NAME = re.compile(r"magnum-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})-[0-9a-f]+")
_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class Found:
    id: str
    name: str
    user_id: str
    project_id: str
    cluster_uuid: str
    owner: str | None  # the Magnum that made it, if it says


def own_name() -> str:
    """What this Magnum's namespaces and credentials name as their owner."""
    catalog = Client(MagnumLogin()).token().service_catalog
    region = endpoints.cluster_region(catalog)
    return owner(endpoints.public_keystone(catalog, region), region)


def search(user_ids: Sequence[str] = ()) -> list[Found]:
    """Keystone lists credentials only by user. With no user named, this asks about each one."""
    client = Client(MagnumLogin())

    def held_by(user_id: str) -> list[Found]:
        path = f"/users/{quote(user_id, safe='')}/application_credentials"
        try:
            held = client.list(KEYSTONE, path, "application_credentials", expect={404})
        except ExpectedStatus:
            return []  # deleted since
        return [
            Found(each["id"], each["name"], user_id, each["project_id"], match[1], _owner(each))
            for each in held
            if (match := _NAME.fullmatch(each["name"]))
        ]

    for user_id in user_ids:
        if not (re.fullmatch(r"[\w-]+", user_id) and client.find(KEYSTONE, f"/users/{user_id}")):
            raise InvalidInput(f"Keystone has no user with the ID {user_id[:80]!r}.")
    users = dict.fromkeys(user_ids or _everyone(client))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return [found for held in pool.map(held_by, users) for found in held]


def _owner(credential: Record) -> str | None:
    return (credential.get("description") or "").partition(OWNED_BY)[2] or None


def _everyone(client: Client) -> Iterator[str]:
    """Domain by domain, since one that lives in LDAP is in no other list."""
    for domain in _listed(client, "domains", {}):
        yield from (user["id"] for user in _listed(client, "users", {"domain_id": domain["id"]}))


def _listed(client: Client, key: str, query: dict[str, str]) -> Iterator[Record]:
    while True:
        page = client.request(KEYSTONE, "GET", f"/{key}", query=query)
        yield from page[key]
        markers = parse_qs(urlsplit(page.get("links", {}).get("next") or "").query).get("marker")
        if not markers and page.get("truncated"):
            raise Misconfigured(
                f"Keystone cuts its list of {key} short (list_limit), so the search would be "
                "incomplete. Name the users to search."
            )
        if not markers or not page[key] or markers[0] == query.get("marker"):
            return
        query = {**query, "marker": markers[0]}
