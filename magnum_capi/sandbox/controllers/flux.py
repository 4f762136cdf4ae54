"""Flux's helm-controller. It renders no chart: a release is its status."""

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import conditions, knobs, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import deleting, dig, name, now
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.spec.names import digest

FINALIZER = "finalizers.fluxcd.io"
NETWORK_CHARTS = {"tigera-operator", "cilium", "flannel"}
CLOUD_CONTROLLER_CHART = "openstack-cloud-controller-manager"
SIMULATED_INDEX = "simulated, no index was fetched"
HELM_SECONDS = 0.3
RETRY_SECONDS = 2


def reconcile(scope: Scope, release: Object) -> None:
    if deleting(release):
        _uninstall(scope, release)
        return
    release = scope.adopt(release, finalizer=FINALIZER)
    if release["spec"].get("suspend"):
        return
    action = "Upgrade" if installed(release) else "Install"
    generation = release["metadata"]["generation"]
    current = dig(release, "status", "observedGeneration") == generation
    if obstacle := _obstacle(scope, release):
        retry = Condition("Reconciling", True, "ProgressingWithRetry", "Fulfilling prerequisites")
        _report(scope, release, [retry, obstacle], observed=False)
    elif error := knobs.read(scope, Knob.RELEASE_ERROR, release, [chart(release)]):
        _fail(scope, release, action, error)
    elif current and conditions.is_true(release, "Ready"):
        return
    elif not current or not conditions.is_true(release, "Stalled"):
        if scope.took(release, f"helm {generation}", HELM_SECONDS):
            _succeed(scope, release, action)
        else:
            message = f"Running '{action.lower()}' action with timeout of 5m0s"
            busy = Condition("Reconciling", True, "Progressing", message)
            _report(scope, release, [busy, busy._replace(type="Ready", holds=None)], observed=False)


def reconcile_source(scope: Scope, source: Object) -> None:
    if source["spec"].get("type") != "oci" and not source["spec"].get("suspend"):
        scope.set_status(source, [Condition("Ready", True, "Succeeded", SIMULATED_INDEX)])


def chart(release: Object) -> str:
    spec = release["spec"]
    return str(dig(spec, "chart", "spec", "chart") or dig(spec, "chartRef", "name"))


def installed(release: Object) -> bool:
    return bool(dig(release, "status", "history"))


def nodes_can_be_ready(scope: Scope, cluster: Object) -> bool:
    charts = {
        chart(release)
        for release in scope.all(kinds.HELM_RELEASE)
        if installed(release) and _kubeconfig(release) == f"{name(cluster)}-kubeconfig"
    }
    complete = CLOUD_CONTROLLER_CHART in charts and bool(charts & NETWORK_CHARTS)
    return complete or knobs.is_set(scope, Knob.NO_ADDONS_NEEDED, cluster)


def _kubeconfig(release: Object) -> str:
    return str(dig(release, "spec", "kubeConfig", "secretRef", "name", default=""))


def _target_is_down(scope: Scope, release: Object) -> bool:
    if not _kubeconfig(release):
        return False
    cluster = scope.get(kinds.CLUSTER, _kubeconfig(release).removesuffix("-kubeconfig"))
    return not (cluster and workload.answers(scope, cluster))


def _obstacle(scope: Scope, release: Object) -> Condition | None:
    def not_ready(reason: str, message: str) -> Condition:
        return Condition("Ready", False, reason, message)

    spec = release["spec"]
    for needed in spec.get("dependsOn", []):
        found = scope.get(kinds.HELM_RELEASE, needed["name"], needed.get("namespace"))
        if not conditions.is_true(found, "Ready"):
            return not_ready("DependencyNotReady", f"dependency '{needed['name']}' is not ready")
    source = dig(spec, "chart", "spec", "sourceRef") or spec["chartRef"]
    if not _source_exists(scope, source):
        message = f'failed to get source: {source["kind"]} "{source["name"]}" not found'
        return not_ready("SourceNotReady", f"HelmChart '{name(release)}' is not ready: {message}")
    for values in spec.get("valuesFrom", []):
        holder = scope.get(Kind("v1", values["kind"]), values["name"])
        key = values.get("valuesKey", "values.yaml")
        if not values.get("optional") and dig(holder, "data", key) is None:
            title = f"{values['kind']} chart values reference '{scope.namespace}/{values['name']}'"
            return not_ready("ValuesError", f"could not resolve {title} with key '{key}'")
    if (secret := _kubeconfig(release)) and not scope.get(kinds.SECRET, secret):
        message = f"could not get KubeConfig secret '{scope.namespace}/{secret}': not found"
        return not_ready("RESTClientError", message)
    if _target_is_down(scope, release):
        message = "Could not determine release state: Kubernetes cluster unreachable"
        return not_ready("StateError", message)
    return None


