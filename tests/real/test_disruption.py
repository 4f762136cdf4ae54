"""Which node goes and how many at once, asked of Cluster API itself. The tests run in order."""

import time

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import annotations, deleting, dig, name
from magnum_capi.spec.annotations import DELETE_MACHINE, SKIP_DRAIN
from tests.support.magnum import DEFAULT_WORKER
from tests.support.projects import new_tenant
from tests.support.real_cluster import PATIENCE
from tests.support.steps import annotate, machine_names, machines, turn, wait_for_health_reason
from tests.support.waiting import eventually

pytestmark = pytest.mark.simulated_cloud

LABELS = {"availability_zones": "az1 DC2 nova", "auto_healing_timeout": "1m"}


@pytest.fixture(scope="module")
def cluster(sandbox):
    with new_tenant(sandbox) as tenant:
        created = tenant.create_cluster("k8s-1.33", node_count=6, labels=LABELS)
        created.wait_for("CREATE_COMPLETE", timeout=2 * PATIENCE)
        yield created


def workers(cluster, zone=None):
    found = machines(cluster, DEFAULT_WORKER)
    return sorted((m for m in found if zone in (None, m["spec"]["failureDomain"])), key=name)


def wanted_nodes(cluster):
    return sum(each["spec"]["replicas"] for each in cluster.objects(kinds.MACHINE_DEPLOYMENT))


def condition(obj, type):
    return next((c for c in dig(obj, "status", "conditions") or () if c["type"] == type), {})


def until(cluster, holds):
    return eventually(holds, cluster.describe, PATIENCE)


def resize(cluster, count, *named):
    cluster.resize(count, nodes_to_remove=list(map(name, named)))
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    until(cluster, lambda: len(workers(cluster)) == count)


def kill(cluster, *doomed):
    for each in doomed:
        turn(cluster, Knob.DEAD_NODE, "now", each)

    def silent():
        found = (m for m in workers(cluster) if condition(m, "NodeReady")["status"] == "Unknown")
        return set(map(name, found)) == set(map(name, doomed))

    eventually(silent, cluster.describe)


def test_the_named_node_goes_and_not_one_that_a_failed_resize_has_marked(cluster):
    # Of two marked machines, Cluster API takes the first by name.
    stale, named = workers(cluster, "az1")
    wanted = machine_names(cluster) - {name(named)}
    annotate(cluster, stale, {DELETE_MACHINE: f"magnum-capi/{int(1000 * time.time())}"})
    resize(cluster, 5, named)
    assert machine_names(cluster) == wanted
    assert not any(DELETE_MACHINE in annotations(each) for each in workers(cluster))


def test_the_named_node_goes_just_after_a_scale_up(cluster):
    [named] = workers(cluster, "az1")
    [owner] = [
        s
        for s in cluster.objects(kinds.MACHINE_SET)
        if name(s) == named["metadata"]["ownerReferences"][0]["name"]
    ]
    others = machine_names(cluster) - {name(named)}
    # The set stands still, so it has made no machine for the higher count when the resize comes.
    annotate(cluster, owner, {"cluster.x-k8s.io/paused": "true"})
    cluster.resize(6)
    until(cluster, lambda: wanted_nodes(cluster) == 6)
    cluster.resize(5, nodes_to_remove=[name(named)])
    until(cluster, lambda: name(named) not in machine_names(cluster))
    annotate(cluster, owner, {"cluster.x-k8s.io/paused": None})
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    assert (others < machine_names(cluster), len(workers(cluster))) == (True, 5)


def test_healing_stops_when_most_nodes_look_dead_and_a_shrink_takes_the_dead(cluster):
    # In one zone, only the node that Cluster API would take last is dead.
    dead = [*workers(cluster, "DC2"), workers(cluster, "nova")[-1]]
    before = machine_names(cluster)
    kill(cluster, *dead)
    subject = f"nodegroup/{DEFAULT_WORKER}"
    assert wait_for_health_reason(cluster, subject, "Healing has stopped") == "UNHEALTHY"

    def given_up():
        # Once it has stopped healing, Cluster API looks again only when something changes.
        for check in cluster.objects(kinds.HEALTH_CHECK):
            annotate(cluster, check, {"test/look-again": str(int(time.time()) // 15)})
        verdicts = (condition(each, "HealthCheckSucceeded") for each in workers(cluster))
        return sum(each.get("status") == "False" for each in verdicts) == len(dead)

    until(cluster, given_up)
    checks = cluster.objects(kinds.HEALTH_CHECK)
    assert "TooManyUnhealthy" in [condition(c, "RemediationAllowed")["reason"] for c in checks]
    assert not any(deleting(m) or condition(m, "OwnerRemediated") for m in workers(cluster))
    resize(cluster, 2)
    assert machine_names(cluster) == before - set(map(name, dead))


def test_a_shrink_takes_a_silent_node_that_cluster_api_still_takes_for_sound(cluster):
    resize(cluster, 4)
    dead = workers(cluster, "az1")[-1]
    wanted = machine_names(cluster) - {name(dead)}
    kill(cluster, dead)
    resize(cluster, 3)
    assert machine_names(cluster) == wanted


def test_an_upgrade_drains_one_zone_at_a_time_and_waits_for_a_budget(cluster, workload):
    resize(cluster, 3)
    workload.start("web", 3)
    workload.wait_until_running("web", 3)
    workload.kubectl("create", "pdb", "web", "--selector=app=web", "--min-available=3")
    old, most = set(map(name, workers(cluster))), []
    cluster.upgrade("k8s-1.34", max_batch_size=1)

    def draining():
        found = workers(cluster)
        most.append((sum(map(deleting, found)), len(found)))
        return list(filter(deleting, found))

    def blocked():
        reason = cluster.nodegroup()["status_reason"] or ""
        return draining() and "The disruption budget web needs 3" in reason

    until(cluster, blocked)
    [held] = draining()
    assert dig(held, "spec", "deletion", "nodeDrainTimeoutSeconds") == 0
    assert old <= set(map(name, workers(cluster)))
    # This is how the driver ends the drain of a dead node, after 15 minutes.
    annotate(cluster, held, {SKIP_DRAIN: "true"})
    until(cluster, lambda: name(held) not in machine_names(cluster))
    workload.kubectl("delete", "pdb", "web")
    until(cluster, lambda: not draining() and not old & machine_names(cluster))
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    assert [max(each) for each in zip(*most, strict=True)] == [1, 4]
