"""The other drivers' recorded clusters come to this one, live here, and go back."""

import base64
import itertools
import json
import time

import pytest

from magnum_capi import kinds
from magnum_capi.fleet.adoption import AdoptJob
from magnum_capi.fleet.waves import Stage
from magnum_capi.kube import workload_api
from magnum_capi.sandbox.controllers.objects import annotations, dig, labels, name
from magnum_capi.spec import annotations as keys
from magnum_capi.spec import names
from tests.support.rig import peers
from tests.support.rig.backups import Store
from tests.support.rig.cluster import COLLEAGUE, MASTER, VERSIONS, WORKER, is_neighbours
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    done,
    health,
    kill,
    nodes,
    refusal,
    releases,
    run_for,
)
from tests.support.rig.peers import FIXED, NAME
from tests.support.rig.world import LONG_RUN

JANITOR = "janitor.capi.stackhpc.com/volumes-policy"


def adopted(rig):
    done(rig.cluster.adopt())


@pytest.fixture(params=peers.PEERS)
def scene(request):
    return peers.PEERS[request.param]


@pytest.fixture(autouse=True)
def pods(monkeypatch):
    """What in the cluster still uses an old credential."""
    left = []
    monkeypatch.setattr(workload_api, "credential_users", lambda *details: " ".join(left))
    return left


def theirs(rig):
    """The cluster's objects and rows, without what controllers and saves keep."""
    found = {}
    for obj in rig.api.everything():
        made_by_controllers = obj["kind"] in (
            kinds.MACHINE.name,
            kinds.MACHINE_SET.name,
            "Namespace",
        )
        if (NAME in name(obj) or rig.cluster.uuid in name(obj)) and not made_by_controllers:
            owners = obj["metadata"].get("ownerReferences") or []
            content = {key: obj.get(key) for key in ("spec", "data")}
            found[obj["kind"], name(obj)] = [labels(obj), annotations(obj), owners, content]
    row = rig.cluster.row
    return found, row["cluster_template_id"], row["stack_id"]


def secrets_with(rig, text):
    return {
        name(each)
        for each in rig.api.everything()
        if each["kind"] == kinds.SECRET.name and not is_neighbours(each)
        if any(text.encode() in base64.b64decode(data) for data in each.get("data", {}).values())
    }


def credential(rig):
    secret = rig.kube.get(kinds.SECRET, rig.cluster.names.home, names.CLOUD_SECRET)
    return annotations(secret)[keys.CREDENTIAL].partition("/")[0]


def test_it_comes_goes_back_and_comes_again_with_its_nodes(rig, scene):
    cluster = rig.start(*scene)
    nodes, before = peers.nodes(rig), theirs(rig)
    done(cluster.adopt())
    run_for(rig, 600, 60)
    assert_healthy(cluster)
    assert "keeps the add-ons that magnum-" in cluster.row["status_reason"]
    assert "calico" in cluster.row["status_reason"]
    worker = cluster.groups[WORKER]
    assert (worker["min_node_count"], worker["max_node_count"]) == (1, 4)
    assert list(releases(cluster)) == [f"{cluster.uuid}-autoscaler"]
    assert [each["spec"]["replicas"] for each in cluster.objects(kinds.DEPLOYMENT)] == [0]
    assert annotations(cluster.objects(kinds.OPENSTACK_CLUSTER)[0])[JANITOR] == "keep"
    assert not any(labels(each).get("owner") == "helm" for each in cluster.objects(kinds.SECRET))
    assert not rig.poll("health")

    done(cluster.give_back())
    assert theirs(rig) == before
    assert not rig.kube.get(kinds.NAMESPACE, None, cluster.names.home)
    done(cluster.adopt())
    assert_healthy(cluster)
    assert peers.nodes(rig) == nodes


def test_it_goes_back_with_the_counts_and_bounds_that_it_has_by_then(rig, scene):
    cluster = rig.start(*scene, adopted)
    done(cluster.update_group(FIXED, max_node_count=3))
    done(cluster.resize(3, FIXED))
    done(cluster.update_group(max_node_count=6))
    rig.scale(peers.deployment(rig), 5)
    done(cluster.resize(3, MASTER))
    nodes = peers.nodes(rig)
    done(cluster.give_back())
    run_for(rig, 120, 60)
    assert peers.nodes(rig) == nodes
    assert annotations(peers.deployment(rig))[keys.MAX_SIZE] == "6"
    counts = {title: row["node_count"] for title, row in cluster.groups.items()}
    assert counts == {MASTER: 3, WORKER: 5, FIXED: 3}


