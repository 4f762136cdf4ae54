"""The requests that change node groups: create, update, delete, and the cluster's upgrade."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from magnum_capi import kinds
from magnum_capi.engine import loop, observe
from magnum_capi.errors import Conflict, Misconfigured, Unavailable
from magnum_capi.operations import common, create
from magnum_capi.plan import commits, outbox, row_status
from magnum_capi.plan.actions import SaveRow
from magnum_capi.plan.commits import groups
from magnum_capi.plan.commits import upgrade as upgrades
from magnum_capi.plan.view import View
from magnum_capi.spec import bounds, fields


def add(context: Any, cluster_uuid: str, uuid: str) -> None:
    decide, observer = partial(groups.add, uuid), observe.record_and(kinds.CLUSTER)
    with create.undone_if_overtaken(cluster_uuid, uuid):
        view = common.commit(context, cluster_uuid, decide, observer, groups.before_add)
        with loop.left_to_polls(cluster_uuid):
            loop.converge(context, view, partial(groups.after_add, uuid))


def edit(context: Any, cluster_uuid: str, uuid: str, changes: Mapping[str, Any]) -> None:
    try:
        common.commit(
            context, cluster_uuid, partial(groups.edit, uuid, changes), first=commits.preparation
        )
        common.follow_up(context, cluster_uuid, partial(groups.after_change, [uuid]))
    except (Unavailable, Misconfigured, Conflict):
        if changes.keys() - groups.BOUNDS or not loop.attempt(
            cluster_uuid,
            lambda view: _raise_bounds(context, view, uuid, changes),
            observe.rows_alone,
        ):
            raise
        with loop.left_to_polls(cluster_uuid):
            raise


def remove(context: Any, cluster_uuid: str, uuid: str) -> None:
    common.commit(context, cluster_uuid, partial(groups.remove, uuid), observe.rows_alone)
    common.follow_up(context, cluster_uuid, partial(groups.after_remove, uuid))


def upgrade(context: Any, cluster_uuid: str, uuid: str, template: str, batch_size: int) -> None:
    decide = partial(upgrades.commit, uuid, template, batch_size)
    view = common.commit(context, cluster_uuid, decide, first=commits.preparation)
    changed = view.groups if view.groups[uuid].is_default else [uuid]
    common.follow_up(context, cluster_uuid, partial(groups.after_change, changed))


def _raise_bounds(context: Any, view: View, uuid: str, changes: Mapping[str, Any]) -> bool:
    """Higher bounds remove no node, so the row alone may carry them through an outage."""
    if view.deleting or view.group_row(uuid).deleting:
        return True
    old, columns = view.group_row(uuid), {**changes, **fields.UPDATE_BEGUN}
    new = dataclasses.replace(old, **columns)
    bounds.check_limits(new, view.settings)
    if not bounds.only_raises(bounds.limits_of(old), bounds.limits_of(new)):
        return False
    view = loop.commit(context, view, SaveRow(uuid, outbox.keeping_failure(old, columns)))
    loop.commit(context, view, *row_status.announcement(view))
    return True
