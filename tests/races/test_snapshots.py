"""The keys of Secrets and snapshots, the snapshots' health, and restores of etcd."""

import pytest

from magnum_capi import kinds
from magnum_capi.errors import Unavailable
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec import names
from magnum_capi.spec.snapshots import State
from tests.support.rig import snapshots
from tests.support.rig.backups import Store
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER, create_template
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    done,
    health,
    kill,
    nodes,
    refusal,
    refuse,
    run_for,
    run_until_row,
)
from tests.support.rig.releases import opened
from tests.support.rig.scenes import BACKED_UP, CREATED
from tests.support.rig.snapshots import INTERVAL, answer, kept_key, key, needed_keys, restoring

ON = {"etcd_backup_interval": "1h", "yes": "true"}
BOTH = {names.ENCRYPTION_KEY, names.BACKUP_KEY}


def three_nodes(rig):
    done(rig.cluster.resize(3, MASTER))


HIGHLY_AVAILABLE = (*BACKED_UP, three_nodes)


def keys(cluster):
    return {each: key(cluster, each) for each in needed_keys(cluster)}


def lose(cluster, title):
    cluster.rig.referee.damaged = True
    cluster.rig.kube.delete(cluster.rig.kube.get(kinds.SECRET, cluster.namespace, title))


def test_the_keys_are_the_clusters_own_and_outlast_all_that_happens_to_it(rig):
    cluster = rig.start(*BACKED_UP)
    first = keys(cluster)
    assert first.keys() == BOTH
    assert first[names.ENCRYPTION_KEY] != key(rig.bystander, names.ENCRYPTION_KEY)
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.rotate_credential())
    done(cluster.relabel(etcd_backup_interval="off", yes="true"))
    assert (needed_keys(cluster), "backup" in health(cluster)[1]) == ({names.ENCRYPTION_KEY}, False)
    done(cluster.relabel(**ON))
    rig.referee.damaged = True
    rig.kube.delete(rig.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD))
    done(cluster.repair())
    done(cluster.upgrade(VERSIONS[2]))
    assert keys(cluster) == first
    assert_healthy(cluster)


@pytest.mark.parametrize("title", sorted(BOTH))
def test_a_missing_key_is_a_fault_and_is_never_made_again(rig, title):
    cluster = rig.start(*BACKED_UP)
    lose(cluster, title)
    assert_fault(cluster, "keys", f"Secret {title} is gone")
    done(cluster.relabel(etcd_backup_interval="2h", yes="true"))
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.repair())
    assert key(cluster, title) is None


def test_a_crash_leaves_no_control_plane_without_its_key(rig):
    for task in rig.pauses(CREATED, lambda cluster: cluster.relabel(**ON)):
        task.crash()
        rig.settle()
        assert all(keys(rig.cluster).values())
    assert keys(rig.cluster).keys() == BOTH


def test_an_old_cluster_gets_snapshots_from_a_template_and_no_encryption(rig):
    cluster = opened(rig, "0.2.0", "settled")
    wishes = {"etcd_backup_interval": "1h", "secrets_encryption_enabled": "true"}
    rig.referee.damaged = True
    done(cluster.upgrade(create_template("safe", VERSIONS[1], labels=wishes)))
    assert [title for title, found in keys(cluster).items() if found] == [names.BACKUP_KEY]
    assert "encryption-provider" not in str(cluster.objects(kinds.CONTROL_PLANE))
    assert "which only a new cluster can get" in cluster.row["status_reason"]


def test_health_has_the_last_snapshot_and_a_fault_once_the_next_is_overdue(rig):
    cluster = rig.start(*BACKED_UP)
    rig.wait(INTERVAL)
    last = "The last snapshot of etcd is of 2027-01-15 09:00 UTC."
    assert health(cluster)[1]["backup"] == last
    rig.cloud.store.nodes_work = False
    rig.wait(INTERVAL)
    assert_healthy(cluster)
    rig.wait(INTERVAL)
    assert_fault(cluster, "backup", f"{last} One is overdue")

    rig.cloud.store.nodes_work = True
    rig.wait(300)
    assert_healthy(cluster)
    rig.cloud.store.error = Unavailable("Swift answered 503")
    rig.wait(INTERVAL)
    assert_healthy(cluster)
    rig.wait(INTERVAL)
    assert_fault(cluster, "backup", "cannot be listed: Swift answered 503")


def test_the_first_snapshot_has_an_hour_from_the_request(rig):
    cluster = rig.start(*CREATED)
    rig.cloud.store.nodes_work = False
    rig.wait(10 * INTERVAL)
    cluster.relabel(**ON).finish()
    assert health(cluster)[1]["backup"] == "No snapshot of etcd is known."
    rig.settle()
    rig.wait(2 * INTERVAL)
    assert_fault(cluster, "backup", "One is overdue")


