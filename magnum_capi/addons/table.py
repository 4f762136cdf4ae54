"""Every declaration, in the order in which releases are made."""

from collections.abc import Mapping

from magnum_capi.addons import cloud, network, optional
from magnum_capi.addons.declaration import Declaration, Switch

BUILT_IN: Mapping[str, Declaration] = {
    each.name: each
    for module in (network, cloud, optional)
    for each in vars(module).values()
    if isinstance(each, Declaration)
}
# The releases that each switch brings.
SWITCHES: Mapping[Switch, tuple[str, ...]] = {
    each.switch: tuple(name for name, other in BUILT_IN.items() if other.switch == each.switch)
    for each in BUILT_IN.values()
    if isinstance(each.switch, Switch)
}


def declaration_of(name: str, awaited: bool) -> Declaration | None:
    """None for the operator's own release, which may have the name of an optional add-on."""
    known = BUILT_IN.get(name)
    return known if known and known.awaited == awaited else None
