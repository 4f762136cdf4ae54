"""A resize: it is checked once, and then ``plan/resize.py`` commits it on the group's object."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from magnum_capi.engine import loop, observe
from magnum_capi.errors import (
    Conflict,
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    Unavailable,
)
from magnum_capi.operations import common
from magnum_capi.plan import commits, count, row_status, writes
from magnum_capi.plan import resize as planner
from magnum_capi.plan.view import Resize, View
from magnum_capi.spec import fields, quota
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import outcome


def resize(
    context: Any, cluster_uuid: str, uuid: str, node_count: int, nodes_to_remove: Sequence[str] = ()
) -> None:
    request: Resize | None = None
    committed = False

    def write(view: View) -> None:
        nonlocal request, committed
        commits.check_ours(view)
        if view.deleting:
            loop.commit(context, view, *row_status.still_deleting(view))
            return
        committed = committed or bool(request and planner.is_committed(view, request))
        view = common.prepare(context, view)
        group = commits.recorded_group(view, uuid)
        count.check_resize(view, group, node_count)
        # After a lost race, the named nodes may be gone and the quota used, by this very resize.
        if not request:
            _check_quota(context, view, group, node_count)
            request = planner.resolved(view, group, node_count, nodes_to_remove)
        view, _ = loop.converge(context, dataclasses.replace(view, resize=request), planner.plan)
        # After a Conflict the resize starts again, since the autoscaler may have changed the total.
        with contextlib.suppress(Unavailable):
            loop.converge(context, view, planner.of_follow_up)

    try:
        loop.attempt(cluster_uuid, write)
    except (InvalidInput, Unavailable, Misconfigured, Conflict) as error:
        # A poll adds the nodes. If some were to go, it fails the group and says to repeat this.
        for_polls = not isinstance(error, InvalidInput) and not nodes_to_remove
        failure = error

        def settle(view: View) -> bool:
            return _hand_over(context, view, uuid, node_count if for_polls else None, failure)

        # What an earlier try has committed will happen, so a refusal now would be untrue.
        if not committed and not loop.attempt(cluster_uuid, settle, observe.rows_alone):
            raise
        with loop.left_to_polls(cluster_uuid):
            raise


def _check_quota(context: Any, view: View, group: GroupSpec, node_count: int) -> None:
    scalable = view.scalable(group)
    present = scalable.desired if scalable else 0
    if needed := quota.of_growth(group, max(0, node_count - present), present):
        # Without the cluster's credential no quota can be read, and health says what is wrong.
        with contextlib.suppress(CredentialRejected):
            quota.check(needed, common.facts(context, view).catalog(), [group])


def _hand_over(
    context: Any, view: View, uuid: str, node_count: int | None, error: DriverError
) -> bool:
    """True if polls take over. For `cluster update`, Magnum leaves the group's status alone."""
    row = view.groups.get(uuid)
    if not row or row.deleting:
        return False
    taken = row.node_count == node_count
    failed = outcome.failed("UPDATE", error.tenant_text, error.code)
    loop.commit(context, view, *writes.save(row, **(fields.UPDATE_BEGUN if taken else failed)))
    return taken
