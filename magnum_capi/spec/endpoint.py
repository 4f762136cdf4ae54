"""How the Kubernetes API is reached. A privacy setting is honoured or refused, never dropped."""

import ipaddress
from collections.abc import Iterable

from magnum_capi.conf import Settings, misconfigured
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels, providers
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.causes import check_all, refuse
from magnum_capi.spec.fields import ClusterRow, TemplateRow
from magnum_capi.spec.labels.reading import Labels, one_of, parse, separated
from magnum_capi.spec.labels.values import Cidr, ListOf
from magnum_capi.spec.model import ClusterSpec, EndpointSpec

PRIVATE = (
    "The API is private: only the cluster's own network and this cloud's controllers may use its "
    f"floating IP. For a public API, create a cluster with {labels.API_FLOATING_IP.name}=true."
)
LOCKED_OUT = (
    "Label {} would lock out this cloud's own controllers. Ask the operator to set "
    "management_egress_cidrs."
)
_OF_LOAD_BALANCER = (labels.API_PROVIDER, labels.API_FLAVOR, labels.API_ZONE)
_PRIVATE_RANGES = tuple(
    map(ipaddress.IPv4Network, ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"))
)


def resolve(row: ClusterRow, given: Labels, catalog: Catalog, settings: Settings) -> EndpointSpec:
    check_all(
        lambda: _access(row, given, catalog, settings),
        lambda: _address(given, catalog),
        lambda: _flavor(given, catalog),
        lambda: _zone(given, catalog),
        lambda: control_plane_zones(given, catalog),
    )
    allowed, provider = _access(row, given, catalog, settings)
    public = is_public(row, given)
    return EndpointSpec(
        load_balancer=_load_balancer(row, given, catalog, settings),
        floating_ip=has_floating_ip(row, given, settings),
        address=_address(given, catalog),
        allowed_cidrs=allowed,
        provider=provider,
        flavor=_flavor(given, catalog),
        zone=_zone(given, catalog),
        control_plane_zones=control_plane_zones(given, catalog),
        private=not public and not settings.allow_private_api,
    )


def has_floating_ip(row: ClusterRow, given: Labels, settings: Settings) -> bool:
    return is_public(row, given) or not settings.allow_private_api


def allow_list(given: Labels) -> tuple[str, ...]:
    """Empty too if its ranges add up to every address."""
    listed = given.get(labels.API_ALLOWED) or ()
    merged = ipaddress.collapse_addresses(map(ipaddress.IPv4Network, listed))
    return listed if all(each.prefixlen for each in merged) else ()


def has_allow_list(row: ClusterRow, given: Labels, settings: Settings) -> bool:
    reachable = settings.allow_private_api or is_public(row, given)
    return bool(allow_list(given)) or not reachable


def control_plane_zones(given: Labels, catalog: Catalog) -> tuple[str, ...]:
    if zones := given.get(labels.CONTROL_PLANE_ZONES):
        found = (one_of(labels.CONTROL_PLANE_ZONES, zone, catalog.zones()) for zone in zones)
        return tuple(dict.fromkeys(found))
    zone = given.get(labels.NODE_ZONE)
    return (one_of(labels.NODE_ZONE, zone, catalog.zones()),) if zone else ()


def how_to_balance(cluster: ClusterSpec) -> str:
    if cluster.service_load_balancers.enabled:
        return "Only a new cluster can get one, with master_lb_enabled."
    return "Only a new cluster can get one, once the operator offers Octavia."


def egress_cidrs(settings: Settings) -> tuple[str, ...]:
    """A wider range would make every allow-list void."""
    text = ",".join(settings.management_egress_cidrs)
    try:
        return parse("management_egress_cidrs", ListOf(Cidr(8)), text) if text else ()
    except InvalidInput as error:
        raise misconfigured(str(error)) from None


def _load_balancer(row: ClusterRow, given: Labels, catalog: Catalog, settings: Settings) -> bool:
    if (row.master_lb_enabled or settings.always_load_balance_api) and catalog.has_load_balancers():
        return True
    if row.master_lb_enabled:
        raise InvalidInput("Field master_lb_enabled: this cloud has no Octavia. Turn it off.")
    needing = [label.name for label in _OF_LOAD_BALANCER if label in given.given]
    refuse(
        f"Label {name} needs an API load balancer, so {_for_load_balancer(catalog)}."
        for name in ([_list_name(row)] if allow_list(given) else []) + needing
    )
    return False


def is_public(row: ClusterRow | TemplateRow, given: Labels) -> bool:
    by_label = given.get(labels.API_FLOATING_IP)
    return row.floating_ip_enabled if by_label is None else by_label


def _access(
    row: ClusterRow, given: Labels, catalog: Catalog, settings: Settings
) -> tuple[tuple[str, ...], str | None]:
    """The allow-list, and a provider that keeps it."""
    load_balancer = _load_balancer(row, given, catalog, settings)
    if not is_public(row, given):
        _check_private(row, given, catalog, settings)
    if not load_balancer:
        return (), None
    if not has_allow_list(row, given, settings):
        return (), providers.for_api(given, catalog)
    if not settings.management_egress_cidrs:
        raise InvalidInput(LOCKED_OUT.format(_list_name(row)))
    if not (provider := providers.for_allow_list(given, catalog)):
        keeping = providers.keeping_allow_lists(catalog)
        cure = "Ask the operator for another"
        if keeping:
            cure = f"Set {labels.API_PROVIDER.name}={keeping[0]}"
        raise InvalidInput(
            f"Label {_list_name(row)} cannot be honoured by the provider ovn. {cure}."
        )
    return tuple(dict.fromkeys((*allow_list(given), *egress_cidrs(settings)))), provider


def _list_name(row: ClusterRow) -> str:
    """The name by which the tenant knows the label."""
    typed = dict(separated(row.labels))
    return next(filter(typed.get, labels.API_ALLOWED.aliases), labels.API_ALLOWED.name)


def _for_load_balancer(catalog: Catalog) -> str:
    return (
        "set master_lb_enabled" if catalog.has_load_balancers() else "ask the operator for Octavia"
    )


def _check_private(row: ClusterRow, given: Labels, catalog: Catalog, settings: Settings) -> None:
    """Horizon's form and Terraform's template ask for this unless they are told otherwise."""
    label = labels.API_FLOATING_IP.name
    if labels.API_FLOATING_IP in given.given:
        source = f"Label {label}"
        cure = "set it to true (in Horizon: Enable Load Balancer, and then Floating IP)"
    else:
        source = "Field floating_ip_enabled"
        cure = "turn it on (in Terraform: floating_ip_enabled = true)"

    def refusal(why: str, or_else: str) -> InvalidInput:
        return InvalidInput(
            f"{source} asks for a private API, {why}. For a public one, {cure}. Or else {or_else}."
        )

    if not _load_balancer(row, given, catalog, settings):
        raise refusal("which needs a load balancer", _for_load_balancer(catalog))
    if settings.allow_private_api:
        if labels.API_ADDRESS in given.given:
            raise refusal(f"yet {labels.API_ADDRESS.name} names a floating IP", "drop that label")
        return
    if not settings.management_egress_cidrs:
        raise refusal(
            "which this cloud cannot manage",
            "ask the operator about allow_private_api or management_egress_cidrs",
        )
    if not providers.for_allow_list(given, catalog):
        other = f"drop {labels.API_PROVIDER.name}" if providers.keeping_allow_lists(catalog) else ""
        raise refusal("and the provider ovn cannot keep others out", other or "ask the operator")
    if public := public_ranges(given.get(labels.API_ALLOWED) or ()):
        raise refusal(f"yet {_list_name(row)} lets {public[0]} in", "drop that range")


def public_ranges(cidrs: Iterable[str]) -> list[str]:
    ranges = map(ipaddress.IPv4Network, cidrs)
    return [str(each) for each in ranges if not any(map(each.subnet_of, _PRIVATE_RANGES))]


def _address(given: Labels, catalog: Catalog) -> str | None:
    """CAPO would wait for ever for another project's, and take one that is in use away."""
    address = given.get(labels.API_ADDRESS)
    if address and not catalog.is_spare_floating_ip(address):
        raise InvalidInput(
            f"Label {labels.API_ADDRESS.name}: the project has no unused floating IP {address}. "
            "Name one that it has, or drop the label to get a new one."
        )
    return address


def _flavor(given: Labels, catalog: Catalog) -> str | None:
    flavor = given.get(labels.API_FLAVOR)
    return flavor and catalog.load_balancer_flavor(flavor, labels.API_FLAVOR.name)


def _zone(given: Labels, catalog: Catalog) -> str | None:
    zone = given.get(labels.API_ZONE)
    return zone and one_of(labels.API_ZONE, zone, catalog.load_balancer_zones())
