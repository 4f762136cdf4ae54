"""A cluster that is newer than a restored database gets its rows again."""

import contextlib
import itertools
import json

import pytest
from magnum.common import cert_manager
from magnum.conductor.handlers.common import cert_manager as magnums_certificates

from magnum_capi import conf, kinds
from magnum_capi.cli.example import identifier
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory, orphans
from magnum_capi.operations.operator import delete_orphan
from magnum_capi.plan.view import Orphan
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec import annotations, names
from magnum_capi.spec.fields import CERTIFICATE_REFS
from tests.support.rig import peers, trust
from tests.support.rig.cluster import (
    COLLEAGUE,
    MASTER,
    OWNER,
    PROJECT,
    VERSIONS,
    WORKER,
    column,
    create_template,
)
from tests.support.rig.conductor import user_context
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    nodes,
    refusal,
    releases,
    replicas,
)
from tests.support.rig.releases import frozen, opened
from tests.support.rig.scenes import CREATED, GROUPS, NOTHING, SPREAD

# What only the database has held, and what an operation leaves in it.
LOST = {"id", "created_at", "updated_at", "create_timeout", "status", "status_reason"}
LOST |= {*CERTIFICATE_REFS.values()}


@pytest.fixture(autouse=True)
def database_in_memory(monkeypatch):
    """The commands first look for SQLite's file."""
    monkeypatch.setattr(inventory, "database", contextlib.nullcontext)


def lose_rows(cluster):
    """As a restore of a dump that is older than the cluster."""
    rig = cluster.rig
    rig.stop_tasks()
    rig.referee.restored.add("rows")
    for reference in CERTIFICATE_REFS.values():
        rig.database.execute("DELETE FROM x509keypair WHERE uuid = ?", cluster.row[reference])
    rig.database.execute("DELETE FROM cluster WHERE uuid = ?", cluster.uuid)
    rig.database.execute("DELETE FROM nodegroup WHERE cluster_id = ?", cluster.uuid)


def adopt(cluster, template=None, write=True):
    def work():
        orphans.adopt(cluster.uuid, template, write=write)

    return cluster.rig.task(cluster, "adopt", {}, work)


def rows(cluster):
    def plain(row):
        found = {k: json.loads(v) if str(v)[:1] in ("{", "[") else v for k, v in row.items()}
        return {key: value for key, value in found.items() if value and key not in LOST}

    return plain(cluster.row), {title: plain(row) for title, row in cluster.groups.items()}


def running(cluster):
    return nodes(cluster), releases(cluster), credentials(cluster)


def certificates(cluster):
    return {each["uuid"] for each in cluster.rig.database.select("x509keypair")}


def find(cluster, kind, title):
    return cluster.rig.kube.get(kind, cluster.names.namespace, title)


def remove(cluster, kind, title):
    cluster.rig.api.overwrite(find(cluster, kind, title), None)


def lose_record(cluster):
    remove(cluster, kinds.CONFIG_MAP, names.RECORD)


def assert_signs_for_its_nodes(cluster):
    member, (shown, _) = user_context(COLLEAGUE, PROJECT), cluster.read()
    assert trust.gets_in(cluster, trust.sign(cluster))
    assert trust.shown_authority(cluster) == trust.authority(cluster)
    for purpose, kind in (("etcd", "etcd"), ("proxy", "front-proxy")):
        trusted = trust.is_signed_by(trust.sign(cluster, kind), trust.authority(cluster, purpose))
        assert trusted == (not trust.client_cas(cluster))
    assert magnums_certificates.get_cluster_magnum_cert(shown, member).get_decrypted_private_key()


def assert_whole(cluster):
    assert_healthy(cluster)
    statuses = {row["status"] for row in (cluster.row, *cluster.groups.values())}
    assert statuses <= {"CREATE_COMPLETE", "UPDATE_COMPLETE"}
    assert_signs_for_its_nodes(cluster)


def edited(rig):
    done(rig.cluster.upgrade(VERSIONS[1]))
    done(rig.cluster.label("b", auto_healing_timeout="9m"))
    done(rig.cluster.update_group("a", min_node_count=1, max_node_count=7))
    done(rig.cluster.rotate_credential())
    done(rig.cluster.resize(3, MASTER))


