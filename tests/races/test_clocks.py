"""A conductor's clock is off by minutes or by a year, or the time that it is told has jumped."""

import time
from datetime import UTC, datetime

import pytest

from magnum_capi import kinds
from magnum_capi.cli.checks import api
from magnum_capi.cli.checks.finding import Code
from magnum_capi.conf import Settings
from magnum_capi.engine import runtime
from magnum_capi.kube import workload_api
from magnum_capi.kube.workload_api import Access
from magnum_capi.plan.removals import PATIENCE
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import annotations, name
from magnum_capi.spec.annotations import DELETE_MACHINE
from tests.support.rig.cluster import WORKER
from tests.support.rig.conductor import Conductor
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    health,
    make_room,
    placed,
    refuse,
    replicas,
    run_for,
    turn,
)
from tests.support.rig.moves import YEAR
from tests.support.rig.scenes import CREATED, NOTHING, SCHEDULE

# Conductor 0 serves the request, and conductor 1 polls.
WRONG = pytest.mark.parametrize(("on", "skew"), [(1, 360), (0, -360), (1, YEAR), (0, -YEAR)])


def jump(rig, seconds):
    """Of the time that conductor 0 goes by, as all times of release 0.2.0 were its host's."""
    conductor = rig.conductors[0]
    conductor.skew = conductor.told = seconds
    conductor.hear_the_time()


def failures(rig):
    return [line for line in rig.log if "FAILED" in line]


@WRONG
@pytest.mark.parametrize("what", ["cluster", "group"])
def test_a_create_that_another_conductor_is_serving_is_not_failed(rig, what, on, skew):
    cluster = rig.start(*(NOTHING if what == "cluster" else CREATED))
    rig.wait(600)
    rig.set_clock(on, skew)
    task = cluster.create(1) if what == "cluster" else cluster.create_group("a")
    while not (task.advance(1).done):
        rig.poll("status", on=1)
    done(task)
    assert not failures(rig)


@WRONG
def test_a_resize_that_is_being_refused_is_left_to_its_request(rig, on, skew):
    cluster = rig.start(*CREATED)
    rig.poll("health", on=1)
    rig.set_clock(on, skew)
    rig.cloud.quota = {"instances": 0}
    task = cluster.resize(4)
    while not task.advance(1).done:
        rig.poll("watch", on=1)
    assert ("uota" in str(task.error), replicas(cluster)) == (True, 2)


@pytest.mark.parametrize("skew", [120, -120, YEAR + 120])
def test_two_conductors_agree_on_a_windows_edge(rig, skew):
    cluster = rig.start(*CREATED)
    rig.referee.capacity.scheduled.add(cluster.groups[WORKER]["uuid"])
    done(cluster.label(autoscaler_schedule=SCHEDULE))
    rig.set_clock(1, skew)
    for minute, minimum in ((9, 1), (11, 3), (39, 3), (41, 1)):
        rig.wait((60 * minute - time.time()) % 3600)
        for on in (0, 1, 0):
            rig.poll("health", on=on)
            assert placed(cluster)[0][0] == minimum


@pytest.mark.parametrize("skew", [180, YEAR])
def test_an_autoscaler_is_called_stopped_only_if_it_is(rig, monkeypatch, skew):
    cluster = rig.start(*CREATED)
    rig.configure(read_autoscaler_status=True, autoscaler_status_interval=1)
    rig.wait(600)
    report = (
        f"time: {datetime.now(UTC):%Y-%m-%d %H:%M:%S} +0000 UTC\nautoscalerStatus: Running\n"
        "clusterWide: {health: {status: Healthy}}\n"
    )
    monkeypatch.setattr(Access, "from_secret", lambda secret: "access")
    monkeypatch.setattr(workload_api, "config_map", lambda *_: {"status": report})
    monkeypatch.setattr(workload_api, "stopped", lambda *_: {})
    rig.set_clock(0, skew)
    assert health(cluster)[1]["autoscaler"] == "Installed. Running."
    rig.wait(180)
    assert_fault(cluster, "autoscaler", "it has stopped")


