"""status, diff, orphans, repair and forget, on a real cluster of the sandbox.

They read a copy of Magnum's database. An edit to it is drift that no conductor comes to repair.
"""

import contextlib
import json
import socket
import sqlite3
import uuid

import pytest
from prometheus_client.parser import text_string_to_metric_families

from magnum_capi import kinds
from magnum_capi.spec import annotations
from magnum_capi.spec.names import CLUSTER_UUID_LABEL, Location
from tests.support.forked_command import magnum_capi
from tests.support.keystone import KeystoneAdmin
from tests.support.logs import AuditLog
from tests.support.operator_config import config_file, kubeconfig_with, scratch_account
from tests.support.waiting import eventually

RUNNING = "Installed. Running."
HOSTILE = 'a"b\\c\x1b[2J\nforged 1\u202e'
ESCAPED = r'a"b\c\x1b[2J\nforged 1\u202e'


@pytest.fixture(scope="module")
def cluster(module_tenant):
    labels = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "4"}
    made = module_tenant.create_cluster("k8s-1.33", labels=labels)
    made.wait_for("CREATE_COMPLETE")
    eventually(lambda: made.show()["health_status_reason"].get("autoscaler") == RUNNING)
    return made


class Operator:
    def __init__(self, sandbox, cluster, folder, kubeconfig):
        self.folder, self.database = folder, folder / "magnum.db"
        with (
            contextlib.closing(sqlite3.connect(sandbox.directory / "magnum/magnum.db")) as source,
            contextlib.closing(sqlite3.connect(self.database)) as copy,
        ):
            source.backup(copy)
        self.sql("DELETE FROM cluster WHERE uuid != ?", cluster.uuid)
        self.sql("DELETE FROM nodegroup WHERE cluster_id != ?", cluster.uuid)
        own = config_file(
            folder,
            database={"connection": f"sqlite:///{self.database}"},
            magnum_capi={"kubeconfig": kubeconfig},
        )
        self._configs = [sandbox.magnum_conf, own]

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.database)) as database, database:
            return database.execute(statement, values).fetchall()

    def twin(self, table, original, **columns):
        """Adds a copy of a row, and returns its UUID."""
        columns = {"uuid": str(uuid.uuid4()), "stack_id": None, **columns}
        names = [row[1] for row in self.sql(f"PRAGMA table_info({table})") if row[1] != "id"]
        values = ", ".join("?" if name in columns else f'"{name}"' for name in names)
        self.sql(
            f"INSERT INTO {table} {tuple(names)} SELECT {values} FROM {table} WHERE uuid = ?",
            *(columns[name] for name in names if name in columns),
            original,
        )
        return columns["uuid"]

    def run(self, *args, **sections):
        before = self._rows()
        done = magnum_capi(*args, configs=[*self._configs, config_file(self.folder, **sections)])
        assert self._rows() == before or "--yes" in args
        return done

    def _rows(self):
        with contextlib.closing(sqlite3.connect(self.database)) as database:
            return list(database.iterdump())


@pytest.fixture
def operator(shared_sandbox, cluster, tmp_path):
    """Has all the driver's rights. Every test proves that it used none of them to write."""
    audit = AuditLog(shared_sandbox.management)
    with scratch_account(shared_sandbox.management, tmp_path) as (user, kubeconfig):
        yield Operator(shared_sandbox, cluster, tmp_path, kubeconfig)
    assert audit.events(user), "the audit log does not show this account at all"
    assert audit.writes(user) == []


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def fields(changes, kind):
    return {
        field["path"]: (field["old"], field["new"])
        for change in changes
        if change["kind"] == kind
        for field in change["fields"]
    }


def test_a_cluster_is_found_by_any_name_that_it_has(operator, cluster):
    machine = cluster.objects(kinds.MACHINE)[0]["metadata"]["name"]
    for name in (machine, cluster.namespace):
        assert cluster.uuid in operator.run("status", name).out