@pytest.mark.parametrize("scene", [GROUPS, SPREAD, (*GROUPS, edited)], ids=["new", "spread", "old"])
@pytest.mark.parametrize("with_record", [True, False])
def test_it_comes_back_as_it_was(rig, scene, with_record):
    cluster = rig.start(*scene)
    before = rows(cluster), running(cluster)
    lose_rows(cluster)
    if not with_record:
        lose_record(cluster)
    done(adopt(cluster))
    assert (rows(cluster), running(cluster)) == before
    assert_whole(cluster)


def test_it_is_named_by_its_uuid_or_its_namespace(rig):
    cluster = rig.start(*CREATED)
    typed = (f" {cluster.uuid.upper()} ", cluster.names.namespace, cluster.name)
    assert list(map(orphans.uuid_in, typed)) == [None] * 3
    lose_rows(cluster)
    assert list(map(orphans.uuid_in, typed)) == [cluster.uuid, cluster.uuid, None]
    with pytest.raises(InvalidInput, match="Run magnum-capi orphans"):
        orphans.uuid_in(identifier("none"))


def test_without_yes_nothing_is_written(rig):
    cluster = rig.start(*GROUPS)
    lose_rows(cluster)
    lose_record(cluster)
    assert not adopt(cluster, write=False).finish().error
    assert (rig.writes, cluster.row) == (0, None)


def test_it_is_a_full_member_again(rig):
    cluster = rig.start(*GROUPS)
    lose_rows(cluster)
    others = certificates(cluster)
    done(adopt(cluster))
    done(cluster.resize(2, "b"))
    done(cluster.delete_group("a"))
    done(cluster.rotate_credential())
    done(cluster.upgrade(VERSIONS[1]))
    assert (replicas(cluster, "b"), cluster.row["coe_version"]) == (2, VERSIONS[1])
    assert_whole(cluster)
    done(cluster.delete())
    assert (cluster.remains(), certificates(cluster)) == ([], others)


def test_a_second_run_finishes_after_a_crash_at_any_write(rig):
    for writes in itertools.count(1):
        cluster = rig.start(*GROUPS)
        lose_rows(cluster)
        lose_record(cluster)
        rig.scale(cluster.parts(group := _worker(cluster))[0], 4)
        rig.step_controllers()
        before, rig.crash_after = running(cluster), rig.writes + writes
        first = adopt(cluster).finish()
        rig.crash_after = None
        if cluster.row:
            assert "Magnum knows cluster" in refusal(adopt(cluster))
            rig.settle()
        else:
            done(adopt(cluster))
        assert running(cluster) == before
        assert (cluster.groups[WORKER]["uuid"], cluster.groups[WORKER]["node_count"]) == (group, 4)
        assert_whole(cluster)
        if not first.crashed:
            break
    assert writes > 6  # the record, the agreed count, four certificates and the rows


def _worker(cluster):
    [found] = (
        each["metadata"]
        for each in cluster.objects(kinds.MACHINE_DEPLOYMENT)
        if each["metadata"]["annotations"][annotations.GROUP_NAME] == WORKER
    )
    return found["labels"][names.GROUP_UUID_LABEL]


def orphaned(rig):
    lose_rows(rig.cluster)
    rig.scale(rig.cluster.parts(_worker(rig.cluster))[0], 4)


@pytest.mark.parametrize("count", [1, 5])
def test_the_autoscaler_may_scale_at_any_step(rig, count):
    for task in rig.pauses((*CREATED, orphaned), adopt, stride=2):
        cluster, rig.referee.damaged = rig.cluster, True
        rig.scale(cluster.parts(_worker(cluster))[0], count)
        done(task)
        assert (replicas(cluster), cluster.groups[WORKER]["node_count"]) == (count, count)
        assert_healthy(cluster)


def test_of_two_runs_at_once_one_wins_and_the_other_leaves_nothing(rig):
    for slow in rig.pauses((*CREATED, orphaned), adopt, stride=2):
        cluster, rig.referee.damaged = rig.cluster, True
        errors = [str(each.finish().error or "") for each in (adopt(cluster), slow)]
        assert sorted(error[:20] for error in errors) == ["", "Magnum knows cluster"]
        assert len(certificates(cluster)) == 8  # with the bystander's
        rig.settle()
        assert_whole(cluster)


