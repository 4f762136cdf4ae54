"""The operator's guide. A test whose commands see every cluster gets the private sandbox.

test_optional_features.py runs the sections on MachinePools and on resource sets.
"""

import base64
import contextlib
import re
import sqlite3
from importlib import metadata

import pytest
import yaml
from cryptography import x509

from magnum_capi import kinds
from magnum_capi.sandbox import binaries, crds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from tests.support import guide
from tests.support.steps import bounds, client_ca, created, turn, wait_for_health_reason
from tests.support.waiting import eventually


@pytest.fixture
def terminal(admin, tmp_path):
    with guide.Terminal(admin, tmp_path) as opened:
        yield opened


@pytest.fixture
def spare(tmp_path):
    """A management cluster on which the driver can be removed and installed, with no harm done."""
    cluster = ManagementCluster(tmp_path / "spare")
    try:
        cluster.start([crds.stand_in(kinds.HELM_REPOSITORY)])
        yield cluster
    finally:
        cluster.stop()


@pytest.mark.private_sandbox
def test_from_the_install_to_the_removal(terminal, tenant, admin, spare):
    def is_installed():
        return bool(spare.client().get(kinds.NAMESPACE, None, SYSTEM_NAMESPACE))

    terminal.variables["KUBECONFIG"] = str(spare.admin_kubeconfig)
    terminal.run("magnum-capi manifests | kubectl delete -f -")
    (terminal.folder / "ubuntu.qcow2").write_bytes(b"QFI\xfb")
    with terminal.reading("operators/install") as page:
        assert "k8s_magnum_capi_v1" in page.through("list-drivers")
        page.through("kubectl apply")
        assert is_installed()
        assert spare.url in page.through("magnum-capi kubeconfig")
        assert "Failure" not in page.through("magnum-capi check")
        page.through("template create")
        terminal.user = tenant
        assert "bounds: 1 to 3, autoscaled" in page.through("magnum-capi status")

    with terminal.reading("operators/performance") as page:
        terminal.run("kubectl create namespace flux-system")
        terminal.run(
            "kubectl -n flux-system create deployment helm-controller --image=x -o json "
            "--dry-run=client -- --log-level=info | sed s/command/args/ | kubectl create -f -"
        )
    patched = spare.client().get(kinds.DEPLOYMENT, "flux-system", "helm-controller")
    assert patched["spec"]["template"]["spec"]["containers"][0]["args"][-1] == "--concurrent=20"

    cluster = tenant.cluster("one")
    terminal.variables["KUBECONFIG"] = str(tenant.sandbox.management.admin_kubeconfig)
    look_at(terminal)
    hand_over(terminal, cluster)

    terminal.variables["KUBECONFIG"] = str(spare.admin_kubeconfig)
    terminal.user = admin
    with terminal.reading("operators/upgrading") as page:
        assert metadata.version("magnum-capi") in page.through("--version")
        assert "Failure" not in page.through("magnum-capi check")
        page.through("template delete")
        assert cluster.uuid not in page.through("magnum-capi status")
        assert cluster.uuid not in page.through("magnum-capi orphans")
    assert not is_installed()


def look_at(terminal):
    with terminal.reading("operators/commands") as page:
        assert "Success  Controllers" in page.through("magnum-capi check")
        assert "node group default-worker" in page.through("magnum-capi status")
        assert '"v1.34.3" -> "v1.35.0"' in page.through("--template")
        assert "autoscaler_profile" in page.through("magnum-capi labels")
        assert "tigera-operator" in page.through("magnum-capi images")
        assert "kind: MachineDeployment" in page.through("magnum-capi render")
    (terminal.folder / "kubeadm").symlink_to(binaries.find("kubeadm"))
    with terminal.reading("operators/nodes") as page:
        assert "kube-apiserver" in page.through("magnum-capi images")
    with terminal.reading("operators/customizing", until="Hand a group to another scaler") as page:
        assert "kind: Cluster" in page.through("magnum-capi render")
    with terminal.reading("operators/switching", start="New clusters from old templates") as page:
        assert page.through("magnum-capi render").strip() in guide.text_of("operators/switching")


