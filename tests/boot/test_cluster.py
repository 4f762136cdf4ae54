"""One cluster's life on guests. A boot is costly, so the tests share it, and run in this order."""

import json

import psutil
import pytest

from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.guests.subnet import ROUTER
from tests.support.booted import MIRRORED, NO_HEALING, PROXY, Booted, is_ready, say
from tests.support.magnum import User

IMAGE = "sandbox.invalid/node:1"
LABELS = (
    "auto_scaling_enabled=true,min_node_count=1,max_node_count=3,"
    "etcd_volume_size=2,audit_log_enabled=true,max_pods=64"
)


@pytest.fixture(scope="module")
def booted(sandbox):
    user = User(sandbox, accounts.TENANT)
    template = user.create_template(
        docker_volume_size=5, http_proxy=PROXY, https_proxy=PROXY, no_proxy=ROUTER
    )
    return Booted(user, "shop", f"--cluster-template={template}", f"--labels={LABELS},{NO_HEALING}")


@pytest.fixture
def control_plane(booted):
    return booted.guests("default-master")[0]


def in_pod(booted, *command):
    return booted.kubectl("exec", "shell", "--", "busybox", *command, check=False)


def resolves(booted):
    address = booted.get("service", "kubernetes")["spec"]["clusterIP"]
    answer = in_pod(booted, "nslookup", "-type=a", "kubernetes.default.svc.cluster.local")
    return f"Address: {address}" in (answer or "")


def test_create_completes_once_the_nodes_are_ready(booted):
    booted.wait_for("CREATE_COMPLETE")
    nodes = {node["metadata"]["name"]: node for node in booted.get("nodes")["items"]}
    say(booted.kubectl("get", "nodes", "--output=wide"))
    assert len(nodes) == 2
    for guest in booted.guests():
        assert is_ready(nodes[guest.name])
        assert nodes[guest.name]["status"]["capacity"]["pods"] == "64"
    assert booted.cluster.show()["node_addresses"] == [booted.guests("default-worker")[0].address]


def test_a_pod_resolves_a_service(booted):
    booted.kubectl("run", "shell", f"--image={IMAGE}", "--", "sleep", "infinity")
    booted.wait_until("a pod resolves a Service", lambda: resolves(booted))


def test_the_control_plane_has_what_the_driver_gave_it(booted, control_plane):
    def ssh(script):
        return booted.ssh(control_plane, script)

    booted.wait_until("cloud-init is done", lambda: ssh("ls /run/cloud-init/result.json"))
    assert json.loads(ssh("cat /run/cloud-init/result.json"))["v1"]["errors"] == []
    mounts = ssh("findmnt -nro LABEL,TARGET -t ext4").splitlines()
    assert {"etcd /var/lib/etcd", "containerd /var/lib/containerd"} <= set(mounts)
    assert ssh("stat -c %a /var/lib/etcd; ls /var/lib/etcd").split() == ["700", "member"]
    event = json.loads(ssh('grep -m1 \'"name":"shell"\' /var/log/kubernetes/audit/audit.log'))
    assert event["objectRef"]["namespace"] == "default"
    assert booted.get("pdb", "magnum-coredns", "-nkube-system")["spec"]["maxUnavailable"] == 1
    # With little free space, it only reads the member's status.
    assert ssh("systemctl start etcd-defrag; systemctl is-active etcd-defrag.timer") == "active"


def test_pulls_go_to_the_mirror_and_through_the_proxy(booted):
    expected = {
        "mirrored": (f"{MIRRORED}/app", "5000 HEAD /v2/app/manifests/latest"),
        "proxied": ("other.invalid/app", "3128 CONNECT other.invalid:443"),
    }
    with booted.recording() as requests:
        for pod, (image, _) in expected.items():
            booted.kubectl("run", pod, f"--image={image}")
        booted.wait_until(
            "containerd asks for both images",
            lambda: all(line in requests.read_text() for _, line in expected.values()),
        )
    booted.kubectl("delete", "pod", "--wait=false", *expected)


