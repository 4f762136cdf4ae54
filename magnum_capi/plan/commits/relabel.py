"""Changes the labels of a running cluster.

Magnum lets nobody edit those, so the request comes as an edit of the control plane's group. Labels
named ``cluster--<name>`` are for the cluster, and are never stored. The plain label of an add-on
is, and switches that add-on.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.plan import agreement, allow_list, backups, commits, operation, outbox
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits import Commit, Facts, hibernate, node_templates, upgrade
from magnum_capi.plan.group import living
from magnum_capi.plan.view import View
from magnum_capi.spec import fields, in_force, inheritance, labels, placements, relabel
from magnum_capi.spec.addons import optional_addons
from magnum_capi.spec.causes import refuse
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.label import Change
from magnum_capi.spec.model import ClusterSpec, GroupSpec
from magnum_capi.spec.record import Kind, Record
from magnum_capi.spec.relabel import Relabelling

PREFIX = "cluster--"  # Magnum takes no dot or colon in the path of a patch.
# The first lists the labels to remove. The second says that nodes may be replaced.
UNSET, CONSENT = "unset", "yes"

_INSTEAD: dict[object, str] = {
    **dict.fromkeys((labels.KUBE_TAG, labels.GROUP_IMAGES), "Upgrade to a template that has it."),
    **dict.fromkeys((labels.MIN_NODES, labels.MAX_NODES), "Set it on node group default-worker."),
    labels.MACHINE_POOL: "Give it to a new node group.",
}


def requested(changes: Mapping[str, Any]) -> dict[str, str]:
    sent = changes.get("labels", {}).items()
    return {key.removeprefix(PREFIX): text for key, text in sent if key.startswith(PREFIX)}


def commit(uuid: str, request: Mapping[str, str], view: View, facts: Facts) -> Commit:
    if not view.group_row(uuid).is_control_plane:
        raise InvalidInput(
            f"Labels named {PREFIX}* go to the control plane's group, default-master."
        )
    if hibernate.KEY in request:
        return hibernate.commit(view.group_row(uuid), request, view)
    upgrade.check_stores_agree(view)
    unset = reading.canonical(dict.fromkeys(request.get(UNSET, "").split(), ""))
    texts = reading.canonical({k: v for k, v in request.items() if k not in (UNSET, CONSENT)})
    refuse(_refusals(view, [*unset, *texts]))
    reading.read(texts, view.settings)
    texts = {name: relabel.without(name, view.record.cluster) for name in unset} | texts
    change = _relabelling(view, facts)
    cluster = change.cluster(change.wanting(texts))
    access: Commit = ()
    if labels.API_ALLOWED.name in texts:
        cluster, access = allow_list.asked(view, cluster, facts.catalog())
    after = dataclasses.replace(view, stored=_with_addons(view, facts, cluster))
    stored, changed = after.record, []
    for before in living(view):
        row = view.group_row(before.uuid)
        group = _rendered(view, after, facts, before, change.group(cluster, before, row))
        if group != before or group.is_control_plane:
            if node_templates.replaces_nodes(before, group) and CONSENT not in request:
                raise InvalidInput(f"This would replace the nodes of {group.name}. Add --yes.")
            group = node_templates.within_limits(view, group)
            changed.append(group := node_templates.stamped(before, group, view.now))
        shown = _shown(view, cluster, group, row, begun=group in changed)
        stored = stored.with_group(in_force.noted(group, shown, shown) if row.is_default else group)
        stored = outbox.with_changes(stored, row, shown)
    placements.check_cluster(stored.workers)
    node_templates.check_quota(view, changed, facts.catalog())
    keys = backups.new_keys(view, stored.cluster)
    # The list comes first, so that no record promises one that the API does not have.
    return (*commits.server_groups(changed), *keys, *access, SaveRecord(stored))


def switched(view: View, old: GroupRow, new: GroupRow, facts: Facts) -> Record:
    """The record with the add-ons that an edit of the control plane's own labels switches."""
    before = view.record
    was, now = (reading.canonical(each.labels) for each in (old, new))
    changed = {*inheritance.edited({}, old.labels, new.labels), *(was.keys() - now.keys())}
    edits = {name: now.get(name) for name in optional_addons.LABELS if name in changed}
    if not (new.is_control_plane and edits):
        return before
    if not agreement.record_is_current(view):
        raise agreement.refusal(agreement.RECORD_IS_BEHIND)
    said = [name for name, text in edits.items() if text]
    refuse(_refusals(view, said))
    refuse(
        f"Label {name} replaces nodes. Use openstack coe cluster label set."
        for name in said
        if labels.TABLE.by_name[name].change is Change.NODES
    )
    choices = {k: v for k, v in (dict(before.cluster.addon_choices) | edits).items() if v}
    cluster = dataclasses.replace(
        before.cluster,
        addon_choices=tuple(sorted(choices.items())),
        dormant_labels=tuple(each for each in before.cluster.dormant_labels if each not in said),
    )
    if not said:
        return dataclasses.replace(before, cluster=cluster)
    return _with_addons(view, facts, _relabelling(view, facts).cluster(cluster))


