"""Cluster API's MachineDeployment controller, with its rolling update."""

import json
import zlib

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import conditions, fleet, knobs, machine_set
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    DEPLOYMENT_NAME,
    annotations,
    counter,
    deleting,
    dig,
    labels,
    name,
    owner_reference,
    replicas,
    share,
    suffix,
)
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "cluster.x-k8s.io/machinedeployment"
REVISION = "machinedeployment.clusters.x-k8s.io/revision"
TEMPLATE_HASH = "machine-template-hash"
COUNTERS = ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas")


def reconcile(scope: Scope, deployment: Object) -> None:
    cluster = scope.cluster_of(deployment)
    sets = scope.owned_by(deployment, kinds.MACHINE_SET)
    if deleting(deployment) and not sets:
        scope.release(deployment, FINALIZER)
        return
    if not cluster:
        return
    deployment = scope.adopt(deployment, cluster, FINALIZER, labels={CLUSTER_NAME: name(cluster)})
    template = deployment["spec"]["template"]
    if deleting(deployment):
        for each in sets:
            scope.delete(each)
    elif not fleet.missing_template(scope, template):
        fleet.adopt_templates(scope, cluster, template)
        current = _roll(scope, deployment, sets)
        revision = {REVISION: annotations(current)[REVISION]}
        deployment = scope.patch(deployment, metadata={"annotations": revision})
        unnoticed = not current.get("status") and any(name(s) != name(current) for s in sets)
        if unnoticed and "status" in deployment:
            _claim_observed(scope, deployment)
            return
    _report(scope, deployment)


def _roll(scope: Scope, deployment: Object, sets: list[Object]) -> Object:
    """Sizes every set, and returns the one that has the current template."""
    desired, wanted = replicas(deployment), _identity(deployment)
    surge, unavailable = _limits(deployment)
    current = next((s for s in sets if _identity(s) == wanted and not deleting(s)), None)
    old = [each for each in sets if each is not current]
    size = replicas(current) if current else 0
    total = sum(max(replicas(each), counter(each, "replicas")) for each in sets)
    size = min(desired, size + max(0, desired + surge - total)) if old else desired
    if current:
        current = _update(scope, deployment, current, size, is_current=True)
    else:
        current = _create(scope, deployment, sets, size)

    if _is_on_delete(deployment):
        _shrink_to_count(scope, deployment, old, size)
        return current
    floor = desired - unavailable
    ready = min(size, counter(current, "availableReplicas"))
    spare = ready + sum(map(_available, old)) - floor
    budget = ready + sum(map(replicas, old)) - floor
    for each in old:
        broken = max(0, min(budget, replicas(each) - _available(each)))
        sound = max(0, min(spare, budget - broken, _available(each)))
        budget, spare = budget - broken - sound, spare - sound
        if ready == desired and not replicas(each) and not scope.owned_by(each, kinds.MACHINE):
            scope.delete(each)
        else:
            _update(scope, deployment, each, replicas(each) - broken - sound, is_current=False)
    return current


def _is_on_delete(deployment: Object) -> bool:
    return bool(dig(deployment, "spec", "rollout", "strategy", "type") == "OnDelete")


def _shrink_to_count(scope: Scope, deployment: Object, old: list[Object], new: int) -> None:
    """Under OnDelete, an old set gives up only the machines that it has lost, and any surplus."""
    sizes = [min(replicas(each), counter(each, "replicas")) for each in old]
    surplus = max(0, sum(sizes) + new - replicas(deployment))
    for each, size in zip(old, sizes, strict=True):
        _update(scope, deployment, each, size - min(size, surplus), is_current=False)
        surplus -= min(size, surplus)


def _create(scope: Scope, deployment: Object, sets: list[Object], size: int) -> Object:
    unique, template = suffix(), deployment["spec"]["template"]
    own = {
        CLUSTER_NAME: deployment["spec"]["clusterName"],
        DEPLOYMENT_NAME: name(deployment),
        TEMPLATE_HASH: f"{zlib.crc32(_identity(deployment).encode())}-{unique}",
    }
    revision = 1 + max((int(annotations(each)[REVISION]) for each in sets), default=0)
    metadata = {
        "name": f"{name(deployment)}-{unique}",
        "labels": {**labels(template), **own},
        "annotations": {**_inherited(deployment), REVISION: str(revision)},
        "finalizers": [machine_set.FINALIZER],
        "ownerReferences": [owner_reference(deployment)],
    }
    selector = dig(deployment, "spec", "selector", "matchLabels", default={})
    machine_metadata = {**template.get("metadata", {}), "labels": metadata["labels"]}
    spec = {
        "clusterName": own[CLUSTER_NAME],
        "replicas": size,
        "selector": {"matchLabels": {**selector, **own}},
        "template": {**template, "metadata": machine_metadata},
    }
    if naming := deployment["spec"].get("machineNaming"):
        spec["machineNaming"] = naming
    return scope.create(kinds.MACHINE_SET, metadata, spec=spec)


