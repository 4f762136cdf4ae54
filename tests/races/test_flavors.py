"""A group whose flavors the autoscaler picks, and the end of a retired placement."""

from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from magnum_capi import kinds
from magnum_capi.cli import metrics
from magnum_capi.cli.example import identifier
from magnum_capi.fleet import inventory, survey
from magnum_capi.plan.placements import HANDOVER
from magnum_capi.sandbox.controllers.objects import deleting, name
from magnum_capi.spec import names
from tests.support.rig.backups import Store
from tests.support.rig.cluster import VERSIONS, WORKER
from tests.support.rig.looks import (
    assert_healthy,
    deployments,
    done,
    health,
    nodes,
    placed,
    refuse,
    releases,
    run_for,
    run_until,
)
from tests.support.rig.releases import opened
from tests.support.rig.scenes import AUTOSCALED, SCHEDULE, ZONED

OWN, LARGE, HUGE = range(3)


def picking(rig):
    """One node of m1.medium, in 1..10, with c1.large and c1.huge."""
    done(rig.cluster.create(1, **AUTOSCALED | {"max_node_count": "10"}, autoscaler_flavors="c1.*"))


def sizes(cluster):
    return [size for _, size, _ in placed(cluster)]


def highs(cluster):
    return [high for _, _, high in placed(cluster)]


def scale(cluster, index, size):
    cluster.rig.scale(deployments(cluster)[index], size)
    cluster.rig.settle()


def test_pods_that_fit_only_the_largest_flavor_get_the_whole_room(rig):
    cluster = rig.start(picking)
    assert placed(cluster) == [(1, 1, 4), (0, 0, 3), (0, 0, 3)]
    seen = []
    while (high := highs(cluster)[HUGE]) not in seen:
        seen.append(high)
        scale(cluster, HUGE, high)
    assert (seen, cluster.groups[WORKER]["node_count"]) == ([3, 5, 7, 8, 9], 10)
    reason = health(cluster)[1][f"nodegroup/{WORKER}"]
    assert "It has 1 m1.medium, 9 c1.huge: 146 cores and 292 GiB." in reason
    assert "Its flavors are m1.medium, c1.large, c1.huge." in reason


def test_a_loop_that_has_read_the_old_maxima_cannot_pass_the_groups(rig):
    cluster = rig.start(picking)
    read = highs(cluster)
    rig.scale(deployments(cluster)[HUGE], read[HUGE])
    rig.poll("health")
    assert highs(cluster) == [3, 2, 3]
    rig.wait(HANDOVER - 2)
    rig.poll("health")
    for index in (OWN, LARGE):
        rig.scale(deployments(cluster)[index], read[index])
    assert highs(cluster)[HUGE] == 3
    rig.settle()
    assert sizes(cluster) == highs(cluster) == [4, 3, 3]


def test_room_that_was_taken_is_given_with_no_further_change(rig):
    cluster = rig.start(picking)
    rig.scale(deployments(cluster)[HUGE], 3)
    run_for(rig, 2, 1)
    assert highs(cluster) == [3, 2, 3]
    rig.wait(HANDOVER)
    rig.poll("health")
    assert highs(cluster) == [3, 2, 5]


def test_a_refused_flavor_lends_its_room_to_the_others(rig):
    cluster = rig.start(picking)
    refuse(cluster, "No room", identifier("c1.huge"))
    rig.scale(deployments(cluster)[HUGE], 2)
    run_until(rig, lambda: placed(cluster) == [(1, 1, 5), (0, 0, 5), (0, 0, 0)])
    assert_healthy(cluster)


def test_a_resize_and_a_schedule_add_the_groups_own_flavor(rig):
    cluster = rig.start(picking)
    scale(cluster, HUGE, 1)
    done(cluster.label(autoscaler_schedule=SCHEDULE))
    rig.referee.capacity.scheduled.add(cluster.groups[WORKER]["uuid"])
    run_until(rig, lambda: sizes(cluster) == [2, 0, 1], step=60)
    done(cluster.resize(7))
    assert sizes(cluster) == [6, 0, 1]


def test_an_upgrade_keeps_the_mix_and_never_moves_a_node_to_a_smaller_flavor(rig):
    cluster = rig.start(picking)
    scale(cluster, LARGE, 1)
    refuse(cluster, "No room", identifier("c1.large"))
    done(cluster.upgrade(VERSIONS[1]))
    assert sizes(cluster) == [1, 0, 1]
    assert {each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)} == {VERSIONS[1]}


