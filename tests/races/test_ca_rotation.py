"""``openstack coe ca rotate``, with Magnum's own signing and its certificate store."""

import time

import pytest
from magnum.common import cert_manager

from magnum_capi import kinds
from magnum_capi.engine import observe
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec import names
from tests.support.rig import peers, trust
from tests.support.rig.backups import Store
from tests.support.rig.cluster import COLLEAGUE, MASTER, OWNER, VERSIONS, WORKER
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    done,
    make_room,
    nodes,
    refusal,
    refuse,
    releases,
    run_for,
    run_until_row,
)
from tests.support.rig.releases import copy_templates, opened
from tests.support.rig.scenes import ASLEEP, BARE, CREATED, NOTHING
from tests.support.rig.trust import gets_in, sign
from tests.support.rig.world import LONG_RUN

YEAR = 365 * 86400


def rotated(rig):
    done(rig.cluster.rotate_ca())


def assert_only_the_api_server_trusts_magnum(cluster):
    assert gets_in(cluster, sign(cluster))
    assert trust.shown_authority(cluster) == trust.authority(cluster)
    own = b"".join(trust.authority(cluster, purpose) for purpose in ("ca", "etcd", "proxy"))
    for kind in (None, "etcd", "front-proxy"):
        assert not trust.is_signed_by(sign(cluster, kind), own)
        assert gets_in(cluster, sign(cluster, kind)) == (not kind)
    assert trust.entries(cluster) == trust.named(cluster)


def test_a_new_cluster_keeps_its_own_cas_from_magnum_and_they_last(rig):
    cluster = rig.start(*NOTHING)
    assert not cluster.create(0).finish().error
    early = sign(cluster)
    rig.settle()
    assert gets_in(cluster, early)
    assert_only_the_api_server_trusts_magnum(cluster)
    assert observe.everything(cluster.uuid).record.authorities_end > time.time() + 29 * YEAR


def test_it_revokes_every_kubeconfig_and_replaces_only_the_control_plane(rig):
    cluster = rig.start(*CREATED)
    done(cluster.resize(3, MASTER))
    kept, revoked = (nodes(cluster, WORKER), releases(cluster), trust.authority(cluster)), []
    for user in (OWNER, COLLEAGUE):
        old = nodes(cluster, MASTER)
        revoked.append(sign(cluster))
        rig.notifications.clear()
        assert not cluster.rotate_ca(user).finish().error
        assert run_until_row(cluster, "UPDATE_COMPLETE")["status_reason"] is None
        assert not old & set(map(name, cluster.objects(kinds.MACHINE)))
        assert not any(gets_in(cluster, each) for each in revoked)
        assert_only_the_api_server_trusts_magnum(cluster)
        assert (nodes(cluster, WORKER), releases(cluster), trust.authority(cluster)) == kept
        assert rig.notifications == ["update success"]


def test_magnum_signs_with_the_old_key_while_the_cloud_gives_no_server(rig):
    cluster = rig.start(*BARE)
    running = trust.client_cas(cluster)
    refuse(cluster, "No valid host was found")
    cluster.rotate_ca().finish()
    run_for(rig, 8000, 1000)
    assert "No valid host" in cluster.groups[MASTER]["status_reason"]
    assert trust.is_signed_by(sign(cluster), running)
    make_room(cluster)
    run_for(rig, 4000, 1000)
    rig.settle()
    assert not trust.is_signed_by(sign(cluster), running)


def test_it_is_not_complete_until_a_failing_store_has_the_new_key(rig, monkeypatch):
    def down(**_):
        raise ConnectionError

    cluster = rig.start(*BARE)
    cluster.rotate_ca().finish()
    with monkeypatch.context() as patch:
        patch.setattr(cert_manager.get_backend().CertManager, "store_cert", down)
        run_until_row(cluster, "UPDATE_IN_PROGRESS", "certificate store did not take")
    rig.settle()
    assert_only_the_api_server_trusts_magnum(cluster)


@pytest.mark.parametrize("store", [Store.ROWS, Store.RECORD, Store.OBJECTS])
def test_no_restore_to_any_of_its_steps_locks_anybody_out_or_brings_a_kubeconfig_back(rig, store):
    cluster = rig.start(*BARE)
    old = sign(cluster)
    rotated(rig)
    for moment in rig.backups.moments[:: 1 if LONG_RUN else 9]:
        rig.backups.restore(moment, store)
        rig.settle()
        assert (gets_in(cluster, sign(cluster)), gets_in(cluster, old)) == (True, False)
    done(cluster.repair())
    assert_healthy(cluster)


def test_a_restore_of_all_stores_takes_it_back_and_another_one_mends_that(rig):
    cluster = rig.start(*BARE)
    old, moment = sign(cluster), rig.backups.take()
    rotated(rig)
    rig.backups.restore(moment, Store.RECORD, Store.OBJECTS)
    rig.settle()
    assert (gets_in(cluster, sign(cluster)), gets_in(cluster, old)) == (True, True)
    rotated(rig)
    assert (gets_in(cluster, sign(cluster)), gets_in(cluster, old)) == (True, False)


