"""The add-on releases in the workload cluster. They stay as a request rendered them."""

import dataclasses
from collections.abc import Iterator

from magnum_capi.addons.table import BUILT_IN
from magnum_capi.manifests import addons as manifests
from magnum_capi.plan import credential, retry_interval, writes
from magnum_capi.plan.actions import Grounds, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.status import health, progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import ADDONS


def steps(view: View, clock: Clock) -> Iterator[Step]:
    record = view.record
    if not _control_plane_runs(view) or credential.is_rotating(view) or not record.releases:
        return
    releases = record.releases
    if record.next_releases and not _control_plane_is_behind(view):
        releases = record.next_releases
        moved = dataclasses.replace(record, releases=releases, next_releases=None)
        yield Step(None, (SaveRecord(moved),))
    optional, existing = _optional(view), {release.name for release in view.addons}
    ready = {release.name for release in view.addons if release.ready}
    core_runs = all(each.name in ready or each.name in optional for each in releases.manifests)
    for obj in manifests.thawed(releases, record.credential.id, record.bundle_at):
        # Its pods could not start yet, and it would hold a worker of Flux's that the CNI needs.
        too_early = not core_runs and obj["metadata"]["name"] in optional - existing
        if not too_early:
            yield Step(ADDONS, writes.keep(view, retry_interval.paced(view, obj, clock)))
    for release in view.addons:
        if release.name in releases.removed:
            yield Step(ADDONS, writes.delete([release], Grounds.ASKED))


def pending(view: View) -> str | None:
    """What is still to come, once nothing is left to write."""
    if not _control_plane_runs(view):
        return "The add-ons wait for the control plane"
    optional = _optional(view)
    if unready := [each for each in view.addons if not each.ready and each.name not in optional]:
        return health.not_ready(max(unready, key=lambda release: release.failed))
    if view.record.next_releases:
        return "The add-ons wait for the control plane's upgrade"
    return "The add-ons wait for the cloud credential" if credential.is_rotating(view) else None


def may_hold_old_credential(view: View) -> bool:
    """A rotation also waits for those optional add-ons that take the credential."""
    holders = {name for name, each in BUILT_IN.items() if each.secret_values}
    return bool(pending(view)) or any(not r.ready and r.name in holders for r in view.addons)


def _optional(view: View) -> set[str]:
    return {addon.name for addon in view.record.cluster.addons if not addon.awaited}


def _control_plane_runs(view: View) -> bool:
    initialized = view.cluster and view.cluster.initialized
    return bool(initialized and view.scalable(view.record.control_plane))


def _control_plane_is_behind(view: View) -> bool:
    """An add-on may be a minor behind the API server, but not ahead of it."""
    control_plane = view.scalable(view.record.control_plane)
    assert control_plane
    return progress.running_version(view.objects, control_plane) != view.record.cluster.version
