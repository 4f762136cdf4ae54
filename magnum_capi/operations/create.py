"""Cluster create: parse, resolve, and only then write. The record is the commit."""

import contextlib
from collections.abc import Iterator
from typing import Any

from magnum.common import exception

from magnum_capi import conf, rows
from magnum_capi.cloud import certificates, credentials, logins
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.engine import loop, observe
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.kube import controllers
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.manifests import cluster as manifests
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests import user_data
from magnum_capi.manifests.render import Renderer
from magnum_capi.operations import common
from magnum_capi.plan import reconcile, row_status, teardown, writes
from magnum_capi.plan.actions import Action, Create, DestroyRow, Grounds, SaveRecord
from magnum_capi.plan.view import View
from magnum_capi.spec import cluster_api, fields, quota
from magnum_capi.spec.cluster import resolve_create
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import ClusterSpec, GroupSpec
from magnum_capi.spec.record import CredentialRef, Record


def create(context: Any, magnum_cluster: Any) -> None:
    with undone_if_overtaken(magnum_cluster.uuid):
        # The certificates' references are not saved yet, and would be lost in a crash.
        magnum_cluster.save()
        _make(context, magnum_cluster)
    if (view := observe.rows_or_purged(magnum_cluster.uuid)).deleting:
        common.discard_authorities(context, view, magnum_cluster)


@contextlib.contextmanager
def undone_if_overtaken(uuid: str, group_uuid: str | None = None) -> Iterator[None]:
    """Magnum makes the rows of a new group without looking for a delete.

    It would also put the request's failure over the delete's status, so none is reported.
    """
    try:
        yield
    except (DriverError, exception.ClusterNotFound):
        if not rows.deletion_begun(uuid, group_uuid):
            raise
    if (view := observe.rows_or_purged(uuid)).row.status == fields.DELETE_COMPLETE:
        loop.commit(None, view, *map(DestroyRow, view.groups))


def start_of(view: View, row: GroupRow, **more: str) -> tuple[Action, ...]:
    """Saves the bounds and the count that a new group starts with."""
    columns = {key: getattr(row, key) for key in ("node_count", "min_node_count", "max_node_count")}
    return writes.save(view.group_row(row.uuid), **columns, **more)


def _make(context: Any, magnum_cluster: Any) -> None:
    uuid = magnum_cluster.uuid
    try:
        view, cluster, groups = loop.attempt(
            uuid, lambda view: _resolve(context, view), observe.rows_alone
        )
        view = _commit(context, magnum_cluster, view, cluster, groups)
    except DriverError as error:
        reason = error.tenant_text
        loop.follow_up(uuid, lambda view: _fail(context, view, reason), observe.rows_alone)
        raise
    with loop.left_to_polls(uuid):
        view, _ = loop.converge(context, observe.of(uuid, view.objects), reconcile.of_creation)
        if view.record.made:
            # Magnum's database now knows of it too, should the management cluster lose it.
            loop.commit(context, view, *writes.save(view.row, coe_version=cluster.version))


def _resolve(context: Any, view: View) -> tuple[View, ClusterSpec, tuple[GroupSpec, ...]]:
    catalog = CloudCatalog(logins.of(context))
    resolved = resolve_create(
        view.row,
        rows.template(view.row.cluster_template_id),
        list(view.groups.values()),
        catalog,
        view.settings,
        conf.magnum_label_defaults(),
    )
    cluster_api.check(controllers.control_plane_release(), resolved.cluster.version)
    counts = ((group, row.node_count) for group, row in resolved.groups)
    quota.check(
        quota.of_cluster(resolved.cluster, counts), catalog, (g for g, _ in resolved.groups)
    )
    renderer = Renderer(resolved.cluster, view.settings.template_dir)
    groups = tuple(group_manifests.hashed(renderer, group) for group, _ in resolved.groups)
    for group in groups:
        user_data.check(renderer, group, conf.authority_key_bits())
    starts = [action for _, row in resolved.groups for action in start_of(view, row)]
    return loop.commit(context, view, *starts), resolved.cluster, groups


def _commit(
    context: Any,
    magnum_cluster: Any,
    view: View,
    cluster: ClusterSpec,
    groups: tuple[GroupSpec, ...],
) -> View:
    renderer = Renderer(cluster, view.settings.template_dir)
    try:
        authorities = certificates.authorities(context, magnum_cluster)
        held = credentials.create(context, view.names.cloud_prefix)
        record = Record(
            cluster.noting(credentials.FEDERATED) if held.federated else cluster,
            groups,
            CredentialRef(held.id, held.user_id),
            credential_owners=(held.user_id,),
            columns=view.row.columns,
            releases=addon_manifests.rendered(renderer, held.id),
            region=held.region,
            authorities_end=certificates.first_end(
                each.certificate.encode() for each in authorities.values()
            ),
        )
        for obj in (
            manifests.namespace(renderer, held.owner),
            credential_manifests.secret(renderer, held),
            *manifests.authorities(renderer, authorities),
        ):
            # Nobody else makes these, so one that exists comes from the first try of a retry.
            view = loop.commit(context, view, Create(obj, unless_present=True))
        # After the Secret, through which a clean-up finds its way back to them.
        common.ensure_server_groups(view.names, groups, held)
        view = loop.commit(context, view, SaveRecord(record))
        row = rows.cluster(view.row.uuid)
        if not row or row.status == fields.CREATE_FAILED:
            raise Conflict("The create took too long, and was given up. Create the cluster again.")
    except Exception:
        _abandon(context, view)
        raise
    return view


def _abandon(context: Any, known: View) -> None:
    """Magnum may have purged the rows by now, so this goes by those that the create has read."""
    with loop.left_to_polls(known.row.uuid):
        try:
            view = observe.objects_again(known)
        except DriverError:
            # A stored one is how a later poll gets at the server groups.
            if not known.secret:
                loop.commit(context, known, teardown.revoke_all(known, Grounds.ABANDONED))
            raise
        loop.converge(context, view, reconcile.of_failed_create)


def _fail(context: Any, view: View, reason: str) -> None:
    if not view.deleting:
        loop.commit(context, view, *row_status.failure(view, reason))
