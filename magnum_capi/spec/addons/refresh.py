"""The add-ons that a running cluster would have under the operator's current settings."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from magnum_capi.addons.network import CALICO_CRDS
from magnum_capi.addons.table import BUILT_IN
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import addons, carry_over
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.addons.addons_file import Entry
from magnum_capi.spec.model import About, Addon, ClusterSpec
from magnum_capi.spec.record import Record

CA_BUNDLE = "ca-bundle"
ALLOW_LIST = "api-allow-list"


@dataclass(frozen=True, slots=True)
class Overrides:
    """What a refresh takes away. Silence in the operator's files takes nothing away."""

    remove: frozenset[str] = frozenset()
    # These lose the pins and values that the operator's files no longer mention.
    reset: frozenset[str] = frozenset()


def check_removable(overrides: Overrides, entries: Mapping[str, Entry]) -> None:
    """For what the operator's file alone decides, whatever the cluster."""
    core = (name for name, each in BUILT_IN.items() if each.awaited)
    offered = (name for name, entry in entries.items() if entry.enabled)
    _refuse_removal(overrides.remove & {CA_BUNDLE, CALICO_CRDS, *core, *offered})


def _refuse_removal(names: Collection[str]) -> None:
    if names:
        raise InvalidInput(
            f"{', '.join(sorted(names))} cannot be removed while clusters are meant to have it. "
            "First take the release out of addons_file, or give it 'enabled: false' there."
        )


def resolve(
    record: Record, settings: Settings, overrides: Overrides
) -> tuple[ClusterSpec, list[str]]:
    """The cluster, and a note on all that it keeps although a new cluster would not get it."""
    before, entries = record.cluster, addons_file.read(settings.addons_file)
    chosen = {
        addon.name
        for addon in before.addons
        if not addon.awaited and entries.get(addon.name, Entry()).enabled
    }
    offered = {addon.name: addon for addon in addons.select(before, settings, chosen)}
    _refuse_removal(overrides.remove & offered.keys())
    wanted = dataclasses.replace(before, addons=tuple(offered.values()))
    merged = carry_over.addons(record, wanted, settings, overrides.reset)
    found = {addon.name: addon for addon in merged.addons}
    found |= {addon.name: addon for addon in before.addons if addon.name not in found}
    found = {name: addon for name, addon in found.items() if name not in overrides.remove}
    notes = [
        _note(addon, offered.get(name))
        for name, addon in found.items()
        if addon != offered.get(name) and name != CALICO_CRDS
    ]
    # An upgrade may have told the tenant of what is now gone.
    cluster = before if notes else before.without_notices(About.KEPT_ADDONS)
    return dataclasses.replace(cluster, addons=tuple(found.values())), notes


def _note(addon: Addon, offered: Addon | None) -> str:
    name = addon.name
    if not offered:
        return f"{name} stays, although new clusters do not get it. --remove {name} uninstalls it."
    if carry_over.target(addon) != carry_over.target(offered):
        return (
            f"{name} keeps the chart {addon.chart} and the namespace {addon.namespace}, since Flux "
            "would uninstall it for a change of either."
        )
    return f"{name} keeps settings that addons_file does not mention. --reset {name} drops them."