def test_an_upgrade_goes_on_from_any_phase(rig):
    for rounds in itertools.count(0, 2):
        cluster = rig.start(*SPREAD)
        assert not cluster.upgrade(VERSIONS[1]).finish().error
        for _ in range(rounds):
            rig.step_controllers(passes=3)
            rig.poll("status")
        over = cluster.row["status"] == "UPDATE_COMPLETE"
        lose_rows(cluster)
        rig.step_controllers(passes=2)
        assert not adopt(cluster).finish().error
        rig.poll("status")
        versions = {each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)}
        assert versions == {VERSIONS[1]} or cluster.row["status"] == "UPDATE_IN_PROGRESS"
        rig.settle()
        assert [each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)] == [
            VERSIONS[1]
        ] * 6
        assert cluster.row["cluster_template_id"] == identifier(VERSIONS[1])
        assert_whole(cluster)
        if over:
            break
    assert rounds > 2


@pytest.mark.parametrize("state", ["settled", "holding"])
def test_a_cluster_of_the_last_release_comes_back(rig, state):
    cluster = opened(rig, "0.2.0", state)
    before = frozen(cluster), set(cluster.groups), column(cluster.row, "labels")
    lose_rows(cluster)
    done(adopt(cluster))
    assert (frozen(cluster), set(cluster.groups), column(cluster.row, "labels")) == before
    assert cluster.row["status"] == "UPDATE_COMPLETE"


@pytest.mark.parametrize("peer", peers.PEERS)
def test_a_cluster_that_another_driver_made_comes_back_and_can_be_given_back(rig, peer):
    def groups():
        # The other drivers leave this column unset in some groups, and so do not go by it.
        return {title: row | {"stack_id": None} for title, row in rows(cluster)[1].items()}

    cluster = rig.start(*peers.PEERS[peer])
    first = cluster.row["cluster_template_id"], cluster.row["stack_id"]
    done(cluster.adopt())
    before = groups(), peers.nodes(rig), cluster.row["stack_id"]
    lose_rows(cluster)
    done(adopt(cluster))
    assert (groups(), peers.nodes(rig), cluster.row["stack_id"]) == before
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert_healthy(cluster)
    done(cluster.give_back())
    assert (cluster.row["cluster_template_id"], cluster.row["stack_id"]) == first
    assert peers.nodes(rig) == before[1]


def test_an_unfinished_change_of_driver_is_refused(rig):
    cluster = rig.start(*peers.HELM)
    rig.crash_after = rig.writes + 6
    assert cluster.adopt().finish().crashed
    lose_rows(cluster)
    assert "only its own rows can finish that. Restore a dump" in refusal(adopt(cluster))


def test_a_create_goes_on(rig):
    cluster = rig.start(*NOTHING)
    assert not cluster.create(2).finish().error
    lose_rows(cluster)
    assert not adopt(cluster).finish().error
    rig.poll("status")
    assert cluster.row["status"] == "CREATE_IN_PROGRESS"
    rig.settle()
    assert (cluster.row["status"], len(nodes(cluster))) == ("CREATE_COMPLETE", 3)
    assert_whole(cluster)


def test_a_groups_delete_goes_on(rig):
    cluster = rig.start(*GROUPS)
    group = cluster.groups["a"]["uuid"]
    assert not cluster.delete_group("a").finish().error
    assert "a" in cluster.groups
    lose_rows(cluster)
    done(adopt(cluster))
    assert set(cluster.groups) == {MASTER, WORKER, "b"}
    assert [each for each in cluster.remains() if group in each] == []
    assert_whole(cluster)


def test_a_default_group_with_no_object_is_made_at_its_minimum(rig):
    cluster = rig.start(*CREATED)
    rig.kube.delete(cluster.deployment())
    rig.step_controllers()
    lose_rows(cluster)
    done(adopt(cluster))
    assert replicas(cluster) == 1
    assert_whole(cluster)


def test_a_dead_credential_is_named_and_can_be_rotated(rig):
    cluster = rig.start(*CREATED)
    lose_rows(cluster)
    del rig.cloud.credentials[credentials(cluster).pop()]
    done(adopt(cluster))
    rig.wait(conf.settings().credential_check_interval)
    rig.poll("health")
    assert_fault(cluster, "credential", "no longer works")
    done(cluster.rotate_credential())
    assert_whole(cluster)