def test_the_metadata_rule_stops_pods_and_not_the_node(booted):
    """The router stands in for the metadata service, whose own address gets no packet."""
    [worker], fetch = booted.guests("default-worker"), ("wget", "-qO-", "-T5", f"http://{ROUTER}")
    rule = "-A FORWARD -d 169.254.169.254/32 -p tcp -m tcp --dport 80 -j DROP"
    assert rule in booted.ssh(worker, "iptables --table mangle --list-rules")
    with booted.recording() as requests:
        booted.wait_until("a pod reaches the stand-in", lambda: in_pod(booted, *fetch) == "")
        booted.ssh(worker, f"block-metadata {ROUTER}")
        before = requests.read_text().count("80 GET")
        assert in_pod(booted, "sh", "-c", f"busybox {' '.join(fetch)} || echo no") == "no\n"
        booted.ssh(worker, f"busybox {' '.join(fetch)}")
        assert requests.read_text().count("80 GET") == before + 1


def test_a_higher_count_adds_a_node_with_its_groups_labels_and_taints(booted):
    booted.coe(
        *("nodegroup", "create", "shop", "batch", "--node-count=0", "--max-nodes=2"),
        *("--min-nodes=0", "--node-labels=team=data", "--node-taints=batch=yes:NoSchedule"),
    )
    booted.cluster.wait_for("CREATE_COMPLETE", "batch")
    booted.coe("cluster", "resize", "shop", "1", "--nodegroup=batch")
    booted.wait_until("the group has a Machine", lambda: booted.guests("batch"))
    booted.wait_for("UPDATE_COMPLETE")
    node = booted.get("node", booted.guests("batch")[0].name)
    assert is_ready(node) and node["metadata"]["labels"]["team"] == "data"
    assert {"key": "batch", "value": "yes", "effect": "NoSchedule"} in node["spec"]["taints"]
    assert booted.cluster.show()["node_count"] == 2


def test_with_its_disks_missing_or_late_a_control_plane_serves_no_empty_cluster(
    booted, control_plane
):
    def ssh(script):
        return booted.ssh(control_plane, script)

    def has_run(*units):
        starts = ssh(f"systemctl show --value -p ExecMainStartTimestampMonotonic {' '.join(units)}")
        return [start != "0" for start in starts.split()]

    def identity():
        return booted.get("pod", "shell")["metadata"]["uid"]

    read_boot = "sync; cat /proc/sys/kernel/random/boot_id"
    before, boot = identity(), ssh(read_boot)
    control_plane.reset("etcd", "containerd")
    booted.wait_until("SSH works again", lambda: ssh(read_boot) != boot)
    say("Leaving the node without its disks for longer than systemd's 90 seconds")
    ssh("sleep 110")
    assert has_run("containerd", "kubelet") == [False, False]

    control_plane.attach("containerd")
    booted.wait_until("containerd runs", lambda: ssh("systemctl is-active containerd"))
    assert ssh("findmnt -nro LABEL /var/lib/containerd") == "containerd"
    assert (has_run("kubelet"), ssh("ls /var/lib/etcd")) == ([False], "")
    assert booted.kubectl("get", "namespaces", check=False) is None

    control_plane.attach("etcd")
    booted.wait_until("the API answers", lambda: booted.kubectl("get", "--raw=/readyz"))
    assert identity() == before
    assert "169.254.169.254" in ssh("iptables --table mangle --list-rules")


def test_delete_leaves_no_guest(booted, sandbox):
    guests = booted.guests()
    processes = [psutil.Process(sandbox.processes.pid(f"guest-{each.name}")) for each in guests]
    assert processes and all(each.name().startswith("qemu") for each in processes)
    booted.coe("cluster", "delete", "shop")
    booted.cluster.wait_until_gone(timeout=600)
    assert not any(each.is_running() for each in processes)
    assert not any(guest.folder.exists() for guest in guests)
