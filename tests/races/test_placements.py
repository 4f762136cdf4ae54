"""One group over several zones and flavors, with one count and one pair of bounds."""

import pytest

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.engine import observe
from magnum_capi.fleet import diffs
from magnum_capi.sandbox.controllers.objects import labels, name
from tests.support.rig.backups import Store
from tests.support.rig.cluster import VERSIONS, WORKER, create_template
from tests.support.rig.looks import (
    assert_healthy,
    deployments,
    done,
    health,
    nodes,
    placed,
    refusal,
    releases,
)
from tests.support.rig.scenes import AUTOSCALED, SPREAD, ZONED

THREE = {**AUTOSCALED, "max_node_count": "9", "availability_zones": "az1 az2 az3"}


def three_zones(rig):
    done(rig.cluster.create(4, **THREE))


def unplaced(rig):
    done(rig.cluster.create(2, **AUTOSCALED))


def sizes(cluster, group=WORKER):
    return [size for _, size, _ in placed(cluster, group)]


def zones(cluster):
    found = cluster.objects(kinds.MACHINE, WORKER)
    return sorted(each["spec"].get("failureDomain", "") for each in found)


def test_magnum_shows_one_group_and_resizes_keep_it_even(rig):
    cluster = rig.start(*ZONED, three_zones)
    assert placed(cluster) == [(1, 2, 3), (0, 1, 3), (0, 1, 3)]
    assert zones(cluster) == ["az1", "az1", "az2", "az3"]
    assert "4 of 4 nodes ready" in (reason := health(cluster)[1][f"nodegroup/{WORKER}"])
    assert "2 in az1, 1 in az2, 1 in az3." in reason
    for count, expected in ((8, [3, 3, 2]), (3, [1, 1, 1]), (1, [1, 0, 0])):
        done(cluster.resize(count))
        assert sizes(cluster) == expected
    rig.scale(deployments(cluster)[2], 3)
    rig.settle()
    assert cluster.groups[WORKER]["node_count"] == 4


def test_the_autoscaler_balances_by_group_and_flavor(rig):
    cluster = rig.start(*ZONED, three_zones)
    flags = releases(cluster)["cluster-autoscaler"]["values"]["extraArgs"]
    assert {key: value for key, value in flags.items() if key.startswith("balanc")} == {
        "balance-similar-node-groups": "true",
        "balancing-label": "magnum.openstack.org/nodegroup",
        "balancing-label_1": "node.kubernetes.io/instance-type",
    }


def test_a_named_node_goes_whichever_zone_it_is_in(rig):
    cluster = rig.start(*ZONED, three_zones)
    before, last = nodes(cluster), name(deployments(cluster)[2])
    [victim] = [name(m) for m in cluster.objects(kinds.MACHINE) if last in labels(m).values()]
    done(cluster.resize(3, remove=[victim]))
    assert (sizes(cluster), before - nodes(cluster)) == ([2, 1, 0], {victim})


def test_zones_come_and_go_with_no_node_replaced(rig):
    cluster = rig.start(*ZONED, unplaced)
    before = nodes(cluster)
    assert name(cluster.deployment()) == cluster.names.group(cluster.groups[WORKER]["uuid"])
    done(cluster.label(availability_zones="az1 az2"))
    assert (placed(cluster), nodes(cluster)) == ([(1, 2, 2), (0, 0, 2), (0, 0, 1)], before)
    done(cluster.resize(4))
    grown = nodes(cluster)
    done(cluster.label(availability_zones="az2 az3"))
    assert placed(cluster) == [(0, 2, 2), (0, 1, 1), (1, 1, 1), (0, 0, 1)]
    assert nodes(cluster) == grown
    done(cluster.resize(1))
    assert zones(cluster) == ["az2"]


def test_an_upgrade_replaces_each_node_in_its_own_zone(rig):
    cluster = rig.start(*ZONED, three_zones)
    before = zones(cluster)
    done(cluster.upgrade(VERSIONS[1]))
    assert (zones(cluster), cluster.groups[WORKER]["version"]) == (before, VERSIONS[1])
    assert len(cluster.objects(kinds.MACHINE_TEMPLATE, WORKER)) == 3


def test_a_groups_delete_takes_all_its_objects(rig):
    cluster = rig.start(*SPREAD)
    uuid = cluster.groups["b"]["uuid"]
    assert len(cluster.parts(uuid)) == 2
    done(cluster.delete_group("b"))
    assert not cluster.parts(uuid)


