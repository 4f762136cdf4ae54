"""A cluster's health verdict, from a view in which nothing is left to write."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from magnum_capi.addons.table import BUILT_IN
from magnum_capi.errors import Code
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.objects.history import moment
from magnum_capi.objects.observed import Release
from magnum_capi.plan import autoscaler, backups, credential, guard, hibernation, operation, writes
from magnum_capi.plan.actions import Step
from magnum_capi.plan.view import View
from magnum_capi.spec import fields, schedule
from magnum_capi.spec.autoscaler import NEVER_SHRINKS
from magnum_capi.spec.labels import values
from magnum_capi.status import autoscaler_report, capacity, health, outcome, progress
from magnum_capi.status.autoscaler_report import Expectation, Reading, Repetition
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import (
    ADDONS,
    AUTOSCALER,
    MAINTENANCE,
    NOTICES,
    Fault,
    Findings,
    Health,
    addon_subject,
    group_subject,
    reported,
    unknown,
)
from magnum_capi.status.health import AddonPods

# Seconds between reads of the add-ons' pods, and the same while something depends on the answer.
POD_INTERVAL, URGENT_POD_INTERVAL = 600, 30
# These run on the control plane too.
_CORE = frozenset(name for name, declaration in BUILT_IN.items() if declaration.awaited)


@dataclass(frozen=True, slots=True)
class Verdict:
    health: Health
    recheck_at: float = math.inf
    mirror: Step = Step(AUTOSCALER, ())  # Copies the autoscaler's report for the operator.
    # With this, ``recheck_at`` leaves out the next reading: one that fits gives the same verdict.
    repetition: Repetition | None = None
    faults: tuple[Fault, ...] = ()


def why_unknown(view: View) -> str | None:
    if view.foreign:
        return guard.FOREIGN
    if view.paused:
        return guard.PAUSED
    if view.row.operation == "DELETE" and view.deleting:
        return "It is being deleted."
    unfinished = view.row.operation == "CREATE" and (view.row.in_progress or view.row.failed)
    if unfinished and not (view.has_record and view.cluster and view.cluster.initialized):
        return "Its control plane has not started."
    return None


def is_running(view: View) -> bool:
    found = view.has_record and view.cluster and not view.cluster.deleting
    return bool(found) and not why_unknown(view)


def wants_reading(view: View) -> bool:
    """Whether the autoscaler's own status should be there to be read."""
    if not (is_running(view) and view.settings.read_autoscaler_status):
        return False
    installed = autoscaler.release(view)
    awake = (g for g in autoscaler.autoscaled_groups(view) if not hibernation.sleeps(view, g))
    return bool(installed and installed.ready and any(awake))


def core_releases(view: View) -> list[str]:
    """Those whose pods should be running now. An operation may be moving them."""
    if view.row.in_progress or not (is_running(view) and view.settings.read_autoscaler_status):
        return []
    if hibernation.sleepers(view):
        return []
    return [each.name for each in view.addons if each.ready and each.name in _CORE]


def pod_interval(view: View) -> float:
    """A canary must not pass on an old reading, nor one conductor undo what another has found."""
    codes = {each.code for each in reported(view.row.health_status_reason)}
    return URGENT_POD_INTERVAL if view.record.trials or Code.ADDON in codes else POD_INTERVAL


def assess(
    view: View,
    faults: Iterable[Fault] = (),
    reading: Reading | None = None,
    pods: AddonPods | None = None,
    *,
    credential_is_dead: bool = False,
    listing: backups.Listing | None = None,
) -> Verdict:
    if why := why_unknown(view):
        return Verdict(unknown(why))
    findings, clock, mirror, repetition = Findings(), Clock(view.now), Step(AUTOSCALER, ()), None
    if view.cluster and is_running(view):
        health.check_api(findings, view.objects, view.cluster)
        _check_groups(view, findings, clock)
        _check_addons(view, findings, pods or AddonPods(), clock)
        if autoscaler.autoscaled_groups(view):
            installed = autoscaler.release(view)
            health.check_release(findings, AUTOSCALER, installed, clock)
            if installed and reading:
                mirror, repetition = _check_autoscaler(view, findings, installed, reading)
            if installed and reading and not repetition:
                clock.expire_at(reading.at + view.settings.autoscaler_status_interval)
        if credential_is_dead:
            held = credential.in_secret(view) or view.record.credential
            faults = (credential.dead(held), *faults)
        health.check_certificates(findings, view.record, view.objects, clock)
        _note_maintenance(view, findings, clock)
        hibernation.note(view, findings, clock)
        if listing:
            backups.check(view, findings, listing, clock)
        # The client prints both reasons, one below the other.
        if not outcome.shows_notices(view.row):
            for notice in outcome.notices(view.record, view.groups):
                findings.note(NOTICES, notice)
    for fault in faults:
        findings.fault(fault.subject, fault.text, fault.code)
    return Verdict(
        findings.health(), clock.next_deadline, mirror, repetition, tuple(findings.faults)
    )