def _update(scope: Scope, deployment: Object, each: Object, size: int, is_current: bool) -> Object:
    template = deployment["spec"]["template"]
    marks = {
        **{key: None for key in annotations(each) if key != REVISION},
        **_inherited(deployment),
        machine_set.NO_NEW_MACHINES: "false" if is_current else "true",
    }
    in_place = {
        "metadata": template.get("metadata", {}),
        "spec": {"deletion": template["spec"].get("deletion")},
    }
    metadata = {"labels": labels(template), "annotations": marks}
    return scope.patch(each, metadata=metadata, spec={"replicas": size, "template": in_place})


def _inherited(deployment: Object) -> dict[str, str]:
    return {
        key: value
        for key, value in annotations(deployment).items()
        if key != REVISION and not key.startswith(knobs.PREFIX)
    }


def _identity(owner: Object) -> str:
    """What a new set is made for."""
    spec = owner["spec"]["template"]["spec"]
    fields = ("version", "failureDomain", "infrastructureRef", "bootstrap")
    return json.dumps([spec.get(field) for field in fields], sort_keys=True)


def _limits(deployment: Object) -> tuple[int, int]:
    if _is_on_delete(deployment):
        return 0, 0
    strategy = dig(deployment, "spec", "rollout", "strategy", "rollingUpdate", default={})
    surge = share(strategy.get("maxSurge", 1), replicas(deployment), round_up=True)
    unavailable = share(strategy.get("maxUnavailable", 0), replicas(deployment))
    return surge, min(replicas(deployment), unavailable if surge or unavailable else 1)


def _available(each: Object) -> int:
    return min(replicas(each), counter(each, "availableReplicas"))


def _claim_observed(scope: Scope, deployment: Object) -> None:
    """As the real one does from its stale cache: the new generation, with the old findings."""
    status = {k: v for k, v in deployment["status"].items() if k != "observedGeneration"}
    found = [conditions.get(deployment, each["type"]) for each in status.pop("conditions")]
    scope.set_status(deployment, found, **status)


def _report(scope: Scope, deployment: Object) -> None:
    sets = scope.owned_by(deployment, kinds.MACHINE_SET)
    machines = [machine for each in sets for machine in scope.owned_by(each, kinds.MACHINE)]
    counted = any(each.get("status") for each in sets)
    totals = {key: sum(counter(each, key) for each in sets) for key in COUNTERS if counted}
    desired = 0 if deleting(deployment) else replicas(deployment)
    blocker = fleet.missing_template(scope, deployment["spec"]["template"])
    found = [
        _availability(deployment, totals.get("availableReplicas")),
        conditions.of_rollout(machines),
        *conditions.of_scaling(machines, desired, blocker),
        *conditions.of_machines(machines),
        conditions.NOT_PAUSED,
        Condition("Deleting", True, "Deleting", conditions.deleting_machines(machines))
        if deleting(deployment)
        else conditions.NOT_DELETING,
    ]
    surplus = totals.get("replicas", 0) - replicas(deployment)
    phase = "ScalingDown" if surplus > 0 else "ScalingUp" if surplus else "Running"
    selector = machine_set.selector(deployment) or None
    scope.set_status(deployment, found, phase=phase, selector=selector, **totals)


def _availability(deployment: Object, available: int | None) -> Condition:
    unavailable = _limits(deployment)[1]
    needed = replicas(deployment) - unavailable
    if deleting(deployment):
        return conditions.plain("Available", False, "Deletion in progress")
    if available is None:
        message = "Waiting for status.availableReplicas set"
        return Condition("Available", None, "WaitingForAvailableReplicasSet", message)
    message = (
        f"{available} available replicas, at least {needed} required "
        f"(spec.strategy.rollout.maxUnavailable is {unavailable}, "
        f"spec.replicas is {replicas(deployment)})"
    )
    return conditions.plain("Available", available >= needed, message * (available < needed))
