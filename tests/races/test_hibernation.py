"""A cluster sleeps and wakes, beside each of its other features."""

import itertools
import json
import time

import pytest

from magnum_capi import kinds
from magnum_capi.fleet.waves import Stage
from magnum_capi.kube import workload_api
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import annotations, names
from tests.support.rig.backups import Store
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER
from tests.support.rig.looks import (
    annotate,
    assert_fault,
    block_drains,
    credentials,
    deployments,
    done,
    health,
    make_room,
    marks,
    nodes,
    placed,
    refusal,
    refuse,
    releases,
    replicas,
    run_for,
    run_until,
    run_until_row,
    turn,
)
from tests.support.rig.operator import OWN
from tests.support.rig.scenes import ASLEEP, AUTOSCALED, CREATED, GROUPS, NAPS, NOTHING, SPREAD

HOUR = 3600
AWAKE, EMPTY = {WORKER: 2, "a": 1, "b": 1}, {WORKER: 0, "a": 0, "b": 0}


def counts(cluster):
    """Of each worker group, whose row must agree with its nodes."""
    rows = {title: row["node_count"] for title, row in cluster.groups.items() if title != MASTER}
    assert rows == {title: len(nodes(cluster, title)) for title in rows}
    return rows


def wait_until(rig, hour):
    """The rig's clock starts at 08:00 on 2027-01-15."""
    rig.wait(hour * HOUR - time.time() % (24 * HOUR))


def test_no_budget_demand_or_minimum_keeps_it_awake_and_it_wakes_with_its_counts(rig, autoscaler):
    cluster = autoscaler.start(*GROUPS)
    turn(cluster, Knob.DEMAND, "4", cluster.deployment())
    done(cluster.label(spare_nodes="1", autoscaler_schedule="2027-01-15 min 1"))
    before, kept = counts(cluster), (nodes(cluster, MASTER), set(releases(cluster)))
    assert before[WORKER] == 4
    block_drains(cluster)
    cluster.hibernate().finish()
    run_for(rig, 100, 50)
    assert len(cluster.objects(kinds.MACHINE, WORKER)) == 4  # Its pods get time to stop.
    rig.settle()
    rig.wait(HOUR)
    rig.settle()
    assert (counts(cluster), placed(cluster)) == (EMPTY, [(0, 0, 0)])
    assert (nodes(cluster, MASTER), set(releases(cluster))) == kept
    status, reasons = health(cluster)
    assert (status, reasons["hibernation"]) == ("HEALTHY", "Asleep until it is woken.")
    assert "Asleep, and wakes with 4 nodes" in reasons[f"nodegroup/{WORKER}"]

    turn(cluster, Knob.DEMAND, None, cluster.deployment())
    done(cluster.wake())
    assert (counts(cluster), placed(cluster)) == (before, [(1, 4, 5)])
    assert "from 0 to 4, on waking" in health(cluster)[1][f"nodegroup/{WORKER}"]


@pytest.mark.parametrize("scene", [ASLEEP, GROUPS], ids=["asleep", "awake"])
def test_only_asleep_does_a_steady_poll_ask_nobody_anything(rig, monkeypatch, scene):
    cluster, calls = rig.start(*scene), []
    done(cluster.relabel(hibernation_schedule=NAPS))
    rig.configure(read_autoscaler_status=True, autoscaler_status_interval=0)
    monkeypatch.setattr(workload_api, "_get", lambda *call, **more: calls.append(call))
    health(cluster)
    serve, calls[:] = rig.api.serve, []
    monkeypatch.setattr(rig.api, "serve", lambda *call: calls.append(call) or serve(*call))
    for which in ("health", "watch", "health"):
        rig.wait(60)
        assert not rig.poll(which)
    assert bool(calls) == (scene is GROUPS), calls


def test_the_schedule_needs_no_request_and_a_request_holds_until_its_next_turn(rig):
    cluster = rig.start(*GROUPS)
    done(cluster.relabel(hibernation_schedule=NAPS))
    assert health(cluster)[1]["hibernation"] == "Awake until 2027-01-15 09:00 UTC."
    assert time.time() + rig.conductors[0].wakes[-1] == pytest.approx(1_800_000_000 + HOUR, abs=2)
    for hour, request, wanted, said in [
        (9, None, EMPTY, "Asleep until 2027-01-15 10:00"),
        (10, None, AWAKE, "Awake until 2027-01-15 11:00"),
        (10.5, cluster.hibernate, EMPTY, "Asleep until 2027-01-15 12:00"),
        (13, cluster.wake, AWAKE, "Awake until 2027-01-15 15:00"),
        (15, None, EMPTY, "Asleep until 2027-01-15 16:00"),
    ]:
        wait_until(rig, hour)
        done(request()) if request else rig.settle()
        assert (counts(cluster), health(cluster)[1]["hibernation"]) == (wanted, f"{said} UTC.")
    done(cluster.relabel(unset="hibernation_schedule"))
    assert (counts(cluster), "hibernation" in health(cluster)[1]) == (AWAKE, False)


