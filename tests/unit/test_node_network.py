"""What a node does with packets, in the real kernel. A documentation address stands in for the
metadata service's."""

import configparser
import dataclasses
import json
import sys

import pytest

from magnum_capi.manifests import metadata_block
from magnum_capi.manifests.render import Renderer
from tests.support import namespaces
from tests.support.addons import NETWORK, cluster, values
from tests.support.planning import node_files, plan

UNIT = "/etc/systemd/system/block-metadata.service"
STAND_IN, OTHER = "192.0.2.254", "192.0.2.80"
SERVER = """
import socket, sys
held = [socket.create_server(("", port)) for port in (53, 80)]
print(flush=True)
sys.stdin.read()
"""
CLIENT = """
import socket, sys
socket.setdefaulttimeout(1)
client = socket.socket()
client.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, int(sys.argv[3]))
print(not client.connect_ex((sys.argv[1], int(sys.argv[2]))))
"""


def bootstraps(planned):
    return (
        planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"],
        planned.last("KubeadmConfigTemplate")["spec"]["template"]["spec"],
    )


def unit_of(files):
    unit = configparser.ConfigParser()
    unit.read_string(files[UNIT])
    return unit


@pytest.mark.parametrize("driver", ["calico", "cilium", "flannel"])
def test_every_node_sets_the_rule_at_each_boot_before_any_pod_starts(driver):
    for bootstrap in bootstraps(plan(template={"network_driver": driver})):
        unit = unit_of(node_files(bootstrap))
        assert unit["Service"]["ExecStart"].endswith(" 169.254.169.254")
        assert unit["Unit"]["Before"] == unit["Install"]["RequiredBy"] == "kubelet.service"
        enable = "systemctl enable --now block-metadata.service || exit 1"
        assert enable in bootstrap["preKubeadmCommands"]


@pytest.mark.parametrize("driver", ["calico", "cilium"])
def test_the_label_leaves_the_rule_out(driver):
    planned = plan({"block_metadata_service": "false"}, template={"network_driver": driver})
    for bootstrap in bootstraps(planned):
        assert "block-metadata" not in str(bootstrap)


def test_cilium_sends_pods_through_netfilter():
    assert values(cluster("cilium"))["cilium"]["bpf"]["hostLegacyRouting"] is True


def rules_of_daemon_set():
    planned = plan(template={"network_driver": "cilium"})
    body = json.loads(metadata_block.daemon_set(Renderer(planned.record.cluster), envoy=True))
    return [
        " ".join(each["command"]) for each in body["spec"]["template"]["spec"]["initContainers"]
    ]


@pytest.mark.parametrize("setter", ["unit", "daemon set"])
def test_the_rule_stops_pods_and_nothing_else(tmp_path, setter):
    files = node_files(bootstraps(plan(template={"network_driver": "cilium"}))[0])
    script = tmp_path / "block-metadata"
    script.write_text(files[unit_of(files)["Service"]["ExecStart"].split()[0]])
    rules = [
        f"sh {script} {STAND_IN}; sh {script} {STAND_IN}",
        files[f"{UNIT}.d/envoy.conf"].partition("ExecStart=")[2],
    ]
    for_pods, for_envoy = (
        rule.replace("169.254.169.254", STAND_IN)
        for rule in (rules if setter == "unit" else rules_of_daemon_set())
    )
    with namespaces.hosts("iptables") as hosts:

        def reaches(host, address, port=80, mark=0):
            command = f"{sys.executable} -Sc '{CLIENT}' {address} {port} {mark}"
            return hosts.run(host, command) == "True\n"

        hosts.add("pod", "node", "cloud")
        hosts.link("pod", "10.100.0.2/24", "node", "10.100.0.1/24")
        hosts.link("node", "192.0.2.10/24", "cloud", f"{STAND_IN}/24")
        hosts.run("cloud", f"ip address add {OTHER}/24 dev node")
        hosts.run("pod", "ip route add default via 10.100.0.1")
        # As a CNI and kube-proxy would: forwarding, masquerade and a Service.
        hosts.run(
            "node",
            "echo 1 >/proc/sys/net/ipv4/ip_forward\n"
            "iptables -t nat -A POSTROUTING -s 10.100.0.0/24 -j MASQUERADE\n"
            f"iptables -t nat -A PREROUTING -d 10.254.0.9 -j DNAT --to {STAND_IN}",
        )
        hosts.serve("cloud", sys.executable, "-Sc", SERVER)
        assert reaches("pod", STAND_IN) and reaches("pod", "10.254.0.9")

        hosts.run("node", for_pods)
        # CNIs start later, and put their own rules first.
        hosts.run("node", "iptables -I FORWARD -j ACCEPT; iptables -t raw -I PREROUTING -j ACCEPT")
        assert not reaches("pod", STAND_IN)
        assert not reaches("pod", "10.254.0.9")
        assert reaches("node", STAND_IN)
        assert reaches("pod", STAND_IN, 53) and reaches("pod", OTHER)
        assert hosts.run("node", "iptables -t mangle -S").count("DROP") == 1

        # Cilium's Envoy connects in a pod's place, with the pod's identity in the upper bits.
        envoy = 0x1234_0B00
        assert reaches("node", STAND_IN, mark=envoy)
        hosts.run("node", for_envoy)
        assert not reaches("node", STAND_IN, mark=envoy)
        assert reaches("node", STAND_IN) and reaches("node", OTHER, mark=envoy)


def test_flannel_finds_the_clusters_subnet_though_the_default_route_leads_elsewhere():
    spec = cluster(network=dataclasses.replace(NETWORK, driver="flannel", node_cidr="10.7.4.0/22"))
    *defaults, argument = values(spec)["flannel"]["flannel"]["args"]
    assert defaults == ["--ip-masq", "--kube-subnet-mgr"]
    with namespaces.hosts() as hosts:
        hosts.add("node", "cluster", "extra")
        hosts.link("node", "10.7.4.1/22", "cluster", "10.7.7.254/22")
        hosts.link("node", "192.0.2.10/24", "extra", "192.0.2.1/24")
        hosts.run("node", "ip route add default via 192.0.2.1")
        # Flannel asks the kernel just this.
        route = hosts.run("node", f"ip route get {argument.removeprefix('--iface-can-reach=')}")
    assert "dev cluster src 10.7.4.1" in route.replace(" table local", "")
