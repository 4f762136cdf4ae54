"""A node group's life: its create, its count, its edits, its healing and its delete."""

import json

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec import annotations, names
from tests.support.rig.cluster import MASTER, WORKER, column
from tests.support.rig.looks import (
    annotate,
    bounds,
    done,
    marks,
    nodes,
    releases,
    replicas,
    run_for,
    run_until_count,
    run_until_health,
    run_until_row,
    turn,
)
from tests.support.rig.scenes import BARE, NOTHING

ON = {"auto_scaling_enabled": "true"}


@pytest.fixture
def cluster(rig):
    return rig.start(*BARE)


def added(cluster, group, *counts, **more):
    done(cluster.create_group(group, *counts, **more))
    assert cluster.groups[group]["status"] == "CREATE_COMPLETE"
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    return group


def test_without_the_switch_the_row_is_the_truth(rig):
    cluster = rig.start(*NOTHING)
    done(cluster.create(2, min_node_count="1", max_node_count="5"))
    assert names.AUTOSCALER not in releases(cluster)
    assert not [key for key in marks(cluster) if "autoscal" in key]
    for count in (1, 10):
        done(cluster.resize(count))
        assert cluster.row["status"] == "UPDATE_COMPLETE"
        assert len(nodes(cluster, WORKER)) == cluster.groups[WORKER]["node_count"] == count
    rig.referee.tampered.add(cluster.groups[WORKER]["uuid"])
    rig.scale(cluster.deployment(), 9, "an admin")
    run_until_count(cluster, 10)


def test_delete_takes_every_object_and_frees_the_name(rig, cluster):
    """The autoscaler comes with the first autoscaled group and goes with the last."""
    labels = ON | {"max_node_count": "4"}
    group = added(cluster, "Weird_Name.X y", fields={"role": "batch", "labels": labels})
    row = cluster.groups[group]
    assert f"{names.NODE_GROUP_LABEL}=Weird-Name-X-y-" in row["status_reason"]
    assert (row["max_node_count"], row["version"]) == (4, "v1.33.5")
    assert bounds(cluster, group) == ("0", "4")
    assert names.AUTOSCALER in releases(cluster)

    done(cluster.delete_group(group))
    assert group not in cluster.groups
    assert row["uuid"] not in str([each["metadata"].get("labels") for each in rig.api.everything()])
    assert names.AUTOSCALER not in releases(cluster)
    assert not cluster.objects(kinds.ROLE)

    added(cluster, group, 0)
    rig.referee.damaged = True
    rig.kube.delete(cluster.deployment(group))
    assert run_until_health(cluster, f"nodegroup/{group}", "has no object") == "UNHEALTHY"


def test_refused_bounds_and_labels_are_put_back(cluster):
    group = added(cluster, "limits", 1, 0, 3, **ON)
    cluster.update_group(group, max_node_count=5000).finish()
    row = run_until_row(cluster, reason="above this cloud's limit", group=group)
    assert (row["max_node_count"], bounds(cluster, group)) == (3, ("0", "3"))
    row = run_until_row(cluster, "UPDATE_COMPLETE", group=group)
    assert "The last request failed" in row["status_reason"]

    cluster.label(group, auto_scaling_enabled="perhaps").finish()
    assert column(run_until_row(cluster, reason="cannot be 'perhaps'", group=group), "labels") == ON


def test_a_resize_removes_the_named_nodes(rig, cluster):
    group = added(cluster, "chosen", 4)
    first, second, *rest = cluster.objects(kinds.MACHINE, group)
    cluster.resize(3, group, ["nobody"]).finish()
    row = run_until_row(cluster, reason="'nobody' is no node of this group", group=group)
    assert row["node_count"] == 4

    server_id = first["spec"]["providerID"].rpartition("/")[2]
    resize = cluster.resize(2, group, [server_id, name(second)])
    resize.facts["remove"].append(name(first))  # The referee knows Machines only by name.
    done(resize)
    assert cluster.groups[group]["status"] == "UPDATE_COMPLETE"
    assert nodes(cluster, group) == set(map(name, rest))