@pytest.mark.parametrize("store", [Store.RECORD, Store.ROWS])
def test_a_restore_from_before_the_zones_loses_no_node(rig, store):
    cluster = rig.start(*ZONED, unplaced)
    done(cluster.label(availability_zones="az1 az2"))
    done(cluster.resize(5))
    before = nodes(cluster)
    rig.backups.restore(rig.backups.moments[0], store)
    rig.settle()
    assert health(cluster)[0] == "UNHEALTHY"
    done(cluster.repair())
    assert_healthy(cluster)
    assert (nodes(cluster), cluster.groups[WORKER]["node_count"]) == (before, 5)


@pytest.mark.parametrize(("count", "group"), [(5, WORKER), (1, WORKER), (5, "b"), (0, "b")])
def test_a_resize_that_dies_is_whole_or_not_there(rig, count, group):
    outcomes = set()
    for task in rig.pauses(SPREAD, lambda cluster: cluster.resize(count, group)):
        task.crash()
        rig.settle()
        outcomes.add(sum(sizes(rig.cluster, group)))
    assert outcomes == {2, count}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"availability_zones": "az1 az9"}, "cannot be 'az9'. Use one of az1, az2, az3"),
        ({"autoscaler_schedule": "mon-fri 8-18"}, "Use one or more windows such as mon-fri"),
        ({"spare_nodes": "many"}, "Use a whole number from 0 to 100"),
        ({"availability_zones": "az1 az2 az3", "fallback_flavors": "a b c d"}, "can have 12"),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(rig, changes, words):
    cluster = rig.start(*SPREAD)
    before = deployments(cluster), cluster.groups[WORKER]["labels"]
    assert words in refusal(cluster.label(**changes))
    rig.settle()
    assert (deployments(cluster), cluster.groups[WORKER]["labels"]) == before


def test_a_maximum_must_leave_a_node_for_each_zone(rig):
    cluster = rig.start(*ZONED, three_zones)
    done(cluster.resize(2))
    assert "Use at least 3, or fewer zones" in refusal(cluster.update_group(max_node_count=2))


def test_a_group_can_be_edited_while_one_of_its_zones_is_down(rig):
    cluster = rig.start(*ZONED, three_zones)
    rig.cloud.zones = ("az2", "az3")
    done(cluster.label(fallback_flavors="m1.large"))
    assert sizes(cluster) == [2, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("count", [1, 5])
def test_the_autoscaler_may_add_a_node_at_any_step_of_a_resize(rig, count):
    for task in rig.pauses(SPREAD, lambda cluster: cluster.resize(count)):
        _, size, high = placed(rig.cluster)[1]
        rig.scale(deployments(rig.cluster)[1], min(size + 1, high))
        assert not task.finish().error
        rig.settle()
        assert count <= sum(sizes(rig.cluster)) <= min(count + 1, 5)


def test_an_edit_that_gives_a_group_the_clusters_zones_keeps_them_its_own(rig):
    cluster = rig.start(*SPREAD)
    before = nodes(cluster)
    done(cluster.label("b", availability_zones="az1 az2"))
    done(cluster.label("b", autoscaler_priority="3"))
    group = observe.everything(cluster.uuid).record.group(cluster.groups["b"]["uuid"])
    assert {each.zone for each in group.placements if not each.retired} == {"az1", "az2"}
    assert nodes(cluster) == before


def test_a_preview_counts_each_node_that_an_upgrade_replaces_and_says_why(rig):
    cluster = rig.start(*SPREAD)
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    new = create_template("new", VERSIONS[0], flavor_id="gpu", labels={"max_pods": "50"})
    before, previews = nodes(cluster), []

    def preview():
        previews.append(diffs.of_upgrade(observe.everything(cluster.uuid), identifier(new), 1))

    done(rig.task(cluster, "diff", {}, preview))
    told = previews[0].replacements
    fields = {str(field) for each in told for field in each.fields}
    assert {'flavor: "m1.medium" -> "gpu"', 'kubelet_arguments.max-pods: unset -> "50"'} <= fields
    done(cluster.upgrade(new))
    assert sum(each.nodes for each in told) == len(before - nodes(cluster)) == len(before)
