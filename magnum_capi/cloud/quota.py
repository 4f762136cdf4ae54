"""What is left of a project's quota, as its members may read it."""

from collections.abc import Iterator

from magnum_capi import logs
from magnum_capi.cloud.client import Client, Query, Record
from magnum_capi.cloud.endpoints import CINDER, NEUTRON, NOVA, Service
from magnum_capi.errors import DriverError
from magnum_capi.spec.catalog import Quota

LOG = logs.logger(__name__)

_OF_NOVA = {"instances": "Instances", "cores": "Cores", "ram": "RAM"}
_OF_NEUTRON = {
    "ports": "port",
    "floating_ips": "floatingip",
    "networks": "network",
    "subnets": "subnet",
    "routers": "router",
}


def left(client: Client) -> Quota:
    """A service that does not say refuses nothing: it will still enforce its quota itself."""
    try:
        client.token()
    except DriverError as error:
        LOG.warning("The quota is not known: %s", error.operator_text)
        return {}
    found: dict[str, int] = {}
    for service, read in ((NOVA, _nova), (CINDER, _cinder), (NEUTRON, _neutron)):
        try:
            uses = list(read(client)) if client.has(service) else []
            found |= {name: max(0, limit - used) for name, limit, used in uses if limit >= 0}
        except (DriverError, KeyError, TypeError) as error:
            LOG.warning("%s's quota is not known: %r", service.name, error)
    return found


def _nova(client: Client) -> Iterator[tuple[str, int, int]]:
    limits = _once(client, NOVA, "/limits")["limits"]["absolute"]
    for name, word in _OF_NOVA.items():
        # Under unified limits, Nova gives 0 for a resource that has no limit registered.
        if limit := limits[f"maxTotal{word}{'Size' if name == 'ram' else ''}"]:
            yield name, limit, limits[f"total{word}Used"]


def _cinder(client: Client) -> Iterator[tuple[str, int, int]]:
    path = f"/os-quota-sets/{client.token().project_id}"
    for name, use in _once(client, CINDER, path, {"usage": "true"})["quota_set"].items():
        if name.startswith(("volumes", "gigabytes")):
            yield name, use["limit"], use["in_use"] + use["reserved"]


def _neutron(client: Client) -> Iterator[tuple[str, int, int]]:
    uses = _once(client, NEUTRON, f"/quotas/{client.token().project_id}/details")["quota"]
    for name, word in _OF_NEUTRON.items():
        if use := uses.get(word):
            yield name, use["limit"], use["used"] + use["reserved"]


def _once(client: Client, service: Service, path: str, query: Query | None = None) -> Record:
    return client.request(service, "GET", path, query=query, idempotent=False)
