"""Whether the controllers run, by their Leases, and are of releases that work together."""

from collections.abc import Callable, Iterator
from datetime import datetime

from magnum_capi import kinds
from magnum_capi.cli import shipped
from magnum_capi.cli.checks import api
from magnum_capi.cli.checks.finding import Finding, failure, fine, warning
from magnum_capi.conf import Settings
from magnum_capi.engine import controllers, probes
from magnum_capi.engine.runtime import current, management
from magnum_capi.errors import Misconfigured
from magnum_capi.kinds import Object
from magnum_capi.spec import cluster_api
from magnum_capi.spec.cluster_api import Release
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
_CLUSTER_API = (
    cluster_api.is_sound,
    "cannot build or upgrade to every supported Kubernetes version",
    api.CLUSTER_API,
)
# For each Deployment: the test of its release, what is wrong with the others, and what to install.
_RULES: dict[str, tuple[Callable[[Release], bool], str, str]] = {
    controllers.CORE: _CLUSTER_API,
    controllers.BOOTSTRAP: _CLUSTER_API,
    controllers.CONTROL_PLANE: _CLUSTER_API,
    controllers.CAPO: (lambda release: release >= (0, 13), "is too old", api.CAPO),
    # Flux 2.7.5 has helm-controller 1.4.5, and Flux 2.8.8 has 1.5.5.
    controllers.HELM: (
        lambda release: (1, 4, 5) <= release < (1, 5) or release >= (1, 5, 5),
        "fills etcd or leaks memory",
        api.FLUX,
    ),
}
# This Cluster API is to drop the provider contract v1beta1, and this CAPO has the next one.
_DROPS_CONTRACT, _HAS_NEXT_CONTRACT = (1, 16), (0, 15)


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


def releases(settings: Settings) -> Iterator[Finding]:
    try:
        found = {name: controllers.deployed(name) for name in _RULES}
    except Misconfigured:
        yield warning(
            "The driver may not read the controllers' Deployments, so it refuses no Kubernetes "
            "version that they cannot build.",
            f"Run kubectl apply -f {shipped.path()}.",
        )
        return
    for name, deployments in found.items():
        if not deployments:
            yield _unknown(name, "there is no Deployment of that name")
        yield from (_judged(name, each) for each in deployments)
    core, capo = (
        min((each.release for each in found[name] if each.release), default=None)
        for name in (controllers.CORE, controllers.CAPO)
    )
    if core and capo and capo < _HAS_NEXT_CONTRACT:
        yield _contract(core)


def _judged(name: str, found: controllers.Deployed) -> Finding:
    is_sound, fault, source = _RULES[name]
    if not found.release:
        return _unknown(name, f"its image {found.image} has no version for a tag")
    if not is_sound(found.release):
        return failure(f"{name} runs {found.image}, which {fault}.", f"Upgrade to {source}.")
    if found.rolling:
        return warning(
            f"{name} is moving to {found.image}, and earlier pods still run.",
            "Let that rollout finish, and check again.",
        )
    return fine(f"{name} runs {found.image}.")


def _unknown(name: str, why: str) -> Finding:
    return warning(
        f"The release of {name} is not known: {why}.",
        f"Make sure yourself that you have {_RULES[name][2]}.",
    )


def _contract(core: Release) -> Finding:
    text = "Cluster API from 1.16 on cannot work with an OpenStack provider before 0.15."
    if core < _DROPS_CONTRACT:
        return fine(f"{text} Upgrade that provider first.")
    return failure(text, "Upgrade the OpenStack provider.")
