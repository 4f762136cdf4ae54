"""The one reconcile that the status hook and the health monitor both run."""

import math

from magnum_capi import kinds
from magnum_capi.errors import DriverError, Misconfigured
from magnum_capi.manifests import cluster as manifests
from magnum_capi.reconcile import addons, autoscaler, credential, machines, node_group, row_updates
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import fields
from magnum_capi.status import outcome, progress
from magnum_capi.status.clock import epoch

MISSING_CLUSTER = (
    "Its Cluster object on the management cluster has been deleted. Delete the cluster, or ask "
    "the operator."
)


def make(run: Run) -> None:
    """The Cluster comes first: it alone can take the others away again."""
    if not run.cluster:
        run.objects.create(manifests.cluster(run.renderer))
    if not run.snapshot.find(kinds.OPENSTACK_CLUSTER, run.names.cluster):
        run.objects.create(manifests.infrastructure(run.renderer))


def reconcile(run: Run, only_group: str | None = None) -> None:
    row_updates.flush(run)
    master = run.group_rows.get(run.record.control_plane.uuid)
    if (
        master
        and master.status == fields.CREATE_IN_PROGRESS
        and not (run.cluster and run.cluster.deleting)
    ):
        _make_or_refuse(run)
    if not run.cluster or run.cluster.deleting:
        if not run.cluster and run.row.in_progress:
            # The rows are newer than the objects, and a create may have gone on in between.
            run.objects.confirm_unchanged(kinds.CLUSTER, run.names.cluster)
        fail(run, run.refused.get("cluster", MISSING_CLUSTER))
        return
    was_failed = {uuid for uuid, row in run.group_rows.items() if row.failed}
    releases_pending = _reconcile_releases(run)
    for uuid in [only_group] if only_group else list(run.group_rows):
        node_group.update_node_group_status(run, uuid, releases_pending)
    for group in run.record.groups:
        if group.uuid not in run.group_rows:
            run.save_record(run.record.without_group(group.uuid))
    machines.prune(run)
    _settle(run, was_failed)


def fail(run: Run, reason: str) -> None:
    """Ends whatever operation is running."""
    for row in list(run.group_rows.values()):
        if row.in_progress:
            run.save_group(row.uuid, status=f"{row.operation}_FAILED", status_reason=reason)
    if run.row.in_progress:
        run.save_cluster(status=f"{run.row.operation}_FAILED", status_reason=reason)


def _make_or_refuse(run: Run) -> None:
    """A lapsed token or a missing permission is an outage, for as long as the create may take."""
    try:
        make(run)
    except DriverError as error:
        deadline = epoch(run.row.created_at) + 60 * (run.row.create_timeout or math.inf)
        if isinstance(error, Misconfigured) and not run.clock.passed(deadline):
            raise
        with run.noting_refusal("cluster"):
            raise


def _reconcile_releases(run: Run) -> str | None:
    addons_pending = autoscaler_pending = None
    with run.noting_refusal("addons"):
        addons_pending = addons.reconcile(run)
    with run.noting_refusal("autoscaler"):
        autoscaler_pending = autoscaler.reconcile(run)
    refusal = next(iter(run.refused.values()), None)
    with run.noting_refusal("credential"):
        credential.reconcile(run, addons_ready=not addons_pending and "addons" not in run.refused)
    return refusal or addons_pending or autoscaler_pending


def _settle(run: Run, was_failed: set[str]) -> None:
    record = run.record
    counted = {g.uuid for g in record.groups} | (run.group_rows.keys() - was_failed)
    notices = outcome.notices(record)
    status, reason = outcome.derive(run.row, list(run.group_rows.values()), counted, notices)
    columns = {"status": status, "status_reason": reason}
    if run.cluster and run.cluster.api_address:
        columns["api_address"] = run.cluster.api_address
    if control_plane := run.scalable(record.control_plane):
        columns["coe_version"] = progress.running_version(run.snapshot, control_plane)
    run.save_cluster(**columns)
