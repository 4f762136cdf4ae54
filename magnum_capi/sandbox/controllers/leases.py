"""The leaders' Leases, by which controllers show that they run. Each holder says what it is."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

import requests

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.kube_client import KubeClient
from magnum_capi.sandbox.loopback import HttpError

LOG = logging.getLogger(__name__)

SIMULATED = "a simulator"
NAMESPACE = "kube-system"
CAPO = "openstack-provider"
# By the name that --controllers knows the program under, if it does.
LEASES = {
    "cluster-api-manager": "controller-leader-election-capi",
    "kubeadm-bootstrap-manager": "kubeadm-bootstrap-manager-leader-election-capi",
    "kubeadm-control-plane-manager": "kubeadm-control-plane-manager-leader-election-capi",
    CAPO: "controller-leader-election-capo",
    "helm-controller": "helm-controller-leader-election",
    "source-controller": "source-controller-leader-election",
}
SECONDS = 90
# The Deployments from which the driver reads releases. The simulators follow these.
RELEASES = {
    "capi-controller-manager": "v1.13.5",
    "capi-kubeadm-bootstrap-controller-manager": "v1.13.5",
    "capi-kubeadm-control-plane-controller-manager": "v1.13.5",
    "capo-controller-manager": "v0.14.7",
    "helm-controller": "v1.5.5",
}

# Who holds a program's Lease. None while it does not run.
Holder = Callable[[str], str | None]


def simulated(program: str) -> str:
    return SIMULATED


def renew(client: KubeClient, holder: Holder = simulated) -> None:
    for program, name in LEASES.items():
        if not (identity := holder(program)):
            continue
        spec = {
            "holderIdentity": identity,
            "leaseDurationSeconds": SECONDS,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        _put(client, kinds.LEASE, name, spec)


def deploy(client: KubeClient, name: str, tag: str) -> None:
    """A Deployment with no pod, whose image says that it is none of upstream's."""
    labels = {"stand-in": name}
    pod = {"containers": [{"name": "manager", "image": f"sandbox.invalid/stand-in:{tag}"}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    _put(
        client,
        kinds.DEPLOYMENT,
        name,
        {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    )


def _put(client: KubeClient, kind: Kind, name: str, spec: Object) -> None:
    metadata = {"name": name, "namespace": NAMESPACE}
    obj = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}
    if client.get(kind, NAMESPACE, name):
        client.patch(obj, {"spec": spec})
    else:
        client.create(obj)


def hold(client: KubeClient, holder: Holder = simulated) -> None:
    """From now until the process ends."""

    def keep_renewing() -> None:
        while True:
            time.sleep(SECONDS / 3)
            try:
                renew(client, holder)
            except (HttpError, requests.RequestException) as error:
                LOG.error("Leases: %s", error)

    for name, tag in RELEASES.items():
        deploy(client, name, tag)
    renew(client, holder)
    threading.Thread(target=keep_renewing, daemon=True).start()
