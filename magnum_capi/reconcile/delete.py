"""Cluster delete: one order, from any partial state, without reading a label."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

from magnum_capi import kinds, logs
from magnum_capi.cloud import certificates, credentials, load_balancers
from magnum_capi.errors import (
    Conflict,
    CredentialRejected,
    DriverError,
    InvalidInput,
    Misconfigured,
    NewerRecord,
    Unavailable,
)
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.reconcile import credential
from magnum_capi.reconcile.objects import Objects
from magnum_capi.reconcile.run import Run, attempt, everything, follow_up, nothing
from magnum_capi.spec import fields, names, record
from magnum_capi.spec.fields import ClusterRow
from magnum_capi.spec.names import Names
from magnum_capi.spec.record import Record
from magnum_capi.spec.values import duration
from magnum_capi.status import outcome, progress
from magnum_capi.status.clock import epoch
from magnum_capi.status.observed import Cluster, Machine, Scalable, Seen, StoredRecord
from magnum_capi.status.reasons import counted

LOG = logs.logger(__name__)


def begin(context: Any, uuid: str) -> None:
    """Magnum refuses a rotation once a delete has begun, so a dead credential is replaced here."""
    with contextlib.suppress(Unavailable, Misconfigured, Conflict):
        if attempt(context, uuid, _has_dead_credential):
            try:
                credential.rotate(context, uuid)
            except InvalidInput:
                # Unless an earlier delete has meanwhile finished with the cloud.
                if attempt(context, uuid, _has_dead_credential):
                    raise
    attempt(context, uuid, _mark_rows, nothing)
    follow_up(context, uuid, lambda run: _start(run.objects))


def carry_on(run: Run) -> bool:
    """A poll's share. True once nothing is left."""
    if run.row.status == fields.DELETE_FAILED:
        return False
    if run.row.status != fields.DELETE_IN_PROGRESS:
        _mark_rows(run)
    if _stored(run.objects) and not run.record.deleting:
        run.save_record(dataclasses.replace(run.record, deleting=True))
    try:
        waiting = tear_down(run.context, run.objects, run.row)
    except CredentialRejected:
        # Another conductor may be a step ahead, and have revoked it.
        if _stands_in_cloud(everything(run.names)):
            run.save_cluster(status=fields.DELETE_FAILED, status_reason=_who_must_repeat(run.row))
        return False
    if not waiting:
        certificates.delete_forgotten(run.context, run.row)
        return True
    limit = run.settings.progress_timeout
    if waiting == run.row.status_reason and run.clock.passed(epoch(run.row.updated_at) + limit):
        reason = f"{outcome.TIMED_OUT} after {duration(limit)} without progress. {waiting}"
        run.save_cluster(status=fields.DELETE_FAILED, status_reason=reason)
    else:
        run.save_cluster(status_reason=waiting)
    return False


def tear_down(context: Any, objects: Objects, row: ClusterRow) -> str | None:
    """Takes the next step, and returns what it then waits for."""
    namespace = objects.snapshot.find(kinds.NAMESPACE, objects.names.namespace)
    if namespace and namespace.deleting:
        return f"Waiting for Namespace {namespace.name} to go."
    if waiting := _start(objects):
        # Their ports would keep CAPO from deleting the network.
        return " ".join([waiting, *_sweep_load_balancers(objects, row)])
    objects.confirm()
    # With the kubeconfig gone, Flux lets go of an add-on without trying to uninstall it.
    if kubeconfig := objects.snapshot.find(kinds.SECRET, objects.names.kubeconfig):
        objects.delete(kubeconfig)
    if releases := objects.snapshot.all(kinds.HELM_RELEASE, Seen):
        for release in releases:
            objects.delete(release)
        return f"Waiting for Flux to release HelmRelease {releases[0].name}."
    if secret := objects.snapshot.find(kinds.SECRET, names.CLOUD_SECRET):
        try:
            if remaining := _sweep_load_balancers(objects, row):
                return " ".join(remaining)
            load_balancers.sweep_security_groups(
                credential.current(objects), row.uuid, row.project_id
            )
        except (InvalidInput, Misconfigured) as error:
            LOG.warning("Cluster %s: security groups may remain: %s", row.uuid, error.operator_text)
        except CredentialRejected:
            LOG.warning(
                "Cluster %s: its credential is dead, so load balancers may remain", row.uuid
            )
        credential.sweep_server_groups(objects, objects.names.cloud_prefix)
        objects.delete(secret)
    # Only now can no rotation add an owner.
    objects.fetch(kinds.CONFIG_MAP, names.RECORD)
    stored = _stored(objects)
    revoke_credentials(
        context, objects.names, [row.user_id, *(stored.credential_owners if stored else ())]
    )
    if not namespace:
        return None
    objects.delete(namespace)
    return f"Waiting for Namespace {namespace.name} to go."


