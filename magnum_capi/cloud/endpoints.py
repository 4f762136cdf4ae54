"""Where each service answers, read from a token's catalog.

There is no version discovery. Each service has had one major version for longer than any supported
Magnum has existed, and discovery would double the requests of a short operation.
"""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from keystoneauth1.access.service_catalog import ServiceCatalog

from magnum_capi.conf import CONF
from magnum_capi.errors import Misconfigured

_VERSION_IN_PATH = re.compile(r"/v\d+(\.\d+)?(/[^/]+)?$")  # a project ID may follow it


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    type: str
    version: str
    microversion: str | None = None
    timeout: int | None = None  # seconds, in place of the option cloud_timeout

    def root(self, catalog_url: str) -> str:
        url = catalog_url.rstrip("/")
        return url if _VERSION_IN_PATH.search(urlsplit(url).path) else f"{url}/{self.version}"


KEYSTONE = Service("Keystone", "identity", "v3")
# 2.61 lists flavors with their extra specs, and 2.64 gives a server group a single policy.
NOVA = Service("Nova", "compute", "v2.1", microversion="2.64")
GLANCE = Service("Glance", "image", "v2")
NEUTRON = Service("Neutron", "network", "v2.0")
CINDER = Service("Cinder", "block-storage", "v3")
OCTAVIA = Service("Octavia", "load-balancer", "v2")
# Its microversions start at 2.0, which lists all that the driver reads.
MANILA = Service("Manila", "shared-file-system", "v2")
SWIFT = Service("Swift", "object-store", "v1")
# Upgrades came with 1.8. The API answers once a conductor has, for which it waits a minute.
MAGNUM = Service("Magnum", "container-infra", "v1", microversion="1.8", timeout=180)


def find(
    catalog: ServiceCatalog, service: Service, region: str | None, *, public: bool = False
) -> str | None:
    """Where Magnum reaches a service, in the cluster's region: IDs from another would be dead."""
    interfaces = ["public"] if public else [_options(service).endpoint_type, "public"]
    region = region or _configured_region() or _options(service).region_name
    try:
        urls = catalog.get_urls(service.type, interfaces, region_name=region)
    except ValueError:
        # keystoneauth's answer for a service that has two names, and no such endpoint under either.
        return None
    return service.root(str(urls[0])) if urls else None


def _options(service: Service) -> Any:
    # Magnum has none for these two.
    return CONF[f"{(CINDER if service in (MANILA, SWIFT) else service).name.lower()}_client"]


def public_keystone(catalog: ServiceCatalog, region: str | None) -> str:
    """Regions often share one Keystone, which only one of them lists."""
    for candidate in region, None:
        if urls := catalog.get_urls(KEYSTONE.type, "public", region_name=candidate):
            return KEYSTONE.root(str(urls[0]))
    raise Misconfigured("The cloud's catalog has no public endpoint for Keystone.")


def cluster_region(catalog: ServiceCatalog) -> str | None:
    """The region that new clusters live in."""
    endpoints = catalog.get_endpoint_data_list(service_type=NOVA.type, interface="public")
    regions = {endpoint.region_name for endpoint in endpoints}
    chosen = _configured_region()
    if chosen in regions:
        return chosen
    if not chosen and len(regions) == 1:
        return regions.pop()
    found = ", ".join(sorted(map(str, regions))) or "none"
    raise Misconfigured(
        "Magnum does not know in which region to make clusters. Ask the operator.",
        f"Set [magnum_capi] region_name to a region with a public Nova endpoint ({found})."
        + (f" {chosen!r} has none." if chosen else ""),
    )


def _configured_region() -> str | None:
    groups = CONF.magnum_capi, CONF.nova_client, CONF.cinder_client
    return next((group.region_name for group in groups if group.region_name), None)
