"""Passes that the watch starts. The random histories interleave them with all the rest."""

import math

import pytest

from magnum_capi import kinds
from magnum_capi.kube import reader
from magnum_capi.plan import reconcile
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec.annotations import MAX_SIZE
from tests.support.rig.cluster import WORKER
from tests.support.rig.looks import done, nodes, replicas, turn
from tests.support.rig.scenes import CREATED, GROUPS, NOTHING, SCHEDULE
from tests.support.rig.story import state_of


def marks(cluster):
    return cluster.deployment()["metadata"]["annotations"]


def damage(cluster):
    cluster.rig.kube.patch(cluster.deployment(), {"metadata": {"annotations": {MAX_SIZE: None}}})


def test_a_count_and_a_bound_need_only_three_reads(rig, monkeypatch):
    cluster, calls = rig.start(*GROUPS), []
    serve = rig.api.serve
    rig.scale(cluster.deployment(), 4)
    damage(cluster)
    rig.conductors[0].catch_up()
    monkeypatch.setattr(reader, "read", None)
    task = cluster.poll("watch")
    monkeypatch.setattr(rig.api, "serve", lambda *call: calls.append(call[0]) or serve(*call))
    monkeypatch.setattr(rig.referee, "changed", lambda *_: None)
    assert not task.finish().error
    assert calls[:5] == ["GET"] * 3 + ["PATCH"] * 2
    found = (
        cluster.groups[WORKER]["node_count"],
        marks(cluster)[MAX_SIZE],
        state_of(cluster.deployment()).agreed,
    )
    assert found == (4, "5", {4})


@pytest.mark.parametrize("since", ["pause", "bounds", "resize"])
def test_a_cache_that_lags_writes_nothing_that_is_out_of_date(rig, since):
    cluster = rig.start(*CREATED)
    rig.scale(cluster.deployment(), 4)
    damage(cluster)
    rig.conductors[0].catch_up()
    if since == "pause":
        rig.pause()
    else:
        request = cluster.resize(3) if since == "resize" else cluster.update_group(max_node_count=9)
        assert not request.finish().error
    before = len(rig.log)
    cluster.poll("watch").finish()
    news = rig.log[before:]
    assert [line for line in news if "updates MachineDeployment" in line or "count" in line] == []
    assert replicas(cluster) == (3 if since == "resize" else 4)


def test_a_pass_does_all_but_end_an_operation(rig):
    cluster = rig.start(*NOTHING)
    cluster.create(1).finish()
    for _ in range(3):
        rig.step_controllers()
        rig.poll("watch")
    assert (len(cluster.objects(kinds.HELM_RELEASE)), cluster.row["status"]) == (
        4,
        "CREATE_IN_PROGRESS",
    )
    rig.poll("status")
    assert rig.notifications == ["create pending", "create success"]


def test_a_pass_leaves_a_refusal_for_clients_to_see(rig):
    cluster = rig.start(*CREATED)
    cluster.resize(1, remove=["nobody"]).finish()
    rig.poll("watch")
    assert cluster.row["status"] == "UPDATE_FAILED"
    rig.poll("health")
    assert cluster.row["status"] == "UPDATE_COMPLETE"


def test_a_pass_asks_to_be_woken_when_a_refused_server_is_due(rig):
    cluster = rig.start(*CREATED)
    done(cluster.label(autoscaler_failover_enabled="false"))
    turn(cluster, Knob.SERVER_ERROR, "Quota exceeded")
    rig.scale(cluster.deployment(), 3)
    rig.step_controllers()
    refused = nodes(cluster)
    rig.poll("watch")
    rig.poll("watch")
    assert (rig.conductors[0].wakes[-1], nodes(cluster)) == (10, refused)
    rig.wait(10)
    rig.poll("watch")
    assert len(refused - nodes(cluster)) == 1


def test_a_pass_plans_nothing_twice_and_keeps_its_deadline(rig, monkeypatch):
    cluster, plans, plan = rig.start(*CREATED), [], reconcile.plan
    done(cluster.label(autoscaler_schedule=SCHEDULE))
    rig.poll("health")
    due = rig.conductors[0].wakes[-1]
    assert due < math.inf
    monkeypatch.setattr(reconcile, "plan", lambda view: plans.append(view) or plan(view))
    rig.wait(1)
    for which in ("watch", "health"):
        rig.poll(which)
    assert (plans, rig.conductors[0].wakes[-1]) == ([], due - 1)
    rig.database.execute("UPDATE cluster SET status = 'UPDATE_FAILED'")
    rig.poll("watch")
    assert [view.row.status for view in plans] == ["UPDATE_FAILED"]


def test_an_event_that_changes_nothing_that_is_read_is_no_change(rig):
    cluster = rig.start(*CREATED)
    store = rig.conductors[0].store
    for kind in reader.kinds_read()[1:]:
        for obj in cluster.objects(kind):
            touched = rig.kube.patch(obj, {"metadata": {"annotations": {"touched": "yes"}}})
            # Of a Secret, only the version tells that its content has changed.
            if kind != kinds.SECRET and store.get(cluster.names.namespace).find(
                kind, obj["metadata"]["name"]
            ):
                assert store.apply(kind, touched, gone=False) == [], kind
    scaled = rig.kube.patch(cluster.deployment(), {"spec": {"replicas": 3}})
    assert store.apply(kinds.MACHINE_DEPLOYMENT, scaled, gone=False) == [cluster.names.namespace]