def test_after_a_jump_a_resize_still_times_out(rig):
    cluster = rig.start(*CREATED)
    turn(cluster, Knob.HOLD, "boot")
    jump(rig, YEAR)
    assert not cluster.resize(3).finish().error
    jump(rig, 0)
    run_for(rig, Settings().progress_timeout - 300, 300)
    assert cluster.row["status"] == "UPDATE_IN_PROGRESS"
    run_for(rig, 900, 300)
    assert "Timed out" in cluster.row["status_reason"]
    assert datetime.fromisoformat(cluster.groups[WORKER]["updated_at"]).year == 2027


def test_after_a_jump_a_create_still_times_out(rig):
    cluster = rig.start(*NOTHING)
    jump(rig, YEAR)
    cluster.create(1).finish()
    turn(cluster, Knob.HOLD, "boot")
    jump(rig, 0)
    run_for(rig, 4200, 600)
    assert "create_timeout" in cluster.row["status_reason"]


def test_a_restart_delays_a_timeout_by_minutes_only(rig):
    cluster = rig.start(*NOTHING)
    cluster.create(1).finish()
    turn(cluster, Knob.HOLD, "boot")
    run_for(rig, 3000, 600)
    rig.conductors[0] = Conductor(rig.api)
    run_for(rig, 1800, 600)
    assert "create_timeout" in cluster.row["status_reason"]


def test_after_a_jump_a_dead_credential_is_still_found(rig):
    cluster = rig.start(*CREATED)
    jump(rig, YEAR)
    health(cluster)
    jump(rig, 0)
    assert_healthy(cluster)
    for each in credentials(cluster):
        del rig.cloud.credentials[each]
    rig.wait(Settings().credential_check_interval)
    assert_fault(cluster, "credential", "credential")


def test_after_a_jump_a_hold_still_ends(rig):
    cluster = rig.start(*CREATED)
    refuse(cluster, "No room")
    rig.scale(cluster.deployment(), 4)
    rig.step_controllers()
    jump(rig, YEAR)
    rig.poll("watch")
    jump(rig, 0)
    make_room(cluster)
    run_for(rig, 300, 100)
    assert placed(cluster) == [(1, 2, 2)]
    assert (health(cluster)[0], placed(cluster)) == ("HEALTHY", [(1, 2, 5)])
    assert "2028" not in cluster.row["health_status_reason"]


def test_after_a_jump_a_crashed_resizes_mark_is_still_cleared(rig):
    cluster = rig.start(*CREATED)

    def marked():
        return [
            each for each in cluster.objects(kinds.MACHINE) if DELETE_MACHINE in annotations(each)
        ]

    jump(rig, YEAR)
    task = cluster.resize(1, remove=[name(cluster.objects(kinds.MACHINE, WORKER)[0])])
    while not marked():
        task.advance(1)
    task.crash()
    jump(rig, 0)
    run_for(rig, 3 * PATIENCE, PATIENCE)
    assert (marked(), replicas(cluster)) == ([], 2)


def test_after_a_jump_later_requests_still_count(rig):
    cluster = rig.start(*CREATED)
    for seconds, maximum in ((YEAR, 4), (0, 1)):
        jump(rig, seconds)
        assert not cluster.resize(min(2, maximum)).finish().error
        assert not cluster.update_group(min_node_count=0, max_node_count=maximum).finish().error
        assert not cluster.rotate_credential().finish().error
    rig.settle()
    assert (placed(cluster), len(credentials(cluster))) == ([(0, 1, 1)], 1)


@pytest.mark.parametrize(
    ("skew", "code", "words"),
    [
        (2, Code.SUCCESS, "agrees"),
        (120, Code.WARNING, "120 seconds ahead of"),
        (-30, Code.WARNING, "30 seconds behind"),
    ],
)
def test_check_compares_the_clocks(rig, monkeypatch, skew, code, words):
    rig.start()
    monkeypatch.setattr(rig.api, "serve", lambda *call: {})
    runtime.current().skew = skew
    [finding] = api.clocks(Settings())
    assert (finding.code, words in finding.text) == (code, True)