def test_a_dropped_flavor_keeps_its_nodes_and_its_objects_go_after_the_last(rig):
    cluster = rig.start(picking)
    scale(cluster, HUGE, 1)
    before, huge = nodes(cluster), name(deployments(cluster)[HUGE])
    done(cluster.label(autoscaler_flavors="r1.large"))
    assert (placed(cluster), nodes(cluster)) == ([(1, 1, 5), (0, 1, 1), (0, 0, 4)], before)
    assert "1 c1.huge (retired)" in health(cluster)[1][f"nodegroup/{WORKER}"]
    autoscaler = releases(cluster)[names.AUTOSCALER]
    scale(cluster, 1, 0)
    assert not [each for each in rig.api.everything() if name(each).startswith(huge)]
    assert (sizes(cluster), releases(cluster)[names.AUTOSCALER]) == ([1, 0], autoscaler)


def test_a_placement_that_comes_back_does_not_repeat_its_last_split(rig):
    cluster = rig.start(*ZONED)
    done(cluster.create(1, **AUTOSCALED, availability_zones="az1 az2"))
    done(cluster.resize(2))
    scale(cluster, 1, 0)
    for zones, expected in (("az1", [1]), ("az1 az2", [1, 0])):
        done(cluster.label(availability_zones=zones))
        assert sizes(cluster) == expected


def emptied(rig):
    scale(rig.cluster, HUGE, 1)
    done(rig.cluster.label(autoscaler_flavors="none"))
    rig.scale(deployments(rig.cluster)[1], 0)
    rig.step_controllers()


def test_an_object_that_gets_a_node_at_the_last_moment_is_not_deleted(rig):
    outcomes = set()
    for task in rig.pauses((picking, emptied), lambda cluster: cluster.poll("health")):
        there = [each for each in deployments(rig.cluster)[1:] if not deleting(each)]
        for each in there:
            rig.scale(each, 1)
        task.finish()
        outcomes.add(len(there))
        assert sizes(rig.cluster)[1:] == [1] or not there
        rig.referee.check()
    assert outcomes == {0, 1}


@pytest.mark.parametrize("store", list(Store))
def test_a_restore_from_before_a_placement_went_loses_no_node(rig, store):
    cluster = rig.start(picking)
    scale(cluster, HUGE, 1)
    moment = rig.backups.take()
    done(cluster.label(autoscaler_flavors="none"))
    scale(cluster, 1, 0)
    rig.backups.restore(moment, store)
    before = nodes(cluster)
    rig.settle()
    done(cluster.repair())
    assert nodes(cluster) == before
    assert cluster.groups[WORKER]["node_count"] == len(nodes(cluster, WORKER))


def test_a_steady_poll_of_twelve_placements_sends_nothing(rig, monkeypatch):
    cluster = rig.start(*ZONED, picking)
    done(cluster.label(autoscaler_flavors="?1.*", availability_zones="az1 az2 az3"))
    done(cluster.resize(4))
    assert len(deployments(cluster)) == 1 + 12  # The first has no zone, and is retired.
    rig.poll("health")
    rig.wait(60)
    sent = []
    monkeypatch.setattr(rig.api, "serve", lambda *call: sent.append(call))
    assert not rig.poll("health")
    assert (sent, cluster.row["health_status"]) == ([], "HEALTHY")


def test_the_metrics_add_up_a_projects_cores_and_memory_by_flavor_and_zone(rig, monkeypatch):
    cluster = rig.start(picking)
    scale(cluster, HUGE, 2)
    done(cluster.create_group("fixed", 3))
    monkeypatch.setattr(survey, "management", lambda: SimpleNamespace(request=lambda *call: None))
    monkeypatch.setattr(inventory, "templates", list)
    text = metrics.text(survey.gather([cluster.read()[0]])[0], management_up=True)
    families = {each.name: each.samples for each in text_string_to_metric_families(text)}

    def values(metric, *keys):
        samples = families[f"magnum_capi_{metric}"]
        return {tuple(each.labels[key] for key in keys): each.value for each in samples}

    cores = values("cores", "flavor", "zone")
    assert cores["c1.huge", "nova"] == 32
    assert sum(cores.values()) == 32 + 2 * 5
    assert values("memory_bytes", "project_id", "flavor")["project", "c1.huge"] == 64 * 2**30
    servers = values("nodegroup_servers", "nodegroup", "flavor")
    assert (servers[WORKER, "m1.medium"], servers[WORKER, "c1.huge"]) == (1, 2)


def test_a_running_autoscaler_gets_frequent_loops_with_the_clusters_upgrade(rig):
    def flag():
        return releases(cluster)[names.AUTOSCALER]["values"]["extraArgs"].get(
            "frequent-loops-enabled"
        )

    cluster = opened(rig, "0.2.0", "settled")
    rig.settle()
    assert flag() is None
    done(cluster.upgrade(VERSIONS[1]))
    assert flag() == "true"
