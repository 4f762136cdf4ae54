"""Which of the optional add-ons a cluster gets. A label turns one off only by saying so."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from magnum_capi.addons.cloud import MANILA_CEPHFS
from magnum_capi.addons.declaration import Need, Switch
from magnum_capi.addons.table import SWITCHES
from magnum_capi.conf import Settings
from magnum_capi.spec import addons, api_server, labels, storage
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.addons.addons_file import Entry
from magnum_capi.spec.catalog import Services
from magnum_capi.spec.causes import refuse
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.model import About, Addon, ClusterSpec
from magnum_capi.spec.record import Record

LABELS = (*(switch.label for switch in SWITCHES), labels.ADDONS.name)

_BUILT_IN = frozenset(name for names in SWITCHES.values() for name in names)


@dataclass(slots=True)
class _Choice:
    on: list[Switch] = field(default_factory=list)
    dormant: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)


def resolve(
    cluster: ClusterSpec, given: Labels, cloud: Services, settings: Settings, before: Record | None
) -> ClusterSpec:
    """The cluster with all its add-ons, and with what they need of it."""
    choices = before.cluster.addon_choices if before else ()
    cluster = dataclasses.replace(cluster, addon_choices=choices)
    given = reading.read(dict(cluster.addon_choices), settings).over(given)
    entries = addons_file.read(settings.addons_file)
    had = before.cluster.addons if before else None
    choice = _choose(given, entries, had, before.cluster.dormant_labels if before else ())
    for switch in choice.on:
        is_new = not any(addon.name in SWITCHES[switch] for addon in had or ())
        if is_new and (lack := _lack(switch, cluster, cloud, settings)):
            choice.causes.append(_refusal(switch, lack))
    listed, unknown = _listed(given, entries, had or ())
    refuse([*choice.causes, *unknown])
    needs = {switch.needs for switch in choice.on}
    earlier = before.cluster.shares if before else None
    manila = storage.of_shares(cluster, given, cloud, earlier) if Need.MANILA in needs else None
    choice.notices += storage.share_notices(manila, given) if manila else []
    cluster = dataclasses.replace(
        cluster,
        api_server=api_server.with_keystone(cluster.api_server, Need.KEYSTONE_ALLOWED in needs),
        shares=manila,
        dormant_labels=tuple(choice.dormant),
    ).noting(*choice.notices, code=About.ADDON_LABELS)
    chosen = {*listed, *(name for switch in choice.on for name in SWITCHES[switch])}
    if not (manila and manila.cephfs_types):
        chosen.discard(MANILA_CEPHFS.name)
    # One that the file no longer mentions stays as it is.
    lost = [addon for addon in had or () if addon.name in listed - entries.keys()]
    return dataclasses.replace(cluster, addons=(*addons.select(cluster, settings, chosen), *lost))


def _choose(
    given: Labels,
    entries: Mapping[str, Entry],
    had: Collection[Addon] | None,
    dormant: Collection[str],
) -> _Choice:
    choice = _Choice()
    operators = {name for name, entry in entries.items() if entry.own}
    operators |= {addon.name for addon in had or () if addon.awaited}
    for switch, names in SWITCHES.items():
        said = _said(switch, given)
        label = labels.ADDON_SWITCHES[switch]
        if given.has_own(label) and (word := given.get(label)) in switch.words_without_effect:
            choice.notices.append(f"Label {switch.label}={word} has no effect. Use {switch.word}.")
        if not operators.isdisjoint(names):
            if said is False and given.has_own(label):
                choice.notices.append(f"Label {switch.label} cannot remove the operator's release.")
            continue
        running = any(addon.name in names for addon in had or ())
        if not ((switch.default if had is None else running) if said is None else said):
            continue
        offered = all(entries.get(name, Entry()).enabled for name in names)
        if said and (not offered if running else switch.label in dormant):
            # An upgrade leaves a tenant's own label as it is, so this must not be refused.
            choice.dormant.append(switch.label)
        elif offered:
            choice.on.append(switch)
        elif said:
            choice.causes.append(_refusal(switch, "the operator does not offer it"))
    if choice.dormant:
        choice.notices.append(
            f"Nothing is installed for {', '.join(choice.dormant)}, set while there was no such "
            "add-on. To get one, turn its label off and then on."
        )
    return choice


def _said(switch: Switch, given: Labels) -> bool | None:
    value = given.get(labels.ADDON_SWITCHES[switch])
    if value is None or value in switch.words_without_effect:
        return None
    return bool(value == switch.word if switch.word else value)


def turned_on(given: Labels) -> tuple[str, ...]:
    return tuple(switch.label for switch in SWITCHES if _said(switch, given))


def _lack(switch: Switch, cluster: ClusterSpec, cloud: Services, settings: Settings) -> str | None:
    if switch.needs is Need.OCTAVIA and not cluster.service_load_balancers.enabled:
        return "this cloud has no Octavia"
    if switch.needs is Need.MANILA and cloud.share_types() is None:
        return "this cloud has no Manila"
    if switch.needs is Need.KEYSTONE_ALLOWED and not settings.allow_keystone_auth:
        return "the operator has not set allow_keystone_auth"
    return None


def _refusal(switch: Switch, why: str) -> str:
    on, off = (switch.word, labels.NONE) if switch.word else ("true", "false")
    return f"Label {switch.label} cannot be {on}: {why}. Set it to {off}."


def _listed(
    given: Labels, entries: Mapping[str, Entry], had: Collection[Addon]
) -> tuple[set[str], list[str]]:
    """The operator's optional releases that the label names, and a cause for each that is none."""
    running = {addon.name for addon in had if not addon.awaited} - _BUILT_IN
    said = given.get(labels.ADDONS)
    if said is None:
        return running, []
    wanted = {name.lower() for name in said} - {labels.NONE}
    own = {name: entry for name, entry in entries.items() if name not in _BUILT_IN}
    offered = [name for name, entry in own.items() if entry.optional]
    # A release that the operator has withdrawn stays in the file, and in the clusters' labels.
    known = {name for name, entry in own.items() if entry.enabled or had}
    cure = f"Use any of {', '.join(offered)}." if offered else "This cloud offers none. Drop it."
    causes = [
        f"Label {labels.ADDONS.name} cannot name {reading.shown(name)}. {cure}"
        for name in sorted(wanted - known - running)
    ]
    return wanted, causes
