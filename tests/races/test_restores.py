"""A store goes back in time. Nothing is lost, health says what disagrees, and a repair mends it."""

import itertools

import pytest
from magnum import objects

from magnum_capi import kinds
from magnum_capi.engine import observe, preview
from magnum_capi.plan import agreement, guard
from magnum_capi.sandbox.controllers.objects import annotations
from magnum_capi.spec import names
from magnum_capi.spec.annotations import MAX_SIZE, MIN_SIZE
from tests.support.rig.backups import Store
from tests.support.rig.cluster import OWNER, VERSIONS, WORKER, column
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    health,
    last_operation,
    nodes,
    refusal,
    releases,
    replicas,
)
from tests.support.rig.scenes import CREATED, GROUPS

WORKERS = f"nodegroup/{WORKER}"
ROWS, RECORD, SECRET, OBJECTS = Store


def running(cluster):
    return nodes(cluster), releases(cluster), credentials(cluster)


def restored(rig, scene, change, *stores):
    """Makes a backup, then the change, and restores it. What ran before that must still run."""
    cluster = rig.start(*scene)
    backup = rig.backups.take()
    change(cluster)
    rig.settle()
    before = running(cluster)
    rig.backups.restore(backup, *stores)
    rig.settle()
    assert running(cluster) == before
    return cluster


def repaired(cluster):
    before = running(cluster)
    done(cluster.repair())
    assert running(cluster) == before
    assert_healthy(cluster)


def add_a_group(cluster):
    done(cluster.create_group("new", 3, 1, 4, max_pods="33"))


def outgrow_the_bounds(cluster):
    done(cluster.update_group(min_node_count=2, max_node_count=9))
    cluster.rig.scale(cluster.deployment(), 8)


def upgrade(cluster):
    done(cluster.upgrade(VERSIONS[1]))


def everything(cluster):
    for change in (add_a_group, outgrow_the_bounds, upgrade):
        change(cluster)
    done(cluster.resize(3, "b"))
    done(cluster.delete_group("a"))
    done(cluster.rotate_credential())


def test_rows_that_lack_a_group(rig):
    cluster = restored(rig, CREATED, add_a_group, ROWS)
    assert_fault(cluster, "nodegroup/new", "Magnum's database does not")
    view = observe.everything(cluster.uuid)
    shown = preview.of(view, *preview.settled(view))
    assert not shown.changes_something
    assert [text.partition(":")[0] for text in shown.disagreements] == ["nodegroup/new"]
    assert "database does not" in refusal(cluster.upgrade(VERSIONS[1]))

    repaired(cluster)
    row = cluster.groups["new"]
    assert (row["min_node_count"], row["node_count"], row["max_node_count"]) == (1, 3, 4)
    assert column(row, "labels")["max_pods"] == "33"
    done(cluster.resize(2, "new"))
    done(cluster.delete_group("new"))
    assert len(nodes(cluster)) == 3


@pytest.mark.parametrize("second", ["new", "NEW"])
def test_rows_that_lack_two_groups_of_one_name(rig, second):
    cluster = rig.start(*CREATED)
    backup = rig.backups.take()
    for name in ("new", second):
        done(cluster.create_group(name, 1, 1, 4))
        rig.backups.restore(backup, ROWS)
        rig.settle()
    repaired(cluster)
    kept, renamed = sorted(name.lower() for name in cluster.groups if "default" not in name)
    assert (kept, renamed[:4], len(nodes(cluster))) == ("new", "new-", 5)


def test_rows_with_a_fixed_groups_old_count(rig):
    cluster = restored(rig, GROUPS, lambda c: done(c.resize(5, "b")), ROWS)
    assert_fault(cluster, "nodegroup/b", "Magnum has a count of 1, and no request")
    repaired(cluster)
    assert cluster.groups["b"]["node_count"] == 5


def test_rows_with_an_autoscaled_groups_old_count(rig):
    cluster = restored(rig, CREATED, lambda c: rig.scale(c.deployment(), 5), ROWS)
    assert_fault(cluster, WORKERS, "It keeps its 5 nodes")
    # The tenant needs no operator for this one.
    done(cluster.resize(2))
    assert replicas(cluster) == 2
    assert_healthy(cluster)


