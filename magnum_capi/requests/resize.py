"""An explicit resize. It sets the count once, and then leaves it to whoever scales."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from magnum_capi import rows
from magnum_capi.engine import loop, observe
from magnum_capi.errors import (
    Conflict,
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    Unavailable,
)
from magnum_capi.plan import count, placements, reconcile, writes
from magnum_capi.plan.actions import Patch, Ref
from magnum_capi.plan.edits import MarkForDeletion
from magnum_capi.plan.group import machines
from magnum_capi.plan.view import Resize, View
from magnum_capi.requests import common
from magnum_capi.spec import fields, quota
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.reading import shown
from magnum_capi.status import progress
from magnum_capi.status.observed import Machine, Scalable, Spread


def resize(
    context: Any, cluster_uuid: str, uuid: str, node_count: int, nodes_to_remove: Sequence[str] = ()
) -> None:
    marked = False

    def write(view: View) -> None:
        nonlocal marked
        if common.yields_to_delete(context, view):
            return
        view = common.prepared(context, view)
        group = common.recorded_group(view, uuid)
        count.check_resize(view, group, node_count)
        view = _apply_split(context, view, group)
        if not marked:
            _check_quota(context, view, group, node_count)
        chosen = [] if marked else _chosen(view, view.scalable(group), node_count, nodes_to_remove)
        named = frozenset(each.name for each in chosen)
        view = dataclasses.replace(view, resize=Resize(uuid, node_count, named))
        marks = (Patch(Ref.to(each), (MarkForDeletion(),)) for each in chosen)
        view = loop.commit(context, view, *marks)
        marked = True
        _set_count(context, view, group, node_count)

    try:
        loop.attempt(cluster_uuid, write)
    except (InvalidInput, Unavailable, Misconfigured, Conflict) as error:
        # A poll adds the nodes. If some were to go, it fails the group and says to repeat this.
        for_polls = not isinstance(error, InvalidInput) and not nodes_to_remove
        failure = error

        def settle(view: View) -> bool:
            return _hand_over(context, view, uuid, node_count if for_polls else None, failure)

        if not loop.attempt(cluster_uuid, settle, observe.rows_alone):
            raise
        with loop.left_to_polls(cluster_uuid):
            raise


def _set_count(context: Any, view: View, group: GroupSpec, node_count: int) -> None:
    # Where the row is the truth, it goes first: another resize may have changed it since.
    # Elsewhere that would be a new request, which polls could apply a second time.
    if by_row := not count.follows_live(view, group):
        begun = writes.save(
            view.group_row(group.uuid), node_count=node_count, **fields.UPDATE_BEGUN
        )
        view = loop.commit(context, view, *begun)
    view, _ = loop.converge(context, view, lambda now: reconcile.single(now, *machines(now, group)))
    if view.scalable(group):
        view = loop.commit(context, view, *count.agree(view, group, node_count, awaited=True))
    # A resize that finds its count on the object changes only the row, and so causes no Conflict.
    if by_row and any(
        row.uuid == group.uuid and row.node_count != node_count
        for row in rows.groups(view.row.uuid)
    ):
        raise Conflict("Another resize of this node group came in between. Try again.")
    view = loop.commit(
        context, view, *writes.save(view.group_row(group.uuid), **fields.UPDATE_BEGUN)
    )
    # After a Conflict the resize starts again, since the autoscaler may have changed the total.
    with contextlib.suppress(Unavailable, Misconfigured):
        _apply_split(context, view, group)


def _apply_split(context: Any, view: View, group: GroupSpec) -> View:
    """A new split replaces the last, so that one must be done first."""
    if not (isinstance(whole := view.scalable(group), Spread) and whole.pending):
        return view
    return loop.commit(
        context, view, *(a for s in placements.steps(view, group) for a in s.actions)
    )


def _check_quota(context: Any, view: View, group: GroupSpec, node_count: int) -> None:
    scalable = view.scalable(group)
    present = scalable.desired if scalable else 0
    if needed := quota.of_growth(group, max(0, node_count - present), present):
        # Without the cluster's credential no quota can be read, and health says what is wrong.
        with contextlib.suppress(CredentialRejected):
            quota.check(needed, common.catalog(context, view), [group])


def _hand_over(
    context: Any, view: View, uuid: str, node_count: int | None, error: DriverError
) -> bool:
    """True if polls take over. For `cluster update`, Magnum leaves the group's status alone."""
    row = view.groups.get(uuid)
    if not row or row.deleting:
        return False
    taken = row.node_count == node_count
    failed = {"status": fields.UPDATE_FAILED, "status_reason": error.tenant_text}
    loop.commit(context, view, *writes.save(row, **(fields.UPDATE_BEGUN if taken else failed)))
    return taken


def _chosen(
    view: View, scalable: Scalable | None, node_count: int, references: Sequence[str]
) -> list[Machine]:
    members = progress.members(view.objects, scalable) if scalable else []
    by_reference = {
        key.lower(): machine
        for machine in members
        for key in (machine.name, machine.node, machine.server_id, machine.address)
        if key
    }
    chosen = {}
    for reference in (word.strip() for each in references for word in each.split(",")):
        if not (machine := by_reference.get(reference.lower())):
            raise InvalidInput(
                f"Field nodes_to_remove: {shown(reference)} is no node of this group. Use a "
                "server's ID, name or address."
            )
        chosen[machine.name] = machine
    staying = [machine for machine in chosen.values() if not machine.deleting]
    if scalable and len(staying) > max(0, scalable.desired - node_count):
        left = scalable.desired - len(staying)
        raise InvalidInput(
            f"Field nodes_to_remove names {len(staying)} of {scalable.desired} nodes, so the count "
            f"cannot be {node_count}. "
            + (f"Use {left} or less." if left >= 0 else "Name fewer nodes.")
        )
    return staying
