"""Secrets, snapshots and a restore on one control plane node. The tests run in this order.

The sandbox's simulated Swift stands in for the object store.
"""

import base64
import json
import subprocess

import pytest

from magnum_capi.sandbox import accounts, loopback
from magnum_capi.sandbox.guests.subnet import ROUTER
from tests.support.booted import NO_HEALING, Booted, is_ready, say
from tests.support.commands import MAGNUM_CAPI
from tests.support.etcd_node import cloud_config
from tests.support.magnum import User
from tests.support.object_store import Container

SECRET, PLAIN = "a-password-of-the-shop", "an-address-of-the-shop"


@pytest.fixture(scope="module")
def booted(sandbox):
    labels = f"--labels=etcd_backup_interval=6h,etcd_volume_size=2,{NO_HEALING}"
    user = User(sandbox, accounts.TENANT)
    return Booted(user, "vault", "--cluster-template=k8s-1.34", labels, "--node-count=0")


def ssh(booted, script):
    return booted.ssh(booted.guests()[0], script)


def deliver_credential(booted):
    """As Flux would, which is simulated."""
    (file := booted.folder / "secret.json").write_text(json.dumps(cloud_config(booted.cluster)))
    booted.kubectl("apply", "--server-side", "--force-conflicts", f"--filename={file}")


def test_etcd_holds_no_secret_in_the_clear(booted):
    booted.wait_for("CREATE_COMPLETE")
    booted.kubectl("create", "namespace", "shop")
    booted.kubectl("create", "secret", "generic", "till", "-nshop", f"--from-literal=a={SECRET}")
    booted.kubectl("create", "configmap", "sign", "-nshop", f"--from-literal=a={PLAIN}")
    wanted = " ".join(f"-e {each}" for each in (SECRET, PLAIN, "k8s:enc:secretbox"))
    found = ssh(booted, f"LC_ALL=C grep -rahoF {wanted} /var/lib/etcd/member")
    assert set(found.split()) == {PLAIN, "k8s:enc:secretbox"}


def test_the_api_server_trusts_the_client_ca_too(booted):
    bundle = "/etc/kubernetes/pki/client-cas.crt"
    assert bundle in ssh(booted, "grep client-ca-file /etc/kubernetes/manifests/kube-apis*")
    assert ssh(booted, f"grep -c BEGIN {bundle}") == "2"
    cleaner = "systemctl start forget-client-cas; systemctl is-active forget-client-cas.timer"
    assert ssh(booted, cleaner) == "active"


def test_the_nodes_own_timer_takes_a_snapshot(booted, sandbox):
    # The catalog has loopback addresses, which in a guest mean the guest.
    ports = f"{{ {sandbox.settings.keystone_port}, {sandbox.settings.cloud_port} }}"
    rule = f"ip daddr {loopback.HOST} tcp dport {ports} dnat to {ROUTER}"
    ssh(booted, f"nft add rule ip stand_in_floating_ip output '{rule}'")
    deliver_credential(booted)
    booted.wait_until("the store has a snapshot", Container(booted.cluster).snapshots)
    booted.wait_until(
        "health shows it",
        lambda: "last snapshot" in booted.cluster.show()["health_status_reason"]["backup"],
    )


def test_a_restore_brings_a_deleted_namespace_back(booted, sandbox):
    before = booted.get("namespace", "shop")["metadata"]["uid"]
    booted.kubectl("delete", "namespace", "shop", "--wait=false")
    booted.wait_until("it is gone", lambda: "shop" not in booted.kubectl("get", "namespaces"))
    booted.kubectl("create", "namespace", "newer")
    old = cloud_config(booted.cluster)
    booted.user.magnum.request("PATCH", f"/credentials/{booted.cluster.uuid}")
    booted.wait_until("the credential is new", lambda: cloud_config(booted.cluster) != old)
    deliver_credential(booted)
    seen = int(booted.get("namespace", "newer")["metadata"]["resourceVersion"])

    say("$ magnum-capi restore vault --yes")
    config = f"--config-file={sandbox.magnum_conf}"
    subprocess.run([MAGNUM_CAPI, "restore", "vault", config, "--yes"], check=True)

    assert booted.get("namespace", "shop")["metadata"]["uid"] == before
    assert "newer" not in booted.kubectl("get", "namespaces")
    assert base64.b64decode(booted.get("secret", "till", "-nshop")["data"]["a"]) == SECRET.encode()
    credential = booted.get("secret", "cloud-config", "-nkube-system")
    assert credential["data"] == cloud_config(booted.cluster)["data"]
    assert int(credential["metadata"]["resourceVersion"]) > seen


def test_the_cluster_then_runs_new_pods(booted):
    image = "--image=sandbox.invalid/node:1"
    booted.kubectl("create", "deployment", "clerk", "-nshop", image, "--", "sleep", "infinity")
    anywhere = {"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}
    booted.kubectl("patch", "deployment", "clerk", "-nshop", f"--patch={json.dumps(anywhere)}")
    booted.wait_until(
        "a pod is ready", lambda: any(map(is_ready, booted.get("pods", "-nshop")["items"]))
    )
    booted.cluster.wait_for_health("HEALTHY", timeout=600)


def test_a_delete_keeps_the_snapshots(booted):
    booted.coe("cluster", "delete", "vault")
    booted.cluster.wait_until_gone(timeout=600)
    assert Container(booted.cluster).snapshots()
