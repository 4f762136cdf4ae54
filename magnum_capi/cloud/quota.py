"""What is left of a project's quota, as its members may read it."""

from collections.abc import Collection, Iterator

from magnum_capi import logs
from magnum_capi.cloud.client import Client, Query, Record
from magnum_capi.cloud.endpoints import CINDER, NEUTRON, NOVA, OCTAVIA, Service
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
    "security_groups": "security_group",
    "security_group_rules": "security_group_rule",
}
# Each volume type has limits of its own, whose names start likewise.
_OF_CINDER = ("volumes", "gigabytes", "per_volume_gigabytes")
_OF_OCTAVIA = ("load_balancer", "listener", "pool", "health_monitor", "member")


def left(client: Client, needed: Collection[str] = ()) -> Quota:
    """A service that does not say refuses nothing: it will still enforce its quota itself."""
    try:
        client.token()
    except DriverError as error:
        LOG.warning("The quota is not known: %s", error.operator_text)
        return {}
    found: dict[str, int] = {}
    readers = {NOVA: _nova, CINDER: _cinder, NEUTRON: _neutron, OCTAVIA: _octavia}
    asked = {*map(_service_of, needed)} or readers.keys()
    for service, read in readers.items():
        try:
            uses = list(read(client)) if service in asked and client.has(service) else []
            found |= {name: max(0, limit - used) for name, limit, used in uses if limit >= 0}
        except (DriverError, KeyError, TypeError) as error:
            LOG.warning("%s's quota is not known: %r", service.name, error)
    return found


def _service_of(resource: str) -> Service:
    if resource.startswith(_OF_CINDER):
        return CINDER
    return OCTAVIA if resource in _OF_OCTAVIA else NEUTRON if resource in _OF_NEUTRON else NOVA


def _nova(client: Client) -> Iterator[tuple[str, int, int]]:
    limits = _once(client, NOVA, "/limits")["limits"]["absolute"]
    for name, word in _OF_NOVA.items():
        # Under unified limits, Nova gives 0 for a resource that has no limit registered.
        if limit := limits[f"maxTotal{word}{'Size' if name == 'ram' else ''}"]:
            yield name, limit, limits[f"total{word}Used"]
    if limit := limits.get("maxServerGroupMembers"):
        yield "server_group_members", limit, 0


def _cinder(client: Client) -> Iterator[tuple[str, int, int]]:
    path = f"/os-quota-sets/{client.token().project_id}"
    for name, use in _once(client, CINDER, path, {"usage": "true"})["quota_set"].items():
        if name.startswith(_OF_CINDER):
            yield name, use["limit"], use["in_use"] + use["reserved"]


def _neutron(client: Client) -> Iterator[tuple[str, int, int]]:
    uses = _once(client, NEUTRON, f"/quotas/{client.token().project_id}/details")["quota"]
    for name, word in _OF_NEUTRON.items():
        if use := uses.get(word):
            yield name, use["limit"], use["used"] + use["reserved"]


def _octavia(client: Client) -> Iterator[tuple[str, int, int]]:
    """Octavia tells no use, so that is counted, and only where there is a limit."""
    project_id = str(client.token().project_id)
    limits = _once(client, OCTAVIA, f"/lbaas/quotas/{project_id}")["quota"]
    # Two of them have a second spelling, which is to replace the first.
    limits = {name: limits.get(name.replace("_", ""), limits.get(name)) for name in _OF_OCTAVIA}
    if max(limits.values()) < 0:
        return

    def living(key: str) -> list[Record]:
        found = client.list(OCTAVIA, f"/lbaas/{key}", key, {"project_id": project_id})
        return [each for each in found if each["provisioning_status"] != "DELETED"]

    balancers, pools = living("loadbalancers"), living("pools")
    used = {
        "load_balancer": len(balancers),
        "listener": sum(len(each["listeners"]) for each in balancers),
        "pool": len(pools),
        "health_monitor": sum(bool(each.get("healthmonitor_id")) for each in pools),
        "member": sum(len(each["members"]) for each in pools),
    }
    yield from ((name, limit, used[name]) for name, limit in limits.items())


def _once(client: Client, service: Service, path: str, query: Query | None = None) -> Record:
    return client.request(service, "GET", path, query=query, idempotent=False)
