"""Cluster API's MachinePool controller, together with a stand-in for a provider of pools."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import conditions, fleet, knobs, servers
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    POOL_NAME,
    annotations,
    counter,
    deleting,
    dig,
    labels,
    name,
    replicas,
    uid,
)
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "machinepool.cluster.x-k8s.io"
MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"
RETRY_SECONDS = 1


def reconcile(scope: Scope, pool: Object) -> None:
    cluster = scope.cluster_of(pool)
    if deleting(pool):
        _delete(scope, pool)
        return
    if not cluster:
        return
    pool = scope.adopt(pool, cluster, FINALIZER, labels={CLUSTER_NAME: name(cluster)})
    provided = _adopt_parts(scope, pool)
    startable = provided and conditions.is_true(cluster, "ControlPlaneInitialized")
    if startable and knobs.is_set(scope, Knob.POOL_MACHINES, pool):
        machines = _scale_machines(scope, cluster, pool)
        counters = conditions.counters(machines)
        members = [m["spec"]["providerID"] for m in machines if "providerID" in m["spec"]]
    else:
        size = _scale_servers(scope, pool) if startable else counter(pool, "replicas")
        counters = {
            **dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), size),
            "upToDateReplicas": replicas(pool),
        }
        members = [f"stand-in:///{name(pool)}/{index}" for index in range(size)]
    pool = scope.patch(pool, spec={"providerIDList": members or None})
    steps = {"bootstrapDataSecretCreated": True, "infrastructureProvisioned": True}
    scope.set_status(
        pool,
        [conditions.NOT_PAUSED],
        phase=_phase(pool, counters["readyReplicas"]) if startable else "Pending",
        initialization=steps if startable else None,
        nodeRefs=[{"name": member.rpartition("///")[2].replace("/", "-")} for member in members]
        or None,
        **counters,
    )


def _references(pool: Object) -> list[Object]:
    spec = pool["spec"]["template"]["spec"]
    return list(filter(None, [spec["infrastructureRef"], dig(spec, "bootstrap", "configRef")]))


def _adopt_parts(scope: Scope, pool: Object) -> bool:
    adopted: set[tuple[str, str]] = scope.remember((uid(pool), "parts"), set)
    for reference in _references(pool):
        if (key := (reference["kind"], reference["name"])) in adopted:
            continue
        if not (part := scope.resolve(reference)):
            scope.again_in(RETRY_SECONDS)
            return False
        scope.adopt(part, pool, labels={CLUSTER_NAME: pool["spec"]["clusterName"]})
        adopted.add(key)
    return True


def _scale_servers(scope: Scope, pool: Object) -> int:
    size, desired = counter(pool, "replicas"), replicas(pool)
    stuck = knobs.holds(scope, pool, "boot") or knobs.is_set(scope, Knob.SERVER_ERROR, pool)
    if size < desired and (stuck or not scope.took(pool, "boot", servers.BOOT_SECONDS)):
        return size
    return desired


def _scale_machines(scope: Scope, cluster: Object, pool: Object) -> list[Object]:
    template = pool["spec"]["template"]
    own = {**labels(template), CLUSTER_NAME: name(cluster), POOL_NAME: name(pool)}
    machines = scope.owned_by(pool, kinds.MACHINE)
    for surplus in fleet.in_deletion_order(machines)[: max(0, len(machines) - replicas(pool))]:
        scope.delete(surplus)
    for _ in range(replicas(pool) - len(machines)):
        fleet.create(scope, name(cluster), pool, {**template, "metadata": {"labels": own}})
    return scope.owned_by(pool, kinds.MACHINE)


def _phase(pool: Object, ready: int) -> str:
    if ready == replicas(pool):
        return "Running"
    if MANAGED_BY in annotations(pool):
        return "Scaling"
    return "ScalingUp" if ready < replicas(pool) else "ScalingDown"


def _delete(scope: Scope, pool: Object) -> None:
    machines = scope.owned_by(pool, kinds.MACHINE)
    for member in machines:
        scope.delete(member)
    if machines or knobs.holds(scope, pool, "delete"):
        return
    for part in filter(None, map(scope.resolve, _references(pool))):
        scope.delete(part)
    scope.release(pool, FINALIZER)
