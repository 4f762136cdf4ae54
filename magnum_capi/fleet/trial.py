"""Whether a cluster can take a change that goes to the whole fleet, and how it fares with one.

The record notes the trial before the change, and loses it once the cluster has stayed healthy. So
the next run knows whom to wait for, wherever it runs and however the last one ended.
"""

import enum
from collections.abc import Collection
from dataclasses import dataclass

from magnum_capi.errors import Code
from magnum_capi.plan import credential, health, operation, reconcile
from magnum_capi.plan.view import View
from magnum_capi.spec.record import Trial
from magnum_capi.status import health as object_health
from magnum_capi.status.findings import (
    CLUSTER,
    HEALTHY,
    UNHEALTHY,
    Fault,
    addon_subject,
    reported,
)
from magnum_capi.status.reasons import decoded


class State(enum.Enum):
    WORKING = "working"
    BUSY = "busy"  # with a request of its owner's
    HEALTHY = "healthy"
    FAULTY = "unhealthy"  # It may yet heal.
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Standing:
    state: State
    reason: str = ""


def live_faults(view: View) -> tuple[Fault, ...]:
    """Magnum's verdict may be a minute old, and so older than the change that is being judged."""
    return health.assess(view, reconcile.plan(view).faults).faults


def faults(view: View) -> tuple[Fault, ...]:
    """With those that only a conductor sees, by asking Keystone and the cluster's own API."""
    found = live_faults(view)
    if view.row.health_status != UNHEALTHY or health.why_unknown(view):
        return found
    known = {fault.subject for fault in found}
    polled = list(reported(view.row.health_status_reason))
    if not (found or polled):
        return (Fault(CLUSTER, Code.OPERATION, "magnum-capi status shows what its poll found."),)
    return *found, *(fault for fault in polled if fault.subject not in known)


def why_busy(view: View) -> str | None:
    if why := health.why_unknown(view):
        return why
    if view.row.in_progress or view.deleting:
        return f"It is {view.row.status}."
    if busy := [row for row in view.groups.values() if row.in_progress]:
        return f"Node group {busy[0].name} is {busy[0].status}."
    if credential.is_rotating(view):
        return "Its credential is being rotated."
    running = view.record.operation
    return "Its add-ons are being changed." if running and running.releases else None


def why_unhealthy(view: View) -> str | None:
    if view.row.failed:
        return _status(view)
    if found := faults(view):
        return f"It is unhealthy. {_text(found)}"
    return None if view.row.health_status == HEALTHY else "Magnum does not know its health yet."


def begun(view: View, command: str, target: str, changed: Collection[str] = ()) -> Trial:
    """The faults that a cluster had before any open trial are not held against the change."""
    had = _tolerated(view) if view.record.trials else {f.subject.key for f in faults(view)}
    return Trial(
        command, target, tuple(sorted(had - {addon_subject(name).key for name in changed}))
    )


def standing(view: View) -> Standing:
    """How the cluster fares with all its open trials."""
    if any(each.target for each in view.record.trials) and (found := _of_upgrade(view)):
        return found
    if view.row.in_progress:
        return Standing(State.BUSY, f"It is {view.row.status}.")
    return _of_addons(view, _tolerated(view))


def _tolerated(view: View) -> set[str]:
    each_trials = [set(each.tolerated) for each in view.record.trials]
    return set.intersection(*each_trials) if each_trials else set()


def _of_upgrade(view: View) -> Standing | None:
    # An upgrade that is refused fails nothing, so such a failure is a request of the owner's.
    refused = decoded(view.row.status_reason)[1] in ([Code.REQUEST], [Code.QUOTA])
    if view.row.failed and not refused:
        return Standing(State.FAILED, _status(view))
    # The cluster's own status is set back after a stall, so that Magnum takes another upgrade.
    if (running := view.record.operation) and running.stalled:
        return Standing(
            State.FAILED,
            f"Its {running.kind} has stalled. {operation.waits_for(view) or ''}".strip(),
        )
    if view.row.in_progress or running:
        return Standing(State.WORKING, view.row.status_reason or view.row.status)
    return None


def _of_addons(view: View, tolerated: Collection[str]) -> Standing:
    if why := health.why_unknown(view):
        return Standing(State.WORKING, why)
    delivered = view.record.releases
    # Flux shows a release's last failure until it has tried the new settings.
    retried = {
        addon_subject(each.name).key
        for each in view.addons
        if 0 < each.failing_since < delivered.asked_at // 1000
    }
    if ((running := view.record.operation) and running.releases) or operation.unwritten_addons(
        view
    ):
        return Standing(State.WORKING, "No conductor has written its add-ons yet.")
    ignored = {*tolerated, *retried}
    if found := [fault for fault in live_faults(view) if fault.subject.key not in ignored]:
        return Standing(State.FAULTY, _text(found))
    for release in view.addons:
        if not release.ready and addon_subject(release.name).key not in tolerated:
            return Standing(State.WORKING, object_health.not_ready(release))
    # The poll may be older than the change, so what it alone has found only holds the trial up.
    if polled := [fault for fault in faults(view) if fault.subject.key not in tolerated]:
        return Standing(State.WORKING, _text(polled))
    if view.row.health_status != HEALTHY and not tolerated:
        return Standing(State.WORKING, f"Magnum's last health poll said {view.row.health_status}.")
    return Standing(State.HEALTHY)


def _status(view: View) -> str:
    return f"It is {view.row.status}. {view.row.status_reason or ''}".strip()


def _text(found: Collection[Fault]) -> str:
    return " ".join(sorted(set(map(str, found))))
