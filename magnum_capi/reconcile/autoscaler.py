"""The cluster's autoscaler exists exactly while some group is autoscaled."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import autoscaler as manifests
from magnum_capi.manifests import autoscaler_pod
from magnum_capi.manifests.autoscaler_pod import AutoscalerPod
from magnum_capi.manifests.autoscaler_resource_set import management_cluster
from magnum_capi.reconcile import autoscaler_resource_set as resource_set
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
    """What delivers the autoscaler now, whatever the option says."""
    by_helm = run.snapshot.get(kinds.HELM_RELEASE, names.AUTOSCALER, Release)
    return by_helm or resource_set.release(run)


def reconcile(run: Run) -> str | None:
    """Returns what is still to come, if anything."""
    if not autoscaled_groups(run):
        run.objects.keep_only(manifests.COMPONENT, [])
        resource_set.withdraw(run)
        run.objects.keep_only(manifests.STATUS_COMPONENT, [])
        return None
    kubeconfig = run.snapshot.find(kinds.SECRET, run.names.kubeconfig)
    control_plane = run.scalable(run.record.control_plane)
    # The autoscaler exits if the workload API does not answer at its start.
    if not (run.cluster and run.cluster.initialized and kubeconfig and control_plane):
        return "The autoscaler waits for the control plane"
    minor = versions.minor(progress.running_version(run.snapshot, control_plane))
    pod = autoscaler_pod.pod(run.record, minor, kubeconfig.resource_version, run.settings)
    delivery = _delivery(run, pod)
    run.objects.keep_only(
        manifests.COMPONENT, [*manifests.common(run.renderer, run.record, pod), *delivery]
    )
    if not delivery:
        return "The autoscaler waits for its predecessor to go"
    installed = release(run)
    return health.not_ready(installed) if installed and not installed.ready else None


def _delivery(run: Run, pod: AutoscalerPod) -> list[Object]:
    """Nothing while the other delivery is on its way out: two autoscalers would fight."""
    if reference := management_cluster(run.settings):
        return resource_set.objects(run, pod, reference)
    gone = resource_set.withdraw(run)
    return [manifests.release(run.renderer, pod, run.settings)] if gone else []
