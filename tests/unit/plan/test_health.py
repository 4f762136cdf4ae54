"""The health verdict, and how a cluster on trial stands by it."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.errors import Misconfigured, Unavailable
from magnum_capi.fleet import trial
from magnum_capi.fleet.trial import State
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.state import Awaited, Hold
from magnum_capi.plan import health, reconcile
from magnum_capi.spec import names
from magnum_capi.spec.record import Phase, Trial
from magnum_capi.status.autoscaler_report import Reading
from magnum_capi.status.findings import AUTOSCALER, reported
from magnum_capi.status.health import RELEASE_GRACE, AddonPods
from tests.support.views import FIXED, NOW, WORKER, settled

BASE = settled().cluster_row(health_status="HEALTHY")
STOPPED = AddonPods({"calico": "Deployment tigera-operator/tigera-operator"})
STALL = Awaited(2, NOW, rollout=True, stalled=True)


def release(name, case=BASE, **fields):
    return case.object(kinds.HELM_RELEASE, name, ready=False, **fields)


def refused(kind):
    return BASE.machine(FIXED, ready=False, cloud_error="No", error_kind=kind)


def held(until):
    hold = Hold(until, 0, "No", CloudError.NO_HOST)
    return BASE.state(WORKER, holds={BASE.spec(WORKER).placement.name: hold})


def polled(case, **reasons):
    return case.cluster_row(health_status="UNHEALTHY", health_status_reason=reasons)


DEAD = BASE.machine(FIXED, ready=False, silent=True)
FAILING = release("calico", failed=True)

# The view, what a conductor's reads add to it, and the status or else each fault with its code.
VERDICTS = {
    "settled": (BASE, {}, "HEALTHY"),
    "paused": (DEAD.cluster(paused=True), {}, "UNKNOWN"),
    "being deleted": (
        BASE.cluster_row(status="DELETE_IN_PROGRESS").record(deleting=True),
        {},
        "UNKNOWN",
    ),
    "not started": (
        BASE.cluster_row(status="CREATE_IN_PROGRESS").cluster(initialized=False),
        {},
        "UNKNOWN",
    ),
    "the API is lost": (BASE.cluster(unreachable="timeout"), {}, ["api api"]),
    "the record is lost": (BASE.but(stored=None), {}, ["cluster disagreement"]),
    "a node is dead": (DEAD, {}, ["nodegroup/fixed nodes"]),
    "a node is starting": (BASE.machine(FIXED, ready=False, node=None, created=NOW), {}, "HEALTHY"),
    "no quota": (refused(CloudError.QUOTA), {}, ["nodegroup/fixed quota"]),
    "no host": (refused(CloudError.NO_HOST), {}, ["nodegroup/fixed capacity"]),
    "a 401 of the cloud's": (refused(CloudError.LOGIN), {}, ["nodegroup/fixed nodes"]),
    "a drain is stuck": (
        BASE.machine(FIXED, deleting=True, draining=True),
        {},
        ["nodegroup/fixed drain"],
    ),
    "nowhere to grow": (held(NOW + 1), {}, ["nodegroup/default-worker capacity"]),
    "a hold has ended": (held(NOW), {}, "HEALTHY"),
    "a rollout has stalled": (BASE.state(FIXED, awaited=STALL), {}, ["nodegroup/fixed operation"]),
    "a core add-on fails": (FAILING, {}, ["addon/calico addon"]),
    "an optional one fails": (
        release("metrics-server", failed=True),
        {},
        ["addon/metrics-server optional-addon"],
    ),
    "one is being installed": (release("calico", since=NOW), {}, "HEALTHY"),
    "for too long": (release("calico", since=NOW - RELEASE_GRACE), {}, ["addon/calico addon"]),
    "its pods have stopped": (BASE, {"pods": STOPPED}, ["addon/calico addon"]),
    "as Flux replaces them": (release("calico", since=NOW), {"pods": STOPPED}, "HEALTHY"),
    "they cannot be seen": (BASE, {"pods": AddonPods(error="no route")}, "HEALTHY"),
    "a dead credential": (BASE, {"credential_is_dead": True}, ["credential credential"]),
    "the autoscaler is silent": (
        BASE,
        {"reading": Reading(None, None, NOW, True)},
        ["autoscaler autoscaler"],
    ),
    "it cannot be read": (BASE, {"reading": Reading(None, "no route", NOW, True)}, "HEALTHY"),
    "its write is refused": (
        BASE.but(failures={AUTOSCALER: Misconfigured("No")}),
        {},
        ["autoscaler autoscaler"],
    ),
    "its write meets an outage": (
        BASE.but(failures={AUTOSCALER: Unavailable("No")}),
        {},
        "HEALTHY",
    ),
    "a CA ends": (BASE.record(authorities_end=NOW + 86400), {}, ["certificates expiry"]),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_the_verdict_and_what_another_process_reads_of_it(name):
    case, probed, expected = VERDICTS[name]
    verdict = health.assess(case.view, reconcile.plan(case.view).faults, **probed)
    status, faults = ("UNHEALTHY", expected) if isinstance(expected, list) else (expected, [])
    assert verdict.health.status == status, verdict.health.reasons
    for found in (verdict.faults, reported(verdict.health.reasons)):
        assert sorted({f"{each.subject} {each.code}" for each in found}) == faults


def test_a_verdict_holds_until_its_first_deadline():
    assert health.assess(release("calico", since=NOW).view).recheck_at == NOW + RELEASE_GRACE


def refreshing(case, *tolerated):
    return case.record(trials=(Trial("refresh", "", tolerated),))


def upgrading(case, *tolerated):
    return case.record(trials=(Trial("rollout", "template", tolerated),))


BUSY, FAILED = (BASE.cluster_row(status=f"UPDATE_{end}") for end in ("IN_PROGRESS", "FAILED"))
DELIVERED = BASE.record(
    releases=dataclasses.replace(BASE.view.record.releases, asked_at=NOW * 1000)
)
REFUSED = FAILED.cluster_row(status_reason="The quota lacks cores. [quota]")
DEAD_CREDENTIAL = polled(BASE, credential="Dead. [credential]", api="Answers.")

STANDINGS = {
    "all is well": (refreshing(BASE), State.HEALTHY),
    "a new fault": (refreshing(DEAD), State.FAULTY),
    "a fault that it had before": (refreshing(DEAD, "nodegroup/fixed"), State.HEALTHY),
    "another than it had": (refreshing(FAILING, "nodegroup/fixed"), State.FAULTY),
    "Flux is at work": (refreshing(release("calico", since=NOW)), State.WORKING),
    "no conductor has written yet": (refreshing(DELIVERED), State.WORKING),
    "a poll alone has found a fault": (refreshing(DEAD_CREDENTIAL), State.WORKING),
    "beside one that it had": (refreshing(DEAD_CREDENTIAL, "nodegroup/fixed"), State.WORKING),
    "the one that it had": (refreshing(DEAD_CREDENTIAL, "credential"), State.HEALTHY),
    "no poll has answered": (refreshing(BASE.cluster_row(health_status=None)), State.WORKING),
    "paused": (refreshing(BASE.cluster(paused=True)), State.WORKING),
    "its owner is changing it": (refreshing(BUSY), State.BUSY),
    "its owner's request has failed": (refreshing(FAILED), State.HEALTHY),
    "the upgrade runs": (upgrading(BUSY), State.WORKING),
    "the upgrade has failed": (upgrading(FAILED), State.FAILED),
    "its owner is refused after it": (upgrading(REFUSED), State.HEALTHY),
    "it has stalled for want of quota": (
        upgrading(REFUSED.during(Phase.WORKERS, stalled=True)),
        State.FAILED,
    ),
    "the upgrade has stalled": (
        upgrading(BASE.during(Phase.WORKERS, stalled=True), "nodegroup/fixed"),
        State.FAILED,
    ),
}


@pytest.mark.parametrize("name", STANDINGS)
def test_the_standing_of_a_cluster_on_trial(name):
    case, expected = STANDINGS[name]
    assert trial.standing(case.view).state is expected


@pytest.mark.parametrize(
    ("case", "changed", "tolerated"),
    [
        (BASE, [], ()),
        (DEAD, [], ("nodegroup/fixed",)),
        (DEAD_CREDENTIAL, [], ("credential",)),
        (FAILING, [names.AUTOSCALER], ("addon/calico",)),
        (FAILING, ["calico"], ()),
        (refreshing(DEAD), [], ()),
    ],
)
def test_a_trial_tolerates_the_faults_from_before_any_change(case, changed, tolerated):
    assert trial.begun(case.view, "refresh", "", changed).tolerated == tolerated


@pytest.mark.parametrize(
    ("case", "busy", "unhealthy"),
    [
        (BASE, False, False),
        (BUSY, True, False),
        (BASE.row(FIXED, status="UPDATE_IN_PROGRESS"), True, False),
        (FAILED, False, True),
        (DEAD, False, True),
        (DEAD_CREDENTIAL, False, True),
        (polled(BASE, api="As an earlier release wrote it."), False, True),
    ],
)
def test_who_is_fit_for_a_change(case, busy, unhealthy):
    found = (trial.why_busy(case.view), trial.why_unhealthy(case.view))
    assert tuple(map(bool, found)) == (busy, unhealthy)
