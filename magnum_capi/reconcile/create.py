"""Cluster create: parse, resolve, and only then write. The record is the commit."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from magnum.common import exception

from magnum_capi import conf, kinds, rows
from magnum_capi.cloud import certificates, credentials
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.errors import Conflict, DriverError, InvalidInput
from magnum_capi.kinds import Kind, Object
from magnum_capi.manifests import cluster as manifests
from magnum_capi.manifests import credential as credential_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer
from magnum_capi.reconcile import cluster, credential, delete, machines
from magnum_capi.reconcile.objects import Objects
from magnum_capi.reconcile.run import Run, attempt, everything, left_to_polls, nothing
from magnum_capi.spec import bounds, fields, reading
from magnum_capi.spec.cluster import Plan, plan_create
from magnum_capi.spec.fields import ClusterRow, GroupRow
from magnum_capi.spec.names import CLOUD_SECRET, Names
from magnum_capi.spec.record import CredentialRef, Record
from magnum_capi.status.clock import epoch


def create(context: Any, magnum_cluster: Any) -> None:
    with undone_if_overtaken(magnum_cluster.uuid):
        # The certificates' references are not saved yet, and would be lost in a crash.
        magnum_cluster.save()
        _make(context, magnum_cluster)
    if rows.deletion_begun(magnum_cluster.uuid):
        certificates.delete_all(context, magnum_cluster)


def _make(context: Any, magnum_cluster: Any) -> None:
    uuid = magnum_cluster.uuid
    try:
        plan = attempt(context, uuid, _plan, nothing)
        objects = nothing(Names(uuid))
        try:
            _commit(context, magnum_cluster, plan, objects)
        except Exception:
            stored = objects.snapshot.find(kinds.SECRET, CLOUD_SECRET)
            abandon(context, plan.row, credential_stored=bool(stored))
            raise
    except DriverError as error:
        reason = error.tenant_text
        with left_to_polls(uuid):
            attempt(context, uuid, lambda run: _fail(run, reason), nothing)
        raise
    with left_to_polls(uuid):
        run = Run(context, objects)
        cluster.make(run)
        for group in run.record.groups:
            machines.ensure(run, group, run.group_row(group.uuid))


@contextlib.contextmanager
def undone_if_overtaken(uuid: str) -> Iterator[None]:
    """Magnum makes the rows of a new group without looking for a delete.

    It would also put the request's failure over the delete's status, so none is reported.
    """
    try:
        yield
    except (DriverError, exception.ClusterNotFound):
        if not rows.deletion_begun(uuid):
            raise
    if not rows.cluster(uuid):
        for row in rows.groups(uuid):
            rows.destroy(row)


def save_start(run: Run, row: GroupRow) -> None:
    """The bounds and the count that a new group starts with."""
    run.save_group(
        row.uuid,
        node_count=row.node_count,
        min_node_count=row.min_node_count,
        max_node_count=row.max_node_count,
    )


def await_record(run: Run) -> None:
    """Polls arrive before and during the create, so a missing record proves nothing at first."""
    try:
        reading.read(run.row.labels, run.settings)
        bounds.check_magnum_can_read(run.row.labels)
    except InvalidInput as error:
        cluster.fail(run, error.tenant_text)
        return
    if run.clock.passed(epoch(run.row.created_at) + run.settings.request_timeout):
        cluster.fail(
            run,
            "The conductor stopped before it recorded this cluster. Delete it and create it again.",
        )
        abandon(run.context, run.row)


def abandon(context: Any, row: ClusterRow, *, credential_stored: bool = False) -> None:
    with left_to_polls(row.uuid):
        try:
            objects = everything(Names(row.uuid))
        except DriverError:
            # A stored one is how ``finish_abandoning`` gets at the server groups.
            if not credential_stored:
                delete.revoke_credentials(context, Names(row.uuid), [row.user_id])
            raise
        delete.tear_down(context, objects, row)


def finish_abandoning(run: Run) -> None:
    """The outage that stopped a create can stop its clean-up too."""
    never_started = run.row.status == fields.CREATE_FAILED and not run.row.api_address
    if never_started and not run.cluster and any(run.snapshot):
        delete.tear_down(run.context, run.objects, run.row)
        # What this waits for in the cloud goes unseen by the cache.
        run.clock.expire_at(run.clock.now)


def _fail(run: Run, reason: str) -> None:
    if not run.deleting:
        cluster.fail(run, reason)


def _plan(run: Run) -> Plan:
    template = rows.template(run.row.cluster_template_id)
    group_rows = list(run.group_rows.values())
    catalog = CloudCatalog(run.context)
    plan = plan_create(
        run.row, template, group_rows, catalog, run.settings, conf.magnum_label_defaults()
    )
    renderer = Renderer(plan.cluster, run.settings.template_dir)
    for _, row in plan.groups:
        save_start(run, row)
    groups = tuple((group_manifests.hashed(renderer, group), row) for group, row in plan.groups)
    return dataclasses.replace(plan, groups=groups)


def _commit(context: Any, magnum_cluster: Any, plan: Plan, objects: Objects) -> None:
    renderer = Renderer(plan.cluster, conf.settings().template_dir)
    groups = [group for group, _ in plan.groups]
    secrets = manifests.authorities(renderer, certificates.authorities(context, magnum_cluster))
    held = credentials.create(context, objects.names.cloud_prefix)
    for obj in (
        manifests.namespace(renderer),
        credential_manifests.secret(renderer, held),
        *secrets,
    ):
        _create(objects, obj)
    # After the Secret, through which a clean-up finds its way back to them.
    credential.ensure_server_groups(objects, groups, held)
    record = Record(
        plan.cluster,
        tuple(groups),
        CredentialRef(held.id, held.user_id),
        credential_owners=(held.user_id,),
    )
    _create(objects, manifests.stored_record(renderer, record))
    row = rows.cluster(plan.row.uuid)
    if not row or row.status == fields.CREATE_FAILED:
        raise Conflict("The create took too long, and was given up. Create the cluster again.")


def _create(objects: Objects, obj: Object) -> None:
    try:
        objects.create(obj)
    except Conflict:
        # Nobody else makes these, so one that exists comes from the first try of a retried write.
        if rows.deletion_begun(objects.names.uuid) or not objects.fetch(
            Kind.of(obj), obj["metadata"]["name"]
        ):
            raise