def test_rows_from_the_middle_of_a_shrink(rig):
    cluster = rig.start(*GROUPS)
    cluster.resize(0, "b").finish()
    backup = rig.backups.take()
    done(cluster.resize(4, "b"))
    rig.backups.restore(backup, ROWS)
    rig.settle()
    assert (replicas(cluster, "b"), cluster.groups["b"]["node_count"]) == (4, 4)
    assert "repeat the resize" in cluster.groups["b"]["status_reason"]


@pytest.mark.parametrize("stores", [[ROWS], [RECORD], [ROWS, RECORD]], ids=str)
def test_old_bounds(rig, stores):
    cluster = restored(rig, CREATED, outgrow_the_bounds, *stores)
    marks = annotations(cluster.deployment())
    assert (marks[MIN_SIZE], marks[MAX_SIZE]) == ("2", "9")
    assert_fault(cluster, WORKERS, "magnum-capi repair")
    repaired(cluster)
    row = cluster.groups[WORKER]
    assert (row["min_node_count"], row["node_count"], row["max_node_count"]) == (2, 8, 9)


def test_rows_with_a_group_that_has_been_deleted(rig):
    cluster = restored(rig, GROUPS, lambda c: done(c.delete_group("b")), ROWS)
    assert_fault(cluster, "nodegroup/b", "Magnum lists it, and it does not exist")
    repaired(cluster)
    assert "b" not in cluster.groups


def test_a_record_that_lacks_a_group(rig):
    cluster = restored(rig, CREATED, add_a_group, RECORD)
    assert_fault(cluster, "nodegroup/new", "record does not have it")
    assert "record does not have it" in refusal(cluster.resize(1, "new"))
    repaired(cluster)
    done(cluster.resize(1, "new"))
    assert replicas(cluster, "new") == 1


def test_a_record_from_before_an_upgrade(rig):
    cluster = restored(rig, CREATED, upgrade, RECORD)
    assert_fault(cluster, WORKERS, "record is older than what runs")
    assert_fault(cluster, "addon/cloud-controller", "record is older than what runs")
    # A request would make the old record the newest word.
    assert "older than what runs" in refusal(cluster.update_group(max_node_count=6))
    repaired(cluster)
    done(cluster.upgrade(VERSIONS[2]))
    assert cluster.row["coe_version"] == VERSIONS[2]


def test_a_record_from_any_phase_of_an_upgrade_repeats_nothing(rig):
    cluster, backups = rig.start(*CREATED), {}
    cluster.upgrade(VERSIONS[1]).finish()
    for _ in range(30):
        backups.setdefault(last_operation(cluster)[1], rig.backups.take())
        rig.wait(5)
        rig.step_controllers(1)
        rig.poll("status")
    assert list(backups) == ["control plane", "add-ons", "workers", "done"], "\n".join(rig.log)
    for backup in backups.values():
        before = [
            each["metadata"]["resourceVersion"] for each in cluster.objects(kinds.HELM_RELEASE)
        ]
        running = nodes(cluster), cluster.row["updated_at"]
        rig.backups.restore(backup, Store.RECORD)
        rig.settle()
        assert before == [
            each["metadata"]["resourceVersion"] for each in cluster.objects(kinds.HELM_RELEASE)
        ]
        assert (nodes(cluster), cluster.row["updated_at"]) == running
        assert last_operation(cluster) == ("upgrade", "done")


def test_rows_from_before_an_upgrade(rig):
    cluster = restored(rig, CREATED, upgrade, ROWS)
    assert_fault(cluster, "cluster", "disagree on cluster_template_id")
    assert "disagree on" in refusal(cluster.upgrade(VERSIONS[1]))
    repaired(cluster)
    assert cluster.groups[WORKER]["image_id"] == VERSIONS[1]


def test_a_secret_from_before_a_rotation(rig):
    cluster = restored(rig, CREATED, lambda c: done(c.rotate_credential()), SECRET)
    assert_fault(cluster, "credential", "older credential than the cluster's record")
    done(cluster.rotate_credential(OWNER))
    assert len(credentials(cluster)) == 1
    assert_healthy(cluster)


