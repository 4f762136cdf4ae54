"""What the requests on a living cluster share: checks before the commit, and work after it."""

import dataclasses
from collections.abc import Collection
from typing import Any

from magnum_capi import rows
from magnum_capi.cloud import logins, server_groups
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.engine import loop, observe, probes
from magnum_capi.errors import CredentialRejected, InvalidInput
from magnum_capi.plan import agreement, count, guard, reconcile, writes
from magnum_capi.plan.actions import DiscardAuthorities, Grounds, SweepServerGroups
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.names import Names


def check_ours(view: View) -> None:
    if view.foreign:
        raise guard.Objection.FOREIGN.error


def check_open(view: View) -> None:
    """Refuses a request for a cluster that is not there, or that is to be left alone."""
    check_ours(view)
    if view.paused:
        raise guard.Objection.PAUSED.error
    _ = view.record  # Raises if it is missing or damaged.
    if view.made and (not view.cluster or view.cluster.deleting):
        raise InvalidInput(reconcile.MISSING_CLUSTER)


def prepare(context: Any, view: View) -> View:
    """The view once the record is whole, and what earlier requests left in it has been done."""
    check_open(view)
    return loop.converge(context, view, reconcile.preparation)[0]


def catalog(context: Any, view: View) -> CloudCatalog:
    """Looks things up in the cluster's own region and project, whoever asks."""
    if context.project_id == view.row.project_id:
        return CloudCatalog(logins.of(context, region(view)))
    return CloudCatalog(logins.ClusterLogin(probes.credential(view.names)))


def region(view: View) -> str | None:
    """None if no store says it any more, and the options must."""
    if view.has_record and view.record.region:
        return view.record.region
    try:
        return probes.credential(view.names).region
    except CredentialRejected:
        return None


def recorded_group(view: View, uuid: str) -> GroupSpec:
    """A request that built on an outdated record would take the group back in time."""
    group, name = view.record.group(uuid), view.group_row(uuid).name
    if view.group_is_deleted(uuid):
        raise InvalidInput(f"Node group {name} is being deleted.")
    if not group and any(each.group == uuid for each in view.objects):
        raise InvalidInput(f"Node group {name}: {agreement.NOT_RECORDED}")
    if not group:
        raise InvalidInput(f"Node group {name} was never made. Delete it and create it again.")
    if agreement.record_is_behind(view, group):
        raise agreement.refusal(agreement.RECORD_IS_BEHIND)
    if group.is_control_plane and view.has_run and not view.scalable(group):
        raise agreement.refusal(agreement.ETCD_IS_LOST)
    return group


def yields_to_delete(context: Any, view: View) -> bool:
    """Magnum has just overwritten the status of a cluster that is being deleted."""
    check_ours(view)
    if view.deleting:
        loop.commit(context, view, *writes.save(view.row, status=fields.DELETE_IN_PROGRESS))
    return view.deleting


def announce(context: Any, view: View) -> View:
    """A poll may have completed the cluster since Magnum marked it as being updated."""
    busy = any(row.in_progress for row in view.groups.values())
    if busy and view.row.status.endswith("_COMPLETE"):
        return loop.commit(context, view, *writes.save(view.row, status=fields.UPDATE_IN_PROGRESS))
    return view


def deliver(context: Any, view: View, uuids: Collection[str]) -> None:
    """Does for these groups what a poll would do, so that the change starts at once."""
    if yields_to_delete(context, view):
        return
    view = announce(context, prepare(context, view))
    view, _ = loop.converge(context, view, lambda now: reconcile.of_groups(now, uuids))
    for group in view.record.groups:
        row = view.groups.get(group.uuid)
        # With the count agreed, an earlier failure can go.
        if (
            group.uuid in uuids
            and row
            and row.status == fields.UPDATE_FAILED
            and count.is_agreed(view, group)
        ):
            view = loop.commit(context, view, *writes.save(row, **fields.UPDATE_BEGUN))


def discard_authorities(context: Any, view: View, magnum_cluster: Any) -> None:
    """Those that Magnum has made for this request, and has put into its object."""
    made = {column: magnum_cluster[column] for column in fields.CERTIFICATE_REFS}
    loop.commit(context, view, DiscardAuthorities(dataclasses.replace(view.row, **made)))


def ensure_server_groups(
    cluster: Names, groups: Collection[GroupSpec], held: Credential | None = None
) -> None:
    for group in groups:
        if policy := group.node.server_group_policy:
            held = held or probes.credential(cluster)
            name = cluster.server_group(group.uuid, policy)
            if not rows.deletion_begun(cluster.uuid, group.uuid):
                server_groups.ensure(held, name, policy)
                # The delete's own sweep may be over.
                if (now := observe.rows_or_purged(cluster.uuid)).deletion_begun(group.uuid):
                    loop.commit(None, now, SweepServerGroups(group.uuid, Grounds.OVERTAKEN, held))
