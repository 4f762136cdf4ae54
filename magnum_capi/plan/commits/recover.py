"""Gives Magnum the rows of an orphan again, from its record and its objects. It changes no node."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.plan import agreement, guard
from magnum_capi.plan.actions import RECORD, Confirm, CreateClusterRows, CreateRow, Ref, SaveRecord
from magnum_capi.plan.commits import Commit, repair
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.fields import ClusterRow, GroupRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Record
from magnum_capi.status import progress
from magnum_capi.status.findings import UNKNOWN

# Magnum gives every cluster these two, and lets nobody rename or delete them.
_DEFAULT_GROUPS = ("default-master", "default-worker")
_DELETE = "magnum-capi orphans --delete"
_RESTORE = f"Restore its namespace from a backup, or remove it with {_DELETE}."


def commit(
    view: View, evidence: repair.Evidence, signers: Callable[[Record], Mapping[str, KeyPair]]
) -> Commit:
    """The rows come last and all at once, so until then it is an orphan that can be taken again.

    The view's row is a stand-in. Its template serves if Magnum has lost the cluster's own.
    """
    _check_objects(view)
    record = _record(view, evidence)
    whole = dataclasses.replace(view, stored=record)
    whole = dataclasses.replace(whole, row=_cluster_row(whole))
    repairs = list(repair.rows_of(whole))
    running = {each.row.uuid: each.row for each in repairs if isinstance(each, CreateRow)}
    return (
        *([SaveRecord(record)] if record != view.stored else []),
        *(each for each in repairs if not isinstance(each, CreateRow)),
        # An operator's delete of the orphan begins with one of these two.
        Confirm(RECORD),
        Confirm(Ref(kinds.CLUSTER, view.names.cluster)),
        CreateClusterRows(whole.row, tuple(_group_rows(whole, running)), signers(record)),
    )


def _check_objects(view: View) -> None:
    if view.has_record and view.record.adoption and view.record.adoption.move:
        raise InvalidInput(
            "It was passing between this driver and another, and only its own rows can finish "
            "that. Restore a dump of Magnum's database that has the cluster."
        )
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if view.deleting or any(each and each.deleting for each in (view.namespace, view.cluster)):
        raise InvalidInput(f"Its delete has begun. Finish that with {_DELETE}.")
    if not view.cluster:
        raise InvalidInput(f"It has no Cluster object. {_RESTORE}")


def _record(view: View, evidence: repair.Evidence) -> Record:
    """As a repair would leave it."""
    if view.has_record and "releases" in view.record.lacks:
        raise InvalidInput(
            "Version 0.1 wrote its record, which therefore lacks its labels. Restore a dump of "
            f"Magnum's database that has the cluster, or remove it with {_DELETE}."
        )
    # A repair drops a group that has neither objects nor a default group's row.
    defaults = (g for g in view.record.groups if _is_default(g)) if view.has_record else ()
    rows = {g.uuid: GroupRow(uuid=g.uuid, name=g.name, is_default=True) for g in defaults}
    record = repair.record_of(dataclasses.replace(view, groups=rows), evidence)
    if not json.loads(record.columns)["cluster_template_id"]:
        raise InvalidInput(
            "Magnum has no template of this driver with the UUID of the cluster's own. Create one "
            "like it, and name that with --template."
        )
    for name in sorted(set(_DEFAULT_GROUPS) - {each.name for each in record.groups}):
        raise InvalidInput(f"Nothing is left of node group {name}, which Magnum needs. {_RESTORE}")
    if not dataclasses.replace(view, stored=record).scalable(record.control_plane):
        raise agreement.refusal(f"It has no control plane. {_RESTORE}")
    return record


def _cluster_row(view: View) -> ClusterRow:
    """It is in progress, so that the status poll says where it stands and when it is done."""
    record, cluster = view.record, view.record.cluster
    control_plane = view.scalable(record.control_plane)
    assert view.cluster and control_plane
    created = view.cluster.initialized and (view.addons or not record.releases.manifests)
    return ClusterRow(
        uuid=cluster.uuid,
        name=cluster.name,
        project_id=cluster.project_id,
        user_id=record.credential.user_id,
        stack_id=fields.stack_id(cluster.uuid),
        status=fields.UPDATE_IN_PROGRESS if created else fields.CREATE_IN_PROGRESS,
        health_status=UNKNOWN,
        api_address=view.cluster.api_address,
        coe_version=progress.running_version(view.objects, control_plane),
        master_lb_enabled=cluster.endpoint.load_balancer,
        floating_ip_enabled=cluster.endpoint.floating_ip and not cluster.endpoint.private,
        fixed_network=cluster.network.network_id,
        fixed_subnet=cluster.network.subnet_id,
        **json.loads(record.columns),
    )


def _group_rows(view: View, running: Mapping[str, GroupRow]) -> Iterator[GroupRow]:
    """A group that is being deleted gets a row too, without which its server group would stay."""
    taken = {row.name.lower() for row in running.values()}
    for group in view.record.groups:
        if group.uuid in running or group.name.lower() not in taken:
            taken.add(group.name.lower())
            deleted = view.group_is_deleted(group.uuid)
            yield dataclasses.replace(
                running.get(group.uuid) or _row_by_record(view, group),
                is_default=_is_default(group),
                status=fields.DELETE_IN_PROGRESS if deleted else view.row.status,
            )


def _row_by_record(view: View, group: GroupSpec) -> GroupRow:
    found = view.scalable(group)
    return GroupRow(
        uuid=group.uuid,
        name=group.name,
        role=group.role,
        node_count=found.desired if found else group.limits.low,
        min_node_count=group.limits.low,
        max_node_count=group.limits.high,
        **json.loads(group.columns),
    )


def _is_default(group: GroupSpec) -> bool:
    return group.name in _DEFAULT_GROUPS
