"""What the cloud refuses is withdrawn, and its placement is held. No node that runs is touched."""

import pytest

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.objects import holds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec.annotations import DELETE_MACHINE
from tests.support.rig.cluster import VERSIONS, WORKER
from tests.support.rig.looks import (
    assert_fault,
    deployments,
    done,
    health,
    make_room,
    nodes,
    placed,
    refuse,
    run_for,
    turn,
)
from tests.support.rig.scenes import AUTOSCALED, CREATED, SPREAD, ZONED
from tests.support.rig.story import state_of

WORKERS = f"nodegroup/{WORKER}"
MEDIUM, LARGE = identifier("m1.medium"), identifier("m1.large")


def scale_up(cluster, count, index=0, group=WORKER):
    """As the autoscaler, up to where the cloud has answered."""
    cluster.rig.scale(deployments(cluster, group)[index], count)
    cluster.rig.step_controllers()


def react(cluster, passes=1):
    for _ in range(passes):
        cluster.rig.poll("watch")
        cluster.rig.step_controllers()


@pytest.mark.parametrize("knob", [Knob.SERVER_ERROR, Knob.SERVER_FAULT])
def test_one_pass_withdraws_and_holds_and_magnums_bounds_stay(rig, knob):
    cluster = rig.start(*CREATED)
    before = nodes(cluster)
    refuse(cluster, "No valid host was found", knob=knob)
    scale_up(cluster, 4)
    react(cluster)
    row = cluster.groups[WORKER]
    assert (placed(cluster), nodes(cluster)) == ([(1, 2, 2)], before)
    assert (row["min_node_count"], row["node_count"], row["max_node_count"]) == (1, 2, 5)
    assert_fault(cluster, WORKERS, "refused new servers: No valid host was found. The next try is")
    assert "from 4 to 2, since the cloud refused servers" in health(cluster)[1][WORKERS]
    make_room(cluster)
    rig.wait(300)
    assert (health(cluster)[0], placed(cluster)) == ("HEALTHY", [(1, 2, 5)])


def test_a_server_that_is_still_booting_stays(rig):
    cluster = rig.start(*CREATED)
    turn(cluster, Knob.HOLD, "boot")
    scale_up(cluster, 3)
    booting = nodes(cluster)
    scale_up(cluster, 5)
    for machine in cluster.objects(kinds.MACHINE):
        if name(machine) not in booting:
            turn(cluster, Knob.SERVER_ERROR, "No room", machine)
    rig.referee.met_refusal = True
    rig.step_controllers()
    react(cluster, 2)
    assert (placed(cluster), nodes(cluster)) == ([(1, 3, 3)], booting)


def test_nothing_is_withdrawn_while_an_operator_has_marked_a_good_machine(rig):
    cluster = rig.start(*CREATED)
    before, marked = nodes(cluster), cluster.objects(kinds.MACHINE, WORKER)[0]
    rig.kube.patch(marked, {"metadata": {"annotations": {DELETE_MACHINE: "true"}}})
    refuse(cluster, "No room")
    scale_up(cluster, 3)
    react(cluster, 2)
    assert (placed(cluster), before < nodes(cluster)) == ([(1, 3, 5)], True)


def test_holds_lengthen_and_start_anew_after_a_quiet_time(rig):
    cluster = rig.start(*CREATED)
    refuse(cluster, "No room")
    for minutes, quiet in ((5, 0), (10, 0), (20, 0), (30, 0), (30, 1800), (5, 0)):
        scale_up(cluster, 3)
        react(cluster)
        for seconds, high in ((60 * minutes - 1, 2), (1, 5)):
            rig.wait(seconds)
            rig.poll("health")
            assert placed(cluster) == [(1, 2, high)], minutes
        rig.wait(quiet)


@pytest.mark.parametrize(
    ("request_", "after"),
    [
        (lambda cluster: cluster.resize(3), (1, 3, 5)),
        (lambda cluster: cluster.update_group(max_node_count=6), (1, 2, 6)),
        (lambda cluster: cluster.label(autoscaler_failover_enabled="false"), (1, 2, 5)),
    ],
)
def test_a_request_ends_a_hold(rig, request_, after):
    cluster = rig.start(*CREATED)
    refuse(cluster, "No room")
    scale_up(cluster, 4)
    react(cluster)
    make_room(cluster)
    assert not request_(cluster).finish().error
    assert placed(cluster) == [after]


def test_neither_the_minimum_nor_a_resize_is_given_up(rig):
    cluster = rig.start(*CREATED)
    refuse(cluster, "No room")
    cluster.resize(3).finish()
    scale_up(cluster, 5)
    react(cluster, 2)
    assert placed(cluster) == [(1, 3, 3)]
    make_room(cluster)
    run_for(rig, 600, 100)
    assert (len(nodes(cluster)), cluster.row["status"]) == (4, "UPDATE_COMPLETE")
    done(cluster.update_group(min_node_count=3))
    refuse(cluster, "No room")
    rig.kube.delete(cluster.objects(kinds.MACHINE, WORKER)[0])
    run_for(rig, 100, 20)
    assert placed(cluster) == [(3, 3, 5)]