def test_it_goes_back_with_no_field_that_this_driver_manages(rig, scene):
    """Helm 4 would refuse to change such a field. This API server keeps no list of its own."""
    cluster = rig.start(*scene, adopted)
    helm, ours = {"manager": "helm"}, {"manager": "magnum-capi"}
    rig.kube.patch(peers.deployment(rig), {"metadata": {"managedFields": [helm, ours]}})
    done(cluster.give_back())
    assert peers.deployment(rig)["metadata"]["managedFields"] == [helm]


def test_a_late_pass_leaves_the_other_drivers_request_alone(rig, scene):
    cluster = rig.start(*scene, adopted)
    assert not cluster.give_back().finish().error
    rig.database.execute("UPDATE nodegroup SET status = 'UPDATE_IN_PROGRESS' WHERE name = ?", FIXED)
    assert not cluster.poll("watch").finish().error
    assert cluster.groups[FIXED]["status"] == "UPDATE_IN_PROGRESS"


def test_it_lives_a_whole_life(rig, scene):
    cluster = rig.start(*scene, adopted)
    rig.scale(peers.deployment(rig), 3)
    rig.settle()
    assert cluster.groups[WORKER]["node_count"] == 3
    going = cluster.objects(kinds.MACHINE, WORKER)[1]
    done(cluster.resize(2, remove=[name(going)]))
    assert name(going) not in map(name, cluster.objects(kinds.MACHINE))
    done(cluster.create_group("ours", 1, 0, 3))
    done(cluster.delete_group(FIXED))
    assert not rig.cloud.named(f"{NAME}-{FIXED}")
    done(cluster.rotate_credential())
    done(cluster.upgrade(VERSIONS[1]))
    assert {each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)} == {VERSIONS[1]}
    assert_healthy(cluster)
    done(cluster.delete())
    assert peers.remains(rig) == []


def test_an_upgrade_changes_only_the_version_and_the_image(rig, scene):
    def settings():
        found = {}
        for each in cluster.objects(kinds.CONTROL_PLANE) + cluster.objects(
            kinds.MACHINE_DEPLOYMENT
        ):
            spec = each["spec"]
            machine = spec.get("template") or spec["machineTemplate"]
            server = rig.kube.get(
                kinds.MACHINE_TEMPLATE, rig.shared, machine["spec"]["infrastructureRef"]["name"]
            )
            found[name(each)] = [
                {**server["spec"]["template"]["spec"], "image": None},
                *(
                    spec.get("kubeadmConfigSpec"),
                    spec.get("selector"),
                    machine["metadata"]["labels"],
                ),
                machine["spec"].get("bootstrap"),
            ]
        return found

    cluster = rig.start(*scene, adopted)
    before, nodes = settings(), set(map(name, cluster.objects(kinds.MACHINE)))
    done(cluster.upgrade(VERSIONS[1]))
    after = settings()
    for old, new in zip(before.values(), after.values(), strict=True):
        assert old[3].items() <= new[3].items()
        old[3] = new[3]
    assert after == before
    assert not nodes & set(map(name, cluster.objects(kinds.MACHINE)))
    assert sum(NAME in name(each) for each in cluster.objects(kinds.MACHINE_TEMPLATE)) == 3


def test_an_adopted_group_spreads_and_gets_spares_without_a_new_node(rig, scene):
    cluster = rig.start(*scene, adopted)
    nodes, rig.cloud.zones = peers.nodes(rig), ("az1", "az2")
    done(cluster.label(availability_zones="az1 az2", spare_nodes="1"))
    assert nodes <= peers.nodes(rig)
    done(cluster.resize(3))
    zones = [each["spec"].get("failureDomain") for each in cluster.objects(kinds.MACHINE, WORKER)]
    assert sorted(zones, key=str) == [None, "az1", "az2"]
    [role] = (each for each in cluster.objects(kinds.ROLE) if cluster.uuid in name(each))
    [scaled] = (each["resourceNames"] for each in role["rules"] if "resourceNames" in each)
    assert sorted(scaled) == sorted(map(name, cluster.objects(kinds.MACHINE_DEPLOYMENT)))
    spares = rig.kube.get(kinds.CONFIG_MAP, rig.shared, f"{cluster.uuid}-{names.SPARES}")
    assert names.ADOPTED_GROUP_LABEL in json.dumps(spares["data"])
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.delete())
    assert peers.remains(rig) == []


