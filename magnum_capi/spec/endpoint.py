"""How the Kubernetes API is reached. A privacy setting is honoured or refused, never dropped."""

from magnum_capi.conf import Settings, misconfigured
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.fields import ClusterRow
from magnum_capi.spec.label import Label
from magnum_capi.spec.model import EndpointSpec
from magnum_capi.spec.node import check_zone
from magnum_capi.spec.reading import Labels, parse
from magnum_capi.spec.values import Cidr, ListOf

_NEED_LOAD_BALANCER: tuple[Label[str] | Label[tuple[str, ...]], ...] = (
    labels.API_ALLOWED,
    labels.API_PROVIDER,
    labels.API_FLAVOR,
    labels.API_ZONE,
)


def resolve(row: ClusterRow, given: Labels, catalog: Catalog, settings: Settings) -> EndpointSpec:
    load_balancer = _load_balancer(row, given, catalog, settings)
    provider = given.get(labels.API_PROVIDER) or given.get(labels.OCTAVIA_PROVIDER)
    allowed = _allowed_cidrs(given, provider, settings)
    flavor = given.get(labels.API_FLAVOR)
    return EndpointSpec(
        load_balancer=load_balancer,
        floating_ip=_floating_ip(row, given, load_balancer, settings),
        address=given.get(labels.API_ADDRESS),
        allowed_cidrs=allowed,
        # The cloud's default provider might be one that drops the allow-list.
        provider=provider or ("amphora" if allowed else None),
        flavor=flavor and catalog.load_balancer_flavor(flavor, labels.API_FLAVOR.name),
        zone=given.get(labels.API_ZONE),
        control_plane_zones=_control_plane_zones(given, catalog),
    )


def _load_balancer(row: ClusterRow, given: Labels, catalog: Catalog, settings: Settings) -> bool:
    if (row.master_lb_enabled or settings.always_load_balance_api) and catalog.has_load_balancers():
        return True
    if row.master_lb_enabled:
        raise InvalidInput("Field master_lb_enabled: this cloud has no Octavia. Turn it off.")
    for label in _NEED_LOAD_BALANCER:
        if label in given.given:
            raise InvalidInput(
                f"Label {label.name} needs an API load balancer. Set master_lb_enabled, or drop "
                "the label."
            )
    return False


def _floating_ip(row: ClusterRow, given: Labels, load_balancer: bool, settings: Settings) -> bool:
    by_label = given.get(labels.API_FLOATING_IP)
    if row.floating_ip_enabled if by_label is None else by_label:
        return True
    source = (
        "Field floating_ip_enabled" if by_label is None else f"Label {labels.API_FLOATING_IP.name}"
    )
    cure = f"Set label {labels.API_FLOATING_IP.name}=true for a public API"
    if not settings.allow_private_api:
        raise InvalidInput(
            f"{source} asks for an API with no floating IP, which this cloud cannot manage. "
            f"{cure}, or ask the operator about allow_private_api."
        )
    if not load_balancer:
        raise InvalidInput(
            f"{source} asks for an API with no floating IP, which needs a load balancer. "
            f"{cure}, or set master_lb_enabled."
        )
    if labels.API_ADDRESS in given.given:
        raise InvalidInput(
            f"{source} asks for no floating IP, yet {labels.API_ADDRESS.name} names one. "
            f"{cure}, or drop the address."
        )
    return False


def _allowed_cidrs(given: Labels, provider: str | None, settings: Settings) -> tuple[str, ...]:
    wanted = given.get(labels.API_ALLOWED)
    if not wanted:
        return ()
    if (provider or "").lower() == "ovn":
        raise InvalidInput(
            f"Label {labels.API_ALLOWED.name} cannot be honoured by the provider ovn. "
            f"Set {labels.API_PROVIDER.name}=amphora."
        )
    if not settings.management_egress_cidrs:
        raise InvalidInput(
            f"Label {labels.API_ALLOWED.name} would lock out this cloud's own controllers. "
            "Drop it, or ask the operator to set management_egress_cidrs."
        )
    try:
        egress = ",".join(settings.management_egress_cidrs)
        operators = parse("management_egress_cidrs", ListOf(Cidr()), egress)
    except InvalidInput as error:
        raise misconfigured(str(error)) from None
    return tuple(dict.fromkeys((*wanted, *operators)))


def _control_plane_zones(given: Labels, catalog: Catalog) -> tuple[str, ...]:
    if zones := given.get(labels.CONTROL_PLANE_ZONES):
        return tuple(check_zone(zone, labels.CONTROL_PLANE_ZONES.name, catalog) for zone in zones)
    zone = given.get(labels.NODE_ZONE)
    return (check_zone(zone, labels.NODE_ZONE.name, catalog),) if zone else ()
