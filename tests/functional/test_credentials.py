"""Credentials and certificates, from rotation to the user's kubeconfig."""

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.sandbox import binaries, loopback
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.processes import Processes
from magnum_capi.spec import names
from tests.support.steps import (
    assert_nothing_left,
    created,
    machine_names,
    release,
    secret,
    turn,
    wait_for_health_reason,
)
from tests.support.waiting import eventually


def in_use(cluster):
    clouds = yaml.safe_load(secret(cluster, names.CLOUD_SECRET, "clouds.yaml"))
    return clouds["clouds"][names.CLOUD_NAME]["auth"]["application_credential_id"]


def has_tried(cluster, name, credential_id):
    """Whether Flux has finished with a version of the release that names the credential."""
    found = release(cluster, name)
    observed = found["status"]["observedGeneration"] == found["metadata"]["generation"]
    return observed and credential_id in str(found["spec"]["values"])


def rotate(user, cluster):
    user.magnum.request("PATCH", f"/credentials/{cluster.uuid}")


def test_a_colleague_takes_over_and_the_old_credential_outlives_its_last_use(
    tenant, colleague, keystone, admin
):
    cluster = created(tenant)
    old, nodes = in_use(cluster), machine_names(cluster)
    with pytest.raises(HttpError):
        rotate(admin, cluster)
    turn(cluster, Knob.RELEASE_ERROR.narrowed("openstack-cinder-csi"), "timed out")
    wait_for_health_reason(cluster, "addon/cinder-csi", "timed out")

    rotate(colleague, cluster)
    [new] = keystone.credentials(colleague)
    assert in_use(cluster) == new["id"]
    assert {role["name"] for role in new["roles"]} <= {"member", "load-balancer_member", "reader"}
    eventually(lambda: has_tried(cluster, "cloud-controller", new["id"]), cluster.describe)
    eventually(lambda: has_tried(cluster, "cinder-csi", new["id"]), cluster.describe)
    # Only the failing release now stands between these polls and the revocation.
    cluster.wait_for_polls(2)
    assert [each["id"] for each in keystone.credentials(tenant)] == [old]

    turn(cluster, Knob.RELEASE_ERROR.narrowed("openstack-cinder-csi"), None)
    eventually(lambda: keystone.credentials(tenant) == [], cluster.describe)
    assert (cluster.show()["user_id"], machine_names(cluster)) == (colleague.user_id, nodes)
    colleague.cluster(cluster.uuid).delete()
    cluster.wait_until_gone()
    assert_nothing_left(cluster, keystone, tenant, colleague)


def test_health_names_a_dead_credential_and_a_rotation_mends_it(tenant, colleague, keystone):
    cluster = created(tenant)
    dead = in_use(cluster)
    keystone.delete_credential(tenant, dead)
    # The simulated CAPO notices only when its own token runs out.
    eventually(
        lambda: (
            cluster.resize(cluster.nodegroup()["node_count"] + 1)
            or cluster.wait_for_polls()
            or "credential" in cluster.show()["health_status_reason"]
        )
    )
    assert wait_for_health_reason(cluster, "credential", dead) == "UNHEALTHY"
    rotate(colleague, cluster)
    cluster.wait_for("UPDATE_COMPLETE")
    cluster.wait_for_health("HEALTHY")


def test_a_members_delete_replaces_a_dead_credential_and_an_admins_cannot(
    tenant, colleague, keystone, admin
):
    uuid = created(tenant).uuid
    keystone.delete_user(tenant)
    cluster = colleague.cluster(uuid)
    admin.cluster(uuid).delete()
    reason = cluster.wait_for("DELETE_FAILED")["status_reason"]
    assert f"A member of project {colleague.project_id} must repeat the delete" in reason
    assert "deletionTimestamp" not in cluster.objects(kinds.CLUSTER)[0]["metadata"]

    cluster.delete()
    cluster.wait_until_gone()
    assert_nothing_left(cluster, keystone)


def test_the_users_kubeconfig_opens_a_real_api_server_even_after_ca_rotate(
    tenant, sandbox, tmp_path
):
    cluster = created(tenant, node_count=0)
    with pytest.raises(HttpError, match="cannot rotate a CA"):
        tenant.magnum.request("PATCH", f"/certificates/{cluster.uuid}")
    assert "The old one is kept" in cluster.wait_for("UPDATE_COMPLETE")["status_reason"]
    tenant.openstack("coe", "cluster", "config", cluster.uuid, "--dir", str(tmp_path))
    config = tmp_path / "config"
    [entry] = yaml.safe_load(config.read_text())["clusters"]
    assert entry["cluster"]["server"] == cluster.show()["api_address"]

    ca = pki.Pair(
        *(secret(cluster, f"{cluster.names.cluster}-ca", f"tls.{k}") for k in ("crt", "key"))
    )
    serving = pki.server(ca)
    files = {"ca.crt": ca.certificate, "tls.crt": serving.certificate, "tls.key": serving.key}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    port = loopback.free_port()
    flags = {
        **sandbox.management.etcd_flags,
        "etcd_prefix": f"/{cluster.uuid}",
        "bind_address": loopback.HOST,
        "advertise_address": loopback.HOST,
        "secure_port": port,
        "endpoint_reconciler_type": "none",
        "service_cluster_ip_range": "127.97.0.0/24",
        "authorization_mode": "RBAC",
        "client_ca_file": tmp_path / "ca.crt",
        "tls_cert_file": tmp_path / "tls.crt",
        "tls_private_key_file": tmp_path / "tls.key",
        "service_account_issuer": "test",
        "service_account_key_file": tmp_path / "tls.key",
        "service_account_signing_key_file": tmp_path / "tls.key",
    }
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    # The cluster's own address is taken by its simulated API.
    kubectl = ("kubectl", f"--kubeconfig={config}", f"--server=https://{loopback.HOST}:{port}")
    processes = Processes(tmp_path)
    try:
        processes.start("workload", [binaries.find("kube-apiserver"), *arguments])
        eventually(lambda: sandbox.run(*kubectl, "get", "secrets", "-A").returncode == 0)
        assert "system:masters" in sandbox.run(*kubectl, "auth", "whoami").stdout
    finally:
        processes.stop("workload", grace_period=0)