def test_a_diff_shows_no_default_as_a_change_and_sums_up_what_goes(operator, cluster):
    [[newer]] = operator.sql("SELECT uuid FROM cluster_template WHERE name = 'k8s-1.34'")
    template = operator.twin("cluster_template", newer, labels='{"cinder_csi_enabled": "false"}')
    shown = operator.run("diff", cluster.uuid, "--template", template).out
    assert "Releases would be uninstalled: cinder-csi" in shown
    assert [
        line for line in shown.splitlines() if line.endswith("-> unset") and "spec." in line
    ] == []


def test_a_settled_cluster(operator, cluster):
    tree = operator.run("status", cluster.show()["name"], "--exit-code")
    assert (tree.code, tree.err) == (0, "")
    for text in (
        "status: CREATE_COMPLETE",
        "nodes: 1 ready, 1 desired, 1 in Magnum, at v1.33",
        "bounds: 1 to 4, autoscaled",
        f"autoscaler: ready\n|  `- {RUNNING}",
        "calico ready",
        "drift: none",
    ):
        assert text in tree.out

    diff = operator.run("diff", cluster.uuid, "--exit-code")
    assert (diff.code, diff.out) == (0, "Nothing would change.\nNo node would be replaced.\n")


def test_drift_is_shown_and_left_alone(operator, cluster):
    operator.sql(
        "UPDATE nodegroup SET node_count = 2, updated_at = '2000-01-01 00:00:00.000000', "
        "status = 'UPDATE_IN_PROGRESS' WHERE role = 'worker'"
    )
    newer = {"magnum_capi": {"autoscaler_chart_version": "9.99.0"}}
    deployment = cluster.machine_deployment()["metadata"]["name"]

    status = operator.run("status", cluster.uuid, "--format=json", "--exit-code", **newer)
    assert status.code == 3
    assert sorted(status.json["drift"]) == [
        "update HelmRelease cluster-autoscaler",
        f"update MachineDeployment {deployment}",
    ]

    diff = operator.run("diff", cluster.uuid, "--format=json", "--exit-code", **newer)
    assert (diff.code, diff.json["nodes_replaced"]) == (3, False)
    scaled = fields(diff.json["objects"], "MachineDeployment")
    assert scaled["spec.replicas"] == (1, 2)
    assert fields(diff.json["objects"], "HelmRelease")["spec.chart.spec.version"][1] == "9.99.0"
    shown = operator.run("diff", cluster.uuid).out
    assert ("spec.replicas: 1 -> 2" in shown, annotations.STATE in shown) == (True, False)
    assert f"metadata.annotations[{annotations.STATE}]" in scaled


def test_the_fleet(operator, cluster):
    template = cluster.show()["cluster_template_id"]
    lost = operator.twin("cluster", cluster.uuid, name="lost")
    stuck = operator.twin(
        "cluster", cluster.uuid, name="stuck", status="CREATE_FAILED", status_reason="No quota."
    )
    theirs = operator.twin("cluster_template", template, driver="k8s_capi_helm_v1")
    foreign = operator.twin("cluster", cluster.uuid, name="foreign", cluster_template_id=theirs)

    lines = {line.split()[1]: line for line in operator.run("status").out.splitlines()[1:]}
    assert lines.keys() == {cluster.uuid, lost, stuck}
    assert lines[cluster.uuid].split()[3:] == [
        "CREATE_COMPLETE",
        "HEALTHY",
        "2/2",
        "ready",
        "0",
        "k8s-1.33",
        "nothing",
        "-",
    ]
    assert "has no record of this cluster" in lines[lost]
    assert lines[stuck].endswith("No quota.")

    operator.twin("cluster", cluster.uuid, name="lost")
    for args, complaint in (
        (("status", "lost"), "More than one cluster is named 'lost'. Use one of"),
        (("status", "stuk"), "Did you mean 'stuck'?"),
        (("diff", foreign), "belongs to another driver"),
        (("diff", lost), "has no record of this cluster"),
        (("diff", cluster.uuid, "--template", theirs), "is another driver's"),
    ):
        refused = operator.run(*args)
        assert (refused.code, refused.out) == (2, "")
        assert complaint in refused.err


