"""The application credentials that clusters act with: making, finding and revoking them."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from keystoneauth1.access import AccessInfo
from magnum.common.context import RequestContext

from magnum_capi import logs
from magnum_capi.cloud import endpoints, logins
from magnum_capi.cloud.client import Client, ExpectedStatus, Record
from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.conf import CONF
from magnum_capi.errors import InvalidInput, Misconfigured, Unavailable
from magnum_capi.spec.catalog import Credential, owner

LOG = logs.logger(__name__)

# The cloud Secret holds the bundle three times, and a Secret holds 1 MiB.
MAX_BUNDLE = 300 * 1024

_ADMIN, _READER = "admin", "reader"
_DESCRIPTION = "Used by a Kubernetes cluster of Magnum's, which breaks without it."
_OWNED_BY = "Magnum: "
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_NAME = re.compile(r"magnum-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})-[0-9a-f]+")
_AT_ONCE = 4


def create(context: RequestContext, prefix: str, region: str | None = None) -> Credential:
    """A new credential of the caller's, for the project of the caller's token."""
    if not context.auth_token:
        raise InvalidInput("Only a user's own request can make an application credential.")
    client = Client(logins.of(context))
    token = client.token()
    user_id = str(token.user_id)
    # Whatever can fail comes first, so that a refusal leaves no credential behind.
    region = region or endpoints.cluster_region(token.service_catalog)
    auth_url = endpoints.public_keystone(token.service_catalog, region)
    bundle = ca_bundle()
    fields = {
        "name": prefix + secrets.token_hex(4),
        "secret": (secret := secrets.token_urlsafe(48)),
        "description": f"{_DESCRIPTION} {_OWNED_BY}{owner(auth_url, region)}",
        "roles": [{"id": role_id} for role_id in _role_ids(client, token)],
    }
    stored, federated = _store(client, user_id, fields), bool(token.is_federated)
    return Credential(stored, user_id, secret, auth_url, region, bundle, verifies(), federated)


def verifies() -> bool:
    """Whether clusters verify the endpoints' certificates."""
    return bool(CONF.drivers.verify_ca or CONF.magnum_capi.cloud_ca_file)


def verify(credential: Credential) -> str:
    """Gives its user's ID. Raises ``CredentialRejected``, or ``Unavailable`` in an outage."""
    return str(Client(logins.ClusterLogin(credential, with_catalog=False)).token().user_id)


def revoke(context: RequestContext, user_id: str, credential_id: str) -> None:
    _revoke(Client(logins.of(context)), user_id, [credential_id])


def sweep(
    context: RequestContext, user_id: str, prefix: str, chosen: Callable[[Record], bool] = bool
) -> None:
    """Revoke each of the user's credentials whose name has the prefix, and that is ``chosen``."""
    client = Client(logins.of(context))
    try:
        held = client.list(KEYSTONE, _path(user_id), "application_credentials", expect={403, 404})
    except ExpectedStatus as answer:
        if answer.status == 404:
            return  # a deleted user's credentials went with the user
        raise _remains(f"named {prefix}*", user_id, answer) from None
    own = (each for each in held if each["name"].startswith(prefix))
    _revoke(client, user_id, [each["id"] for each in own if chosen(each)])


def ca_bundle() -> str | None:
    """The certificates in the configured bundle. Tenants get them, so a key in it is left out."""
    option, path = "[magnum_capi] cloud_ca_file", CONF.magnum_capi.cloud_ca_file
    if not path:
        option, path = "[drivers] openstack_ca_file", CONF.drivers.openstack_ca_file
    if not path:
        return None
    tenant_text = "Magnum cannot read the cloud's CA bundle. Ask the operator."
    try:
        text = Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise Misconfigured(tenant_text, f"{option}: {error}") from error
    if not (certificates := _CERTIFICATE.findall(text)):
        raise Misconfigured(tenant_text, f"{option}: {path} holds no PEM certificate.")
    bundle = "\n".join(certificates) + "\n"
    if len(bundle) > MAX_BUNDLE:
        raise Misconfigured(
            tenant_text,
            f"{option}: {path} holds over {MAX_BUNDLE // 1024} KiB of certificates. Keep only "
            "those that sign the cloud's endpoints.",
        )
    return bundle


def _path(user_id: str) -> str:
    return f"/users/{quote(user_id, safe='')}/application_credentials"


