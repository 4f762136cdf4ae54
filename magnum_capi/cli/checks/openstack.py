"""Magnum's database, its login to Keystone, and whether clusters will trust the endpoints."""

import socket
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from keystoneauth1.access.service_catalog import ServiceCatalog

from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.cloud import credentials, endpoints
from magnum_capi.cloud.client import Client
from magnum_capi.cloud.logins import MagnumLogin
from magnum_capi.conf import Settings
from magnum_capi.errors import DriverError, Misconfigured
from magnum_capi.fleet import inventory

_USED = (endpoints.NOVA, endpoints.GLANCE, endpoints.NEUTRON, endpoints.CINDER, endpoints.OCTAVIA)
_CURE = (
    "Set [magnum_capi] cloud_ca_file to a file with every CA that signs a public endpoint. A "
    "bundle replaces the public CAs."
)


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
    yield from trust(token.service_catalog, region, settings.cloud_timeout)
    if "admin" not in (role.lower() for role in token.role_names or ()):
        yield warning(
            f"User {token.username} is no admin, so Keystone's stock policy will not let it revoke "
            "the credentials of deleted clusters.",
            "Give it the role admin, or allow it identity:list_application_credentials and "
            "identity:delete_application_credential.",
        )


def trust(catalog: ServiceCatalog, region: str | None, timeout: float) -> Iterator[Finding]:
    urls = [endpoints.public_keystone(catalog, region)]
    urls += [str(u) for s in _USED for u in catalog.get_urls(s.type, "public", region_name=region)]
    secure = [each for each in map(urlsplit, urls) if each.scheme == "https"]
    if secure and not credentials.verifies():
        text = "[drivers] verify_ca is off, so new clusters verify no endpoint's certificate."
        yield warning(text, _CURE)
        return
    for host, port in dict.fromkeys((each.hostname or "", each.port or 443) for each in secure):
        try:
            context = ssl.create_default_context(cadata=credentials.ca_bundle())
            with socket.create_connection((host, port), timeout) as plain:
                context.wrap_socket(plain, server_hostname=host).close()
        except Misconfigured:
            return  # The config's own check names it.
        except ssl.SSLError as error:
            yield failure(f"Clusters would not trust {host}:{port}: {error}", _CURE)
        except OSError as error:
            text = f"The certificate of {host}:{port} cannot be tried from here: {error}"
            yield warning(text, "Run this check on a host that reaches the public endpoints.")
        else:
            yield fine(f"Clusters will trust {host}:{port}.")
