"""Something is missing, paused or another's. The driver takes none of that for an order."""

import json

import pytest

from magnum_capi import kinds
from magnum_capi.engine import polls
from magnum_capi.plan import reconcile
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import deleting, uid
from magnum_capi.spec import names
from tests.support.rig.cluster import COLLEAGUE, MASTER, VERSIONS, WORKER
from tests.support.rig.conductor import ADMINS
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    health,
    nodes,
    outage,
    refusal,
    replicas,
    run_for,
    turn,
)
from tests.support.rig.scenes import AUTOSCALED, CREATED, GROUPS, NOTHING


def vanish(cluster, keep=()):
    """With no finalizer run, as on another management cluster or after a move."""
    rig = cluster.rig
    rig.referee.damaged = True
    gone = [obj for obj in rig.api.everything(cluster.names.namespace) if obj["kind"] not in keep]
    for obj in gone:
        rig.api.overwrite(obj, None)
    return lambda: [rig.api.overwrite(None, obj) for obj in gone]


def moved(cluster):
    return vanish(cluster, keep=("Namespace", "ConfigMap", "Secret", "HelmRelease"))


def stored(cluster):
    return cluster.rig.api.everything(cluster.names.namespace), credentials(cluster)


def kept(cluster):
    """The same, whatever the controllers make of it."""
    objects, held = stored(cluster)
    return {uid(obj) for obj in objects if not deleting(obj)}, held


@pytest.mark.parametrize("leave", [vanish, moved])
def test_a_delete_fails_where_the_cluster_is_not(rig, leave):
    cluster = rig.start(*CREATED)
    held, come_back = credentials(cluster), leave(cluster)
    status, reasons = health(cluster)
    assert (status, "may still be running" in reasons["cluster"]) == ("UNHEALTHY", True)
    assert "delete" not in reasons["cluster"].lower()

    assert "does not have this cluster" in refusal(cluster.delete())
    rig.settle()
    assert (cluster.row["status"], credentials(cluster)) == ("DELETE_FAILED", held)
    assert len(rig.database.select("x509keypair")) == 8

    come_back()
    rig.settle()
    assert_healthy(cluster)
    done(cluster.delete())
    assert not cluster.remains()


