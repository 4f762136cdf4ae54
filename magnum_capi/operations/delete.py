"""Cluster delete. It commits in Magnum's rows, and so outlasts an outage."""

import contextlib
from typing import Any

from magnum_capi.engine import loop, observe, probes
from magnum_capi.errors import Conflict, InvalidInput, Misconfigured, Unavailable
from magnum_capi.operations import common, rotate
from magnum_capi.plan import commits, reconcile, teardown
from magnum_capi.plan.actions import SaveRow
from magnum_capi.plan.commits import delete
from magnum_capi.plan.view import View
from magnum_capi.spec.fields import Teardown


def begin(context: Any, uuid: str) -> None:
    known = observe.rows_alone(uuid)
    commits.check_ours(known)
    if known.teardown is not Teardown.FORGOTTEN:
        with contextlib.suppress(Unavailable, Misconfigured, Conflict):
            _prepare(context, uuid)
    common.commit(context, uuid, delete.commit, observe.rows_alone)
    common.follow_up(context, uuid, reconcile.of_start_of_delete)


def _prepare(context: Any, uuid: str) -> None:
    """Magnum refuses a rotation once a delete has begun, so a dead credential is replaced here."""
    if loop.attempt(uuid, lambda view: _needs_a_credential(context, view)):
        try:
            rotate.rotate(context, uuid)
        except InvalidInput:
            # Unless an earlier delete has meanwhile finished with the cloud.
            if loop.attempt(uuid, lambda view: _needs_a_credential(context, view)):
                raise


def _needs_a_credential(context: Any, view: View) -> bool:
    """Also refuses a delete that could not finish, while the cluster is still whole."""
    if why := teardown.obstacle(view):
        loop.commit(context, view, *teardown.as_read(view), SaveRow(view.row.uuid, {}))
        raise InvalidInput(why)
    if view.paused or not view.in_cloud or probes.test_credential(view.names)[1]:
        return False
    # Another conductor may be a step ahead, and have revoked it.
    if not observe.everything(view.row.uuid).in_cloud:
        return False
    if context.project_id != view.row.project_id:
        raise InvalidInput(teardown.who_must_repeat(view))
    return True
