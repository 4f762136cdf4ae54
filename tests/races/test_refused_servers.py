"""CAPO asks for each server once, and tells its Machine nothing. Flux has only four workers."""

import itertools
import time

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import uid
from tests.support.rig.cluster import WORKER
from tests.support.rig.looks import assert_fault, done, health, nodes, releases, run_for, turn
from tests.support.rig.scenes import CREATED, NOTHING

WORKERS = f"nodegroup/{WORKER}"


@pytest.mark.parametrize("knob", [Knob.SERVER_ERROR, Knob.SERVER_FAULT, Knob.PORT_ERROR])
def test_the_clouds_words_reach_the_tenant_and_the_group_recovers_with_healing_off(rig, knob):
    cluster = rig.start(*NOTHING)
    done(cluster.create(1, auto_healing_enabled="false"))
    before = nodes(cluster)
    turn(cluster, knob, "There is no room")
    cluster.resize(3).finish()
    run_for(rig, 40, 10)
    rig.step_controllers()
    rig.wait(20)
    assert_fault(cluster, WORKERS, ": There is no room")
    assert "There is no room" in cluster.row["status_reason"]
    assert ".invalid" not in cluster.row["status_reason"] + str(health(cluster))
    turn(cluster, knob, None)
    rig.settle()
    assert (len(nodes(cluster)), before < nodes(cluster)) == (4, True)


@pytest.mark.parametrize(
    ("knob", "value", "asked"),
    [(Knob.HOLD, "boot", []), (Knob.PORT_ERROR, "No port", [15, 30, 60, 120, 240, 480, 780])],
)
def test_events_are_read_ever_less_often_and_never_for_a_server_that_nova_builds(
    rig, monkeypatch, knob, value, asked
):
    cluster = rig.start(*CREATED)
    turn(cluster, knob, value)
    rig.scale(cluster.deployment(), 3)
    rig.step_controllers()
    began, ages, serve = time.time(), [], rig.api.serve

    def listening(method, path, *arguments, **options):
        if "/events?" in path:
            ages.append(time.time() - began)
        return serve(method, path, *arguments, **options)

    monkeypatch.setattr(rig.api, "serve", listening)
    for _ in range(800 // 15):
        rig.wait(15)
        rig.poll("health")
    assert ages == pytest.approx(asked, abs=2)


def test_each_pause_is_twice_the_last_up_to_a_limit(rig):
    cluster = rig.start(*CREATED)
    done(cluster.label(autoscaler_failover_enabled="false"))
    turn(cluster, Knob.SERVER_ERROR, "Quota exceeded")
    rig.scale(cluster.deployment(), 3)
    tries = []
    for pause in (10, 20, 40, 80, 160, 320, 640, 900, 900):
        rig.step_controllers()
        for seconds in (pause - 1, 1):
            rig.wait(seconds)
            rig.poll("health")
            tries.append(frozenset(nodes(cluster)))
    assert [len(each) for each in tries] == [4, 3] * 9
    assert len(set(tries[::2])) == 9


def test_flux_retries_a_stuck_release_ever_less_often(rig):
    cluster = rig.start(*NOTHING)
    cluster.create(0).finish()
    turn(cluster, Knob.RELEASE_ERROR, "context deadline exceeded")
    run_for(rig, 20, 10)
    made, intervals = {uid(each) for each in cluster.objects(kinds.HELM_RELEASE)}, []

    def interval():
        found = {
            s[key]["strategy"]["retryInterval"]
            for s in releases(cluster).values()
            for key in ("install", "upgrade")
        }
        [only] = found
        return only

    for _ in range(60):
        intervals.append(interval())
        run_for(rig, 500, 500)
    assert [key for key, _ in itertools.groupby(intervals)] == ["1m", "20m", "1h", "4h"]
    turn(cluster, Knob.RELEASE_ERROR, None)
    rig.settle()
    assert (interval(), cluster.row["status"]) == ("1m", "CREATE_COMPLETE")
    assert {uid(each) for each in cluster.objects(kinds.HELM_RELEASE)} > made


@pytest.mark.parametrize("state", ["SHUTOFF", "ERROR"])
def test_a_server_that_ran_and_turns_unready_is_no_refusal(rig, state):
    """From CAPO 0.15 on, readiness follows a condition, and can go back."""
    cluster = rig.start(*CREATED)
    before, servers = nodes(cluster), cluster.objects(kinds.OPENSTACK_SERVER)
    assert servers
    for server in servers:
        rig.cloud.faults[server["status"]["instanceID"]] = "The host is down"
        rig.kube.patch(server, {"status": {"ready": False, "instanceState": state}}, "status")
    for _ in range(2):
        rig.wait(1000)
        rig.poll("health")
    assert not any("deletionTimestamp" in m["metadata"] for m in cluster.objects(kinds.MACHINE))
    assert (nodes(cluster), "refused" in str(health(cluster))) == (before, False)