def test_a_dead_node_is_healed(rig, scene):
    cluster = rig.start(*scene, adopted)
    dead = cluster.objects(kinds.MACHINE, FIXED)[0]
    kill(cluster, dead)
    run_for(rig, 1800, 120)
    assert name(dead) not in map(name, cluster.objects(kinds.MACHINE))
    assert_healthy(cluster)


def test_what_cannot_be_changed_is_refused(rig, scene):
    cluster = rig.start(*scene, adopted)
    nodes = peers.nodes(rig)
    assert "Create a new group" in refusal(cluster.label(boot_volume_size="80"))
    assert "Helm" in refusal(cluster.label(MASTER, monitoring_enabled="true"))
    assert "Helm" in refusal(cluster.relabel(audit_log_enabled="true", yes="true"))
    done(cluster.label(autoscaler_priority="5"))
    done(cluster.relabel(maintenance_window="sat 2-6", node_drain_timeout="10m"))
    assert "next window" in health(cluster)[1]["maintenance"]
    assert peers.nodes(rig) == nodes


def test_a_rotation_reaches_each_secret_and_waits_for_the_pods(rig, scene, pods):
    cluster = rig.start(*scene, adopted)
    old = credential(rig)
    holders = secrets_with(rig, old)
    assert len(holders) == (2 if scene == peers.HELM else 4)
    pods.append("Run kubectl")
    cluster.rotate_credential().finish()
    run_for(rig, 120, 60)
    assert (secrets_with(rig, credential(rig)), secrets_with(rig, old)) == (holders, set())
    assert old in rig.cloud.credentials
    assert_fault(cluster, "credential", "Run kubectl")

    pods.clear()
    rig.settle()
    assert (old in rig.cloud.credentials, cluster.row["user_id"]) == (False, COLLEAGUE)
    assert_healthy(cluster)


def test_a_delete_replaces_a_dead_credential(rig, scene):
    cluster = rig.start(*scene, adopted)
    del rig.cloud.credentials[credential(rig)]
    done(cluster.delete())
    assert peers.remains(rig) == []


@pytest.mark.parametrize("then", ["adopt", "give_back"])
@pytest.mark.parametrize("first", ["adopt", "give_back"])
def test_a_crash_after_any_write_loses_nothing(rig, scene, first, then):
    """Whichever way the operator goes on."""
    cluster = rig.start(*scene)
    nodes, before = peers.nodes(rig), theirs(rig)
    for writes in itertools.count(1, 1 if LONG_RUN else 4):
        rig.start(*scene, *([adopted] if first == "give_back" else []))
        rig.crash_after = writes
        if not getattr(cluster, first)().finish().crashed:
            break
        rig.crash_after = None
        run_for(rig, 60, 60)
        task = getattr(cluster, then)().finish()
        if "being given back" in str(task.error):
            done(cluster.give_back())
            task = cluster.adopt().finish()
        # Before its record is saved, and after its namespace has gone, there is nothing to undo.
        assert not task.error or "has not adopted it" in str(task.error)
        rig.settle()
        assert peers.nodes(rig) == nodes
        if then == "adopt":
            assert_healthy(cluster)
        else:
            assert theirs(rig) == before
    assert writes > 20


def test_until_it_is_over_a_tenant_is_refused(rig, scene):
    cluster = rig.start(*scene)
    task = cluster.adopt()
    while cluster.row["stack_id"] == NAME:
        task.advance(1)
    assert "paused" in refusal(cluster.resize(2))
    done(task)
    assert peers.deployment(rig)["spec"]["replicas"] == cluster.groups[WORKER]["node_count"] == 1


def test_a_request_to_the_other_driver_wins_against_the_claim(rig, scene):
    cluster = rig.start(*scene)
    task = cluster.adopt()
    while not rig.kube.get(kinds.CONFIG_MAP, cluster.names.home, names.RECORD):
        task.advance(1)
    row, _ = cluster.read()
    row.status = "UPDATE_IN_PROGRESS"
    row.save()
    assert "It is UPDATE_IN_PROGRESS" in refusal(task)
    assert cluster.row["stack_id"] == NAME
    assert names.CLUSTER_UUID_LABEL not in labels(cluster.objects(kinds.CLUSTER)[0])