def test_a_clock_that_lags_does_not_undo_a_waking(rig):
    cluster = rig.start(*CREATED)
    done(cluster.relabel(hibernation_schedule=NAPS))
    for hour in (9, 10):
        wait_until(rig, hour)
        rig.poll("health")
        rig.step_controllers()
    rig.conductors[1] = type(rig.conductors[1])(rig.api)
    rig.conductors[1].told, rig.conductors[1].skew = -300, 365 * 24 * HOUR
    rig.conductors[1].hear_the_time()
    rig.poll("health", on=1)
    assert replicas(cluster) == 2


def test_one_that_is_created_in_its_sleeping_hours_starts_awake(rig):
    cluster = rig.start(*NOTHING)
    done(cluster.create(2, **AUTOSCALED, hibernation_schedule="6-12 20-22"))
    assert counts(cluster) == {WORKER: 2}
    assert health(cluster)[1]["hibernation"] == "Awake until 2027-01-15 20:00 UTC."


def test_placements_wake_as_they_were_and_a_full_zone_fails_over(rig):
    cluster = rig.start(*SPREAD)
    rig.scale(deployments(cluster)[0], 3)
    rig.settle()
    before = placed(cluster)
    done(cluster.hibernate())
    assert set(placed(cluster)) == {(0, 0, 0)}
    done(cluster.wake())
    assert placed(cluster) == before

    done(cluster.hibernate())
    refuse(cluster, "No room", "az2")
    cluster.wake().finish()
    run_until_row(cluster, "UPDATE_COMPLETE")
    assert counts(cluster) == {WORKER: 4, "a": 1, "b": 2}
    assert [size for _, size, _ in placed(cluster, "b")] == [0, 2]
    done(cluster.hibernate())
    assert "refused" not in json.dumps(health(cluster))
    make_room(cluster)
    done(cluster.wake())
    assert [size for _, size, _ in placed(cluster, "b")] == [1, 1]


@pytest.mark.parametrize(
    ("label", "sizes"), [("fallback_flavors", [4, 0]), ("autoscaler_flavors", [2, 2])]
)
def test_it_wakes_with_the_flavors_that_were_picked_and_leaves_a_fallback(rig, label, sizes):
    cluster = rig.start(*CREATED)
    done(cluster.label(**{label: "m1.large"}))
    rig.scale(deployments(cluster)[1], 2)
    done(cluster.hibernate())
    done(cluster.wake())
    assert [size for _, size, _ in placed(cluster)] == sizes


def test_what_a_tenant_may_do_meanwhile(rig):
    cluster = rig.start(*ASLEEP)
    assert "b hibernates. Run openstack coe cluster wake" in refusal(cluster.resize(3, "b"))
    rig.settle()
    done(cluster.create_group("c", 3, 0, 4, availability_zones="nova"))
    done(cluster.update_group("c", max_node_count=2))
    done(cluster.create_group("d", 1, hibernation_exempt="true"))
    done(cluster.label("b", hibernation_exempt="true"))
    done(cluster.delete_group("a"))
    old = credentials(cluster)
    done(cluster.rotate_credential())
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.rotate_ca())
    assert counts(cluster) == {WORKER: 0, "b": 1, "c": 0, "d": 1}
    assert not credentials(cluster) & old
    assert "It does not hibernate" in health(cluster)[1]["nodegroup/d"]
    done(cluster.wake())
    assert counts(cluster) == {WORKER: 2, "b": 1, "c": 2, "d": 1}
    assert {each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)} == {VERSIONS[1]}


def test_no_poll_announces_its_end_while_the_nodes_still_run(rig):
    def stamped(cluster):
        request = cluster.hibernate()
        while marks(cluster)[annotations.ASKED_AT] == "0":
            request.advance(1)
        return request

    for steps in itertools.count(1):
        request = stamped(cluster := rig.start(*CREATED))
        rig.conductors[0].catch_up()
        poll = cluster.poll("status").advance(steps)
        has_written = replicas(cluster) == 0
        request.finish()
        poll.finish()
        assert cluster.row["status"] == "UPDATE_IN_PROGRESS", steps
        if has_written:
            break


def test_it_can_be_deleted_asleep(rig):
    done(rig.start(*ASLEEP).delete())
    assert not rig.cluster.remains()