def test_a_diff_of_all_sums_up(operator, cluster):
    lost = operator.twin("cluster", cluster.uuid, name="lost")
    assert operator.run("diff", "--all", "--exit-code").code == 0
    newer = {"autoscaler_chart_version": "9.99.0"}
    summed = operator.run("diff", "--all", "--exit-code", magnum_capi=newer)
    assert summed.code == 3
    for text in (
        "update HelmRelease cluster-autoscaler: spec.chart.spec.version",
        "1 of 2 clusters would change.\n0 nodes would be replaced",
        "has no record of this cluster",
    ):
        assert text in summed.out
    found = operator.run("diff", "--all", "--format=json", magnum_capi=newer).json
    assert [(each["uuid"], len(each["objects"])) for each in found] == [
        (cluster.uuid, 1),
        (lost, 0),
    ]


def test_bad_input_stops_a_fleets_command_before_any_write(operator, cluster):
    (typo := operator.folder / "addons.yaml").write_text("calico: {versoin: v3.31.9}")
    own = operator.twin(
        "cluster_template", cluster.show()["cluster_template_id"], name="own", public=0
    )
    rollout = ("rollout", "--yes", "--from=k8s-1.33", "--to")
    for args, code, complaint in (
        (("refresh", "--yes"), 2, "Name the clusters to refresh, or give --all"),
        (("refresh", "--all", "--remove=calico"), 2, "calico cannot be removed"),
        (("refresh", "--all", "--reset=calco"), 2, "Did you mean calico?"),
        (("refresh", "--all", "--batch=0"), 2, "'0' is not a number from 1 to 1000"),
        (("refresh", "--all", "--project=demo"), 2, "Give the project's ID"),
        (("status", cluster.uuid, "--behind"), 2, "--behind narrows the whole fleet"),
        ((*rollout, "k8s-1.33"), 2, "the same template"),
        ((*rollout, own, "--canary", cluster.uuid), 2, "private to another project"),
    ):
        done = operator.run(*args)
        assert (done.code, done.out, complaint in done.err) == (code, "", True), done
    refused = operator.run("refresh", "--all", "--yes", magnum_capi={"addons_file": typo})
    assert (refused.code, "calico.versoin is unknown" in refused.err) == (1, True)
    shown = operator.run("status", "--behind", "--exit-code", magnum_capi={"addons_file": typo})
    assert (shown.code, cluster.uuid in shown.out, "versoin" in shown.err) == (0, True, True)


def test_tenants_text_is_escaped(operator, cluster):
    operator.sql("UPDATE cluster SET name = ?, status_reason = ?", HOSTILE, HOSTILE)
    operator.sql("UPDATE nodegroup SET name = ?, node_count = 3 WHERE role = 'worker'", HOSTILE)
    # A poll leaves a count that has only just been saved to the conductor that saved it.
    operator.sql("UPDATE nodegroup SET updated_at = '2000-01-01 00:00:00.000000'")
    operator.sql("UPDATE cluster SET api_address = NULL")
    commands = [("status",), *((name, cluster.uuid) for name in ("status", "diff", "repair"))]
    for args in commands:
        done = operator.run(*args)
        assert ESCAPED in done.out
        assert (done.out + done.err).replace("\n", "").isprintable()
    assert operator.run("status", "--format=json").json[0]["name"] == HOSTILE

    found = samples(operator.run("status", "--format=prometheus").out)
    assert {each.labels["cluster"] for each in found if "cluster" in each.labels} == {ESCAPED}
    of_group = {s.name: s.value for s in found if s.labels.get("nodegroup") == ESCAPED}
    assert of_group["magnum_capi_nodegroup_node_count"] == 3
    assert of_group["magnum_capi_nodegroup_desired_nodes"] == 1
    assert of_group["magnum_capi_nodegroup_max_nodes"] == 4