def test_after_a_restore_of_the_database_it_is_adopted_again(rig, scene):
    cluster = rig.start(*scene)
    backup = rig.backups.take()
    done(cluster.adopt())
    done(cluster.upgrade(VERSIONS[1]))
    nodes, rig.referee.damaged = peers.nodes(rig), True
    rig.backups.restore(backup, Store.ROWS)
    assert "Run adopt first" in refusal(cluster.give_back())
    done(cluster.adopt())
    done(cluster.repair())
    assert_healthy(cluster)
    assert peers.nodes(rig) == nodes


def test_a_lost_record_is_repaired(rig, scene):
    cluster = rig.start(*scene, adopted)
    nodes = peers.nodes(rig)
    rig.kube.delete(rig.kube.get(kinds.CONFIG_MAP, cluster.names.home, names.RECORD))
    done(cluster.repair())
    assert_healthy(cluster)
    assert peers.nodes(rig) == nodes
    done(cluster.upgrade(VERSIONS[1]))
    assert list(releases(cluster)) == [f"{cluster.uuid}-autoscaler"]


def test_the_old_template_comes_back_if_it_was_deleted(rig, scene):
    cluster = rig.start(*scene)
    old = cluster.row["cluster_template_id"]
    [template] = rig.database.select("cluster_template", uuid=old)
    done(cluster.adopt())
    rows = rig.database.select("cluster_template")
    rig.database.replace("cluster_template", [each for each in rows if each["uuid"] != old])
    assert not cluster.give_back().finish().error
    [again] = rig.database.select("cluster_template", uuid=old)
    assert {k for k in template if template[k] != again[k]} <= {"id", "created_at", "updated_at"}


def change(kind, patch, title=None):
    def changed(rig):
        found = (each for each in rig.cluster.objects(kind) if title is None or title in name(each))
        rig.kube.patch(next(found), patch)

    return changed


def change_row(group=None, **columns):
    def changed(rig):
        row = rig.cluster.read(group)[bool(group)]
        row.update(columns)
        row.save()

    return changed


def overwrite(kind, edit, title=""):
    """Past the API's checks, and with a status."""

    def changed(rig):
        live = next(each for each in rig.cluster.objects(kind) if title in name(each))
        edit(obj := json.loads(json.dumps(live)))
        rig.api.overwrite(live, obj)

    return changed


def condition(kind, title, status):
    def edit(obj):
        others = [each for each in obj["status"]["conditions"] if each["type"] != title]
        obj["status"]["conditions"] = [*others, {"type": title, "status": status}]

    return overwrite(kind, edit)


def kubeadm(**settings):
    return overwrite(
        kinds.CONTROL_PLANE, lambda obj: obj["spec"]["kubeadmConfigSpec"].update(settings)
    )


def ending_certificates(rig):
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 86400))
    overwrite(kinds.CONTROL_PLANE, lambda obj: obj["spec"]["rollout"].pop("before", None))(rig)
    overwrite(kinds.MACHINE, lambda obj: obj["status"].update(certificatesExpiryDate=soon))(rig)


def drop_row(rig):
    rows = rig.database.select("nodegroup")
    rig.database.replace("nodegroup", [each for each in rows if each["name"] != FIXED])


