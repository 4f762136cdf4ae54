"""Whether the controllers run. Each renews a leader's Lease for as long as it does."""

from collections.abc import Iterator
from datetime import datetime

from magnum_capi import kinds
from magnum_capi.cli import shipped
from magnum_capi.cli.checks import api
from magnum_capi.cli.checks.finding import Finding, failure, fine
from magnum_capi.conf import Settings
from magnum_capi.engine import probes
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import Misconfigured
from magnum_capi.kinds import Object
from magnum_capi.spec.features import Features

# Each controller's Lease, its name, and what installs it. management.yaml names the same Leases.
CONTROLLERS = {
    "controller-leader-election-capi": ("Cluster API", api.CLUSTER_API),
    "kubeadm-bootstrap-manager-leader-election-capi": ("Kubeadm bootstrap", api.CLUSTER_API),
    "kubeadm-control-plane-manager-leader-election-capi": ("Control plane", api.CLUSTER_API),
    "controller-leader-election-capo": ("OpenStack provider", api.CAPO),
    "helm-controller-leader-election": ("Flux helm-controller", api.FLUX),
    "source-controller-leader-election": ("Flux source-controller", api.FLUX),
}
_CLOCK_SKEW = 60


def check(settings: Settings) -> Iterator[Finding]:
    for name, (title, source) in CONTROLLERS.items():
        path = f"/apis/{kinds.LEASE.api_version}/leases?fieldSelector=metadata.name%3D{name}"
        try:
            leases = (management().request("GET", path) or {}).get("items")
        except Misconfigured as error:
            yield failure(error.operator_text, f"Run kubectl apply -f {shipped.path()}.")
            return
        if not leases:
            yield failure(
                f"{title} has never run: there is no Lease {name}.",
                f"Install {source}, with leader election left on.",
            )
            continue
        lease = max(leases, key=_expiry)
        spec, namespace = lease.get("spec", {}), lease["metadata"]["namespace"]
        if spec.get("holderIdentity") and _expiry(lease) + _CLOCK_SKEW > current().clock.now():
            yield fine(f"{title} runs as {spec['holderIdentity'].partition('_')[0]}.")
        else:
            yield failure(
                f"{title} has stopped: Lease {name} was last renewed {spec.get('renewTime')}.",
                f"Find out why with kubectl get pods -n {namespace}.",
            )


def resource_set_target(settings: Settings) -> Iterator[Finding]:
    """Nothing unless the autoscalers are delivered that way."""
    if not (reference := Features.configured(settings).management_cluster):
        return
    try:
        probes.check_target(reference)
        yield fine(f"Autoscalers are applied to Cluster {reference}.")
    except Misconfigured as error:
        yield failure(
            error.operator_text,
            "Name the management cluster's own Cluster, and set that label with kubectl label.",
        )


def _expiry(lease: Object) -> float:
    spec = lease.get("spec", {})
    renewed = datetime.fromisoformat(spec["renewTime"]).timestamp() if "renewTime" in spec else 0
    return float(renewed + spec.get("leaseDurationSeconds", 0))