def revoke_credentials(context: Any, cluster: Names, owners: Iterable[str]) -> None:
    for owner in sorted(set(owners)):
        try:
            credentials.sweep(context, owner, cluster.cloud_prefix)
        except Misconfigured as error:
            LOG.error("Cluster %s: %s", cluster.uuid, error.operator_text)


def _start(objects: Objects) -> str | None:
    """Deletes the autoscaler and all that stands for something in the cloud."""
    for seen in objects.snapshot:
        if seen.component in autoscaler_manifests.RUNNING_COMPONENTS:
            objects.delete(seen)
    cluster = objects.snapshot.get(kinds.CLUSTER, objects.names.cluster, Cluster)
    # The Cluster takes these along. Any that outlive it were made in a race with its deletion.
    doomed = [cluster] if cluster else _cloud_objects(objects)
    for seen in doomed:
        objects.delete(seen)
    if not doomed:
        return None
    machines = objects.snapshot.all(kinds.MACHINE, Machine)
    obstacle = (
        progress.machine_obstacle([machine for machine in machines if machine.deleting])
        or progress.infrastructure_error(objects.snapshot)
        or (cluster.deletion if cluster else "")
    )
    waiting = (
        f"Deleting {doomed[0].kind} {doomed[0].name}, {counted(len(machines), 'machine')} left."
    )
    return f"{waiting} {obstacle.rstrip('.')}." if obstacle else waiting


def _stands_in_cloud(objects: Objects) -> bool:
    cluster = objects.snapshot.find(kinds.CLUSTER, objects.names.cluster)
    return bool(cluster or _cloud_objects(objects))


def _cloud_objects(objects: Objects) -> list[Seen]:
    return [
        seen
        for seen in objects.snapshot
        if isinstance(seen, Scalable) or seen.kind == kinds.OPENSTACK_CLUSTER.name
    ]


def _sweep_load_balancers(objects: Objects, row: ClusterRow) -> list[str]:
    try:
        remaining = load_balancers.sweep(credential.current(objects), row.uuid, row.project_id)
    except (InvalidInput, Misconfigured) as error:
        # A credential that Octavia refuses cannot have made a load balancer either.
        LOG.warning("Cluster %s: load balancers not swept: %s", row.uuid, error.operator_text)
        return []
    return [f"Waiting for {each}." for each in remaining]


def _stored(objects: Objects) -> Record | None:
    """The record, if it can be read. A damaged one does not stop a delete, but a newer one does."""
    stored = objects.snapshot.get(kinds.CONFIG_MAP, names.RECORD, StoredRecord)
    try:
        return record.loads(stored.text) if stored else None
    except NewerRecord:
        raise
    except DriverError:
        return None


def _has_dead_credential(run: Run) -> bool:
    if not _stored(run.objects) or not _stands_in_cloud(run.objects):
        return False
    try:
        credentials.verify(credential.current(run.objects))
    except CredentialRejected:
        if not _stands_in_cloud(everything(run.names)):
            return False
        if run.context.project_id != run.row.project_id:
            raise InvalidInput(_who_must_repeat(run.row)) from None
        return True
    return False


def _who_must_repeat(row: ClusterRow) -> str:
    return (
        "The cluster's cloud credential is dead, and nothing can be deleted without one. "
        f"A member of project {row.project_id} must repeat the delete."
    )


def _mark_rows(run: Run) -> None:
    for row in list(run.group_rows.values()):
        run.save_group(row.uuid, status=fields.DELETE_IN_PROGRESS, status_reason=None)
    run.save_cluster(status=fields.DELETE_IN_PROGRESS, status_reason=None)
