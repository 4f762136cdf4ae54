"""How many of a group's nodes go at once, and what a disruption budget holds up."""

import pytest

from magnum_capi import conf, kinds
from magnum_capi.sandbox.controllers.objects import deleting, name
from tests.support.rig.cluster import VERSIONS, WORKER
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    block_drains,
    done,
    kill,
    move_in,
    move_out,
    nodes,
    refuse,
    revive,
    run_for,
)
from tests.support.rig.scenes import CREATED, GROUPS, IN_THREE_ZONES


def members(cluster, group=WORKER):
    return cluster.objects(kinds.MACHINE, group)


def draining(cluster, group=WORKER):
    return [name(each) for each in members(cluster, group) if deleting(each)]


@pytest.mark.parametrize("batch", [1, 2, 3])
def test_an_upgrade_drains_one_batch_of_the_whole_group(rig, batch):
    cluster = rig.start(*IN_THREE_ZONES)
    block_drains(cluster)
    assert not cluster.upgrade(VERSIONS[1], batch).finish().error
    run_for(rig, 4, 1)
    assert (len(draining(cluster)), len(members(cluster))) == (batch, 3 + batch)
    block_drains(cluster, False)
    rig.settle()
    assert [each["spec"]["version"] for each in members(cluster)] == [VERSIONS[1]] * 3
    strategies = [
        p["spec"]["rollout"]["strategy"] for p in cluster.objects(kinds.MACHINE_DEPLOYMENT)
    ]
    assert {each["type"] for each in strategies} == {"RollingUpdate"}


def test_a_zone_that_waits_for_its_turn_grows_with_the_new_version(rig):
    cluster = rig.start(*IN_THREE_ZONES)
    block_drains(cluster)
    assert not cluster.upgrade(VERSIONS[1]).finish().error
    run_for(rig, 3, 1)
    assert not cluster.resize(6).finish().error
    run_for(rig, 2, 1)
    last = [m["spec"]["version"] for m in members(cluster) if m["spec"]["failureDomain"] == "az3"]
    assert (sorted(last), len(draining(cluster))) == (list(VERSIONS[:2]), 1)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_one_dead_node_of_a_small_group_is_healed(rig, size):
    cluster = rig.start(*CREATED)
    done(cluster.resize(size))
    dead = members(cluster)[0]
    kill(cluster, dead)
    run_for(rig, 600, 200)
    rig.settle()
    assert (name(dead) in nodes(cluster), len(members(cluster))) == (False, size)


@pytest.mark.parametrize(("size", "dead", "healed"), [(3, 2, 0), (3, 3, 0), (9, 3, 3), (9, 4, 0)])
def test_healing_stops_when_more_than_a_quarter_of_the_group_looks_dead(rig, size, dead, healed):
    cluster = rig.start(*IN_THREE_ZONES)
    done(cluster.resize(size))
    before = nodes(cluster)
    kill(cluster, *members(cluster)[:dead])
    # No poll runs, so the health check alone must hold back.
    for _ in range(3):
        rig.step_controllers()
        rig.wait(400)
    assert len(before - nodes(cluster)) == healed
    if not healed:
        assert_fault(cluster, f"nodegroup/{WORKER}", "Healing has stopped")
    revive(cluster)
    rig.settle()


def test_and_when_most_workers_do_though_each_is_its_groups_only_one(rig):
    cluster = rig.start(*GROUPS)
    done(cluster.resize(1))
    before = nodes(cluster)
    kill(cluster, *(members(cluster, group)[0] for group in (WORKER, "a", "b")))
    run_for(rig, 1200, 200)
    assert nodes(cluster) == before
    assert_fault(cluster, "nodegroup/b", "3 of the cluster's 3 workers look dead")
    revive(cluster)
    rig.settle()
    assert nodes(cluster) == before


def test_servers_that_the_cloud_refuses_do_not_stop_healing(rig):
    cluster = rig.start(*GROUPS)
    [dead] = members(cluster, "b")
    refuse(cluster, "No room")
    assert not cluster.resize(3, "b").finish().error
    kill(cluster, dead)
    run_for(rig, 900, 100)
    assert name(dead) not in nodes(cluster)


@pytest.mark.parametrize("request_", [lambda c: c.upgrade(VERSIONS[1]), lambda c: c.resize(1)])
def test_a_ready_node_waits_for_its_budget_and_the_operation_names_it(rig, request_):
    cluster = rig.start(*CREATED)
    machines = set(map(name, members(cluster)))
    block_drains(cluster)
    assert not request_(cluster).finish().error
    run_for(rig, 3 * conf.settings().progress_timeout, conf.settings().progress_timeout // 2)
    assert machines <= set(map(name, members(cluster)))
    reasons = [
        each["status_reason"] for each in cluster.groups.values() if "FAILED" in each["status"]
    ]
    assert any("The disruption budget web needs" in each for each in reasons), reasons
    block_drains(cluster, False)
    rig.settle()
    assert_healthy(cluster)


def heal(cluster):
    kill(cluster, members(cluster, "b")[0])


def delete(cluster):
    assert not cluster.delete_group("b").finish().error


def shrink(cluster):
    assert not cluster.resize(0, "b").finish().error


@pytest.mark.parametrize(
    ("timeout", "event", "forced"),
    [
        (None, heal, True),
        (None, delete, True),
        (None, shrink, False),
        ("15m", shrink, True),
        ("never", heal, False),
        ("never", delete, False),
    ],
)
def test_which_drains_are_cut_short(rig, timeout, event, forced):
    cluster = rig.start(*GROUPS)
    [machine] = map(name, members(cluster, "b"))
    if timeout:
        done(cluster.label("b", node_drain_timeout=timeout))
    block_drains(cluster)
    rig.referee.disruption.budget_blocks = timeout != "15m"
    event(cluster)
    run_for(rig, 800, 400)
    assert machine in map(name, cluster.objects(kinds.MACHINE))
    run_for(rig, 1600, 400)
    assert (machine not in map(name, cluster.objects(kinds.MACHINE))) == forced


def test_a_neighbour_is_not_counted_and_its_namespace_stays(rig):
    cluster = rig.start(*CREATED)
    theirs = move_in(cluster, cluster.deployment())
    done(cluster.resize(3))
    assert not cluster.delete().finish().error
    run_for(rig, 240, 60)
    assert rig.kube.get(kinds.MACHINE_DEPLOYMENT, cluster.names.namespace, name(theirs)) == theirs
    assert f"One is MachineDeployment {name(theirs)}" in cluster.row["status_reason"]
    assert not cluster.objects(kinds.MACHINE)
    move_out(cluster)
    rig.settle()
    assert not cluster.remains()
