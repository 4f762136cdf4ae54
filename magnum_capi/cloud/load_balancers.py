"""Removes the load balancers that cloud-provider-openstack made for a cluster's Services."""

import re
from collections.abc import Collection, Iterator

from magnum_capi import logs
from magnum_capi.cloud.client import Client, ExpectedStatus, Record
from magnum_capi.cloud.endpoints import NEUTRON, OCTAVIA
from magnum_capi.cloud.logins import Login, MagnumLogin

LOG = logs.logger(__name__)

_PATH = "/lbaas/loadbalancers"
_SERVICE_PREFIX = "kube_service_"
_DELETABLE = ("ACTIVE", "ERROR")


def sweep(
    login: Login, cluster_name: str, project_id: str, releasing: Collection[str]
) -> tuple[str, ...]:
    """Start to delete them, and describe each that still exists. Empty means done.

    ``releasing`` names the Services, as namespace/name, whose floating IPs go too. Those go first.
    Once its load balancer has gone, an address looks just like one that the user has kept.
    """
    client, balancers = find(login, cluster_name, project_id)
    for address, services in _addresses(client, balancers, cluster_name, project_id):
        shown = address["floating_ip_address"]
        if keeping := sorted(services.difference(releasing)):
            LOG.info("Cluster %s: floating IP %s stays for %r", cluster_name, shown, keeping)
        elif answer := client.delete(NEUTRON, f"/floatingips/{address['id']}", expect={403}):
            LOG.warning("Floating IP %s stays: %s", shown, answer)
    return tuple(_start_deleting(client, balancer) for balancer in balancers)


def have_addresses(login: Login, cluster_name: str, project_id: str) -> bool:
    """Whether there is a floating IP that a sweep could release."""
    client, balancers = find(login, cluster_name, project_id)
    return any(_addresses(client, balancers, cluster_name, project_id))


def sweep_security_groups(login: Login, cluster_name: str, project_id: str) -> None:
    """With OVN, the controller makes one for each Service. One that a port still uses stays."""
    client = Client(login)
    pattern = rf"Security Group for \S+ Service LoadBalancer in cluster {re.escape(cluster_name)}"
    query = {"project_id": project_id}
    for group in client.list(NEUTRON, "/security-groups", "security_groups", query):
        own = group["name"].startswith("lb-sg-") and re.fullmatch(
            pattern, group["description"] or ""
        )
        path = f"/security-groups/{group['id']}"
        if own and (answer := client.delete(NEUTRON, path, expect={403, 409})):
            LOG.warning("Security group %s stays: %s", group["id"], answer)


def find(login: Login, cluster_name: str, project_id: str) -> tuple[Client, list[Record]]:
    """The load balancers, and a client that may see them."""
    client = Client(login)
    if not client.has(OCTAVIA):
        return client, []
    query = {"project_id": project_id}
    try:
        listed = client.list(OCTAVIA, _PATH, "loadbalancers", query, expect={403})
    except ExpectedStatus:
        # An owner with no Octavia role must still be able to delete the cluster.
        client = Client(MagnumLogin(login.region))
        listed = client.list(OCTAVIA, _PATH, "loadbalancers", query)
    return client, [each for each in listed if _goes_with_cluster(each, cluster_name, project_id)]


def _service(description: str | None, cluster_name: str, lead: str = "") -> str | None:
    """The namespace/name in a description that this cluster's cloud controller wrote."""
    pattern = rf"{lead}Kubernetes external service (\S+/\S+) from cluster {re.escape(cluster_name)}"
    match = re.fullmatch(pattern, description or "")
    return match[1] if match else None


def _goes_with_cluster(balancer: Record, cluster_name: str, project_id: str) -> bool:
    """A tag proves nothing, nor does a name alone: the controller puts both on what it is given."""
    own_prefix = f"{_SERVICE_PREFIX}{cluster_name}_"
    if not (
        balancer["project_id"] == project_id
        and balancer["provisioning_status"] != "DELETED"
        and (balancer["name"] or "").startswith(own_prefix)
        and _service(balancer["description"], cluster_name)
    ):
        return False
    users = [tag for tag in balancer.get("tags") or () if tag.startswith(_SERVICE_PREFIX)]
    if others := [tag for tag in users if not tag.startswith(own_prefix)]:
        LOG.warning("Load balancer %s stays, since %r shares it", balancer["id"], others)
    return not others


def _addresses(
    client: Client, balancers: list[Record], cluster_name: str, project_id: str
) -> Iterator[tuple[Record, set[str]]]:
    """Each floating IP that the controller made for these, with the Services that use it."""
    by_port = {each["vip_port_id"]: each for each in balancers if each["vip_port_id"]}
    if not by_port:
        return
    query = {"project_id": project_id}
    try:
        addresses = client.list(NEUTRON, "/floatingips", "floatingips", query, expect={403})
    except ExpectedStatus as answer:
        LOG.warning("Cluster %s: its Services' floating IPs stay: %s", cluster_name, answer)
        return
    for address in addresses:
        first = _service(address.get("description"), cluster_name, lead="Floating IP for ")
        if first and (balancer := by_port.get(address["port_id"])):
            # Each Service that shares a load balancer has a tag on it. The first may be long gone.
            tags = (tag for tag in balancer.get("tags") or () if tag.startswith(_SERVICE_PREFIX))
            yield address, {"/".join(tag.split("_")[-2:]) for tag in tags} or {first}


def _start_deleting(client: Client, balancer: Record) -> str:
    state = balancer["provisioning_status"]
    if state in _DELETABLE:
        answer = client.delete(
            OCTAVIA, f"{_PATH}/{balancer['id']}", {"cascade": "true"}, {403, 409}
        )
        state = answer or ("PENDING_DELETE" if state == "ACTIVE" else "ERROR, deleting it")
    service = balancer["description"].split()[3]
    return f"load balancer {balancer['id']} of Service {service} ({state})"