def test_so_does_one_that_was_accepted_during_an_outage(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    held = credentials(cluster)
    with monkeypatch.context() as patch:
        outage(patch)
        assert not cluster.delete().finish().error
    vanish(cluster)
    rig.settle()
    assert (cluster.row["status"], credentials(cluster)) == ("DELETE_FAILED", held)
    assert "magnum-capi forget" in cluster.row["status_reason"]


def test_and_one_whose_management_cluster_changes_midway(rig):
    cluster = rig.start(*CREATED)
    cluster.delete().finish()
    vanish(cluster)
    rig.settle()
    assert (cluster.row["status"], len(credentials(cluster))) == ("DELETE_FAILED", 1)


@pytest.mark.parametrize("leave", [vanish, moved])
def test_a_create_whose_objects_leave_makes_and_revokes_nothing(rig, leave):
    cluster = rig.start(*NOTHING)
    cluster.create(2).finish()
    rig.step_controllers(3)
    come_back = leave(cluster)
    rig.step_controllers()
    before = kept(cluster)
    rig.settle()
    assert (cluster.row["status"], kept(cluster)) == ("CREATE_FAILED", before)
    come_back()
    rig.settle()
    assert (cluster.row["status"], len(nodes(cluster))) == ("CREATE_COMPLETE", 3)


def test_a_control_plane_that_has_run_is_never_made_anew(rig):
    cluster = rig.start(*CREATED)
    rig.referee.damaged = True
    rig.kube.delete(cluster.objects(kinds.CONTROL_PLANE)[0])
    rig.settle()
    assert_fault(cluster, f"nodegroup/{MASTER}", "etcd is lost")
    assert "resize" not in health(cluster)[1][f"nodegroup/{MASTER}"]
    assert "etcd is lost" in refusal(cluster.upgrade(VERSIONS[1]))
    assert "etcd is lost" in refusal(cluster.resize(3, MASTER))
    rig.settle()
    assert cluster.objects(kinds.CONTROL_PLANE) == []
    done(cluster.delete())
    assert not cluster.remains()


def test_a_missing_openstack_cluster_is_a_fault(rig):
    cluster = rig.start(*CREATED)
    rig.api.overwrite(cluster.objects(kinds.OPENSTACK_CLUSTER)[0], None)
    assert_fault(cluster, "infrastructure", "OpenStackCluster is gone")
    assert cluster.objects(kinds.OPENSTACK_CLUSTER) == []


def test_a_resize_that_a_pause_refused_stays_refused_if_its_conductor_then_dies(rig):
    def resize_while_paused(cluster):
        rig.pause()
        return cluster.resize(4)

    counts = set()
    for task in rig.pauses(CREATED, resize_while_paused):
        refused = rig.cluster.groups[WORKER]["status"] == "UPDATE_FAILED"
        task.crash()
        rig.pause(False)
        rig.settle()
        counts.add((refused, rig.cluster.deployment()["spec"]["replicas"]))
    assert {count for refused, count in counts if refused} == {2}


def test_a_paused_cluster_is_left_alone(rig):
    cluster = rig.start(*GROUPS)
    rig.pause()
    rig.kube.delete(cluster.objects(kinds.ROLE)[0])
    before = stored(cluster)
    status, reasons = health(cluster)
    assert (status, "is paused" in reasons["cluster"]) == ("UNKNOWN", True)
    for request in (
        lambda: cluster.upgrade(VERSIONS[1]),
        cluster.rotate_credential,
        lambda: cluster.resize(4),
        lambda: cluster.update_group(max_node_count=2),
        lambda: cluster.create_group("c"),
        cluster.repair,
    ):
        assert "is paused" in refusal(request())
    assert not cluster.delete_group("a").finish().error
    assert not cluster.delete().finish().error
    run_for(rig, 7200, 1200)
    assert (stored(cluster), cluster.row["status"]) == (before, "DELETE_IN_PROGRESS")
    assert "is paused" in cluster.row["status_reason"]
    rig.settle()
    assert not cluster.remains()


def test_a_record_with_an_unknown_key_is_a_newer_drivers(rig):
    cluster = rig.start(*CREATED)
    record = rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.RECORD)
    data = json.loads(record["data"]["record.json"])
    data["groups"][1]["node"]["novelty"] = 1
    rig.kube.patch(record, {"data": {"record.json": json.dumps(data)}})
    before = stored(cluster)
    status, reasons = health(cluster)
    assert (status, "A newer driver wrote" in reasons["cluster"]) == ("UNKNOWN", True)
    for request in (cluster.repair, lambda: cluster.resize(3), cluster.delete):
        assert "A newer driver wrote" in refusal(request())
    assert stored(cluster) == before


def test_another_drivers_cluster_is_refused_everything(rig):
    cluster = rig.start(*GROUPS)
    vanish(cluster)
    rig.database.execute("UPDATE cluster SET stack_id = 'shop-x7k2' WHERE uuid = ?", cluster.uuid)
    status, reasons = health(cluster)
    assert (status, "restore its cluster_template_id" in reasons["cluster"]) == ("UNKNOWN", True)
    for request in (
        lambda: cluster.upgrade(VERSIONS[1]),
        cluster.rotate_credential,
        lambda: cluster.resize(3),
        lambda: cluster.update_group(max_node_count=9),
        lambda: cluster.create_group("c"),
        lambda: cluster.delete_group("a"),
        cluster.delete,
        cluster.forget,
    ):
        assert "Another driver made this cluster" in refusal(request())
    rig.settle()
    assert (cluster.row["stack_id"], cluster.row["status"]) == ("shop-x7k2", "DELETE_FAILED")
    assert "a" in cluster.groups