def test_a_wait_names_the_machine_and_what_it_waits_for(cluster):
    group = added(cluster, "slow", 1)
    [machine] = cluster.objects(kinds.MACHINE, group)
    assert cluster.deployment(group)["spec"]["template"]["spec"]["deletion"] == {
        "nodeDrainTimeoutSeconds": 0,
        "nodeVolumeDetachTimeoutSeconds": 300,
    }
    turn(cluster, Knob.HOLD, "drain", machine)
    cluster.resize(0, group).finish()
    row = run_until_row(cluster, reason=f"Machine {name(machine)}: Drain not completed")
    assert row["status"] == "UPDATE_IN_PROGRESS"
    turn(cluster, Knob.HOLD, None, machine)
    run_until_row(cluster, "UPDATE_COMPLETE")


def test_a_resize_that_makes_no_progress_fails_and_ends_late(rig, cluster):
    rig.configure(progress_timeout=12)
    turn(cluster, Knob.SERVER_ERROR, "No valid host")
    cluster.resize(1).finish()
    reason = run_until_row(cluster, "UPDATE_FAILED")["status_reason"]
    assert "12s without progress" in reason
    assert "No valid host" in reason
    turn(cluster, Knob.SERVER_ERROR, None)
    assert "No valid host" not in (run_until_row(cluster, "UPDATE_COMPLETE")["status_reason"] or "")


def test_one_dead_node_is_repaired_in_a_group_of_any_size(rig, cluster):
    sizes = {f"of-{size}": size for size in (1, 2, 3)}
    for group, size in sizes.items():
        cluster.create_group(group, size).finish()
    added(cluster, "unhealed", auto_healing_enabled="false")
    dead = {group: cluster.objects(kinds.MACHINE, group)[0] for group in [*sizes, "unhealed"]}
    before = nodes(cluster)
    rig.referee.disruption.ever_dead.update(map(name, dead.values()))
    for machine in dead.values():
        turn(cluster, Knob.DEAD_NODE, "yes", machine)
    for group, size in sizes.items():
        run_until_count(cluster, size, group)
    node = dead["unhealed"]["status"]["nodeRef"]["name"]
    assert run_until_health(cluster, "nodegroup/unhealed", f"Node {node} is not") == "UNHEALTHY"
    assert before - nodes(cluster) == {name(dead[group]) for group in sizes}


@pytest.mark.parametrize("key", [annotations.MANAGED_BY, annotations.MANAGED_BY_AUTOSCALER])
def test_a_group_is_handed_to_another_owner_and_back(rig, cluster, key):
    """Once for an autoscaled group, and once for a fixed one."""
    autoscaled = key == annotations.MANAGED_BY
    group = added(cluster, "lent", 1, 0, 4, **(ON if autoscaled else {"a": "b"}))
    # The referee knows of no other owner.
    rig.referee.losses.asked_elsewhere = {names.AUTOSCALER}
    annotate(cluster, cluster.deployment(group), {key: "keda"})
    rig.scale(cluster.deployment(group), 3, "keda")
    run_until_count(cluster, 3, group)
    assert bounds(cluster, group) == (None, None)
    before = nodes(cluster, group)

    cluster.resize(1, group).finish()
    assert run_until_row(cluster, reason="is managed by keda", group=group)["node_count"] == 3

    annotate(cluster, cluster.deployment(group), {key: None})
    run_for(rig, 120, 40)
    assert bounds(cluster, group) == (("0", "4") if autoscaled else (None, None))
    assert (replicas(cluster, group), nodes(cluster, group)) == (3, before)


def test_the_control_plane_takes_another_odd_count(cluster):
    for count in (3, 1):
        done(cluster.resize(count, MASTER))
        assert cluster.row["status"] == "UPDATE_COMPLETE"
        assert len(json.loads(cluster.groups[MASTER]["node_addresses"])) == count