def _role_ids(client: Client, token: AccessInfo) -> list[str]:
    """Never empty, which Keystone would read as all of the caller's roles."""
    names = [name.lower() for name in token.role_names or ()]
    held = dict(zip(names, token.role_ids or (), strict=True))
    # A token lists implied roles too, so only an admin can hold a role that implies admin.
    barred = _roles_that_give_admin(client) if _ADMIN in held else {_ADMIN}
    allowed = sorted({name.lower() for name in CONF.magnum_capi.credential_roles} - barred)
    acting = [name for name in allowed if name != _READER]
    if not acting:
        raise Misconfigured(
            "Magnum is set up to give clusters no role. Ask the operator.",
            "[magnum_capi] credential_roles needs a role that is not admin and does not imply it.",
        )
    if not held.keys() & acting:
        raise InvalidInput(
            f"A cluster acts with these of your roles in the project: {', '.join(acting)}. "
            f"You have none of them, only: {', '.join(sorted(held))}. Ask the operator for one."
        )
    return [held[name] for name in allowed if name in held]


def _roles_that_give_admin(client: Client) -> set[str]:
    implied_by = defaultdict(set)
    for rule in client.list(KEYSTONE, "/role_inferences", "role_inferences"):
        for implied in rule["implies"]:
            implied_by[implied["name"].lower()].add(rule["prior_role"]["name"].lower())
    found = {_ADMIN}
    while more := {prior for role in found for prior in implied_by[role]} - found:
        found |= more
    return found


def _store(client: Client, user_id: str, fields: Record) -> str:
    """The credential's ID. With the name and secret chosen here, the POST is safe to repeat."""
    path, key = _path(user_id), "application_credential"
    refusals = {400, 403, 409}
    try:
        stored = client.request(KEYSTONE, "POST", path, body={key: fields}, expect=refusals)[key]
    except ExpectedStatus as answer:
        if answer.status != 409:
            raise InvalidInput(_why_refused(client, answer)) from None
        # The name is taken: an earlier attempt landed, and its answer was lost.
        landed = client.list(KEYSTONE, path, f"{key}s", {"name": fields["name"]})
        if not landed:
            raise Unavailable(str(answer)) from None
        stored = landed[0]
    return str(stored["id"])


def _why_refused(client: Client, answer: ExpectedStatus) -> str:
    if answer.status == 400 and re.search("role assignment|unassigned role", str(answer)):
        return (
            "Keystone makes no application credential from roles that come only with single "
            "sign-on. Ask the operator to assign your role in this project to your user directly."
        )
    if answer.status == 403 and (
        "application_credential" in str(answer) or client.token().trust_scoped
    ):
        return (
            "A cluster needs an application credential of its own, and Keystone lets no restricted "
            "application credential or trust make one. Log in as yourself, or with an "
            "unrestricted application credential."
        )
    return f"A cluster needs an application credential of yours, and was refused one. {answer}"


def _revoke(client: Client, user_id: str, credential_ids: list[str]) -> None:
    answers = {}
    for credential_id in credential_ids:
        if answer := client.delete(KEYSTONE, f"{_path(user_id)}/{credential_id}", expect={403}):
            answers[credential_id] = answer
        else:
            LOG.info("Application credential %s of user %s is revoked", credential_id, user_id)
    if answers:
        raise _remains(", ".join(answers), user_id, next(iter(answers.values())))


def _remains(which: str, user_id: str, answer: object) -> Misconfigured:
    text = f"Application credential {which} of user {user_id} remains: its owner can delete it."
    return Misconfigured(text, f"{text} {answer}")


def takes_logins(project_id: str) -> bool:
    """False if the project is deleted or disabled, so that nobody can make a credential for it."""
    found = Client(logins.MagnumLogin()).find(KEYSTONE, f"/projects/{project_id}")
    return bool(found and found["project"]["enabled"])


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
    catalog = Client(logins.MagnumLogin()).token().service_catalog
    region = endpoints.cluster_region(catalog)
    return owner(endpoints.public_keystone(catalog, region), region)


def search(user_ids: Sequence[str] = ()) -> list[Found]:
    """Keystone lists credentials only by user. With no user named, this asks about each one."""
    client = Client(logins.MagnumLogin())

    def held_by(user_id: str) -> list[Found]:
        try:
            held = client.list(KEYSTONE, _path(user_id), "application_credentials", expect={404})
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
    return (credential.get("description") or "").partition(_OWNED_BY)[2] or None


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
