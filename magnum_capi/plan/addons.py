"""The add-on releases in the workload cluster. They stay as a request rendered them."""

from collections.abc import Iterator

from magnum_capi.addons.table import BUILT_IN
from magnum_capi.manifests import addons as manifests
from magnum_capi.plan import credential, retry_interval, writes
from magnum_capi.plan.actions import Grounds, Step
from magnum_capi.plan.view import View
from magnum_capi.status import health
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import ADDONS


def steps(view: View, clock: Clock) -> Iterator[Step]:
    if obstacle(view):
        return
    record, releases = view.record, view.record.releases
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


def obstacle(view: View) -> str | None:
    """Why no release is written now."""
    initialized = view.cluster and view.cluster.initialized
    if not (initialized and view.scalable(view.record.control_plane)):
        return "The add-ons wait for the control plane"
    return "The add-ons wait for the cloud credential" if credential.is_rotating(view) else None


def pending(view: View) -> str | None:
    """What is still to come, once nothing is left to write."""
    optional = _optional(view)
    unready = [each for each in view.addons if not each.ready and each.name not in optional]
    worst = max(unready, key=lambda release: release.failed, default=None)
    return obstacle(view) or (health.not_ready(worst) if worst else None)


def may_hold_old_credential(view: View) -> bool:
    """A rotation also waits for those optional add-ons that take the credential."""
    holders = {name for name, each in BUILT_IN.items() if each.secret_values}
    return bool(pending(view)) or any(not r.ready and r.name in holders for r in view.addons)


def _optional(view: View) -> set[str]:
    return {addon.name for addon in view.record.cluster.addons if not addon.awaited}