def test_a_delete_says_what_stays_and_keeps_the_key_wherever_it_crashes(rig):
    cluster = rig.start(*BACKED_UP)
    held = key(cluster)
    cluster.delete().finish()
    rig.poll("status")
    assert f"stay in container {cluster.names.backups}" in cluster.row["status_reason"]

    def last_poll(cluster):
        cluster.delete().finish()
        for _ in range(2):
            rig.poll("status")
            rig.step_controllers()
        return cluster.poll("status")

    for task in rig.pauses(BACKED_UP, last_poll):
        task.crash()
        rig.settle()
        assert (cluster.remains(), kept_key(cluster)) == ([], held)


def test_a_restore_replaces_the_other_members_and_the_newer_workers(rig):
    cluster = rig.start(*HIGHLY_AVAILABLE)
    rig.wait(INTERVAL)
    snapshots.take(cluster)
    older, masters = nodes(cluster, WORKER), nodes(cluster, MASTER)
    rig.wait(60)
    done(cluster.resize(3))
    newer, kept = nodes(cluster, WORKER) - older, min(masters)
    rig.wait(2 * INTERVAL)
    done(restoring(cluster, "2027-01-15 09:00 UTC", kept))
    assert nodes(cluster) & (masters | older | newer) == older | {kept}
    assert len(nodes(cluster)) == 6
    assert_healthy(cluster)


def test_one_that_fails_or_is_not_answered_replaces_nothing(rig):
    cluster = rig.start(*HIGHLY_AVAILABLE)
    before = nodes(cluster)
    failing = restoring(cluster, meanwhile=lambda _: answer(cluster, State.FAILED, "No space"))
    assert refusal(failing).endswith("keeps the data that it had. No space")
    assert "has not answered" in refusal(restoring(cluster, meanwhile=lambda _: rig.wait(900)))
    answer(cluster)
    rig.settle()
    assert (nodes(cluster), rig.cloud.store.left_out) == (before, set())


def test_nor_does_one_whose_node_is_deleted_meanwhile(rig):
    cluster = rig.start(*HIGHLY_AVAILABLE)
    first, *others = cluster.objects(kinds.MACHINE, MASTER)

    def heal(_):
        answer(cluster)
        rig.kube.delete(first)

    assert "deleted meanwhile" in refusal(restoring(cluster, None, name(first), heal))
    assert nodes(cluster, MASTER) == set(map(name, others))


def test_the_same_command_finishes_a_restore_that_has_crashed(rig):
    for task in rig.pauses(HIGHLY_AVAILABLE, restoring, stride=5):
        task.crash()
        cluster = rig.cluster
        answer(cluster)
        placed = rig.cloud.store.objects.get("restore")
        if nodes(cluster) & rig.cloud.store.left_out or not placed:
            done(restoring(cluster))
            assert placed in (None, rig.cloud.store.objects["restore"])
        assert rig.cloud.store.left_out and not nodes(cluster) & rig.cloud.store.left_out


def test_it_works_while_an_upgrade_is_stuck_and_no_restored_store_repeats_it(rig):
    cluster = rig.start(*HIGHLY_AVAILABLE)
    refuse(cluster, "No valid host was found.")
    cluster.upgrade(VERSIONS[1]).finish()
    run_for(rig, 60, 20)
    moment = rig.backups.take()
    assert not restoring(cluster).finish().error
    order = rig.cloud.store.objects["restore"]
    rig.backups.restore(moment, Store.ROWS, Store.RECORD)
    refuse(cluster, None)
    run_for(rig, 3600, 600)
    run_until_row(cluster, "UPDATE_COMPLETE")
    assert {each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)} == {VERSIONS[1]}
    assert rig.cloud.store.objects["restore"] == order


def all_silent(cluster):
    kill(cluster, *cluster.objects(kinds.MACHINE, MASTER))
    cluster.rig.step_controllers(2)


def two_snapshots(cluster):
    snapshots.take(cluster)
    cluster.rig.wait(INTERVAL)


@pytest.mark.parametrize(
    ("cause", "options", "text"),
    [
        (lambda c: c.rig.pause(), {}, "is paused"),
        (lambda c: c.delete().finish(), {}, "being deleted"),
        (lambda c: c.relabel(etcd_backup_interval="0", yes="true").finish(), {}, "has no etcd_"),
        (lambda c: setattr(c.rig.cloud.store, "nodes_work", False), {}, "holds no snapshot"),
        (lambda c: lose(c, names.BACKUP_KEY), {}, "Copy the key"),
        (all_silent, {}, "No control plane node is ready. With --node"),
        (two_snapshots, {"snapshot": "2027"}, "2 snapshots begin with '2027'"),
        (two_snapshots, {"snapshot": ""}, "No snapshots begin"),
        (two_snapshots, {"node": "other"}, "has no node 'other'"),
    ],
)
def test_a_refusal_names_its_cause_and_places_no_order(rig, cause, options, text):
    cause(cluster := rig.start(*HIGHLY_AVAILABLE))
    assert text in refusal(restoring(cluster, **options))
    assert "restore" not in rig.cloud.store.objects