@pytest.mark.parametrize(
    "loss", ["DELETE FROM x509keypair", "UPDATE x509keypair SET private_key=''"]
)
def test_a_store_that_has_lost_the_key_gets_one_with_the_next_rotation(rig, loss):
    cluster = rig.start(*BARE)
    rig.database.execute(f"{loss} WHERE uuid = ?", cluster.row["ca_cert_ref"])
    rotated(rig)
    assert_only_the_api_server_trusts_magnum(cluster)


def test_a_lost_record_is_repaired_with_the_client_ca_that_runs(rig):
    cluster = rig.start(*BARE, rotated)
    before, rig.referee.damaged = (nodes(cluster), cluster.row["ca_cert_ref"]), True
    rig.api.overwrite(rig.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD), None)
    assert "no record" in refusal(cluster.rotate_ca())
    done(cluster.repair())
    assert (nodes(cluster), cluster.row["ca_cert_ref"]) == before
    assert_only_the_api_server_trusts_magnum(cluster)


def test_magnum_keeps_its_key_if_the_clusters_ca_is_not_the_one_that_runs(rig):
    cluster = rig.start(*BARE)
    rig.referee.damaged = True
    cluster.rotate_ca().finish()
    reference = cluster.row["ca_cert_ref"]
    secret = rig.kube.get(kinds.SECRET, cluster.namespace, f"{cluster.names.cluster}-ca")
    rig.kube.patch(secret, {"data": pki.authority().as_secret_data()})
    run_until_row(cluster, "UPDATE_IN_PROGRESS", "holds another CA")
    assert_fault(cluster, "certificates", "restore its Secret")
    assert cluster.row["ca_cert_ref"] == reference


def test_an_upgrade_and_a_rotation_keep_each_other(rig):
    cluster = rig.start(*BARE)
    old, late = sign(cluster), cluster.rotate_ca()
    cluster.upgrade(VERSIONS[1]).finish()
    rig.step_controllers(2)
    assert "status is" in refusal(cluster.rotate_ca())
    done(late)  # Magnum let it in before the upgrade began.
    trusted = trust.client_cas(cluster)
    assert (cluster.row["coe_version"], gets_in(cluster, old)) == (VERSIONS[1], False)
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.relabel(audit_log_enabled="true", yes="true"))
    assert trust.client_cas(cluster) == trusted


def test_a_sleeping_cluster_sleeps_on(rig):
    cluster = rig.start(*ASLEEP)
    old = sign(cluster)
    rotated(rig)
    assert (gets_in(cluster, old), nodes(cluster)) == (False, nodes(cluster, MASTER))


def test_a_delete_at_any_of_its_steps_leaves_no_entry(rig):
    def sign_with_the_new_key(cluster):
        cluster.rotate_ca().finish()
        rig.step_controllers()
        rig.conductors[0].catch_up()
        return cluster.poll("status")

    for begin in (lambda cluster: cluster.rotate_ca(), sign_with_the_new_key):
        for _ in rig.pauses(BARE, begin, stride=7):
            done(rig.cluster.delete())
            assert (rig.cluster.row, trust.entries(rig.cluster)) == (None, set())


def assert_gets_a_client_ca_and_is_told_the_rest(cluster):
    workers = nodes(cluster) - nodes(cluster, MASTER)
    rotated(cluster.rig)
    assert_only_the_api_server_trusts_magnum(cluster)
    later = sign(cluster)
    rotated(cluster.rig)
    assert (gets_in(cluster, later), nodes(cluster) - nodes(cluster, MASTER)) == (False, workers)
    assert cluster.row["status_reason"].startswith("Kubeconfigs and certificates from before")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_older_cluster_can_revoke_from_its_first_rotation_on(rig, release, tmp_path):
    copy_templates("0.2.0", tmp_path)
    rig.configure(template_dir=tmp_path)
    assert_gets_a_client_ca_and_is_told_the_rest(opened(rig, release, "settled"))


@pytest.mark.parametrize("peer", peers.PEERS)
def test_so_can_an_adopted_one_which_then_stays(rig, peer):
    cluster = rig.start(*peers.PEERS[peer])
    done(cluster.adopt())
    first = sign(cluster)
    assert_gets_a_client_ca_and_is_told_the_rest(cluster)
    assert gets_in(cluster, first)
    assert "Its CA has been rotated" in refusal(cluster.give_back())


def test_an_adopted_one_whose_user_data_has_no_room_is_refused(rig):
    cluster = rig.start(*peers.HELM)
    [plane] = cluster.objects(kinds.CONTROL_PLANE)
    files = [{"path": "/etc/large", "content": "x" * 34500}]
    rig.kube.patch(plane, {"spec": {"kubeadmConfigSpec": {"files": files}}})
    rig.step_controllers()
    done(cluster.adopt())
    assert "of user data" in refusal(cluster.rotate_ca())
    assert trust.is_signed_by(sign(cluster), trust.authority(cluster))


def test_without_a_load_balancer_it_is_refused_and_nothing_changes(rig):
    cluster = rig.start(*NOTHING)
    rig.configure(always_load_balance_api=False)
    done(cluster.create(0, fields={"master_lb_enabled": False}))
    before = nodes(cluster), trust.entries(cluster)
    assert "Nothing is revoked" in refusal(cluster.rotate_ca())
    rig.settle()
    assert (nodes(cluster), trust.named(cluster)) == before
    assert gets_in(cluster, sign(cluster))
