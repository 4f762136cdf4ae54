"""The add-on releases in the workload cluster."""

from magnum_capi import kinds
from magnum_capi.manifests import addons as manifests
from magnum_capi.reconcile.run import Run
from magnum_capi.status import health, progress
from magnum_capi.status.observed import Release

COMPONENT = "addon"


def releases(run: Run) -> list[Release]:
    found = run.snapshot.all(kinds.HELM_RELEASE, Release)
    return [release for release in found if release.component == COMPONENT]


def reconcile(run: Run) -> str | None:
    """Returns what is still to come, if anything."""
    control_plane = run.scalable(run.record.control_plane)
    if not (run.cluster and run.cluster.initialized and control_plane):
        return "The add-ons wait for the control plane"
    wanted = manifests.releases(run.renderer, run.record.credential.id)
    # An add-on may be a minor behind the API server, but not ahead of it.
    behind = progress.running_version(run.snapshot, control_plane) != run.record.cluster.version
    if behind:
        for obj in wanted:
            if not run.snapshot.find(kinds.HELM_RELEASE, obj["metadata"]["name"]):
                run.objects.keep(obj)
    else:
        run.objects.keep_only(COMPONENT, wanted)
    pending = [release for release in releases(run) if not release.ready]
    if pending:
        return health.not_ready(max(pending, key=lambda release: release.failed))
    return "The add-ons wait for the control plane's upgrade" if behind else None
