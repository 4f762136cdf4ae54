"""Chooses among the Octavia providers that the cloud has.

For a name that the cloud lacks, CAPO takes the default in silence, and Services stay pending.
"""

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.labels.label import Label
from magnum_capi.spec.labels.reading import Labels, one_of
from magnum_capi.spec.model import ServiceLoadBalancerSpec

OVN = "ovn"
# One provider under its three names. The cloud controller's default is the first.
_AMPHORA = ("amphora", "amphorav2", "octavia")


def for_api(given: Labels, catalog: Services) -> str | None:
    if not catalog.load_balancer_providers():
        raise InvalidInput(
            "The API needs a load balancer, and Octavia lets none of your roles in. Ask the "
            "operator for the role load-balancer_member."
        )
    own = _named(labels.API_PROVIDER, given, catalog)
    return own or _named(labels.OCTAVIA_PROVIDER, given, catalog)


def for_allow_list(given: Labels, catalog: Services) -> str | None:
    """Always by name, since the cloud's default might be one that drops the list."""
    named = for_api(given, catalog)
    if named and named != OVN:
        return named
    return (
        None if given.get(labels.API_PROVIDER) else next(iter(keeping_allow_lists(catalog)), None)
    )


def keeping_allow_lists(catalog: Services) -> list[str]:
    return [name for name in _by_preference(catalog) if name != OVN]


def for_services(given: Labels, catalog: Services) -> ServiceLoadBalancerSpec:
    offered = _by_preference(catalog)
    provider = _named(labels.OCTAVIA_PROVIDER, given, catalog)
    if not provider and offered and offered[0] != _AMPHORA[0]:
        provider = offered[0]
    algorithm = given.get(labels.OCTAVIA_ALGORITHM)
    if provider == OVN and algorithm not in (None, "SOURCE_IP_PORT"):
        raise InvalidInput(
            f"Label {labels.OCTAVIA_ALGORITHM.name} cannot be {algorithm} with the provider ovn. "
            "Use SOURCE_IP_PORT."
        )
    return ServiceLoadBalancerSpec(
        enabled=catalog.has_load_balancers(),
        provider=provider,
        algorithm=algorithm or ("SOURCE_IP_PORT" if provider == OVN else "ROUND_ROBIN"),
        health_monitor=given[labels.OCTAVIA_MONITOR],
    )


def _by_preference(catalog: Services) -> list[str]:
    offered = catalog.load_balancer_providers()
    return [*(name for name in _AMPHORA if name in offered), *sorted(set(offered) - set(_AMPHORA))]


def _named(label: Label[str], given: Labels, catalog: Services) -> str | None:
    name, offered = given.get(label), catalog.load_balancer_providers()
    return one_of(label, name, offered) if name and offered else name and name.lower()