def _source_exists(scope: Scope, source: Object) -> bool:
    namespace = source.get("namespace", scope.namespace)
    if source["kind"] == kinds.HELM_REPOSITORY.name:
        return bool(scope.get(kinds.HELM_REPOSITORY, source["name"], namespace))
    kind = Kind(kinds.HELM_REPOSITORY.api_version, source["kind"])
    if not (found := scope.client.get(kind, namespace, source["name"])):
        scope.again_in(RETRY_SECONDS)
    return bool(found)


def _outcome(scope: Scope, release: Object, action: str, result: str) -> str:
    target = release["spec"].get("targetNamespace", scope.namespace)
    title = release["spec"].get("releaseName", name(release))
    subject = f"{target}/{title} with chart {chart(release)}@{_version(release)}"
    return f"Helm {action.lower()} {result} for release {subject}"


def _version(release: Object) -> str:
    return str(dig(release, "spec", "chart", "spec", "version", default="*"))


def _succeed(scope: Scope, release: Object, action: str) -> None:
    ready = Condition(
        "Ready", True, f"{action}Succeeded", _outcome(scope, release, action, "succeeded")
    )
    history = dig(release, "status", "history", default=[{"version": 0, "firstDeployed": now()}])
    snapshot = {
        "name": release["spec"].get("releaseName", name(release)),
        "namespace": release["spec"].get("targetNamespace", scope.namespace),
        "chartName": chart(release),
        "chartVersion": _version(release),
        "configDigest": f"sha256:{digest(release['spec'].get('values'), 64)}",
        "digest": f"sha256:{digest(release['spec'], 64)}",
        "firstDeployed": history[0]["firstDeployed"],
        "lastDeployed": now(),
        "status": "deployed",
        "version": history[0]["version"] + 1,
    }
    scope.set_status(release, [ready, ready._replace(type="Released")], history=[snapshot])


def _fail(scope: Scope, release: Object, action: str, error: str) -> None:
    message = f"{_outcome(scope, release, action, 'failed')}: {error}"
    ready = Condition("Ready", False, f"{action}Failed", message)
    policy = release["spec"].get(action.lower(), {})
    retries = dig(policy, "remediation", "retries", default=0)
    if dig(policy, "strategy", "name") == "RetryOnFailure" or retries < 0:
        future = Condition("Reconciling", True, "ProgressingWithRetry", message)
    else:
        attempts = f"Failed to {action.lower()} after {retries + 1} attempt(s)"
        future = Condition("Stalled", True, "RetriesExceeded", attempts)
    _report(scope, release, [future, ready, ready._replace(type="Released")], observed=True)


def _report(scope: Scope, release: Object, found: list[Condition], observed: bool) -> None:
    before = dig(release, "status", "observedGeneration", default=-1)
    scope.set_status(
        release,
        found,
        observedGeneration=release["metadata"]["generation"] if observed else before,
        history=dig(release, "status", "history"),
    )


def _uninstall(scope: Scope, release: Object) -> None:
    if FINALIZER not in release["metadata"].get("finalizers", []):
        return
    attempted = installed(release) and not release["spec"].get("suspend")
    if (
        attempted
        and scope.get(kinds.SECRET, _kubeconfig(release))
        and _target_is_down(scope, release)
    ):
        message = "Helm uninstall failed: Kubernetes cluster unreachable"
        _report(scope, release, [Condition("Ready", False, "UninstallFailed", message)], False)
    elif not knobs.holds(scope, release, "uninstall") and scope.took(release, "helm", HELM_SECONDS):
        scope.release(release, FINALIZER)
