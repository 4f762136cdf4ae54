"""The leaders' Leases, by which controllers show that they run. Each holder says what it is."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

import requests

from magnum_capi import kinds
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
        lease = {
            "apiVersion": kinds.LEASE.api_version,
            "kind": kinds.LEASE.name,
            "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": spec,
        }
        if client.get(kinds.LEASE, NAMESPACE, name):
            client.patch(lease, {"spec": spec})
        else:
            client.create(lease)


def hold(client: KubeClient, holder: Holder = simulated) -> None:
    """From now until the process ends."""

    def keep_renewing() -> None:
        while True:
            time.sleep(SECONDS / 3)
            try:
                renew(client, holder)
            except (HttpError, requests.RequestException) as error:
                LOG.error("Leases: %s", error)

    renew(client, holder)
    threading.Thread(target=keep_renewing, daemon=True).start()