def test_an_unexpected_error_makes_health_unknown(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    rig.scale(cluster.deployment(), 3)
    with monkeypatch.context() as patch:
        patch.setattr(polls.LOG.logger, "handlers", [])
        patch.setattr(reconcile, "plan", lambda view: view.no_such_thing)
        status, reasons = health(cluster)
    assert (status, "unexpected error" in reasons["cluster"]) == ("UNKNOWN", True)
    assert_healthy(cluster)


def test_an_empty_template_holds_up_nothing_else(rig, tmp_path):
    cluster = rig.start(*CREATED)
    (tmp_path / "machine-health-check.yaml.j2").touch()
    rig.configure(template_dir=tmp_path)
    rig.scale(cluster.deployment(), 4)
    turn(cluster, Knob.WORKLOAD_API, "down")
    rig.step_controllers()
    assert_fault(cluster, f"nodegroup/{WORKER}", "misconfigured")
    assert_fault(cluster, "api", "cannot reach it")
    assert cluster.groups[WORKER]["node_count"] == 4


@pytest.mark.parametrize("cause", ["no conductor", "no management cluster", "a pause"])
def test_an_outage_fails_no_create(rig, monkeypatch, cause):
    cluster = rig.start(*NOTHING)
    cluster.create(2, **AUTOSCALED).finish()
    rig.poll("status")
    rig.conductors[0].longest_gap = 300
    with monkeypatch.context() as patch:
        rig.pause(cause == "a pause")
        if cause == "no management cluster":
            outage(patch)
            patch.setattr(rig.conductors[0], "cached", lambda namespace: None)
        for _ in range(20):
            rig.wait(200)
            if cause != "no conductor":
                rig.poll("status")
        patch.undo()
        rig.pause(False)
        run_for(rig, 40, 10)
    assert cluster.row["status"] == "CREATE_COMPLETE"
    assert not [line for line in rig.log if "FAILED" in line]


def test_a_create_that_timed_out_is_completed_late(rig):
    cluster = rig.start(*NOTHING)
    cluster.create(1).finish()
    turn(cluster, Knob.HOLD, "boot")
    run_for(rig, 4200, 600)
    assert cluster.row["status"] == "CREATE_FAILED"
    turn(cluster, Knob.HOLD, None)
    rig.settle()
    assert (cluster.row["status"], cluster.row["status_reason"]) == ("CREATE_COMPLETE", None)
    done(cluster.upgrade(VERSIONS[1]))


@pytest.mark.parametrize("request_", ["resize", "bounds"])
def test_a_shrink_during_an_outage_is_reported_and_removes_nothing(rig, monkeypatch, request_):
    cluster = rig.start(*CREATED)
    rig.scale(cluster.deployment(), 4)
    with monkeypatch.context() as patch:
        outage(patch)
        (
            cluster.resize(1) if request_ == "resize" else cluster.update_group(max_node_count=3)
        ).finish()
    rig.referee.damaged = True
    rig.settle()
    row = cluster.groups[WORKER]
    assert (replicas(cluster), row["node_count"], row["max_node_count"]) == (4, 4, 5)
    assert row["status_reason"].startswith("The last request failed")


def lose(cluster, kind, title):
    cluster.rig.referee.damaged = True
    cluster.rig.kube.delete(cluster.rig.kube.get(kind, cluster.names.namespace, title))


def test_a_member_deletes_a_cluster_that_has_lost_its_record_and_its_secret(rig):
    cluster = rig.start(*CREATED)
    lose(cluster, kinds.CONFIG_MAP, names.RECORD)
    lose(cluster, kinds.SECRET, names.CLOUD_SECRET)
    done(cluster.delete(user=COLLEAGUE))
    assert not cluster.remains()


def project_deleted(cluster):
    cluster.rig.cloud.project = None
    for each in credentials(cluster):
        del cluster.rig.cloud.credentials[each]


def namespace_deleted(cluster):
    rig = cluster.rig
    rig.kube.delete(rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace))
    rig.api.collect()


@pytest.mark.parametrize("damage", [project_deleted, namespace_deleted, vanish])
def test_an_operator_forgets_what_cannot_be_deleted(rig, damage):
    cluster = rig.start(*CREATED)
    assert "Nothing stands in the way" in refusal(cluster.forget())
    rig.referee.damaged = True
    damage(cluster)
    assert "magnum-capi forget" in refusal(cluster.delete(user="admin", project=ADMINS))
    before = kept(cluster)
    assert not cluster.forget().finish().error
    rig.poll("status")
    assert (cluster.row, cluster.groups, len(rig.database.select("x509keypair"))) == (None, {}, 4)
    assert kept(cluster) == before


def test_or_one_whose_management_cluster_is_gone_for_good(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    outage(monkeypatch)
    assert "does not answer" in refusal(cluster.forget())
    cluster.delete().finish()
    assert not cluster.forget().finish().error
    rig.poll("status")
    assert not cluster.row
