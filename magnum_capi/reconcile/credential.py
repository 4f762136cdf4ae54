"""The cluster's application credential. Its Secret is the truth, and the record follows."""

import dataclasses
from typing import Any

from magnum_capi import kinds, logs, rows
from magnum_capi.cloud import credentials, server_groups
from magnum_capi.errors import (
    Conflict,
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    Unavailable,
)
from magnum_capi.manifests import credential as manifests
from magnum_capi.reconcile import row_updates
from magnum_capi.reconcile.objects import Objects
from magnum_capi.reconcile.run import Run, attempt, follow_up, record_alone
from magnum_capi.spec import names
from magnum_capi.spec.catalog import Credential
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import CredentialRef
from magnum_capi.status.observed import Secret

LOG = logs.logger(__name__)

CURE = "Run 'openstack coe credential rotate' as a member of the cluster's project."


def current(objects: Objects) -> Credential:
    secret = objects.fetch(kinds.SECRET, names.CLOUD_SECRET)
    if not secret:
        raise CredentialRejected(f"The cluster's cloud credential is missing. {CURE}")
    return manifests.from_secret(secret)


def ensure_server_groups(
    objects: Objects, groups: list[GroupSpec], held: Credential | None = None
) -> None:
    for group in groups:
        if policy := group.node.server_group_policy:
            held = held or current(objects)
            name = objects.names.server_group(group.uuid, policy)
            if not rows.deletion_begun(objects.names.uuid, group.uuid):
                server_groups.ensure(held, name, policy)
                # The delete's own sweep may be over.
                if rows.deletion_begun(objects.names.uuid, group.uuid):
                    server_groups.sweep(held, name)


def sweep_server_groups(objects: Objects, prefix: str) -> None:
    """An empty server group is not worth holding up a delete for."""
    try:
        server_groups.sweep(current(objects), prefix)
    except (CredentialRejected, InvalidInput, Misconfigured) as error:
        LOG.warning("Server groups named %s* may remain: %s", prefix, error.operator_text)


def rotate(context: Any, uuid: str) -> None:
    """Makes a credential for the caller, proves it and swaps it in. No node is replaced."""
    attempt(context, uuid, _admit_caller, record_alone)
    attempt(context, uuid, _swap, record_alone)
    follow_up(context, uuid, _adopt, record_alone)


def reconcile(run: Run, *, addons_ready: bool) -> None:
    """Finishes a rotation. The old credential goes once the add-ons run with the new one."""
    secret = run.snapshot.get(kinds.SECRET, names.CLOUD_SECRET, Secret)
    held = run.record.credential
    if secret and secret.credential not in (None, f"{held.id}/{held.user_id}"):
        run.objects.confirm()
        _adopt(run)
    elif run.record.retired_credentials and addons_ready:
        run.objects.confirm()
        try:
            for retired in run.record.retired_credentials:
                credentials.revoke(run.context, retired.user_id, retired.id)
        except Unavailable as error:
            # Nothing else in a poll needs Keystone, so nothing else waits for it.
            LOG.warning("Cluster %s: old credential kept: %s", run.row.uuid, error.operator_text)
            return
        run.save_record(dataclasses.replace(run.record, retired_credentials=()))


def _admit_caller(run: Run) -> None:
    if run.context.project_id != run.row.project_id:
        raise InvalidInput(
            f"The new credential would be for another project. "
            f"Log in to project {run.row.project_id}."
        )
    owners = run.record.credential_owners
    if run.context.user_id not in owners:
        run.save_record(
            dataclasses.replace(run.record, credential_owners=(*owners, run.context.user_id))
        )


def _swap(run: Run) -> None:
    _adopt(run)
    old = run.snapshot.find(kinds.SECRET, names.CLOUD_SECRET)
    new = credentials.create(run.context, run.names.cloud_prefix)
    try:
        credentials.verify(new)
        # A delete takes the Secret away, and then looks for credentials one last time.
        ending = not old and rows.deletion_begun(run.names.uuid)
        if ending and not run.objects.fetch(kinds.CLUSTER, run.names.cluster):
            raise InvalidInput("The cluster is being deleted.")
    except DriverError:
        credentials.revoke(run.context, new.user_id, new.id)
        raise
    try:
        run.objects.put(manifests.secret(run.renderer, new), old)
    except Conflict:
        # A retried write conflicts with its own first try.
        stored = run.objects.fetch(kinds.SECRET, names.CLOUD_SECRET)
        if not stored or manifests.from_secret(stored).id != new.id:
            credentials.revoke(run.context, new.user_id, new.id)
            raise


def _adopt(run: Run) -> None:
    # Read after the record, so that it cannot be the older of the two.
    secret = run.objects.fetch(kinds.SECRET, names.CLOUD_SECRET)
    record = run.record
    held = manifests.from_secret(secret) if secret else None
    if held and held.id != record.credential.id:
        retired = (*record.retired_credentials, record.credential)
        record = dataclasses.replace(
            record,
            credential=CredentialRef(held.id, held.user_id),
            retired_credentials=tuple(each for each in retired if each.id != held.id),
        )
        owned = dataclasses.replace(run.row, user_id=held.user_id)
        run.save_record(row_updates.with_changes(record, run.row, owned))
    row_updates.flush(run)