def _note_maintenance(view: View, findings: Findings, clock: Clock) -> None:
    start, end = schedule.opening(view.record.cluster.maintenance, view.now)
    if start > view.now:
        findings.note(MAINTENANCE, f"The next window opens at {moment(start)}")
    elif end < math.inf:
        findings.note(MAINTENANCE, f"A window is open until {moment(end)}")
    clock.expire_at(start if start > view.now else end)


def _check_addons(view: View, findings: Findings, pods: AddonPods, clock: Clock) -> None:
    optional = {addon.name for addon in view.record.cluster.addons if not addon.awaited}
    no_room = hibernation.lacks_workers(view, health.RELEASE_GRACE, clock)
    for release in view.addons:
        # Until Flux has seen a change, the release's own time is that of the one before.
        stamps = (release.asked_at, view.record.credential.asked_at, view.record.bundle_at)
        subject = addon_subject(release.name, optional=release.name in optional)
        excused = no_room and release.name not in _CORE
        health.check_release(findings, subject, release, clock, max(stamps) / 1000, excused=excused)
        if release.ready and (stopped := pods.stopped.get(release.name)):
            findings.fault(subject, f"{stopped} has no ready pod")
    if pods.error:
        findings.note(ADDONS, f"Their pods cannot be seen from here: {pods.error}")


def _check_groups(view: View, findings: Findings, clock: Clock) -> None:
    for group in (view.record.control_plane, *view.record.workers):
        row, scalable = view.groups.get(group.uuid), view.scalable(group)
        lost = group.is_control_plane and (not scalable or scalable.deleting)
        if not row or row.deleting or lost:
            continue
        health.check_group(findings, view.objects, group, row, scalable, clock)
        if scalable and not scalable.deleting:
            capacity.check(findings, group, scalable, clock)
        if scalable and operation.has_stalled(view, group):
            code = progress.cause(view.objects.members(scalable))
            findings.fault(group_subject(group.name), "Its rollout has stalled", code)


def _check_autoscaler(
    view: View, findings: Findings, installed: Release, reading: Reading
) -> tuple[Step, Repetition | None]:
    if reading.error:
        findings.note(AUTOSCALER, f"Its status cannot be read from here: {reading.error}")
        return Step(AUTOSCALER, ()), None
    expected: dict[str, Expectation] = {}
    for group in autoscaler.autoscaled_groups(view):
        if row := view.groups.get(group.uuid):
            since = view.changed_at(row)
            expected |= capacity.expectations(group, view.scalable(group), since, view.now)
    report = autoscaler_report.parse(reading.text, expected) if reading.text else None
    scan = dict(view.record.cluster.autoscaler_flags).get("scan-interval")
    grace = view.settings.autoscaler_grace + (2 * values.seconds(scan) if scan else 0)
    autoscaler_report.check_report(
        findings,
        report,
        expected,
        read_at=reading.at,
        installed_at=installed.since,
        grace=grace,
        shrinks=NEVER_SHRINKS not in view.record.cluster.autoscaler_flags,
    )
    # An older reading could undo what another conductor has mirrored since.
    if not (report and reading.fresh) or view.row.status == fields.CREATE_FAILED:
        return Step(AUTOSCALER, ()), None
    mirror = autoscaler_manifests.status_mirror(view.renderer, report.meaning())
    repetition = Repetition.of(reading.text or "", grace)
    # What is said of any other report changes with time alone.
    steady = report.state == "Running" and report.groups.keys() == expected.keys()
    repeats = steady and repetition.fits(reading)
    return Step(AUTOSCALER, writes.keep(view, mirror)), repetition if repeats else None
