"""The tenant's guide, and with it every ``openstack coe`` subcommand, with the real client."""

import base64
import json
import re
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from magnum_capi import kinds
from magnum_capi.sandbox import binaries
from magnum_capi.spec import annotations, names
from tests.support.guide import Terminal
from tests.support.markers import needs_node_labels
from tests.support.steps import (
    bounds,
    client_ca,
    machine_names,
    marks,
    release,
    replicas,
    wait_for_count,
    wait_for_health_reason,
)
from tests.support.waiting import eventually

SUBCOMMANDS = {
    "openstack " + entry.name.replace("_", " ")
    for entry in metadata.entry_points(group="openstack.container_infra.v1")
    if entry.dist.name == "python-magnumclient"
}
# What the monitoring chart would leave in a cluster whose nodes have yet to start its pod.
GRAFANA = """
kubectl create namespace monitoring-system
kubectl -n monitoring-system wait --for=create serviceaccount/default
kubectl -n monitoring-system create secret generic monitoring-grafana \
    --from-literal=admin-password=pw
kubectl -n monitoring-system run grafana --image=grafana
kubectl -n monitoring-system expose pod grafana --name=monitoring-grafana --port=80
"""


@pytest.fixture
def terminal(tenant, sandbox, management, tmp_path):
    """No workload cluster has a real API server, so kubectl gets a namespace of the sandbox's."""
    name = f"guide-{tenant.project_id}"
    namespace = management.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    )
    with Terminal(tenant, tmp_path) as opened:
        opened.point_kubectl_at(sandbox.management.admin_kubeconfig, name)
        opened.replacements["monitoring-system"] = f"{name}-monitoring"
        yield opened
    management.delete(namespace)


def test_a_clusters_life_runs_every_subcommand(terminal, tenant, admin, keystone):
    with terminal.reading("tenants/first-cluster") as page:
        # First, as a newcomer's: it must not leave the database locked.
        assert "k8s-1.34" in page.through("template list")
        assert "status: CREATE_COMPLETE" in page.through("cluster show")
        cluster = tenant.cluster("shop")
        page.through("export KUBECONFIG")
        assert_logs_in_as_an_admin_for_five_years(Path(terminal.variables["KUBECONFIG"]))
        assert " shop " in page.through("cluster list")
        assert " default-master " in page.through("nodegroup list")

    with terminal.reading("tenants/templates") as page:
        assert "192.0.2.53" in page.through("template show")
    assert " mine " not in terminal.run("openstack coe cluster template list")

    with terminal.reading("tenants/troubleshooting") as page:
        assert "health_status_reason:" in page.through("cluster show")

    with terminal.reading("tenants/optional-addons") as page:
        page.through("label set")
        eventually(lambda: release(cluster, "monitoring"), cluster.describe)
        cluster.wait_for("UPDATE_COMPLETE")
        page.through("export OS_TOKEN")
        assert "$OS_TOKEN" in Path(terminal.variables["KUBECONFIG"]).read_text()
        assert terminal.variables.pop("OS_TOKEN").startswith("gAAAA")
        terminal.run(GRAFANA)
        assert page.through("get secret") == "pw"
        # kubectl finds the Service and its pod. The rest would take a kubelet.
        assert "pod is not running" in page.through("port-forward", fails=True)
        terminal.run("kubectl delete namespace monitoring-system --wait=false")

    run_what_the_guide_leaves_out(terminal, cluster, admin)

    with terminal.reading("tenants/clusters") as page:
        page.through("cluster resize")
        wait_for_count(cluster, 3)
        page.through("nodegroup create")
        wait_for_count(cluster, 1, "batch")
        page.through("nodegroup delete")
        cluster.wait_until_gone("batch")
        assert page.through("label set").endswith("UPDATE_COMPLETE\n")
        assert "autoscaler_profile" in cluster.nodegroup("default-master")["labels"]
        page.through("maintenance_window")
        assert "autoscaler_profile" not in cluster.nodegroup("default-master")["labels"]
        wait_for_health_reason(cluster, "maintenance", "window")
        change = "openstack coe cluster label set shop --wait"
        assert "Add --yes" in terminal.run(f"{change} max_pods=64", fails=True)
        assert "cannot change" in terminal.run(f"{change} kube_tag=v1.35.1", fails=True)
        cluster.wait_for("UPDATE_COMPLETE")
        page.through("cluster upgrade")
        assert cluster.show()["coe_version"].startswith("v1.35.")
        assert "ubuntu-k8s-1.35" in page.through("nodegroup show")
        [old] = keystone.credentials(tenant)
        page.through("ca rotate")
        cluster.wait_for("UPDATE_COMPLETE")
        page.through("credential rotate")
        eventually(lambda: old not in keystone.credentials(tenant), cluster.describe)
        cluster.wait_for("UPDATE_COMPLETE")
        assert page.through("etcd_backup_interval").endswith("UPDATE_COMPLETE\n")
        wait_for_health_reason(cluster, "backup", "No snapshot")
        for verb, count in (("hibernate", 0), ("wake", 3)):
            assert page.through(verb).endswith("UPDATE_COMPLETE\n")
            workers = machine_names(cluster, "default-worker")
            assert (cluster.show()["node_count"], len(workers)) == (count, count)
    assert cluster.show() is None

    ran = {name for name in SUBCOMMANDS for line in terminal.history if line.startswith(name)}
    assert ran == SUBCOMMANDS != set()


