"""When an operation goes on to its next phase, and what its rows and health show meanwhile."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.objects.state import Awaited
from magnum_capi.plan import health, operation, reconcile, row_status
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.spec import names
from magnum_capi.spec.annotations import ASKED_AT
from magnum_capi.spec.record import Kind, Phase
from magnum_capi.status.clock import Clock
from tests.support.views import FIXED, LONG_AGO, MASTER, NOW, settled, told

BASE = settled()
NEXT = dataclasses.replace(BASE.view.record.releases, asked_at=5, removed=("cinder-csi",))
BUSY, FAILED = "UPDATE_IN_PROGRESS", "UPDATE_FAILED"
FIRST = BASE.during(Phase.CONTROL_PLANE, releases=NEXT)
UNREADY = BASE.object(kinds.HELM_RELEASE, "calico", ready=False)
ROLLED = BASE.state(FIXED, awaited=Awaited(2, LONG_AGO, rollout=True))
ROLLING = ROLLED.scalable(FIXED, rolling=True)

# The view, and the next phase or what this one waits for.
PHASES = {
    "the control plane runs the version": (FIRST, Phase.ADDONS),
    "one of its machines does not": (FIRST.machine(MASTER, version="v1.30.0"), "control plane"),
    "it is gone": (FIRST.without(kinds.CONTROL_PLANE), "control plane"),
    "a later request has overtaken a restored one": (FIRST.scalable(MASTER, {ASKED_AT: "9"}), None),
    "the add-ons are ready": (BASE.during(Phase.ADDONS), Phase.WORKERS),
    "the old ones are": (BASE.record(releases=NEXT).during(Phase.ADDONS), "written its add-ons"),
    "one is not": (UNREADY.during(Phase.ADDONS), "calico"),
    "the autoscaler is yet to be written": (
        BASE.object(kinds.HELM_RELEASE, names.AUTOSCALER, fingerprint="old").during(Phase.ADDONS),
        "written its autoscaler",
    ),
    "a refresh waits for none to be ready": (
        UNREADY.during(Phase.ADDONS, Kind.REFRESH),
        Phase.DONE,
    ),
    "but for all to be written": (
        BASE.without(name="calico").during(Phase.ADDONS, Kind.SWITCH),
        "written its add-ons",
    ),
    "the workers have rolled, and their rows are yet to end": (
        ROLLED.during(Phase.WORKERS),
        Phase.DONE,
    ),
    "also after a stall": (BASE.during(Phase.WORKERS, stalled=True), Phase.DONE),
    "one group rolls": (ROLLING.during(Phase.WORKERS), FIXED),
    "one has yet to begin": (BASE.group(FIXED, asked_at=5).during(Phase.WORKERS), FIXED),
    "one that is being deleted": (
        ROLLING.row(FIXED, status="DELETE_IN_PROGRESS").during(Phase.WORKERS),
        Phase.DONE,
    ),
    "done": (BASE.during(Phase.DONE), None),
}


@pytest.mark.parametrize("title", PHASES)
def test_the_next_phase(title):
    case, expected = PHASES[title]
    after, why = operation.advanced(case.view), operation.waits_for(case.view)
    if isinstance(expected, Phase):
        assert (after.last_operation.phase, why) == (expected, None)
    else:
        assert after is None
        assert expected in why if expected else why is None


def test_the_releases_come_with_their_phase():
    assert FIRST.view.record.all_releases == (BASE.view.record.releases, NEXT)
    assert operation.advanced(FIRST.view).all_releases == (NEXT,)


@pytest.mark.parametrize(
    ("earlier", "kind", "expected"),
    [
        (BASE, Kind.REFRESH, (Kind.REFRESH, "me", False)),
        (BASE.during(Phase.DONE, stalled=True), Kind.SWITCH, (Kind.SWITCH, "me", False)),
        (BASE.during(Phase.ADDONS, Kind.REFRESH), Kind.UPGRADE, (Kind.UPGRADE, "me", False)),
        (BASE.during(Phase.WORKERS, stalled=True), Kind.UPGRADE, (Kind.UPGRADE, "me", False)),
        (BASE.during(Phase.WORKERS, stalled=True), Kind.REFRESH, (Kind.UPGRADE, "", True)),
    ],
)
def test_a_request_replaces_the_last_operation_but_ends_no_upgrade_early(earlier, kind, expected):
    new = operation.begun(earlier.view.record, kind, "me", NEXT).operation
    assert (new.kind, new.asked_by, new.stalled) == expected
    assert (new.phase, new.releases) == (Phase.CONTROL_PLANE, NEXT)


def waiting(age, status=BUSY, **fields):
    return (
        UNREADY.during(Phase.ADDONS, **fields)
        .row(MASTER, age, status=status)
        .cluster_row(status=status)
    )


ROWS = {
    "the control plane's row waits for the add-ons": (
        waiting(5),
        [f"SaveRow {MASTER}", "SaveRow cluster"],
    ),
    "but not with no operation": (
        waiting(5).record(last_operation=None),
        [
            "Confirm record",
            f"Confirm {MASTER}",
            f"SaveRow {MASTER} status=UPDATE_COMPLETE",
            "SaveRow cluster status=UPDATE_COMPLETE",
        ],
    ),
    "a restored operation reopens no row": (UNREADY.during(Phase.ADDONS), []),
    "the stall is recorded before the rows fail": (
        waiting(86400),
        [
            "Confirm record",
            "SaveRecord",
            f"SaveRow {MASTER} status={FAILED}",
            f"SaveRow cluster status={FAILED}",
        ],
    ),
    "after a while the cluster takes another upgrade": (
        waiting(3600, FAILED, stalled=True),
        ["Confirm record", "SaveRow cluster status=UPDATE_COMPLETE"],
    ),
}


@pytest.mark.parametrize("title", ROWS)
def test_the_rows(title):
    case, expected = ROWS[title]
    assert told(case, reconcile.plan(case.view).actions) == expected


@pytest.mark.parametrize(("rollout", "stalls"), [(True, True), (False, False)])
def test_only_a_group_that_it_waits_for_stalls_it(rollout, stalls):
    case = (
        BASE.state(FIXED, awaited=Awaited(3, LONG_AGO, rollout=rollout))
        .scalable(FIXED, desired=3)
        .row(FIXED, NOW - LONG_AGO, node_count=3, status=BUSY)
        .cluster_row(status=BUSY)
        .object(kinds.HELM_RELEASE, "calico", ready=False)
        .during(Phase.ADDONS)
    )
    planned = reconcile.plan(case.view).actions
    assert f"SaveRow {FIXED} status={FAILED}" in told(case, planned)
    assert any(isinstance(a, SaveRecord) and a.record.operation.stalled for a in planned) == stalls


@pytest.mark.parametrize("stalled", [True, False])
def test_health_shows_a_stall_that_no_groups_object_does(stalled):
    view = waiting(5, stalled=stalled).view
    faults = health.assess(view, (), None, credential_is_dead=False).faults
    assert any("has stalled" in fault.text for fault in faults) == stalled


@pytest.mark.parametrize("kind", [Kind.UPGRADE, Kind.SWITCH])
def test_the_reason_says_that_an_upgrade_is_of_the_whole_cluster(kind):
    case = waiting(5, kind=kind).row(FIXED, status=BUSY).state(FIXED, awaited=Awaited(3, NOW))
    case = case.scalable(FIXED, desired=3).row(FIXED, node_count=3)
    reason = row_status.step(case.view, {}, Clock(NOW)).actions[-1].columns["status_reason"]
    said = reason.startswith("Upgrading the whole cluster, now its add-ons. Node group")
    assert said == (kind is Kind.UPGRADE)