def hand_over(terminal, cluster):
    terminal.variables |= {"UUID": cluster.uuid, "GROUP_UUID": cluster.nodegroup()["uuid"]}
    with terminal.reading(
        "operators/customizing",
        start="Hand a group to another scaler",
        until="Mirror the objects in Git",
    ) as page:
        page.through("managed-by=keda")
        eventually(lambda: bounds(cluster) == (None, None), cluster.describe)
    eventually(lambda: bounds(cluster) == ("1", "3"), cluster.describe)


def take_back(page, terminal, cluster, path):
    def trusted():
        terminal.run("openstack coe cluster config one --force")
        config = yaml.safe_load((terminal.folder / "config").read_text())
        [place], [user] = config["clusters"], config["users"]
        pems = (
            place["cluster"]["certificate-authority-data"],
            user["user"]["client-certificate-data"],
        )
        ca, client = (x509.load_pem_x509_certificate(base64.b64decode(each)) for each in pems)
        client.verify_directly_issued_by(client_ca(cluster))
        return place["cluster"]["server"], ca

    def machines():
        return [each["metadata"]["uid"] for each in cluster.objects(kinds.MACHINE)]

    admin, terminal.user = terminal.user, cluster.user
    before = trusted(), machines()
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
        database.execute("DELETE FROM cluster WHERE uuid = ?", [cluster.uuid])
        database.execute("DELETE FROM nodegroup WHERE cluster_id = ?", [cluster.uuid])
        database.execute("DELETE FROM x509keypair WHERE project_id = ?", [cluster.user.project_id])
    assert "magnum-capi adopt UUID" in " ".join(page.through("magnum-capi orphans").split())
    assert "--project" in terminal.run("magnum-capi adopt $UUID --project other", fails=True)
    assert re.search(r"default-master +1 .*Nothing was written", page.through("adopt"), re.S)
    assert not cluster.show()
    assert "No node was changed" in page.through("adopt $UUID --yes")
    cluster.wait_for("UPDATE_COMPLETE")
    eventually(lambda: cluster.show()["health_status"] == "HEALTHY")
    assert (trusted(), machines()) == before
    assert "nothing to do" in terminal.run("magnum-capi adopt $UUID --yes")
    terminal.user = admin


def test_recovery(terminal, tenant, sandbox, management, keystone):
    cluster = created(tenant, name="one", node_count=0)
    terminal.variables["UUID"] = cluster.uuid
    [statement] = re.findall("UPDATE cluster .*", guide.text_of("operators/backup"))
    statement = statement.replace("<the old template>", cluster.show()["cluster_template_id"])
    path = sandbox.directory / "magnum" / "magnum.db"
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
        assert database.execute(statement.replace("<the cluster>", cluster.uuid)).rowcount == 1

    management.delete(management.get(kinds.CONFIG_MAP, cluster.namespace, "magnum-capi-record"))
    with terminal.reading("operators/backup", start="Repair a cluster") as page:
        assert "no record" in page.through("magnum-capi status")
        assert "Repaired" in page.through("repair one --yes")
        take_back(page, terminal, cluster, path)
        page.through('"paused": true')
        eventually(lambda: "paused" in str(cluster.show()["health_status_reason"]))
        page.through('"paused": false')
        wait_for_health_reason(cluster, "api", "Answers")

        turn(cluster, Knob.HOLD, "delete")
        cluster.delete()
        eventually(lambda: "machine left" in (cluster.show()["status_reason"] or ""))
        # As after progress_timeout.
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database, database:
            database.execute(
                "UPDATE cluster SET status = 'DELETE_FAILED' WHERE uuid = ?", [cluster.uuid]
            )
        page.through("forget one --yes")
        cluster.wait_until_gone()
        assert cluster.namespace in page.through("magnum-capi orphans")
        [credential] = keystone.credentials(tenant)
        keystone.delete_credential(tenant, credential["id"])
        assert "Nothing was written" in page.through("orphans --delete $UUID")
        assert cluster.objects(kinds.MACHINE)
        assert f"{cluster.uuid}: Deleted." in page.through("--yes")
    assert not management.get(kinds.NAMESPACE, None, cluster.namespace)
