"""Flux's helm-controller. It renders no chart: a release is its status.

Nothing happens to a release without a worker, and an action keeps its worker to the end, whatever
becomes of the release meanwhile. A minute of Flux's timeouts and pauses passes in a second.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import conditions, helm_workers, knobs, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import deleting, dig, name, now, seconds, uid
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.spec.names import digest

FINALIZER = "finalizers.fluxcd.io"
NETWORK_CHARTS = {"tigera-operator", "cilium", "flannel"}
CLOUD_CONTROLLER_CHART = "openstack-cloud-controller-manager"
SIMULATED_INDEX = "simulated, no index was fetched"
HELM_SECONDS = 0.3
RETRY_SECONDS = 2
SPEED = 60
# Flux's defaults, in its own seconds.
DEPENDENCY_PAUSE, FIRST_PAUSE, LONGEST_PAUSE = 30, 0.75, 900
TIMEOUT, RETRY_INTERVAL = "5m0s", "5m"

# Does an action's real work on a release, and returns Helm's error if there is one.
Helm = Callable[[Scope, Object, str], str | None]


@dataclass
class Progress:
    release: Object | None = None
    """As it was when a worker last took it up."""
    action: str = ""
    """What that worker is still doing: Install or Upgrade."""
    deadline: float = 0
    failures: int = 0
    retry_at: float = 0
    trouble: object = None
    """What stood in the way at the last attempt."""


def reconcile(scope: Scope, release: Object, helm: Helm = lambda *_: None) -> None:
    progress = scope.remember((uid(release), Progress), Progress)
    if not progress.action:
        if not _is_due(scope, release, progress):
            helm_workers.leave(scope, release)
            return
        if not helm_workers.take(scope, release):
            return
    try:
        if not progress.action:
            release = _begin(scope, release, progress, helm)
        if progress.action:
            _run(scope, release, progress, helm)
    finally:
        if not progress.action:
            helm_workers.leave(scope, release)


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


def _is_due(scope: Scope, release: Object, progress: Progress) -> bool:
    if deleting(release) and FINALIZER not in release["metadata"].get("finalizers", []):
        return False
    if dig(progress.release, "metadata", "generation") != release["metadata"]["generation"]:
        return True
    trouble = _trouble(scope, release)
    if not deleting(release):
        if release["spec"].get("suspend") or conditions.is_true(release, "Stalled"):
            return False
        if conditions.is_true(release, "Ready"):
            return bool(trouble["obstacle"] or trouble["error"])
    if not scope.real_time:
        # Stepped by hand there is no pause, and a retry that would fail alike is skipped.
        return trouble != progress.trouble
    # Mending the cause wakes nothing.
    if (pause := progress.retry_at - time.time()) > 0:
        scope.again_in(pause)
    return pause <= 0


def _trouble(scope: Scope, release: Object) -> Object:
    return {
        "obstacle": _obstacle(scope, release),
        "error": knobs.read(scope, Knob.RELEASE_ERROR, release, [chart(release)]),
        "held": knobs.read(scope, Knob.HOLD, release, [chart(release)]),
        "kubeconfig": bool(scope.get(kinds.SECRET, _kubeconfig(release))),
    }


def _begin(scope: Scope, release: Object, progress: Progress, helm: Helm) -> Object:
    release = scope.adopt(release, finalizer=FINALIZER)
    trouble = _trouble(scope, release)
    if deleting(release):
        _uninstall(scope, release, progress, helm)
    elif release["spec"].get("suspend"):
        pass
    elif obstacle := trouble["obstacle"]:
        retry = Condition("Reconciling", True, "ProgressingWithRetry", "Fulfilling prerequisites")
        _report(scope, release, [retry, obstacle])
        awaited = obstacle.reason in ("DependencyNotReady", "SourceNotReady")
        _pause(scope, progress, DEPENDENCY_PAUSE if awaited else None)
    elif trouble["error"] or not _is_current(release):
        # Even a failed install leaves Helm a release, so its retry is an upgrade.
        action = "Upgrade" if conditions.raw(release, "Released") else "Install"
        limit = _policy(release, action).get("timeout", release["spec"].get("timeout", TIMEOUT))
        message = f"Running '{action.lower()}' action with timeout of {limit}"
        busy = Condition("Reconciling", True, "Progressing", message)
        release = _report(scope, release, [busy, busy._replace(type="Ready", holds=None)])
        progress.action, progress.deadline = action, time.time() + seconds(limit) / SPEED
    progress.release, progress.trouble = release, trouble
    return release


def _is_current(release: Object) -> bool:
    observed = dig(release, "status", "observedGeneration") == release["metadata"]["generation"]
    return observed and conditions.is_true(release, "Ready")


def _run(scope: Scope, release: Object, progress: Progress, helm: Helm) -> None:
    """Goes on with the spec that the action began with."""
    action, begun = progress.action, progress.release or release
    policy = _policy(begun, action)
    error = knobs.read(scope, Knob.RELEASE_ERROR, release, [chart(release)])
    waits = not error and not policy.get("disableWait")
    if waits and knobs.holds(scope, release, "install", [chart(release)]):
        if (left := progress.deadline - time.time()) > 0:
            helm_workers.keep_until(scope, release, progress.deadline)
            scope.again_in(left)
            return
        error = "context deadline exceeded"
    elif not scope.took(release, "helm", HELM_SECONDS):
        if scope.real_time:
            helm_workers.keep_until(scope, release, time.time() + HELM_SECONDS)
        return
    error = error or helm(scope, begun, action)
    # The status speaks of the generation that was acted on.
    release = {**release, "spec": begun["spec"]}
    generation = begun["metadata"]["generation"]
    if error:
        _fail(scope, release, action, error, generation)
        _pause(scope, progress, seconds(dig(policy, "strategy", "retryInterval") or RETRY_INTERVAL))
    else:
        _succeed(scope, release, action, generation)
        progress.failures, progress.retry_at = 0, 0
    progress.action, progress.trouble = "", _trouble(scope, release)


def _pause(scope: Scope, progress: Progress, fixed: float | None = None) -> None:
    """Without a fixed one, each pause is twice the last."""
    pause = (fixed or min(FIRST_PAUSE * 2 ** min(progress.failures, 20), LONGEST_PAUSE)) / SPEED
    progress.failures += not fixed
    progress.retry_at = time.time() + pause
    scope.again_in(pause)


def _policy(release: Object, action: str) -> Object:
    return dict(release["spec"].get(action.lower(), {}))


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
    subject = f"{target}/{title} with chart {chart(release)}@{version(release)}"
    return f"Helm {action.lower()} {result} for release {subject}"


def version(release: Object) -> str:
    return str(dig(release, "spec", "chart", "spec", "version", default="*"))


def _succeed(scope: Scope, release: Object, action: str, generation: int) -> None:
    ready = Condition(
        "Ready", True, f"{action}Succeeded", _outcome(scope, release, action, "succeeded")
    )
    history = dig(release, "status", "history", default=[{"version": 0, "firstDeployed": now()}])
    snapshot = {
        "name": release["spec"].get("releaseName", name(release)),
        "namespace": release["spec"].get("targetNamespace", scope.namespace),
        "chartName": chart(release),
        "chartVersion": version(release),
        "configDigest": f"sha256:{digest(release['spec'].get('values'), 64)}",
        "digest": f"sha256:{digest(release['spec'], 64)}",
        "firstDeployed": history[0]["firstDeployed"],
        "lastDeployed": now(),
        "status": "deployed",
        "version": history[0]["version"] + 1,
    }
    found = [ready, ready._replace(type="Released")]
    scope.set_status(release, found, observedGeneration=generation, history=[snapshot])


def _fail(scope: Scope, release: Object, action: str, error: str, generation: int) -> None:
    message = f"{_outcome(scope, release, action, 'failed')}: {error}"
    ready = Condition("Ready", False, f"{action}Failed", message)
    policy = _policy(release, action)
    retries = dig(policy, "remediation", "retries", default=0)
    if dig(policy, "strategy", "name") == "RetryOnFailure" or retries < 0:
        future = Condition("Reconciling", True, "ProgressingWithRetry", message)
    else:
        attempts = f"Failed to {action.lower()} after {retries + 1} attempt(s)"
        future = Condition("Stalled", True, "RetriesExceeded", attempts)
    found = [future, ready, ready._replace(type="Released")]
    history = dig(release, "status", "history")
    scope.set_status(release, found, observedGeneration=generation, history=history)


def _report(scope: Scope, release: Object, found: list[Condition]) -> Object:
    """Leaves what tells of the last action."""
    last = [conditions.get(release, "Released")] if conditions.raw(release, "Released") else []
    return scope.set_status(
        release,
        [*found, *last],
        observedGeneration=dig(release, "status", "observedGeneration", default=-1),
        history=dig(release, "status", "history"),
    )


def _uninstall(scope: Scope, release: Object, progress: Progress, helm: Helm) -> None:
    """Without its kubeconfig Secret, a release is let go and its objects stay."""
    lost = _kubeconfig(release) and not scope.get(kinds.SECRET, _kubeconfig(release))
    attempted = installed(release) and not release["spec"].get("suspend") and not lost
    if attempted and _target_is_down(scope, release):
        error: str | None = "Kubernetes cluster unreachable"
    elif knobs.holds(scope, release, "uninstall", [chart(release)]):
        _pause(scope, progress, DEPENDENCY_PAUSE)
        return
    else:
        error = helm(scope, release, "Uninstall") if attempted else None
    if error:
        failed = Condition("Ready", False, "UninstallFailed", f"Helm uninstall failed: {error}")
        _report(scope, release, [failed])
        _pause(scope, progress)
    else:
        scope.release(release, FINALIZER)
