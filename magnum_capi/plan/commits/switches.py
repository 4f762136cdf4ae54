"""Turns add-ons on and off for labels of the control plane's group.

Magnum lets nobody edit a cluster's labels, and an upgrade leaves alone those that the tenant chose.
"""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.plan import agreement, operation
from magnum_capi.plan.commits import Facts, upgrade
from magnum_capi.plan.view import View
from magnum_capi.spec import carry_over, in_force, inheritance
from magnum_capi.spec.addons import optional_addons
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.record import Kind, Record


def applied(view: View, old: GroupRow, new: GroupRow, facts: Facts) -> Record:
    """The record with only those releases changed that the edit turns on or off."""
    before = view.record
    was, now = (reading.canonical(each.labels) for each in (old, new))
    changed = {*inheritance.edited({}, old.labels, new.labels), *(was.keys() - now.keys())}
    edits = {name: now.get(name) for name in optional_addons.LABELS if name in changed}
    if not (new.is_control_plane and edits):
        return before
    if not agreement.record_is_current(view):
        raise agreement.refusal(agreement.RECORD_IS_BEHIND)
    if before.operation and before.operation.releases:
        raise InvalidInput("The add-ons wait for an upgrade. Change their labels once it is done.")
    choices = {k: v for k, v in (dict(before.cluster.addon_choices) | edits).items() if v}
    cluster = dataclasses.replace(before.cluster, addon_choices=tuple(sorted(choices.items())))
    if not any(edits.values()):
        return dataclasses.replace(before, cluster=cluster)
    cluster = optional_addons.edited(
        cluster,
        in_force.cluster_labels(before, view.settings),
        {name for name, text in edits.items() if text},
        carry_over.Services(facts.catalog(), before.cluster),
        view.settings,
        before,
    )
    releases = upgrade.releases(view, cluster, kept={addon.name for addon in before.cluster.addons})
    after = dataclasses.replace(before, cluster=cluster)
    return operation.begun(after, Kind.SWITCH, facts.user_id, releases)
