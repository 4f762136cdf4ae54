"""Node group create, update and delete."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from magnum_capi.errors import InvalidInput
from magnum_capi.plan import (
    agreement,
    commits,
    count,
    group_teardown,
    outbox,
    reconcile,
    row_status,
    writes,
)
from magnum_capi.plan.actions import Plan, SaveRecord, Step
from magnum_capi.plan.commits import Commit, Facts, create, node_templates, relabel
from magnum_capi.plan.draft import Draft
from magnum_capi.plan.group import living, machines, update_node_group_status
from magnum_capi.plan.view import View
from magnum_capi.spec import (
    bounds,
    fields,
    hibernation,
    in_force,
    inheritance,
    labels,
    placements,
    quota,
    record,
)
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.findings import group_subject

BOUNDS = frozenset({"min_node_count", "max_node_count"})
EDITABLE = BOUNDS | {"labels", "node_labels", "node_taints"}


def add(uuid: str, view: View, facts: Facts) -> Commit:
    if view.deleting:
        return row_status.still_deleting(view)
    stored, row = view.record, view.group_row(uuid)
    if view.group_is_deleted(uuid):
        return ()
    if not stored.group(uuid) and len(stored.workers) >= view.settings.max_node_groups:
        raise InvalidInput(
            f"The cluster has {len(stored.workers)} worker groups, this cloud's limit. Delete one."
        )
    group, row = _new(view, row, _resolver(view, facts))
    placements.check_cluster(stored.with_group(group).workers)
    if not stored.group(uuid):
        quota.check(quota.of_growth(group, row.node_count), facts.catalog(), [group])
    group = node_templates.rerendered(view, facts, stored.cluster, group)
    return (
        # Not left to Magnum's blind save, which would erase the mark of a delete in between.
        *create.start_of(view, row, stack_id=fields.stack_id(view.row.uuid)),
        *commits.server_groups([group]),
        SaveRecord(stored.with_group(group)),
        *row_status.announcement(view),
    )


def edit(uuid: str, changes: Mapping[str, Any], view: View, facts: Facts) -> Commit:
    if view.deleting:
        return row_status.still_deleting(view)
    if (old := view.group_row(uuid)).deleting:
        return ()
    if request := relabel.requested(changes):
        return relabel.commit(uuid, request, view, facts)
    before = commits.recorded_group(view, uuid)
    changes = {**_bounds_by_label(view, old, changes), **changes}
    new = dataclasses.replace(
        bounds.with_limits(old, before.limits), **changes, **fields.UPDATE_BEGUN
    )
    bounds.check_limits(new, view.settings)
    group, stored = before, view.record
    if resolves := changes.keys() - BOUNDS:
        group = _resolved(view, before, new, _resolver(view, facts), facts)
        node_templates.check_quota(view, [group], facts.catalog())
        placements.check_cluster(stored.with_group(group).workers)
        stored = relabel.switched(view, old, new, facts)
    if changes.keys() & BOUNDS:
        asked_at = record.stamp(view.now, group.limits.asked_at)
        group = dataclasses.replace(group, limits=bounds.limits_of(new, asked_at))
    group = node_templates.within_limits(view, group)
    stored = outbox.with_changes(stored.with_group(group), old, new)
    return (*commits.server_groups([group] if resolves else ()), SaveRecord(stored))


def remove(uuid: str, view: View, _: Facts) -> Commit:
    """It needs only the rows, and so outlasts an outage."""
    if view.deleting:
        return row_status.still_deleting(view)
    row = view.groups.get(uuid)
    return (*group_teardown.mark_row(view, row), *row_status.announcement(view)) if row else ()


def before_add(view: View) -> Plan:
    """An add reads none of the other groups' objects, so it only empties the outbox."""
    return reconcile.single(view, *outbox.flush(view)) if commits.is_open(view) else Plan()


def after_add(uuid: str, view: View) -> Plan:
    made = (each for each in living(view) if each.uuid == uuid) if commits.is_open(view) else ()
    return reconcile.single(view, *(step for group in made for step in machines(view, group)))


