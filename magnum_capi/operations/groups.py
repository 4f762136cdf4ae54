"""The requests that change node groups: create, update, delete, and the cluster's upgrade."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from magnum_capi import kinds
from magnum_capi.engine import loop, observe
from magnum_capi.operations import common, create
from magnum_capi.plan import commits
from magnum_capi.plan.commits import groups, relabel
from magnum_capi.plan.commits import upgrade as upgrades


def add(context: Any, cluster_uuid: str, uuid: str) -> None:
    decide, observer = partial(groups.add, uuid), observe.record_and(kinds.CLUSTER)
    with create.undone_if_overtaken(context, cluster_uuid, uuid):
        view = common.commit(context, cluster_uuid, decide, observer, groups.before_add)
        with loop.left_to_polls(cluster_uuid):
            loop.converge(context, view, partial(groups.after_add, uuid))


def edit(context: Any, cluster_uuid: str, uuid: str, changes: Mapping[str, Any]) -> None:
    decide = partial(groups.edit, uuid, changes)
    view = common.commit(context, cluster_uuid, decide, first=commits.preparation)
    changed = view.groups if relabel.requested(changes) else [uuid]
    common.follow_up(context, cluster_uuid, partial(groups.after_change, changed))


def remove(context: Any, cluster_uuid: str, uuid: str) -> None:
    common.commit(context, cluster_uuid, partial(groups.remove, uuid), observe.rows_alone)
    common.follow_up(context, cluster_uuid, partial(groups.after_remove, uuid))


def upgrade(context: Any, cluster_uuid: str, uuid: str, template: str, batch_size: int) -> None:
    decide = partial(upgrades.commit, uuid, template, batch_size)
    view = common.commit(context, cluster_uuid, decide, first=commits.preparation)
    changed = view.groups if view.groups[uuid].is_default else [uuid]
    common.follow_up(context, cluster_uuid, partial(groups.after_change, changed))
