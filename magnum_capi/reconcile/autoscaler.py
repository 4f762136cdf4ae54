"""The cluster's autoscaler exists exactly while some group is autoscaled."""

from magnum_capi import kinds
from magnum_capi.manifests import autoscaler as manifests
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import bounds, names, versions
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import count, health, progress
from magnum_capi.status.observed import Release


def autoscaled_groups(run: Run) -> list[GroupSpec]:
    return [
        group
        for group in run.record.workers
        if (row := run.group_rows.get(group.uuid))
        and row.operation != "DELETE"
        and bounds.autoscaled(group, row)
        and not count.owner(run.scalable(group))
    ]


def release(run: Run) -> Release | None:
    return run.snapshot.get(kinds.HELM_RELEASE, names.AUTOSCALER, Release)


def reconcile(run: Run) -> str | None:
    """Returns what is still to come, if anything."""
    if not autoscaled_groups(run):
        run.objects.keep_only(manifests.COMPONENT, [])
        run.objects.keep_only(manifests.STATUS_COMPONENT, [])
        return None
    kubeconfig = run.snapshot.find(kinds.SECRET, run.names.kubeconfig)
    control_plane = run.scalable(run.record.control_plane)
    # The autoscaler exits if the workload API does not answer at its start.
    if not (run.cluster and run.cluster.initialized and kubeconfig and control_plane):
        return "The autoscaler waits for the control plane"
    minor = versions.minor(progress.running_version(run.snapshot, control_plane))
    run.objects.keep_only(
        manifests.COMPONENT,
        manifests.objects(
            run.renderer, run.record, minor, kubeconfig.resource_version, run.settings
        ),
    )
    installed = release(run)
    return health.not_ready(installed) if installed and not installed.ready else None
