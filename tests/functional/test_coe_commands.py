"""Every ``openstack coe`` subcommand, with the real client."""

import json
from importlib import metadata

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.openstack_shell import Shell
from tests.support.steps import bounds, wait_for_count
from tests.support.waiting import eventually

SUBCOMMANDS = {
    entry.name.replace("_", " ")
    for entry in metadata.entry_points(group="openstack.container_infra.v1")
}


@pytest.fixture
def shell(tenant):
    with Shell(tenant) as started:
        yield started


@pytest.fixture
def operator(admin):
    with Shell(admin) as started:
        yield started


def test_every_subcommand_runs(shell, operator, tenant, keystone, tmp_path):
    def coe(line, user=shell):
        code, output = user.run(f"coe {line}")
        # Several subcommands print a failure, and exit with 0.
        assert code == 0 and "failed" not in output, f"openstack coe {line}\n{output}"
        return output

    def shown(line, user=shell):
        return json.loads(coe(f"{line} -f json", user))

    # First, as a newcomer's: it must not leave the database locked.
    assert "k8s-1.34" in [each["name"] for each in shown("cluster template list")]
    coe(
        "cluster template create mine --coe kubernetes --image ubuntu-k8s-1.33 "
        "--external-network public --flavor m1.medium --master-flavor m1.medium "
        "--network-driver calico"
    )
    coe("cluster template update mine --dns-nameserver 192.0.2.53")
    assert shown("cluster template show mine")["dns_nameserver"] == "192.0.2.53"

    quota = f"--project-id {tenant.project_id} --resource Cluster"
    coe(f"quotas create {quota} --hard-limit 3", operator)
    coe(f"quotas update {quota} --hard-limit 77", operator)
    assert " 77 " in coe(f"quotas show {quota}", operator)
    assert tenant.project_id in coe("quotas list --all-tenants", operator)
    coe(f"quotas delete {quota}", operator)
    assert tenant.project_id not in coe("quotas list --all-tenants", operator)
    services = eventually(lambda: shown("service list", operator))
    assert [each["binary"] for each in services] == ["magnum-conductor"]

    labels = "auto_scaling_enabled=true,max_node_count=5"
    coe(f"cluster create shop --cluster-template mine --labels {labels}")
    cluster = tenant.cluster("shop")
    cluster.wait_for("CREATE_COMPLETE")
    assert [each["name"] for each in shown("cluster list")] == ["shop"]
    address = shown("cluster show shop")["api_address"]
    coe(f"cluster config shop --dir {tmp_path}")
    assert address in (tmp_path / "config").read_text()
    assert "| clusters | 1 " in coe(f"stats list {tenant.project_id}")

    authority = x509.load_pem_x509_certificate(coe("ca show shop").encode())
    (tmp_path / "request.pem").write_bytes(signing_request())
    signed = x509.load_pem_x509_certificate(coe(f"ca sign shop {tmp_path}/request.pem").encode())
    signed.verify_directly_issued_by(authority)
    assert "cannot rotate a CA" in shell.run("coe ca rotate shop")[1]

    coe("cluster resize shop 2")
    wait_for_count(cluster, 2)
    cluster.wait_for("UPDATE_COMPLETE")
    coe("cluster update shop --node-count 3")
    wait_for_count(cluster, 3)
    cluster.wait_for("UPDATE_COMPLETE")

    coe("nodegroup create shop batch --node-count 1 --min-nodes 1 --max-nodes 2")
    cluster.wait_for("CREATE_COMPLETE", "batch")
    cluster.wait_for("UPDATE_COMPLETE")
    coe("nodegroup update shop batch --max-nodes 4")
    eventually(lambda: bounds(cluster, "batch") == ("1", "4"), cluster.describe)
    assert shown("nodegroup show shop batch")["max_node_count"] == 4
    cluster.wait_for("UPDATE_COMPLETE", "batch")
    cluster.wait_for("UPDATE_COMPLETE")
    coe("nodegroup delete shop batch")
    cluster.wait_until_gone("batch")
    groups = {each["name"] for each in shown("nodegroup list shop")}
    assert groups == {"default-master", "default-worker"}
    cluster.wait_for("UPDATE_COMPLETE")

    [old] = keystone.credentials(tenant)
    assert "accepted" in coe("credential rotate shop")
    eventually(lambda: old not in keystone.credentials(tenant), cluster.describe)
    cluster.wait_for("UPDATE_COMPLETE")
    coe("cluster upgrade shop k8s-1.34")
    eventually(lambda: cluster.show()["coe_version"].startswith("v1.34."), cluster.describe)
    cluster.wait_for("UPDATE_COMPLETE")

    coe("cluster delete shop")
    cluster.wait_until_gone()
    coe("cluster template delete mine")
    assert "mine" not in coe("cluster template list")

    history = [*shell.history, *operator.history]
    ran = {name for name in SUBCOMMANDS for line in history if line.startswith(name)}
    assert ran == SUBCOMMANDS != set()


def signing_request():
    subject = x509.Name.from_rfc4514_string("CN=someone")
    key = ec.generate_private_key(ec.SECP256R1())
    request = x509.CertificateSigningRequestBuilder(subject).sign(key, hashes.SHA256())
    return request.public_bytes(serialization.Encoding.PEM)