def test_a_lost_template_is_replaced_by_a_named_one(rig):
    cluster = rig.start(*NOTHING)
    done(cluster.create(1, create_template("lost", VERSIONS[0])))
    before = running(cluster)
    lose_rows(cluster)
    rig.database.execute("DELETE FROM cluster_template WHERE name = 'lost'")
    create_template("private", VERSIONS[0], project_id="other")
    create_template("hidden", VERSIONS[0], project_id="other", public=True, hidden=True)
    create_template("foreign", VERSIONS[0], driver="another")
    for template, text in {
        None: "name that with --template",
        "private": "No template of the cluster's project",
        "hidden": "is hidden from its project",
        "foreign": "is another driver's",
    }.items():
        assert text in refusal(adopt(cluster, template))
    done(adopt(cluster, VERSIONS[0]))
    assert cluster.row["cluster_template_id"] == identifier(VERSIONS[0])
    assert running(cluster) == before
    done(cluster.upgrade(VERSIONS[1]))
    assert_whole(cluster)


def test_a_failing_certificate_store_keeps_nothing(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    lose_rows(cluster)
    others, store = certificates(cluster), cert_manager.get_backend().CertManager
    with monkeypatch.context() as patch:
        answers = iter([store.store_cert] * 2)
        patch.setattr(store, "store_cert", lambda **given: next(answers)(**given))
        assert "certificate store did not take" in refusal(adopt(cluster))
    assert (cluster.row, certificates(cluster)) == (None, others)
    done(adopt(cluster))
    assert cluster.row["user_id"] == OWNER


def delete_namespace(cluster):
    cluster.rig.kube.delete(cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace))


def pause(cluster):
    cluster.rig.pause()


def begin_its_delete(cluster):
    delete_orphan(inventory.admin(), Orphan(cluster.uuid, cluster.name, PROJECT))


def lose_its_cluster(cluster):
    remove(cluster, kinds.CLUSTER, cluster.names.cluster)


def lose_its_control_plane(cluster):
    remove(cluster, kinds.CONTROL_PLANE, cluster.names.control_plane)


def lose_a_ca(cluster):
    remove(cluster, kinds.SECRET, f"{cluster.names.cluster}-ca")


def spoil_a_key(cluster):
    secret = find(cluster, kinds.SECRET, f"{cluster.names.cluster}-ca")
    cluster.rig.kube.patch(secret, {"data": {"tls.key": secret["data"]["tls.crt"]}})


def lose_its_record_and_workers(cluster):
    lose_record(cluster)
    [deployment] = cluster.objects(kinds.MACHINE_DEPLOYMENT)
    remove(cluster, kinds.MACHINE_DEPLOYMENT, name(deployment))


def lose_every_copy(cluster):
    lose_record(cluster)
    lose_its_control_plane(cluster)


def go_back_to_format_1(cluster):
    stored = find(cluster, kinds.CONFIG_MAP, names.RECORD)
    record = json.loads(stored["data"]["record.json"]) | {"columns": "{}", "lacks": ["releases"]}
    cluster.rig.kube.patch(stored, {"data": {"record.json": json.dumps(record)}})


def give_it_to_another_magnum(cluster):
    namespace = cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace)
    noted = {annotations.OWNER: "https://cloud.invalid/v3 RegionTwo"}
    cluster.rig.kube.patch(namespace, {"metadata": {"annotations": noted}})


def lose_everything(cluster):
    for obj in cluster.rig.api.everything(cluster.names.namespace):
        cluster.rig.api.overwrite(obj, None)


REFUSALS = {
    pause: "until the operator resumes it",
    begin_its_delete: "Its delete has begun. Finish that",
    delete_namespace: "Its delete has begun. Finish that",
    lose_its_cluster: "no Cluster object. Restore its namespace",
    lose_its_control_plane: "no control plane. Restore its namespace",
    lose_a_ca: "-ca is missing or damaged. The operator must restore it",
    spoil_a_key: "-ca is missing or damaged",
    lose_its_record_and_workers: "node group default-worker, which Magnum needs. Restore",
    lose_every_copy: "holds no copy of it. Restore the ConfigMap",
    go_back_to_format_1: "lacks its labels. Restore a dump",
    give_it_to_another_magnum: "RegionTwo. If that is an earlier name of this one, set",
    lose_everything: "Neither Magnum nor the management cluster has",
}


@pytest.mark.parametrize("damage", REFUSALS)
def test_a_refusal_names_its_cure_and_writes_nothing(rig, damage):
    cluster = rig.start(*CREATED)
    lose_rows(cluster)
    rig.referee.damaged = True
    damage(cluster)
    writes = rig.writes
    assert REFUSALS[damage] in refusal(adopt(cluster))
    assert (rig.writes, cluster.row) == (writes, None)
