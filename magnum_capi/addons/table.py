"""Every declaration, in the order in which releases are made."""

from collections.abc import Mapping

from magnum_capi.addons import cloud, network
from magnum_capi.addons.declaration import Declaration

BUILT_IN: Mapping[str, Declaration] = {
    each.name: each
    for module in (network, cloud)
    for each in vars(module).values()
    if isinstance(each, Declaration)
}