def test_capacity(terminal, tenant):
    def deployments():
        return cluster.objects(kinds.MACHINE_DEPLOYMENT)

    with terminal.reading("tenants/capacity") as page:
        page.through("cluster create")
        cluster = tenant.cluster("store")
        before = machine_names(cluster)
        assert [each["spec"]["replicas"] for each in deployments()] == [1, 1]
        terminal.variables["MAGNUM"] = re.search(r"public: (\S+)", page.through("catalog"))[1]
        assert '"autoscaler_priority": "10"' in page.through("curl")
        page.through("fallback_flavors")
        assert len(deployments()) == 6
        page.through("autoscaler_flavors")
        eventually(lambda: len(deployments()) == 12)
        page.through("spare_nodes")
        eventually(lambda: cluster.kube.get(kinds.RESOURCE_SET, cluster.namespace, names.SPARES))
        bad = "openstack coe nodegroup label set store default-worker availability_zones=az9"
        terminal.run(bad)
        assert "cannot be 'az9'" in cluster.nodegroup()["status_reason"]
        assert "is not key=value" in terminal.run(f"{bad} az1", fails=True)
        cluster.wait_for("UPDATE_COMPLETE")
        cluster.resize(7)
        wait_for_health_reason(cluster, "nodegroup/default-worker", "to 7, by a resize")
        assert "by a resize" in " ".join(page.through("cluster show").split())
        shown = terminal.run(f"magnum-capi status {cluster.uuid}")
        assert "history:" in shown and "3 in az1, 2 in nova, 2 in DC2" in shown
        assert before < machine_names(cluster)


@needs_node_labels
def test_autoscaling(terminal, tenant):
    with terminal.reading("tenants/autoscaling") as page:
        assert "| max_node_count | 5 " in page.through("nodegroup show")
        cluster = tenant.cluster("shop")
        assert "/80%" in page.through("get hpa")
        page.through("--min-nodes 6 --max-nodes 6")
        assert bounds(cluster) == (None, None)
        page.through("--max-nodes 9")
        assert (replicas(cluster), bounds(cluster)) == (6, ("1", "9"))
        assert not cluster.show()["status_reason"]
        page.through("create shop cheap")
        assert (bounds(cluster, "gpu"), bounds(cluster, "cheap")) == (("0", "3"), ("0", "20"))
        hints = (annotations.CAPACITY_PREFIX + key for key in ("cpu", "memory", "gpu-count"))
        assert list(map(marks(cluster, "gpu").get, hints)) == ["7908m", "29692Mi", "1"]
        assert "gpu_operator_enabled" in cluster.show()["status_reason"]
        assert "health_status_reason:" in page.through("cluster show")
    assert cluster.show() is None


def assert_logs_in_as_an_admin_for_five_years(kubeconfig):
    kubectl = [binaries.find("kubectl"), f"--kubeconfig={kubeconfig}"]
    asked = subprocess.run([*kubectl, "get", "--raw=/x"], capture_output=True, text=True)
    # The simulated API answers only after it has verified the client's certificate.
    assert "/x not found" in asked.stderr
    [user] = yaml.safe_load(kubeconfig.read_text())["users"]
    certificate = x509.load_pem_x509_certificate(
        base64.b64decode(user["user"]["client-certificate-data"])
    )
    assert "O=system:masters" in certificate.subject.rfc4514_string()
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).days // 365 == 5


def run_what_the_guide_leaves_out(terminal, cluster, admin):
    def coe(line, **options):
        return terminal.run(f"openstack coe {line}", **options)

    tenant = terminal.user
    assert "| clusters | 1 " in coe(f"stats list {tenant.project_id}")
    authority = x509.load_pem_x509_certificate(coe("ca show shop").encode())
    (terminal.folder / "request.pem").write_bytes(signing_request())
    signed = x509.load_pem_x509_certificate(coe("ca sign shop request.pem").encode())
    signed.verify_directly_issued_by(client_ca(cluster))
    assert authority.subject.rfc4514_string() == "CN=kubernetes"
    coe("cluster update shop --node-count 1")
    wait_for_count(cluster, 1)
    cluster.wait_for("UPDATE_COMPLETE")
    coe("nodegroup update shop default-worker --max-nodes 4")
    assert cluster.nodegroup()["max_node_count"] == 4

    terminal.user = admin
    quota = f"--project-id {tenant.project_id} --resource Cluster"
    coe(f"quotas create {quota} --hard-limit 3")
    coe(f"quotas update {quota} --hard-limit 77")
    assert " 77 " in coe(f"quotas show {quota}")
    assert tenant.project_id in coe("quotas list --all-tenants")
    coe(f"quotas delete {quota}")
    assert tenant.project_id not in coe("quotas list --all-tenants")
    services = eventually(lambda: json.loads(coe("service list -f json")))
    assert [each["binary"] for each in services] == ["magnum-conductor"]
    terminal.user = tenant


def signing_request():
    subject = x509.Name.from_rfc4514_string("CN=someone")
    key = ec.generate_private_key(ec.SECP256R1())
    request = x509.CertificateSigningRequestBuilder(subject).sign(key, hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM)
