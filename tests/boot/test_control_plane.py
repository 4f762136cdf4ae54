"""A cluster with the default labels and more than one control plane node."""

import pytest

from magnum_capi.sandbox import accounts
from tests.support.booted import NO_HEALING, Booted, is_ready
from tests.support.magnum import User


@pytest.mark.skipif("not config.getoption('--slow')", reason="needs --slow")
def test_a_second_control_plane_node_joins(sandbox):
    """Magnum allows only odd counts. The third node would show nothing new, and is not awaited."""
    booted = Booted(
        User(sandbox, accounts.TENANT),
        "plain",
        *("--cluster-template=k8s-1.34", f"--labels={NO_HEALING}"),
        *("--master-count=3", "--master-lb-enabled", "--node-count=0"),
    )

    def ready(component):
        pods = booted.get("pods", "--namespace=kube-system", f"--selector=component={component}")
        return [pod["metadata"]["name"] for pod in pods["items"] if is_ready(pod)]

    booted.wait_until("the second node is being made", lambda: len(booted.guests()) > 1)
    booted.wait_until(
        "two nodes run etcd and an API server",
        lambda: min(len(ready("etcd")), len(ready("kube-apiserver"))) > 1,
    )
    pki = "/etc/kubernetes/pki/etcd"
    members = booted.kubectl(
        *("exec", "--namespace=kube-system", ready("etcd")[0], "--", "etcdctl", "member", "list"),
        *(f"--cacert={pki}/ca.crt", f"--cert={pki}/peer.crt", f"--key={pki}/peer.key"),
        "--endpoints=https://127.0.0.1:2379",
    )
    # The last column says whether a member is a mere learner.
    assert len([line for line in members.splitlines() if line.endswith("false")]) > 1
    booted.coe("cluster", "delete", "plain")
    booted.cluster.wait_until_gone(timeout=600)
