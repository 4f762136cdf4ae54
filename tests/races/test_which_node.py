"""A shrink takes the named nodes, then the dead ones, and no mark outlives its shrink."""

import pytest

from magnum_capi import kinds
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Misconfigured
from magnum_capi.plan.removals import PATIENCE
from magnum_capi.sandbox.controllers.objects import annotations, name
from magnum_capi.spec.annotations import DELETE_MACHINE
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER
from tests.support.rig.looks import done, kill, nodes, placed, refusal, refuse, run_for
from tests.support.rig.scenes import CREATED, IN_THREE_ZONES, SPREAD


def members(cluster, group=WORKER):
    return cluster.objects(kinds.MACHINE, group)


def marked(cluster):
    return {name(m) for m in cluster.objects(kinds.MACHINE) if DELETE_MACHINE in annotations(m)}


def fail_to_remove(cluster, machine, monkeypatch):
    """The mark lands, and then the MachineDeployment cannot be written."""
    client = type(management())
    patch = client.patch

    def refusing(self, kind, *rest):
        if kind == kinds.MACHINE_DEPLOYMENT:
            raise Misconfigured("The management cluster refuses the write.")
        return patch(self, kind, *rest)

    with monkeypatch.context() as during:
        during.setattr(client, "patch", refusing)
        assert "refuses the write" in refusal(cluster.resize(1, remove=[name(machine)]))
    assert name(machine) in marked(cluster)


@pytest.mark.parametrize("scene", [CREATED, SPREAD], ids=["one placement", "spread"])
def test_a_later_resize_removes_the_node_that_it_names(rig, scene, monkeypatch):
    cluster = rig.start(*scene)
    before, (first, second) = nodes(cluster), members(cluster)
    fail_to_remove(cluster, first, monkeypatch)
    done(cluster.resize(1, remove=[name(second)]))
    assert (nodes(cluster), marked(cluster)) == (before - {name(second)}, set())


def test_a_failed_resizes_mark_does_not_beat_that_of_one_before_it(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    done(cluster.resize(3))
    kept, _, named = members(cluster)
    wanted = nodes(cluster) - {name(named)}
    # It dies once it has lowered the count, and Cluster API has yet to act.
    rig.crash_after = rig.writes + 3
    assert cluster.resize(2, remove=[name(named)]).finish().crashed
    fail_to_remove(cluster, kept, monkeypatch)
    rig.step_controllers()
    assert nodes(cluster) == wanted


def test_a_pass_clears_a_mark_that_no_shrink_covers(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    before = nodes(cluster)
    fail_to_remove(cluster, members(cluster)[0], monkeypatch)
    rig.poll("health")
    assert marked(cluster), "A resize may be about to lower the count."
    rig.wait(PATIENCE + 1)
    rig.poll("health")
    assert (nodes(cluster), marked(cluster)) == (before, set())


@pytest.mark.parametrize("mark", ["yes", "2027-01-15 08:00:00.123456789 +0100 CET m=+9.1"])
def test_a_stale_mark_of_the_last_release_or_the_autoscaler_does_not_stop_failover(rig, mark):
    cluster = rig.start(*CREATED)
    before = nodes(cluster)
    rig.kube.patch(members(cluster)[0], {"metadata": {"annotations": {DELETE_MACHINE: mark}}})
    refuse(cluster, "No room")
    rig.scale(cluster.deployment(), 3)
    run_for(rig, 3, 1)
    assert (placed(cluster), nodes(cluster)) == ([(1, 2, 2)], before)


def test_a_slow_resize_whose_mark_is_cleared_still_removes_its_node(rig):
    def begin(cluster):
        return cluster.resize(1, remove=[name(members(cluster)[1])])

    for task in rig.pauses(CREATED, begin):
        cluster = task.cluster
        [named] = task.facts["remove"]
        wanted = nodes(cluster) - {named}
        rig.wait(2 * PATIENCE)
        rig.poll("health")
        done(task)
        assert nodes(cluster) == wanted


def test_the_named_node_goes_just_after_a_scale_up(rig):
    cluster = rig.start(*CREATED)
    kept, named = map(name, members(cluster))
    rig.scale(cluster.deployment(), 3)
    done(cluster.resize(2, remove=[named]))
    left = set(map(name, members(cluster)))
    assert (kept in left, named in left, len(left)) == (True, False, 2)


def test_the_only_node_of_a_control_plane_that_has_yet_to_grow_cannot_be_named(rig):
    cluster = rig.start(*CREATED)
    [only] = members(cluster, MASTER)
    assert not cluster.resize(3, MASTER).finish().error
    assert "names 1 of 1 nodes" in refusal(cluster.resize(1, MASTER, [name(only)]))
    assert not marked(cluster)


def test_a_shrink_takes_the_nodes_of_a_dead_zone(rig):
    cluster = rig.start(*IN_THREE_ZONES)
    done(cluster.resize(9))
    dead = [each for each in members(cluster) if each["spec"]["failureDomain"] == "az1"]
    wanted = nodes(cluster) - set(map(name, dead))
    kill(cluster, *dead)
    rig.step_controllers()
    done(cluster.resize(6))
    assert (nodes(cluster), [size for _, size, _ in placed(cluster)]) == (wanted, [0, 3, 3])


@pytest.mark.parametrize("index", [0, 1, 2])
def test_and_a_silent_node_of_one_placement_before_healing_has_given_up_on_it(rig, index):
    cluster = rig.start(*CREATED)
    done(cluster.resize(3))
    dead = members(cluster)[index]
    wanted = nodes(cluster) - {name(dead)}
    kill(cluster, dead)
    rig.step_controllers()
    done(cluster.resize(2))
    assert nodes(cluster) == wanted


def test_named_goes_before_dead_and_dead_before_retired(rig):
    cluster = rig.start(*IN_THREE_ZONES)
    done(cluster.label(availability_zones="az2 az3"))
    zones = {each["spec"]["failureDomain"]: each for each in members(cluster)}
    kill(cluster, zones["az2"])
    rig.step_controllers()
    for count, named, left in ((2, [name(zones["az3"])], ["az1", "az2"]), (1, [], ["az1"])):
        assert not cluster.resize(count, remove=named).finish().error
        rig.step_controllers()
        assert sorted(each["spec"]["failureDomain"] for each in members(cluster)) == left


def test_the_named_node_goes_from_a_placement_that_waits_for_its_upgrade(rig):
    cluster = rig.start(*IN_THREE_ZONES)
    [named] = [m for m in members(cluster) if m["spec"]["failureDomain"] == "az3"]
    assert not cluster.upgrade(VERSIONS[1]).finish().error
    done(cluster.resize(2, remove=[name(named)]))
    assert [size for _, size, _ in placed(cluster)] == [1, 1, 0]