@pytest.mark.parametrize(
    ("texts", "words"),
    [({"hibernate": "soon"}, "true or false"), ({"hibernate": "true", "max_pods": "9"}, "itself")],
)
def test_a_bad_request_is_refused(rig, texts, words):
    assert words in refusal(rig.start(*CREATED).relabel(**texts))
    assert replicas(rig.cluster) == 2


def test_it_waits_for_an_upgrade_but_not_for_one_that_has_stalled(rig):
    cluster = rig.start(*CREATED)
    block_drains(cluster)
    cluster.upgrade(VERSIONS[1]).finish()
    cluster.hibernate().finish()
    run_for(rig, 300, 60)
    assert replicas(cluster) == 2
    assert "once the present operation has ended" in health(cluster)[1]["hibernation"]
    run_until(rig, lambda: not cluster.objects(kinds.MACHINE, WORKER), 600)
    done(cluster.wake())
    assert counts(cluster) == {WORKER: 2}


def test_a_count_that_another_owns_is_left_alone(rig):
    cluster = rig.start(*GROUPS)
    annotate(cluster, cluster.deployment("b"), {annotations.MANAGED_BY: "the provider"})
    cluster.hibernate().finish()
    run_until_row(cluster, "UPDATE_COMPLETE")
    assert counts(cluster) == EMPTY | {"b": 1}
    assert "It does not hibernate" in health(cluster)[1]["nodegroup/b"]


def test_an_add_on_that_needs_workers_is_no_fault_until_they_are_back(rig, operator):
    cluster = operator.start(*NOTHING)
    operator.offer(OWN)
    done(cluster.create(1))
    done(cluster.hibernate())
    release = rig.kube.get(kinds.HELM_RELEASE, cluster.namespace, "agent")
    turn(cluster, Knob.HOLD, "install", release)
    rig.kube.patch(release, {"spec": {"interval": "7m"}})
    run_for(rig, HOUR, HOUR // 2)
    status, reasons = health(cluster)
    assert (status, "is not ready" in reasons["addon/agent"]) == ("HEALTHY", True)
    cluster.wake().finish()
    run_for(rig, 120, 60)
    assert health(cluster)[0] == "HEALTHY"
    rig.wait(600)
    assert_fault(cluster, "addon/agent", "is not ready")


def test_the_operators_changes_wait_for_it(rig, operator):
    cluster = operator.start(*ASLEEP)
    operator.offer(OWN)
    [member] = operator.plan().members
    assert (member.stage, "hibernates until it is woken" in member.reason) == (Stage.SKIPPED, True)
    done(cluster.wake())
    assert operator.refresh() == {cluster.name: Stage.DONE}


@pytest.mark.parametrize("stores", [[Store.RECORD], [Store.ROWS], [Store.RECORD, Store.ROWS]])
def test_no_restore_puts_a_waking_cluster_back_to_zero(rig, stores):
    for waking in rig.pauses(ASLEEP, lambda cluster: cluster.wake(), stride=6):
        cluster = rig.cluster
        waking.crash()
        woken = {title: replicas(cluster, title) for title in AWAKE}
        rig.backups.restore(rig.backups.moments[0], *stores)
        for _ in range(2):
            run_for(rig, 120, 60)
            assert all(replicas(cluster, title) >= woken[title] for title in AWAKE)
            assert not cluster.repair().finish().error
        rig.settle()
        assert counts(cluster) in ([AWAKE] if any(woken.values()) else [AWAKE, EMPTY])


def test_a_repair_takes_a_waking_to_the_groups_that_it_had_not_reached(rig):
    cluster = rig.start(*GROUPS)
    done(cluster.relabel(hibernation_schedule=NAPS))
    wait_until(rig, 9)
    rig.settle()
    moment, request = rig.backups.take(), cluster.relabel(unset="hibernation_schedule")
    while not replicas(cluster):
        request.advance(1)
    request.crash()
    rig.backups.restore(moment, Store.RECORD)
    done(cluster.repair())
    assert counts(cluster) == AWAKE


def test_a_lost_record_is_rebuilt_asleep(rig):
    cluster = rig.start(*ASLEEP)
    rig.referee.damaged = True
    rig.kube.delete(rig.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD))
    done(cluster.repair())
    assert (counts(cluster), health(cluster)[0]) == (EMPTY, "HEALTHY")
    done(cluster.wake())
    assert counts(cluster) == AWAKE


def test_spares_follow_their_schedule(rig):
    def spares():
        rig.settle()
        data = rig.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.SPARES)["data"]
        return json.loads(data["spares.json"])[-1]["spec"]["replicas"]

    cluster = rig.start(*CREATED)
    done(cluster.label(autoscaler_schedule="9-10 spares 2"))
    found = [spares()]
    for hour in (9, 10):
        wait_until(rig, hour)
        found.append(spares())
    assert found == [0, 2, 0]