REFUSALS = {
    "It is UPDATE_FAILED": change_row(status="UPDATE_FAILED"),
    "Node group fixed is CREATE_IN_PROGRESS": change_row(FIXED, status="CREATE_IN_PROGRESS"),
    "is paused": lambda rig: rig.pause(),
    "is being deleted": overwrite(
        kinds.OPENSTACK_CLUSTER,
        lambda obj: obj["metadata"].update(deletionTimestamp="2027-01-01T00:00:00Z"),
    ),
    "topology is not reconciled": condition(kinds.CLUSTER, "TopologyReconciled", "False"),
    "is pending": change(
        kinds.SECRET, {"metadata": {"labels": {"status": "pending-upgrade"}}}, "sh.helm"
    ),
    "is replacing its nodes": condition(kinds.MACHINE, "UpToDate", "False"),
    "not ready": condition(kinds.MACHINE, "Ready", "False"),
    "It runs v1.30.9": overwrite(
        kinds.CONTROL_PLANE, lambda obj: obj["spec"].update(version="v1.30.9")
    ),
    "Ignition": kubeadm(format="ignition"),
    "credential in a file": kubeadm(files=[{"path": "/etc/kubernetes/cloud.conf"}]),
    "certificates end": ending_certificates,
    "has no MachineDeployment": change_row(FIXED, name="renamed"),
    "has no node group": drop_row,
    "outside its bounds": lambda rig: rig.scale(peers.deployment(rig), 9),
    "max_group_size": lambda rig: rig.configure(max_group_size=3),
    "does not hold the CA": change(kinds.SECRET, {"data": {"tls.crt": "YQ=="}}, f"{NAME}-ca"),
    "credential does not work": lambda rig: rig.cloud.credentials.clear(),
    "has no Cluster elsewhere": change_row(stack_id="elsewhere"),
    "KubeadmConfigTemplate": lambda rig: rig.kube.delete(
        rig.cluster.objects(kinds.BOOTSTRAP_TEMPLATE)[0]
    ),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause_and_writes_nothing(rig, scene, cause):
    cluster = rig.start(*scene)
    REFUSALS[cause](rig)
    assert cause in refusal(cluster.adopt())
    assert rig.writes == 0


def test_every_reason_is_given_at_once(rig):
    cluster = rig.start(peers.with_topology)
    rig.pause()
    rig.cloud.credentials.clear()
    said = refusal(cluster.adopt())
    assert all(each in said for each in ("is paused", "does not work", "exempt the driver"))
    assert rig.writes == 0


def test_nodes_that_are_not_ready_can_be_let_through(rig):
    cluster = rig.start(*peers.HELM)
    condition(kinds.MACHINE, "Ready", "False")(rig)
    done(cluster.adopt(unhealthy_too=True))


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (lambda cluster: cluster.upgrade(VERSIONS[1]), "It has been upgraded"),
        (lambda cluster: cluster.label(autoscaler_priority="1"), "labels have changed"),
        (lambda cluster: cluster.create_group("new"), "added or deleted"),
        (lambda cluster: cluster.delete_group(FIXED), "added or deleted"),
        (lambda cluster: cluster.rotate_credential(), "has been rotated"),
    ],
)
def test_what_the_other_driver_would_not_understand_ends_the_way_back(rig, request_, cause):
    cluster = rig.start(*peers.TOPOLOGY, adopted)
    done(request_(cluster))
    writes = rig.writes
    assert cause in refusal(cluster.give_back())
    assert rig.writes == writes


def test_a_run_surveys_the_fleet_and_goes_behind_a_canary(rig, scene, operator):
    cluster = rig.start(*scene)
    operator.clusters = [cluster, rig.bystander]
    run = operator.survey(AdoptJob(()))
    assert {each.name: each.stage for each in run.members} == {
        "shop": Stage.DUE,
        "bystander": Stage.CURRENT,
    }
    [member] = run.at(Stage.DUE)
    fields = [str(field) for each in member.changes for field in each.fields]
    assert "default-worker.max_node_count: unset -> 4" in fields
    assert rig.writes == 0 and cluster.row["stack_id"] == NAME

    run.carry_out()
    assert (member.stage, operator.said[0]) == (Stage.DONE, "shop begins, as the canary")
    assert health(cluster)[0] == "HEALTHY"
    assert not operator.survey(AdoptJob(())).at(Stage.DUE, Stage.UNDER_WAY)
    assert operator.refresh() == {"shop": Stage.CURRENT, "bystander": Stage.CURRENT}


def test_a_steady_poll_is_served_from_the_cache(rig, scene, monkeypatch):
    cluster = rig.start(*scene, adopted)
    rig.poll("health")
    sent = []
    monkeypatch.setattr(rig.api, "serve", lambda *call: sent.append(call))
    assert not rig.poll("health")
    assert (sent, dig(cluster.row, "health_status")) == ([], "HEALTHY")


def test_an_adopted_cluster_sleeps_and_wakes(rig, scene):
    def sizes():
        rows = cluster.groups
        return {each: (rows[each]["node_count"], len(nodes(cluster, each))) for each in rows}

    cluster = rig.start(*scene, adopted)
    before, rig.referee.damaged = sizes(), True  # Its referee lets no worker go.
    done(cluster.hibernate())
    assert sizes() == dict.fromkeys(before, (0, 0)) | {MASTER: before[MASTER]}
    assert_healthy(cluster)
    done(cluster.wake())
    assert sizes() == before
