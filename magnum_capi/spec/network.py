"""The cluster's networks."""

import ipaddress
import itertools

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import addons, endpoint, labels
from magnum_capi.spec.catalog import Catalog, Subnet
from magnum_capi.spec.causes import check_all, refuse
from magnum_capi.spec.fields import ClusterRow, TemplateRow
from magnum_capi.spec.labels.reading import Labels, parse
from magnum_capi.spec.labels.values import Address, Choice, ListOf
from magnum_capi.spec.model import FirewallRule, NetworkSpec

_POD_LABELS = {
    "calico": labels.CALICO_CIDR,
    "cilium": labels.CILIUM_CIDR,
    "flannel": labels.FLANNEL_CIDR,
}


def driver(template: TemplateRow) -> str:
    choice = Choice(*addons.NETWORK_DRIVERS)
    return parse("Field network_driver", choice, template.network_driver or "flannel")


def resolve(
    row: ClusterRow, template: TemplateRow, given: Labels, catalog: Catalog, settings: Settings
) -> NetworkSpec:
    check_all(
        lambda: _dns_servers(template),
        lambda: _external_networks(template, catalog),
        lambda: _check_port_security(row, catalog),
        lambda: _ranges(row, template, given, catalog),
        lambda: _router(row, template, given, catalog, settings),
    )
    subnet = _fixed_subnet(row, catalog)
    node_cidr, pod_cidr, service_cidr = _ranges(row, template, given, catalog)
    return NetworkSpec(
        driver=driver(template),
        pod_cidr=pod_cidr,
        service_cidr=service_cidr,
        dns_domain=given[labels.DNS_DOMAIN],
        external_network_id=_external_network(row, template, given, catalog, settings),
        node_cidr=node_cidr,
        dns_servers=_dns_servers(template),
        network_id=subnet.network_id if subnet else None,
        subnet_id=subnet.id if subnet else None,
        router_id=_router(row, template, given, catalog, settings),
        # Tunnels, and any pod on a host's network, such as a webhook or an exporter.
        firewall=(FirewallRule("in-cluster", protocol=None),),
    )


def doubts(row: ClusterRow, network: NetworkSpec, catalog: Catalog) -> list[str]:
    """What a create had to assume."""
    subnet, external_id = _fixed_subnet(row, catalog), network.external_network_id
    if not (subnet and external_id) or catalog.is_routed(subnet, external_id):
        return []
    return [
        "The fixed subnet is another project's, and its router cannot be seen. Floating IPs work "
        f"only if one joins it to the external network {external_id}."
    ]


def notices(network: NetworkSpec, given: Labels) -> list[str]:
    found = [
        f"Label {label.name} has no effect with {network.driver}."
        for name, label in _POD_LABELS.items()
        if name != network.driver and given.has_own(label)
    ]
    # The OpenStack client gives each template this server, unless it is told another.
    names_servers = network.dns_servers not in ((), ("8.8.8.8",))
    if network.subnet_id and (names_servers or given.has_own(labels.NODE_CIDR)):
        found.append(
            "The fixed subnet keeps its own range and DNS servers, whatever fixed_subnet_cidr "
            "and dns_nameserver say."
        )
    if not network.external_network_id:
        found.append(
            "The fixed subnet has no router to an external network, so load balancers get "
            "addresses on that subnet, and no floating IPs."
        )
    return found


def _external_networks(template: TemplateRow, catalog: Catalog) -> list[str]:
    """Those that the template allows."""
    if not template.external_network_id:
        return [each.id for each in catalog.external_networks()]
    network = catalog.network(template.external_network_id, "external_network_id")
    if not network.external:
        raise InvalidInput(
            f"Field external_network_id: {network.name!r} is not an external network. Use a "
            "template that names an external one, or none."
        )
    return [network.id]


