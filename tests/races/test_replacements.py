"""An upgrade whose new nodes the cloud refuses in one zone or flavor."""

import pytest

from magnum_capi import conf, kinds
from magnum_capi.cli.example import identifier
from magnum_capi.sandbox.controllers.objects import annotations, deleting, dig, name
from magnum_capi.spec.annotations import OPTIONS_PREFIX
from tests.support.rig.cluster import VERSIONS, WORKER
from tests.support.rig.looks import (
    assert_healthy,
    block_drains,
    deployments,
    done,
    health,
    make_room,
    refuse,
    run_for,
)
from tests.support.rig.scenes import AUTOSCALED, IN_THREE_ZONES, SPREAD, ZONES, with_zones

WORKERS = f"nodegroup/{WORKER}"


def autoscaled(rig):
    labels = AUTOSCALED | {"max_node_count": "6", "availability_zones": " ".join(ZONES)}
    rig.cluster.create(6, **labels).finish()
    rig.settle()


AT_MAXIMUM = (with_zones, autoscaled)


def running(cluster):
    machines = cluster.objects(kinds.MACHINE, WORKER)
    return [each for each in machines if dig(each, "status", "nodeRef") and not deleting(each)]


def versions(cluster):
    return sorted((m["spec"]["failureDomain"], m["spec"]["version"]) for m in running(cluster))


def attach_volume(cluster, zone):
    [first, *_] = (m for m in running(cluster) if m["spec"]["failureDomain"] == zone)
    cluster.rig.cloud.with_volume.add(first["spec"]["providerID"].rpartition("/")[2])


def upgrade(cluster, rounds=14):
    """No node goes before another has come, and Magnum's count never moves."""
    count = cluster.groups[WORKER]["node_count"]
    assert not cluster.upgrade(VERSIONS[1]).finish().error
    for _ in range(rounds):
        run_for(cluster.rig, 1, 1)
        assert (len(running(cluster)) >= count, cluster.groups[WORKER]["node_count"]) == (
            True,
            count,
        )


def stall(cluster):
    upgrade(cluster, 4)
    run_for(cluster.rig, 2 * (limit := conf.settings().progress_timeout), limit // 2)


@pytest.mark.parametrize(("scene", "count"), [(IN_THREE_ZONES, 3), (AT_MAXIMUM, 6)])
def test_the_nodes_of_a_full_zone_are_replaced_in_the_others(rig, scene, count):
    cluster = rig.start(*scene)
    refuse(cluster, "No valid host", "az1")
    upgrade(cluster)
    zones, running_versions = zip(*versions(cluster), strict=True)
    assert (set(zones), running_versions) == ({"az2", "az3"}, (VERSIONS[1],) * count)
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert "refused new servers in az1: No valid host" in health(cluster)[1][WORKERS]


def test_a_fallback_flavor_keeps_a_node_with_a_volume_in_its_zone(rig):
    cluster = rig.start(*SPREAD)
    attach_volume(cluster, "az1")
    assert not cluster.upgrade(VERSIONS[1]).finish().error
    # Once the control plane, which has no fallback, has its new node.
    while len({m["spec"]["version"] for m in cluster.objects(kinds.MACHINE)}) < 2:
        rig.step_controllers(1)
    rig.step_controllers(2)
    refuse(cluster, "No valid host", identifier("m1.medium"))
    run_for(rig, 14, 1)
    assert versions(cluster) == [("az1", VERSIONS[1]), ("az2", VERSIONS[1])]


def test_no_node_goes_while_every_zone_is_full(rig):
    cluster = rig.start(*IN_THREE_ZONES)
    before = running(cluster)
    refuse(cluster, "No valid host", WORKER)
    upgrade(cluster)
    assert set(map(name, running(cluster))) == set(map(name, before))
    make_room(cluster)
    run_for(rig, 3600, 600)
    rig.settle()
    assert [version for _, version in versions(cluster)] == [VERSIONS[1]] * 3


def test_the_batch_holds_while_a_budget_blocks(rig):
    cluster = rig.start(*AT_MAXIMUM)
    refuse(cluster, "No valid host", "az1")
    block_drains(cluster)
    upgrade(cluster)
    assert sum(map(deleting, cluster.objects(kinds.MACHINE, WORKER))) == 1


def test_a_volume_keeps_its_zone_until_the_tenant_drops_that(rig):
    cluster = rig.start(*AT_MAXIMUM)
    attach_volume(cluster, "az1")
    refuse(cluster, "No valid host", "az1")
    stall(cluster)
    assert versions(cluster)[:2] == [("az1", VERSIONS[0])] * 2
    reason = cluster.groups[WORKER]["status_reason"]
    assert "refuses the new nodes in az1. The old ones stay, since their pods" in reason
    assert "availability_zones without that zone" in reason

    off = [f"{OPTIONS_PREFIX}scaledownunneededtime" in annotations(p) for p in deployments(cluster)]
    assert off == [True, False, False]
    assert "Scale-down is off in az1 while" in health(cluster)[1][WORKERS]

    assert not cluster.label(availability_zones="az2 az3").finish().error
    run_for(rig, 14, 1)
    rig.settle()
    assert set(versions(cluster)) == {("az2", VERSIONS[1]), ("az3", VERSIONS[1])}
    assert_healthy(cluster)


def test_without_failover_the_upgrade_waits_in_its_zone(rig):
    cluster = rig.start(*IN_THREE_ZONES)
    done(cluster.label(autoscaler_failover_enabled="false"))
    refuse(cluster, "No valid host", "az1")
    upgrade(cluster, 5)
    assert versions(cluster) == [(zone, VERSIONS[0]) for zone in ZONES]
    assert "refuses the new nodes in az1" in cluster.groups[WORKER]["status_reason"]


def test_a_refusal_in_a_zone_that_waits_for_its_turn_costs_no_old_node(rig):
    cluster = rig.start(*AT_MAXIMUM)
    done(cluster.resize(3))
    block_drains(cluster)
    upgrade(cluster, 4)
    before = set(map(name, running(cluster)))
    refuse(cluster, "No valid host", "az3")
    rig.scale(deployments(cluster)[2], 2)
    run_for(rig, 4, 1)
    assert set(map(name, running(cluster))) == before
