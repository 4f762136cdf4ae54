"""Node group create, update and delete. Each commits, and then does what a poll would do."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from magnum_capi import kinds
from magnum_capi.engine import loop, observe
from magnum_capi.errors import Conflict, InvalidInput, Misconfigured, Unavailable
from magnum_capi.operations import common, create, node_templates, switches
from magnum_capi.plan import agreement, count, group_teardown, outbox, reconcile
from magnum_capi.plan.actions import SaveRecord, SaveRow
from magnum_capi.plan.group import machines
from magnum_capi.plan.view import View
from magnum_capi.spec import bounds, fields, in_force, inheritance, placements, quota, record
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import GroupSpec

BOUNDS = frozenset({"min_node_count", "max_node_count"})
EDITABLE = BOUNDS | {"labels", "node_labels", "node_taints"}


def add(context: Any, cluster_uuid: str, uuid: str) -> None:
    def commit(view: View) -> None:
        if common.yields_to_delete(context, view):
            return
        common.check_open(view)
        view, _ = loop.converge(
            context, view, lambda now: reconcile.single(now, *outbox.flush(now))
        )
        stored, row = view.record, view.group_row(uuid)
        if not stored.group(uuid) and len(stored.workers) >= view.settings.max_node_groups:
            raise InvalidInput(
                f"The cluster has {len(stored.workers)} worker groups, this cloud's limit. "
                "Delete one."
            )
        resolver = _resolver(context, view)
        group, row = _new(view, row, resolver)
        placements.check_cluster(stored.with_group(group).workers)
        if not stored.group(uuid):
            quota.check(quota.of_growth(group, row.node_count), resolver.catalog, [group])
        group = node_templates.rerendered(view, stored.cluster, group)
        if view.group_is_deleted(uuid):
            return
        # Not left to Magnum's blind save, which would erase the mark of a delete in between.
        view = loop.commit(context, view, *create.start_of(view, row, stack_id=view.names.cluster))
        common.ensure_server_groups(view.names, [group])
        view = loop.commit(context, view, SaveRecord(stored.with_group(group)))
        with loop.left_to_polls(cluster_uuid):
            loop.converge(context, view, lambda now: reconcile.single(now, *machines(now, group)))
        common.announce(context, view)

    with create.undone_if_overtaken(cluster_uuid, uuid):
        loop.attempt(cluster_uuid, commit, observe.record_and(kinds.CLUSTER))


def edit(context: Any, cluster_uuid: str, uuid: str, changes: Mapping[str, Any]) -> None:
    def commit(view: View) -> bool:
        if common.yields_to_delete(context, view) or view.group_row(uuid).deleting:
            return False
        view = common.prepare(context, view)
        before, old = common.recorded_group(view, uuid), view.group_row(uuid)
        new = dataclasses.replace(
            bounds.with_limits(old, before.limits), **changes, **fields.UPDATE_BEGUN
        )
        bounds.check_limits(new, view.settings)
        group, stored = before, view.record
        if changes.keys() - BOUNDS:
            resolver = _resolver(context, view)
            group = _resolved(view, before, new, resolver)
            node_templates.check_quota(view, [group], resolver.catalog)
            placements.check_cluster(stored.with_group(group).workers)
            stored = switches.applied(view, old, new, resolver.catalog)
            common.ensure_server_groups(view.names, [group])
        if changes.keys() & BOUNDS:
            asked_at = record.stamp(view.now, group.limits.asked_at)
            group = dataclasses.replace(group, limits=bounds.limits_of(new, asked_at))
        placements.check_maximum(group)
        loop.commit(
            context, view, SaveRecord(outbox.with_changes(stored.with_group(group), old, new))
        )
        return True

    try:
        if loop.attempt(cluster_uuid, commit):
            loop.follow_up(cluster_uuid, lambda view: common.deliver(context, view, [uuid]))
    except (Unavailable, Misconfigured, Conflict):
        if changes.keys() - BOUNDS or not loop.attempt(
            cluster_uuid,
            lambda view: _raise_bounds(context, view, uuid, changes),
            observe.rows_alone,
        ):
            raise
        with loop.left_to_polls(cluster_uuid):
            raise


def remove(context: Any, cluster_uuid: str, uuid: str) -> None:
    def commit(view: View) -> None:
        if not common.yields_to_delete(context, view) and uuid in view.groups:
            begun = group_teardown.mark_row(view, view.groups[uuid])
            common.announce(context, loop.commit(context, view, *begun))

    def write(view: View) -> None:
        if view.deleting:
            return
        common.check_open(view)
        loop.converge(
            context, view, lambda now: reconcile.single(now, *group_teardown.of_group(now, uuid))
        )

    loop.attempt(cluster_uuid, commit, observe.rows_alone)
    loop.follow_up(cluster_uuid, write)


def _resolver(context: Any, view: View) -> GroupResolver:
    return GroupResolver(
        view.record.cluster, view.row, common.catalog(context, view), view.settings
    )


def _new(view: View, row: GroupRow, resolver: GroupResolver) -> tuple[GroupSpec, GroupRow]:
    control_plane = view.record.control_plane
    image, reference = control_plane.node.image, view.group_row(control_plane.uuid).image_id
    if row.image_id in (None, reference):
        image = resolver.living_image(image, reference)
    elif (own := resolver.catalog.image(row.image_id or "", "image_id")).id != image.id:
        image = resolver.own_image(own)
    group, row = resolver.new(row, image)
    count.check_address_ranges(view, group, row.node_count)
    return group, row


def _resolved(view: View, before: GroupSpec, new: GroupRow, resolver: GroupResolver) -> GroupSpec:
    old = view.group_row(before.uuid)
    agreement.check_columns(view, [before])
    reading.read({k: v for k, v in new.labels.items() if old.labels.get(k) != v}, view.settings)
    was = in_force.of(before, old)
    had = inheritance.of_group(before, was, resolver.cluster_row.labels)
    own = inheritance.edited(had, old.labels, new.labels)
    actual = dataclasses.replace(new, image_id=was.image_id)
    machine = (before.node.image, before.node.flavor)
    group = in_force.noted(resolver.resolve(actual, own, *machine, before), new, actual)
    with contextlib.suppress(InvalidInput):
        # Only the edit may replace nodes, and not what the cloud or the driver says by now.
        if resolver.resolve(was, had, *machine, before).node == group.node:
            group = dataclasses.replace(group, node=before.node)
    return node_templates.stamped(before, node_templates.edited(view, before, group), view.now)


def _raise_bounds(context: Any, view: View, uuid: str, changes: Mapping[str, Any]) -> bool:
    """Higher bounds remove no node, so the row alone may carry them through an outage."""
    if common.yields_to_delete(context, view) or view.group_row(uuid).deleting:
        return True
    old, columns = view.group_row(uuid), {**changes, **fields.UPDATE_BEGUN}
    new = dataclasses.replace(old, **columns)
    bounds.check_limits(new, view.settings)
    if not bounds.only_raises(bounds.limits_of(old), bounds.limits_of(new)):
        return False
    view = loop.commit(context, view, SaveRow(uuid, outbox.keeping_failure(old, columns)))
    common.announce(context, view)
    return True