def _external_network(
    row: ClusterRow, template: TemplateRow, given: Labels, catalog: Catalog, settings: Settings
) -> str | None:
    """None for a subnet that no floating IP can reach, such as that of a provider's VLAN."""
    offered, subnet = _external_networks(template, catalog), _fixed_subnet(row, catalog)
    usable = [
        each for each in offered if not subnet or catalog.is_routed(subnet, each) is not False
    ]
    if len(usable) == 1:
        return usable[0]
    if usable:
        raise InvalidInput(
            f"Field external_network_id is unset, and {len(usable)} external networks could "
            "serve. Use a template that names one."
        )
    floating = endpoint.has_floating_ip(row, given, settings)
    if subnet and not floating:
        return None
    without = "turn the floating IP off" if settings.allow_private_api else ""
    if subnet and offered:
        raise InvalidInput(
            f"Field fixed_subnet: no router joins subnet {subnet.id} to the external network "
            f"{' or '.join(offered)}, so the API can have no floating IP. Add a router, or "
            f"{without or 'name a subnet that has one'}."
        )
    cures = [] if subnet else ["name a network that reaches the cloud's APIs in fixed_network"]
    cures += [without or "ask the operator about allow_private_api"] if floating else []
    raise InvalidInput(f"This cloud has no external network, so {', and '.join(cures)}.")


def _fixed_subnet(row: ClusterRow, catalog: Catalog) -> Subnet | None:
    network = catalog.network(row.fixed_network, "fixed_network") if row.fixed_network else None
    if row.fixed_subnet:
        subnet = catalog.subnet(row.fixed_subnet, "fixed_subnet")
        if network and subnet.network_id != network.id:
            raise InvalidInput(
                f"Field fixed_subnet: {row.fixed_subnet!r} is not on fixed_network "
                f"{network.name!r}. Name one of that network's subnets."
            )
        if ":" in subnet.cidr:
            raise InvalidInput(f"Field fixed_subnet: {subnet.cidr} is IPv6. Name an IPv4 subnet.")
        return subnet
    if not network:
        return None
    subnets = [subnet for subnet in catalog.subnets(network.id) if ":" not in subnet.cidr]
    if len(subnets) != 1:
        raise InvalidInput(
            f"Field fixed_network: {network.name!r} has {len(subnets)} IPv4 subnets. "
            "Name one in fixed_subnet."
        )
    return subnets[0]


def _dns_servers(template: TemplateRow) -> tuple[str, ...]:
    text = (template.dns_nameserver or "").strip()
    return parse("Field dns_nameserver", ListOf(Address()), text) if text else ()


def _check_port_security(row: ClusterRow, catalog: Catalog) -> None:
    subnet = _fixed_subnet(row, catalog)
    if subnet and not catalog.network(subnet.network_id, "fixed_network").port_security:
        raise InvalidInput(
            "Field fixed_network: that network has port security off, and nodes need security "
            "groups. Use another network, or ask its owner to turn that on."
        )


def _router(
    row: ClusterRow, template: TemplateRow, given: Labels, catalog: Catalog, settings: Settings
) -> str | None:
    """A fixed subnet's, if an allow-list must let it in: nodes reach a floating IP through it."""
    external_id = _external_network(row, template, given, catalog, settings)
    subnet = _fixed_subnet(row, catalog)
    if not (subnet and external_id and endpoint.has_allow_list(row, given, settings)):
        return None
    router_id = catalog.router(subnet, external_id)
    if not router_id and endpoint.has_floating_ip(row, given, settings):
        raise InvalidInput(
            "A private API or an allow-list would lock out the nodes, whose router belongs to "
            "another project. Use a network of your own, or a template without fixed_network."
        )
    return router_id


def _ranges(row: ClusterRow, template: TemplateRow, given: Labels, catalog: Catalog) -> list[str]:
    """Those of the nodes, the pods and the Services."""
    subnet, pod_label = _fixed_subnet(row, catalog), _POD_LABELS[driver(template)]
    if not given.get(pod_label):
        pod_label = labels.POD_CIDR
    ranges = {"fixed_subnet": subnet.cidr} if subnet else {}
    for label in (labels.NODE_CIDR, pod_label, labels.SERVICE_CIDR)[len(ranges) :]:
        ranges[label.name] = given[label]
    refuse(
        f"{one} {first} overlaps {other} {second}. Change one of them."
        for (one, first), (other, second) in itertools.combinations(ranges.items(), 2)
        if ipaddress.ip_network(first).overlaps(ipaddress.ip_network(second))
    )
    return list(ranges.values())