def test_the_old_credential_stays_while_the_new_one_does_not_work(rig):
    cluster = rig.start(*CREATED)
    old = credentials(cluster)
    cluster.rotate_credential().finish()
    [new] = credentials(cluster) - old
    del rig.cloud.credentials[new]
    rig.referee.damaged = True
    rig.settle()
    assert credentials(cluster) == old
    assert_fault(cluster, "credential", f"{new} of user colleague no longer works")


TOGETHER = [c for n in (2, 3) for c in itertools.combinations([ROWS, RECORD, SECRET], n)]


@pytest.mark.parametrize("stores", TOGETHER, ids=lambda each: "+".join(s.name for s in each))
def test_several_stores_after_many_changes(rig, stores):
    cluster = rig.start(*GROUPS)
    backup = rig.backups.take()
    everything(cluster)
    before, rows = (nodes(cluster), credentials(cluster)), cluster.groups
    rig.backups.restore(backup, *stores)
    rig.settle()
    assert health(cluster)[0] == "UNHEALTHY"
    done(cluster.repair())
    assert (nodes(cluster), credentials(cluster)) == before
    done(cluster.rotate_credential())
    assert_healthy(cluster)
    columns = ("uuid", "image_id", "node_count", "min_node_count", "max_node_count")
    assert {title: [*map(row.get, columns)] for title, row in cluster.groups.items()} == {
        title: [*map(row.get, columns)] for title, row in rows.items()
    }


def test_objects_from_before_a_shrink_keep_their_nodes(rig):
    cluster = rig.start(*GROUPS)
    backup = rig.backups.take()
    done(cluster.resize(0, "b"))
    rig.backups.restore(backup, OBJECTS)
    rig.settle()
    assert replicas(cluster, "b") == 1
    assert_fault(cluster, "nodegroup/b", "It keeps its 1 node.")


@pytest.mark.parametrize("content", [None, "{oops"])
def test_a_lost_or_damaged_record_is_rebuilt(rig, content):
    cluster = rig.start(*GROUPS)
    everything(cluster)
    stored = rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.RECORD)
    if content:
        rig.kube.patch(stored, {"data": {"record.json": content}})
    else:
        rig.kube.delete(stored)
    status, reasons = health(cluster)
    assert (status != "HEALTHY", "magnum-capi repair" in reasons["cluster"]) == (True, True)
    repaired(cluster)
    before = nodes(cluster)
    done(cluster.upgrade(VERSIONS[1]))
    assert nodes(cluster) == before


@pytest.mark.parametrize(("group", "text"), [(WORKER, "above its maximum"), ("b", "no request")])
def test_nodes_that_an_admin_adds_stay(rig, group, text):
    cluster = rig.start(*GROUPS)
    rig.referee.damaged = True
    rig.scale(cluster.deployment(group), 7, who="an admin")
    rig.settle()
    assert replicas(cluster, group) == 7
    assert_fault(cluster, f"nodegroup/{group}", text)
    repaired(cluster)


def test_the_copy_of_the_record_follows_an_edit(rig):
    if "node_labels" not in objects.NodeGroup.fields:
        pytest.skip("needs Magnum 23")
    edit = {"node_labels": {"tier": "gold"}}
    cluster = restored(rig, CREATED, lambda c: done(c.update_group(**edit)), ROWS, RECORD)
    repaired(cluster)
    assert column(cluster.groups[WORKER], "node_labels") == {"tier": "gold"}


def test_the_referee_catches_a_hole_in_the_guard(rig, monkeypatch):
    monkeypatch.setattr(guard, "objection", lambda view, action: None)
    with pytest.raises(AssertionError, match="are replaced unasked"):
        restored(rig, CREATED, upgrade, RECORD)


def test_and_one_that_lets_only_an_add_on_through(rig, monkeypatch):
    monkeypatch.setattr(agreement, "release_is_ahead", lambda view, release: False)
    monkeypatch.setattr(guard.objects, "replace", lambda view, action: None)
    with pytest.raises(AssertionError, match=r"Add-on \S+ changes unasked"):
        restored(rig, CREATED, upgrade, RECORD)