def test_a_rollout_keeps_its_surge_and_all_its_nodes(rig):
    cluster = rig.start(*CREATED)
    workers = {name(each) for each in cluster.objects(kinds.MACHINE, WORKER)}
    refuse(cluster, "No room", WORKER)
    cluster.upgrade(VERSIONS[1]).finish()
    run_for(rig, 100, 20)
    assert placed(cluster) == [(1, 2, 5)]
    scale_up(cluster, 4)
    run_for(rig, 100, 20)
    assert (placed(cluster), workers < nodes(cluster)) == ([(1, 2, 2)], True)
    make_room(cluster)
    run_for(rig, 1200, 300)
    rig.settle()
    assert not workers & nodes(cluster)


def test_flavors_open_in_order_and_a_held_zone_lends_its_share(rig):
    cluster = rig.start(*SPREAD)  # az1 and az2, and then both as m1.large
    assert placed(cluster) == [(1, 1, 3), (0, 1, 2), (0, 0, 0), (0, 0, 0)]
    refuse(cluster, "No valid host was found", "az1")
    scale_up(cluster, 3)
    react(cluster)
    assert placed(cluster) == [(1, 1, 1), (0, 1, 2), (0, 0, 2), (0, 0, 0)]
    status, reasons = health(cluster)
    assert (status, "refused new servers in az1: No valid" in reasons[WORKERS]) == ("HEALTHY", True)
    scale_up(cluster, 2, index=2)
    react(cluster)
    assert placed(cluster) == [(1, 1, 1), (0, 1, 4), (0, 0, 0), (0, 0, 0)]
    make_room(cluster)
    scale_up(cluster, 4, index=1)
    rig.wait(300)
    react(cluster)
    assert placed(cluster) == [(0, 1, 1), (1, 4, 4), (0, 0, 0), (0, 0, 0)]
    scale_up(cluster, 1, index=1)
    react(cluster)
    assert placed(cluster) == [(1, 1, 3), (0, 1, 2), (0, 0, 0), (0, 0, 0)]


def test_a_fixed_group_keeps_its_count_in_the_zone_that_has_room(rig):
    cluster = rig.start(*SPREAD)
    refuse(cluster, "No room", "az2")
    cluster.resize(4, "b").finish()
    run_for(rig, 40, 10)
    assert [size for _, size, _ in placed(cluster, "b")] == [1, 3]
    assert (cluster.groups["b"]["node_count"], cluster.row["status"]) == (4, "UPDATE_COMPLETE")


def test_a_create_falls_back_through_the_flavors(rig):
    cluster = rig.start(*ZONED)
    done(cluster.create(0, **AUTOSCALED))
    refuse(cluster, "No room", MEDIUM, LARGE)
    cluster.create_group("big", 2, fallback_flavors="m1.large m1.xlarge").finish()
    run_for(rig, 60, 10)
    assert [size for _, size, _ in placed(cluster, "big")] == [0, 0, 2]
    assert cluster.groups["big"]["status"] == "CREATE_COMPLETE"


def test_a_quota_that_refuses_every_zone_is_named_once(rig):
    cluster = rig.start(*SPREAD)
    refuse(cluster, "Quota exceeded for instances")
    for index, (_, size, _) in enumerate(placed(cluster)):
        scale_up(cluster, size + 1, index)
        react(cluster, 2)
    said = health(cluster)[1][WORKERS]
    assert len(state_of(deployments(cluster)[0]).holds) > 1
    assert said.count("Quota exceeded") == 1, said


def test_a_hold_says_what_the_quota_lacks(rig):
    cluster = rig.start(*CREATED)
    rig.cloud.quota = {"cores": 1, "instances": 9}
    refuse(cluster, "Quota exceeded for cores")
    scale_up(cluster, 4)
    react(cluster)
    assert_fault(cluster, WORKERS, "cores. The project's quota lacks cores (4 needed, 1 left).")


@pytest.mark.parametrize(("scene", "sizes"), [(CREATED, [2]), (SPREAD, [1, 1, 0, 0])])
def test_a_conductor_may_die_after_any_write(rig, scene, sizes):
    def begin(cluster):
        refuse(cluster, "No room")
        scale_up(cluster, 3)
        rig.conductors[0].catch_up()
        return cluster.poll("watch")

    before = nodes(rig.start(*scene))
    for task in rig.pauses(scene, begin):
        task.crash()
        rig.step_controllers()
        react(rig.cluster, 2)
        assert [size for _, size, _ in placed(rig.cluster)] == sizes
        assert nodes(rig.cluster) == before
        assert rig.cluster.groups[WORKER]["node_count"] == 2


def test_a_hold_names_a_flavor_that_is_gone_and_the_upgrade_ends_it(rig):
    cluster = rig.start(*CREATED)
    refuse(cluster, f"Flavor {MEDIUM} could not be found")
    scale_up(cluster, 3)
    react(cluster)
    assert_fault(cluster, WORKERS, f"Its flavor {MEDIUM} or its image")
    make_room(cluster)
    cluster.upgrade(VERSIONS[1]).finish()
    assert placed(cluster) == [(1, 2, 5)]


@pytest.mark.parametrize("scene", [CREATED, SPREAD])
def test_the_referee_catches_a_withdrawal_that_takes_a_good_node(rig, monkeypatch, scene):
    cluster = rig.start(*scene)
    refuse(cluster, "No room")
    scale_up(cluster, 3)
    monkeypatch.setattr(holds, "unrefused", lambda snapshot, deployment: 0)
    with pytest.raises(AssertionError, match=r"unasked|A hold costs"):
        react(cluster)