def test_orphans(operator, cluster, module_tenant, shared_sandbox):
    keystone = KeystoneAdmin(shared_sandbox)
    [credential] = keystone.credentials(module_tenant)
    own = ("--user", module_tenant.user_id)
    found = operator.run("orphans", "--format=json", *own).json
    assert cluster.namespace not in [each["name"] for each in found["namespaces"]]
    assert found["credentials"] == []
    assert operator.run("orphans", "--user", "nobody").code == 2
    refused = operator.run("orphans", *own, "--delete", cluster.uuid, "--yes")
    assert (refused.code, "Magnum knows cluster" in refused.err) == (2, True)

    operator.sql("DELETE FROM cluster")
    listed = operator.run("orphans", "--exit-code")
    assert listed.code == 3
    assert f"{cluster.namespace}  {cluster.uuid}" in listed.out
    assert f"{credential['id']}  {credential['name']}" in listed.out
    assert f"{module_tenant.project_id}  {len(cluster.objects(kinds.MACHINE))} " in listed.out
    planned = operator.run("orphans", *own, "--delete", cluster.namespace.upper()).out
    assert f"Cluster {cluster.show()['name']} ({cluster.uuid})" in planned
    assert f"credential {credential['id']}" in planned
    assert planned.endswith("Add --yes to do this.\n")
    assert keystone.credentials(module_tenant) == [credential]


def test_orphans_leaves_out_another_magnums(operator, cluster, shared_sandbox):
    admin, own = shared_sandbox.management.client(), Location.usual(cluster.uuid)
    owner = admin.get(kinds.NAMESPACE, None, own.namespace)["metadata"]["annotations"][
        annotations.OWNER
    ]
    assert owner.endswith("/v3 RegionOne")
    made = {}
    for name in (owner, owner.replace("RegionOne", "RegionTwo")):
        other = Location.usual(str(uuid.uuid4()))
        metadata = {
            "name": other.namespace,
            "labels": {CLUSTER_UUID_LABEL: other.uuid},
            "annotations": {annotations.OWNER: name},
        }
        made[other.namespace] = admin.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        )
    try:
        found = operator.run("orphans", "--format=json", "--user", cluster.user.user_id).json
        listed = {each["name"] for each in found["namespaces"]}
        assert [name in listed for name in made] == [True, False]
    finally:
        for each in made.values():
            admin.delete(each)


def test_repair_prints_its_plan_and_writes_only_with_yes(operator, cluster):
    worker = "SELECT uuid, node_count, min_node_count, max_node_count, labels FROM nodegroup"
    before = operator.sql(worker)
    operator.sql("DELETE FROM nodegroup WHERE role = 'worker'")
    status = operator.run("status", cluster.uuid, "--exit-code")
    assert (status.code, "disagreements:" in status.out) == (3, True)
    assert "although the stores disagree" in operator.run("diff", cluster.uuid).out

    planned = operator.run("repair", cluster.uuid)
    assert "+ node group default-worker" in planned.out
    assert planned.out.endswith("Nothing was written. Add --yes to do this.\n")
    assert operator.run("repair", cluster.uuid, "--yes", "--format=json").json["written"]
    assert [(*row[:4], json.loads(row[4])) for row in operator.sql(worker)] == [
        (*row[:4], json.loads(row[4])) for row in before
    ]
    assert operator.run("repair", cluster.uuid).out.startswith("There is nothing")