def after_change(uuids: Collection[str], view: View) -> Plan:
    """What a poll would do for these groups, after an edit or an upgrade."""
    if not commits.is_open(view):
        return reconcile.single(view, Step(None, row_status.still_deleting(view)))
    draft = Draft(view)
    if not reconcile.is_prepared(draft):
        return draft.plan()
    if any(row.in_progress for row in view.groups.values()):
        draft.add([Step(None, row_status.announcement(view))])
    changed = [each for each in living(view) if each.uuid in uuids]
    for group in changed:
        draft.add(update_node_group_status(view, group, draft.clock), group_subject(group.name))
    for group in changed if draft.is_empty else ():
        # With the count agreed, an earlier failure can go.
        row = view.groups[group.uuid]
        if row.status == fields.UPDATE_FAILED and count.is_agreed(view, group):
            draft.add([Step(None, writes.save(row, **fields.UPDATE_BEGUN))])
    return draft.plan()


def after_remove(uuid: str, view: View) -> Plan:
    steps = group_teardown.of_group(view, uuid) if commits.is_open(view) else ()
    return reconcile.single(view, *steps)


def _bounds_by_label(view: View, row: GroupRow, changes: Mapping[str, Any]) -> dict[str, int]:
    """These labels set the bounds at creation, so whoever edits one means the bound."""
    texts = inheritance.edited({}, row.labels, changes.get("labels", row.labels))
    given = reading.read_leniently(texts, view.settings)
    low, high = (given.get(each) for each in (labels.MIN_NODES, labels.MAX_NODES))
    if row.is_control_plane:
        return {}
    # Magnum refuses the same of the fields.
    if not (low or 0) <= row.node_count <= (high or row.node_count):
        raise InvalidInput(
            f"Node group {row.name} has {row.node_count} nodes, which labels min_node_count and "
            "max_node_count must allow. Resize it first."
        )
    found = {"min_node_count": low, "max_node_count": high}
    return {name: value for name, value in found.items() if value is not None}


def _resolver(view: View, facts: Facts) -> GroupResolver:
    return GroupResolver(view.record.cluster, view.row, facts.catalog(), view.settings)


def _new(view: View, row: GroupRow, resolver: GroupResolver) -> tuple[GroupSpec, GroupRow]:
    control_plane = view.record.control_plane
    image, reference = control_plane.node.image, view.group_row(control_plane.uuid).image_id
    if row.image_id in (None, reference):
        image = resolver.living_image(image, reference)
    elif (own := resolver.catalog.image(row.image_id or "", "image_id")).id != image.id:
        image = resolver.own_image(own)
    group, row = resolver.new(row, image)
    group = hibernation.overridden(group, control_plane.hibernation.override)
    count.check_address_ranges(view, group, row.node_count)
    return group, row


def _resolved(
    view: View, before: GroupSpec, new: GroupRow, resolver: GroupResolver, facts: Facts
) -> GroupSpec:
    old = view.group_row(before.uuid)
    agreement.check_columns(view, [before])
    reading.read({k: v for k, v in new.labels.items() if old.labels.get(k) != v}, view.settings)
    was = in_force.of(before, old)
    had = dict(before.own_labels)
    own = inheritance.edited(had, old.labels, new.labels)
    actual = dataclasses.replace(new, image_id=was.image_id)
    machine = (before.node.image, before.node.flavor)
    group = in_force.noted(resolver.resolve(actual, own, *machine, before), new, actual)
    if before.origin:
        # What the edit would do to a group of the driver's own, which is all that it could mean.
        own_kind = dataclasses.replace(before, origin=None)
        resolved = (
            resolver.resolve(*each, *machine, own_kind) for each in ((was, had), (actual, own))
        )
        if (
            len(
                {
                    dataclasses.replace(each.node, zone=None, volumes_follow_zone=True)
                    for each in resolved
                }
            )
            > 1
        ):
            raise InvalidInput(
                f"The nodes of node group {before.name} keep the disks, networks, labels and "
                "taints that another driver gave them. Create a new group for other settings."
            )
    with contextlib.suppress(InvalidInput):
        # Only the edit may replace nodes, and not what the cloud or the driver says by now.
        if resolver.resolve(was, had, *machine, before).node == group.node:
            group = dataclasses.replace(group, node=before.node)
    return node_templates.stamped(
        before, node_templates.edited(view, facts, before, group), view.now
    )
