"""Magnum's database and its login to Keystone."""

from collections.abc import Iterator

from magnum_capi.cli.checks import trust
from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.cloud import endpoints
from magnum_capi.cloud.client import Client
from magnum_capi.cloud.logins import MagnumLogin
from magnum_capi.conf import Settings
from magnum_capi.errors import DriverError
from magnum_capi.fleet import inventory


def database(settings: Settings) -> Iterator[Finding]:
    try:
        yield fine(f"It answers. Clusters of all drivers: {len(inventory.clusters())}.")
    except DriverError as error:
        yield failure(
            error.operator_text,
            "Use the conductor's config and Python environment, and run magnum-db-manage upgrade.",
        )


def keystone(settings: Settings) -> Iterator[Finding]:
    try:
        token = Client(MagnumLogin()).token()
    except DriverError as error:
        yield failure(error.operator_text, "Correct [keystone_auth], or bring Keystone back.")
        return
    try:
        region = endpoints.cluster_region(token.service_catalog)
        url = endpoints.public_keystone(token.service_catalog, region)
    except DriverError as error:
        yield failure(error.operator_text, "Compare with: openstack endpoint list")
        return
    yield fine(f"Clusters will log in at {url}, for region {region}.")
    yield from trust.check(token.service_catalog, region, settings.cloud_timeout)
    if "admin" not in (role.lower() for role in token.role_names or ()):
        yield warning(
            f"User {token.username} is no admin, so Keystone's stock policy will not let it revoke "
            "the credentials of deleted clusters.",
            "Give it the role admin, or allow it identity:list_application_credentials and "
            "identity:delete_application_credential.",
        )