def _refusals(view: View, names: list[str]) -> Iterator[str]:
    if view.record.operation and view.record.operation.releases:
        yield "The add-ons wait for an upgrade. Change labels once it is done."
    for name in names:
        if not (label := labels.TABLE.by_name.get(name)):
            yield reading.notice(name)
        elif label.change is Change.NEVER:
            yield f"Label {name} cannot change. {_INSTEAD.get(label, 'Create a new cluster.')}"
        elif view.names.adopted and label.change is not Change.IN_PLACE:
            yield (
                f"Label {name} cannot change, since the cluster keeps the add-ons and the nodes' "
                "settings of the driver that made it. Use Helm, or a new node group."
            )


def _relabelling(view: View, facts: Facts) -> Relabelling:
    template = facts.template(view.row.cluster_template_id)
    return Relabelling(view.record, view.row, template, facts.catalog(), view.settings)


def _with_addons(view: View, facts: Facts, cluster: ClusterSpec) -> Record:
    """A release is rendered anew only if the change reaches it."""
    old, new = (
        set(addon_manifests.rendered(Renderer(each, view.settings.template_dir), "").manifests)
        for each in (view.record.cluster, cluster)
    )
    after = dataclasses.replace(view.record, cluster=cluster)
    if old == new:
        return after
    releases = upgrade.releases(view, cluster, kept={each.name for each in old & new})
    return operation.begun(after, Kind.SWITCH, facts.user_id, releases)


def _rendered(
    view: View, after: View, facts: Facts, before: GroupSpec, group: GroupSpec
) -> GroupSpec:
    """Likewise its templates, which the cluster's settings reach too."""
    was, now = (group_manifests.hashed(each.renderer, before) for each in (view, after))
    if node_templates.replaces_nodes(was, now):
        return node_templates.rerendered(after, facts, after.record.cluster, group)
    return node_templates.edited(after, facts, before, group) if group != before else group


def _shown(
    view: View, cluster: ClusterSpec, group: GroupSpec, row: GroupRow, begun: bool
) -> GroupRow:
    """No tenant sends the default groups' labels, so those show what is in force."""
    row = dataclasses.replace(row, **fields.UPDATE_BEGUN) if begun else row
    if not row.is_default:
        return row
    old, new = (in_force.of(each, view.row).labels for each in (view.record.cluster, cluster))
    own = dict(group.own_labels).keys() & dict(cluster.addon_choices).keys()
    own |= dict(group.own_labels).keys() - set(optional_addons.LABELS)
    was, now = reading.canonical(old), reading.canonical(new)
    changes = {
        name: text for name, text in now.items() if was.get(name) != text and name not in own
    }
    shown = {name: text for name, text in (reading.canonical(row.labels) | changes).items() if text}
    return dataclasses.replace(row, labels=shown) if changes else row
