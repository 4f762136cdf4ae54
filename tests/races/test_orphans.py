"""The operator's delete of a cluster that has no row."""

import itertools

import pytest
from magnum.common.context import make_admin_context

from magnum_capi import kinds
from magnum_capi.cloud.leftovers import Leftovers
from magnum_capi.fleet.orphans import Server, stray_servers
from magnum_capi.operations.operator import delete_orphan
from magnum_capi.plan.view import Orphan
from magnum_capi.sandbox.controllers.objects import deleting, name
from tests.support.rig.cluster import OWNER, PROJECT
from tests.support.rig.looks import credentials, refusal
from tests.support.rig.scenes import CREATED, GROUPS, NOTHING


def lose_rows(cluster):
    cluster.rig.referee.damaged = True
    cluster.rig.database.execute("DELETE FROM cluster WHERE uuid = ?", cluster.uuid)
    cluster.rig.database.execute("DELETE FROM nodegroup WHERE cluster_id = ?", cluster.uuid)


def delete(cluster, answers):
    orphan = Orphan(cluster.uuid, cluster.name, PROJECT, (OWNER,))

    def work():
        answers.append(delete_orphan(make_admin_context(all_tenants=True), orphan))

    return cluster.rig.task(cluster, "cluster_delete", {}, work)


def delete_all(cluster, rounds=12):
    """Gives what it still waits for."""
    answers = []
    while len(answers) < rounds and None not in answers:
        assert not (task := delete(cluster, answers).finish()).error, task.error
        cluster.rig.step_controllers()
        cluster.rig.wait(10)
    cluster.rig.referee.check()
    return answers[-1]


def kill_credential(cluster):
    del cluster.rig.cloud.credentials[credentials(cluster).pop()]


def delete_namespace(cluster):
    rig = cluster.rig
    rig.kube.delete(rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace))
    rig.api.collect()


def lose_objects(cluster):
    for obj in cluster.rig.api.everything(cluster.names.namespace):
        cluster.rig.api.overwrite(obj, None)


def damage_nothing(cluster):
    pass


@pytest.mark.parametrize(
    "damage", [damage_nothing, kill_credential, delete_namespace, lose_objects]
)
def test_an_orphan_leaves_nothing(rig, damage):
    cluster, others = rig.start(*GROUPS), rig.bystander.remains()
    assert any(each.startswith("server-group") for each in cluster.remains())
    lose_rows(cluster)
    damage(cluster)
    assert delete_all(cluster) is None
    assert (cluster.remains(), rig.bystander.remains()) == ([], others)


def test_capos_objects_stay_while_the_cloud_has_a_server(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    lose_rows(cluster)
    kill_credential(cluster)
    monkeypatch.setattr(Leftovers, "sweep", lambda *given: ("server one",))
    assert delete_all(cluster, rounds=4) == "Deleting server one."
    assert len(cluster.objects(kinds.OPENSTACK_SERVER)) == 3


def test_a_paused_orphan_is_left_alone(rig):
    cluster = rig.start(*CREATED)
    lose_rows(cluster)
    rig.pause()
    assert "is paused" in refusal(delete(cluster, []))
    assert not any(map(deleting, rig.api.everything()))


def test_a_cluster_is_no_orphan_at_any_step_of_its_create(rig):
    for create in rig.pauses(NOTHING, lambda cluster: cluster.create(1), stride=7):
        if made := rig.cluster.remains():
            assert "Magnum knows cluster" in refusal(delete(rig.cluster, []))
            assert rig.cluster.remains() == made
        assert not create.finish().error
    assert made


def test_a_known_clusters_server_without_a_machine_is_listed(rig, monkeypatch):
    cluster = rig.start(*CREATED)

    def server(title, project=PROJECT, tag=cluster.names.namespace):
        return {"id": f"id-{title}", "name": title, "tenant_id": project, "tags": [tag]}

    lasting = [server(name(each)) for each in cluster.objects(kinds.MACHINE)]
    lasting += [server("newer"), server("theirs", project="other"), server("own", tag="web")]
    passing = (server(f"just-made-{number}") for number in itertools.count())
    monkeypatch.setattr(rig.cloud, "serve", lambda *request: {"servers": [*lasting, next(passing)]})
    assert stray_servers(pytest.fail) == [Server("id-newer", "newer", cluster.uuid)]
    rig.pause()
    assert stray_servers(pytest.fail) == []
