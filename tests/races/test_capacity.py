"""Scheduled minimums, spares, history and quota, through Magnum's own handlers."""

import json
import time

import pytest

from magnum_capi import kinds
from magnum_capi.objects import history
from magnum_capi.spec import names
from tests.support.rig.cluster import VERSIONS, WORKER
from tests.support.rig.looks import done, health, nodes, placed, refusal, replicas
from tests.support.rig.scenes import AUTOSCALED, CREATED, GROUPS, NOTHING, SCHEDULE, SPREAD
from tests.support.rig.story import state_of


def wait_until(rig, minute):
    rig.wait((60 * minute - time.time()) % 3600)


def schedule(cluster):
    cluster.rig.referee.capacity.scheduled.add(cluster.groups[WORKER]["uuid"])
    wait_until(cluster.rig, 0)
    done(cluster.label(autoscaler_schedule=SCHEDULE))


def changes(cluster):
    found = state_of(cluster.deployment()).history
    return [(each.old, each.new, each.why) for each in found]


@pytest.mark.parametrize("scene", [CREATED, SPREAD])
def test_a_window_raises_the_minimum_and_leaves_the_row_and_the_nodes(rig, scene):
    def totals():
        return tuple(map(sum, zip(*placed(cluster), strict=True)))

    cluster = rig.start(*scene)
    schedule(cluster)
    for minute, expected in ((9, (1, 2, 5)), (10, (3, 3, 5)), (39, (3, 3, 5)), (40, (1, 3, 5))):
        wait_until(rig, minute)
        rig.poll("health")
        rig.step_controllers()
        assert (totals(), cluster.groups[WORKER]["min_node_count"]) == (expected, 1)
    assert (changes(cluster), cluster.groups[WORKER]["node_count"]) == ([(2, 3, "schedule")], 3)


@pytest.mark.parametrize("way", ["create", "edit"])
def test_bounds_of_0_and_0_keep_an_empty_group_empty(rig, way):
    cluster = rig.start(*CREATED)
    done(cluster.create_group("z", 0, 0, 0 if way == "create" else 4))
    if way == "edit":
        done(cluster.update_group("z", max_node_count=0))
    assert "Pinned at 0" in health(cluster)[1]["nodegroup/z"]
    assert "above max_node_count 0" in refusal(cluster.resize(1, "z"))
    rig.settle()
    assert replicas(cluster, "z") == 0
    done(cluster.update_group("z", max_node_count=2))
    done(cluster.resize(1, "z"))
    assert replicas(cluster, "z") == 1


def test_a_maximum_of_0_removes_no_node(rig):
    cluster = rig.start(*GROUPS)
    done(cluster.update_group("a", max_node_count=0))
    assert "Magnum takes 0 for none" in health(cluster)[1]["nodegroup/a"]
    done(cluster.resize(2, "a"))
    assert replicas(cluster, "a") == 2


def test_health_says_whether_a_window_is_open(rig):
    cluster = rig.start(*CREATED)
    schedule(cluster)
    closed = f"as it is, at least until {history.moment(time.time() // 3600 * 3600 + 600)}"
    assert closed in health(cluster)[1][f"nodegroup/{WORKER}"]
    wait_until(rig, 10)
    assert "keeps its minimum at 3 now" in health(cluster)[1][f"nodegroup/{WORKER}"]


def test_a_resize_below_the_scheduled_minimum_is_refused(rig):
    cluster = rig.start(*CREATED)
    schedule(cluster)
    wait_until(rig, 10)
    rig.settle()
    assert "scheduled minimum of 3. Raise the count, wait until 2027" in refusal(cluster.resize(1))
    rig.settle()
    assert cluster.groups[WORKER]["node_count"] == 3


def test_history_keeps_the_last_changes_and_health_shows_the_newest(rig):
    cluster = rig.start(*CREATED)
    rig.scale(cluster.deployment(), 4)
    rig.poll("watch")
    done(cluster.resize(3))
    assert changes(cluster) == [(2, 4, "autoscaler"), (4, 3, "resize")]
    assert "UTC, from 4 to 3, by a resize." in health(cluster)[1][f"nodegroup/{WORKER}"]
    for count in [1, 2] * 6:
        rig.scale(cluster.deployment(), count)
        rig.poll("watch")
    assert changes(cluster) == [(2, 1, "autoscaler"), (1, 2, "autoscaler")] * 5


def test_spares_are_delivered_and_end_with_their_label_or_their_group(rig):
    def delivered():
        payload = rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.SPARES)
        found = json.loads(payload["data"]["spares.json"])[1:] if payload else []
        return [each["spec"]["replicas"] for each in found]

    cluster = rig.start(*CREATED)
    before = nodes(cluster)
    assert delivered() == []
    done(cluster.label(spare_nodes="2"))
    done(cluster.create_group("empty", 0, 0, 4, spare_nodes="1"))
    assert delivered() == [2, 1]
    done(cluster.label(spare_nodes="0"))
    done(cluster.delete_group("empty"))
    assert (delivered(), nodes(cluster)) == ([0, 0], before)


def test_a_create_that_the_quota_cannot_hold_makes_nothing(rig):
    cluster = rig.start(*NOTHING)
    rig.cloud.quota = {"instances": 3, "cores": 8, "ram": 8192, "floating_ips": 0}
    cluster.create(3, **AUTOSCALED).finish()
    assert cluster.row["status_reason"].startswith(
        "The project's quota lacks instances (4 needed, 3 left), ram (16384 MiB needed, 8192 MiB "
        "left), floating_ips (1 needed, 0 left). Ask for fewer nodes,"
    )
    assert all(each.startswith("row ") for each in cluster.remains())


@pytest.mark.parametrize(
    ("request_", "needed"),
    [
        (lambda cluster: cluster.resize(5), 6),
        (lambda cluster: cluster.update(4), 4),
        (lambda cluster: cluster.create_group("new", 2), 4),
        (lambda cluster: cluster.upgrade(VERSIONS[1]), 2),
        (lambda cluster: cluster.label(max_pods="50"), 2),
    ],
)
def test_a_request_is_refused_exactly_when_the_quota_cannot_hold_it(rig, request_, needed):
    cluster = rig.start(*CREATED)
    before, rig.cloud.quota = nodes(cluster), {"cores": needed - 1}
    assert f"cores ({needed} needed, {needed - 1} left)" in refusal(request_(cluster))
    rig.settle()
    assert (nodes(cluster), cluster.groups[WORKER]["node_count"]) == (before, 2)
    rig.start(*CREATED)
    rig.cloud.quota = {"cores": needed}
    assert not request_(cluster).finish().error


def test_a_spent_quota_stops_no_shrink_and_no_poll_reads_it(rig):
    cluster = rig.start(*CREATED)
    rig.cloud.quota = {"cores": 0}
    done(cluster.resize(1))
    rig.scale(cluster.deployment(), 3)
    rig.settle()
    assert (replicas(cluster), rig.cloud.quota_reads) == (3, 0)
