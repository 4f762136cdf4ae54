"""Turns add-ons on and off for labels of the control plane's group.

Magnum lets nobody edit a cluster's labels, and an upgrade leaves alone those that the tenant chose.
"""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.plan import agreement, operation
from magnum_capi.plan.commits import Facts
from magnum_capi.plan.view import View
from magnum_capi.spec import carry_over, in_force, inheritance, record
from magnum_capi.spec.addons import optional_addons
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import ClusterSpec
from magnum_capi.spec.record import Kind, Record, Releases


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
    after = dataclasses.replace(before, cluster=cluster)
    return operation.begun(after, Kind.SWITCH, facts.user_id, _releases(view, cluster))


def _releases(view: View, cluster: ClusterSpec) -> Releases:
    before, running = view.record, view.record.releases
    had, wanted = ({addon.name for addon in each.addons} for each in (before.cluster, cluster))
    added = tuple(addon for addon in cluster.addons if addon.name not in had)
    renderer = Renderer(dataclasses.replace(cluster, addons=added), view.settings.template_dir)
    removed = had.union(running.removed) - wanted
    return Releases(
        (
            *(each for each in running.manifests if each.name not in removed),
            *addon_manifests.rendered(renderer, before.credential.id).manifests,
        ),
        record.stamp(view.now, running.asked_at),
        tuple(sorted(removed)),
    )
