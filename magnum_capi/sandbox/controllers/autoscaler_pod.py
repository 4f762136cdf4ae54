"""The autoscaler's pod, as its HelmRelease or its Deployment describes it."""

from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import flux, knobs
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import deleting, dig, name, replicas, version
from magnum_capi.sandbox.controllers.scope import Scope

NAME = "cluster-autoscaler"
CHART_IMAGE_TAG = "v1.35.0"


@dataclass(frozen=True)
class Pod:
    source: Object
    account: str
    kubeconfig_secret: str
    minor: int
    flags: dict[str, str]

    @property
    def discovery(self) -> dict[str, str]:
        terms = self.flags.get("node-group-auto-discovery", "").removeprefix("clusterapi:")
        return dict(term.partition("=")[::2] for term in terms.split(",") if term)


def running(scope: Scope) -> list[Pod]:
    releases = [
        release
        for release in scope.all(kinds.HELM_RELEASE)
        if flux.chart(release) == NAME and flux.installed(release)
    ]
    deployments = filter(replicas, filter(is_autoscaler, scope.all(kinds.DEPLOYMENT)))
    pods = [*filter(None, map(_of_release, releases)), *map(_of_deployment, deployments)]
    return [pod for pod in pods if _starts(scope, pod)]


def is_autoscaler(deployment: Object) -> bool:
    """Other drivers put the name of its cluster first."""
    return name(deployment).endswith("-autoscaler")


def reconcile(scope: Scope, deployment: Object) -> None:
    """The management cluster has no nodes, so this stands in for them."""
    if not is_autoscaler(deployment) or deleting(deployment):
        return
    size = replicas(deployment)
    ready = size if _starts(scope, _of_deployment(deployment)) else 0
    reason = "MinimumReplicas" + ("Available" if ready == size else "Unavailable")
    message = f"Deployment {'has' if ready == size else 'does not have'} minimum availability."
    counters = {
        "replicas": size,
        "updatedReplicas": size,
        "readyReplicas": ready,
        "availableReplicas": ready,
        "unavailableReplicas": size - ready,
    }
    # The API server drops a field of each condition, so set_status would always see a difference.
    status = deployment.get("status", {})
    observed = status.get("observedGeneration") == deployment["metadata"]["generation"]
    if observed and all(status.get(key, 0) == count for key, count in counters.items()):
        return
    scope.set_status(
        deployment,
        [Condition("Available", ready == size, reason, message)],
        **{key: count for key, count in counters.items() if count},
    )


def _starts(scope: Scope, pod: Pod) -> bool:
    return bool(
        scope.get(kinds.SERVICE_ACCOUNT, pod.account)
        and scope.secret(pod.kubeconfig_secret, "value")
        and knobs.read(scope, Knob.AUTOSCALER, pod.source) != "crashed"
    )


def _of_release(release: Object) -> Pod | None:
    """Reads the values as the chart does. It renders no Deployment without a way of discovery."""
    values = release["spec"].get("values", {})
    discovery = values.get("autoDiscovery", {})
    terms = [
        f"{key}={discovery[key]}" for key in ("clusterName", "namespace") if discovery.get(key)
    ]
    terms += [
        f"{key}={value}" for each in discovery.get("labels", []) for key, value in each.items()
    ]
    outside = values.get("clusterAPIMode") == "kubeconfig-incluster"
    if not terms or not outside or values.get("cloudProvider") != "clusterapi":
        return None
    flags = {
        "namespace": values.get("clusterAPIConfigMapsNamespace") or "kube-system",
        "node-group-auto-discovery": "clusterapi:" + ",".join(terms),
        **{
            flag.partition("_")[0]: str(value).lower() if isinstance(value, bool) else str(value)
            for flag, value in values.get("extraArgs", {}).items()
        },
    }
    return Pod(
        release,
        account=dig(values, "rbac", "serviceAccount", "name") or "default",
        kubeconfig_secret=values.get("clusterAPIKubeconfigSecret", ""),
        minor=_minor(dig(values, "image", "tag", default=CHART_IMAGE_TAG)),
        flags=flags,
    )


def _of_deployment(deployment: Object) -> Pod:
    spec = deployment["spec"]["template"]["spec"]
    container = spec["containers"][0]
    words = [*container.get("command", []), *container.get("args", [])]
    pairs = (word[2:].partition("=") for word in words if word.startswith("--"))
    secrets = (dig(volume, "secret", "secretName") for volume in spec.get("volumes", []))
    return Pod(
        deployment,
        account=spec.get("serviceAccountName", "default"),
        kubeconfig_secret=next(filter(None, secrets), ""),
        minor=_minor(container["image"].partition("@")[0].rpartition(":")[2]),
        flags={flag: value or "true" for flag, _, value in pairs},
    )


def _minor(tag: str) -> int:
    try:
        return version(tag.partition("@")[0])[1]
    except (ValueError, IndexError):
        return version(CHART_IMAGE_TAG)[1]