def test_forget_lists_what_may_be_left_and_writes_only_with_yes(operator, cluster):
    refused = operator.run("forget", cluster.uuid, "--yes")
    assert (refused.code, "Nothing stands in the way" in refused.err) == (2, True)
    begun = f"{cluster.names.cluster}:deleting"
    operator.sql(f"UPDATE cluster SET status = 'DELETE_FAILED', stack_id = '{begun}'")
    planned = operator.run("forget", cluster.uuid).out
    for machine in cluster.objects(kinds.MACHINE):
        assert f"Server {machine['spec']['providerID'].rpartition('/')[2]}" in planned
    assert f"Namespace {cluster.namespace}" in planned
    assert planned.endswith("Add --yes to do this.\n")
    assert operator.run("forget", cluster.uuid, "--yes").code == 0
    stored = operator.sql("SELECT status, stack_id FROM cluster")
    assert stored == [("DELETE_IN_PROGRESS", f"{cluster.names.cluster}:forgotten")]


def test_an_outage_leaves_what_is_still_known(operator, cluster, shared_sandbox):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        kubeconfig = kubeconfig_with(shared_sandbox.management, operator.folder, server=server)
        down = {"kubeconfig": kubeconfig, "kube_timeout": 1}
        done = operator.run("status", "--format=prometheus", magnum_capi=down)
    values = {each.name: each.value for each in samples(done.out)}
    assert (done.code, values["magnum_capi_management_up"]) == (1, 0)
    assert values["magnum_capi_cluster_healthy"] == 1
    assert "magnum_capi_cluster_drift" not in values
    assert "did not answer" in done.err

    done = operator.run("orphans", "--format=json", keystone_auth={"password": "wrong"})
    assert (done.code, done.json["credentials"]) == (1, None)
    assert done.json["namespaces"] is not None
    assert "Credentials were not searched" in done.err


def test_an_upgrade_does_what_diff_foretold(operator, cluster, module_tenant, shared_sandbox):
    """The last in this file, since it changes the cluster."""
    refused = operator.run("diff", cluster.uuid, "--template", "k8s-1.36")
    assert refused.code == 2
    assert "skips a minor version" in refused.err
    assert (
        "No node would be replaced."
        in operator.run("diff", cluster.uuid, "--template", "k8s-1.33").out
    )

    template = module_tenant.create_template(labels={"server_group_policies": "soft-affinity"})
    real = {"connection": f"sqlite:///{shared_sandbox.directory}/magnum/magnum.db"}

    def state():
        nova = f"{shared_sandbox.settings.cloud_url}/compute/v2.1/os-server-groups"
        groups = module_tenant.session.get(nova).json()["server_groups"]
        templates = cluster.objects(kinds.MACHINE_TEMPLATE)
        return {g["name"] for g in groups}, {t["metadata"]["name"] for t in templates}

    groups, templates = state()
    args = ("diff", cluster.uuid, "--template", template, "--format=json")
    told = operator.run(*args, database=real).json
    assert state() == (groups, templates)
    assert cluster.show()["status"] == "CREATE_COMPLETE"
    assert told["nodes_replaced"]
    replaced = {each["group"]: each["nodes"] for each in told["replacements"]}
    assert replaced == {"default-master": 1, "default-worker": 1}

    cluster.upgrade(template, max_batch_size=1)
    cluster.wait_for("UPDATE_COMPLETE")
    new_groups, new_templates = state()
    assert {f"make server group {name} in Nova" for name in new_groups - groups} == {*told["cloud"]}
    assert told["cloud"]
    created = [each for each in told["objects"] if each["action"] == "create"]
    assert new_templates - templates == {
        each["name"] for each in created if each["kind"] == kinds.MACHINE_TEMPLATE.name
    }
    [addon] = [each for each in told["later"] if each["name"] == "cloud-controller"]
    release = cluster.kube.get(kinds.HELM_RELEASE, cluster.namespace, "cloud-controller")
    _, version = fields([addon], "HelmRelease")["spec.chart.spec.version"]
    assert release["spec"]["chart"]["spec"]["version"] == version
