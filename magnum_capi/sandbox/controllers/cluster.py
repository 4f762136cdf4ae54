"""Cluster API's Cluster controller."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import conditions, knobs, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    CONTROL_PLANE,
    annotations,
    counter,
    deleting,
    dig,
    labels,
    name,
    replicas,
)
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "cluster.cluster.x-k8s.io"
COUNTERS = ("replicas", "readyReplicas", "availableReplicas", "upToDateReplicas")
WORKER_KINDS = {
    "MachineDeployments": kinds.MACHINE_DEPLOYMENT,
    "MachineSets": kinds.MACHINE_SET,
    "MachinePools": kinds.MACHINE_POOL,
    "Worker Machines": kinds.MACHINE,
}


def reconcile(scope: Scope, cluster: Object) -> None:
    if Knob.SELF_MANAGED.key in annotations(cluster):
        return
    cluster = scope.adopt(cluster, finalizer=FINALIZER)
    infrastructure, plane = infrastructure_of(scope, cluster), control_plane_of(scope, cluster)
    if deleting(cluster):
        deletion = _delete(scope, cluster, infrastructure, plane)
    else:
        deletion = conditions.NOT_DELETING
        for part in filter(None, (infrastructure, plane)):
            scope.adopt(part, cluster, labels={CLUSTER_NAME: name(cluster)})
        if endpoint := dig(infrastructure, "spec", "controlPlaneEndpoint"):
            cluster = scope.patch(cluster, spec={"controlPlaneEndpoint": endpoint})
    cluster = _report(scope, cluster, infrastructure, plane, deletion)
    if deletion.reason == "DeletionCompleted":
        scope.release(cluster, FINALIZER)


def infrastructure_of(scope: Scope, cluster: Object) -> Object | None:
    return scope.get(kinds.OPENSTACK_CLUSTER, dig(cluster, "spec", "infrastructureRef", "name"))


def control_plane_of(scope: Scope, cluster: Object) -> Object | None:
    return scope.get(kinds.CONTROL_PLANE, dig(cluster, "spec", "controlPlaneRef", "name"))


def provisioned(cluster: Object) -> bool:
    return bool(dig(cluster, "status", "initialization", "infrastructureProvisioned"))


def _delete(
    scope: Scope, cluster: Object, infrastructure: Object | None, plane: Object | None
) -> Condition:
    left = []
    for title, kind in WORKER_KINDS.items():
        found = [obj for obj in scope.members(cluster, kind) if CONTROL_PLANE not in labels(obj)]
        if found:
            left.append(f"* {title}: {', '.join(sorted(map(name, found)))}")
        for obj in found:
            if not any(owner["kind"] != cluster["kind"] for owner in scope.ancestors(obj)):
                scope.delete(obj)
    if left:
        return Condition("Deleting", True, "WaitingForWorkersDeletion", "\n".join(left))
    for part, stage in ((plane, "ControlPlane"), (infrastructure, "Infrastructure")):
        if part:
            scope.delete(part)
            message = f"Waiting for {part['kind']} to be deleted"
            return Condition("Deleting", True, f"WaitingFor{stage}Deletion", message)
    return Condition("Deleting", True, "DeletionCompleted", "Deletion completed")


def _report(
    scope: Scope,
    cluster: Object,
    infrastructure: Object | None,
    plane: Object | None,
    deletion: Condition,
) -> Object:
    deployments = scope.members(cluster, kinds.MACHINE_DEPLOYMENT)
    machines = scope.members(cluster, kinds.MACHINE)
    owners = [*filter(None, [plane]), *deployments]
    has_network = provisioned(cluster) or bool(dig(infrastructure, "status", "ready"))
    initialized = conditions.is_true(cluster, "ControlPlaneInitialized") or conditions.is_true(
        plane, "Initialized"
    )
    parts = [
        _probe(scope, cluster, initialized),
        _mirror(cluster, "InfrastructureReady", infrastructure, "Ready", "OpenStackCluster"),
        _mirror(cluster, "ControlPlaneAvailable", plane, "Available", "KubeadmControlPlane"),
        conditions.aggregate("WorkersAvailable", deployments, "Available")
        if deployments
        else Condition("WorkersAvailable", True, "NoWorkers"),
    ]
    waiting = "" if initialized else "Control plane not yet initialized"
    found = [
        conditions.summary("Available", parts, veto=deletion),
        *parts,
        conditions.plain("ControlPlaneInitialized", initialized, waiting, "Initialized"),
        *conditions.of_machines(
            [m for m in machines if CONTROL_PLANE in labels(m)], "ControlPlane"
        ),
        *conditions.of_machines([m for m in machines if CONTROL_PLANE not in labels(m)], "Worker"),
        *(
            conditions.aggregate(type, owners, type, good=False)
            for type in ("RollingOut", "ScalingUp", "ScalingDown", "Remediating")
        ),
        conditions.NOT_PAUSED,
        deletion,
    ]
    steps = {"infrastructureProvisioned": has_network, "controlPlaneInitialized": initialized}
    return scope.set_status(
        cluster,
        found,
        phase="Deleting" if deletion.holds else "Provisioned" if has_network else "Provisioning",
        initialization={step: True for step, done in steps.items() if done} or None,
        controlPlane=_totals(list(filter(None, [plane]))),
        workers=_totals([*deployments, *scope.members(cluster, kinds.MACHINE_POOL)]),
    )


def _probe(scope: Scope, cluster: Object, initialized: bool) -> Condition:
    if initialized and workload.answers(scope, cluster):
        return Condition("RemoteConnectionProbe", True, "ProbeSucceeded")
    lost = initialized and knobs.read(scope, Knob.WORKLOAD_API, cluster) == "down"
    message = "Remote connection " + ("probe failed" if lost else "not established yet")
    return Condition("RemoteConnectionProbe", False, "ProbeFailed", message)


def _mirror(cluster: Object, type: str, part: Object | None, source: str, kind: str) -> Condition:
    if part is None and deleting(cluster):
        return Condition(type, False, "ObjectDeleted", f"{kind} has been deleted")
    if part is None:
        return Condition(type, False, "ObjectDoesNotExist", f"{kind} does not exist")
    if conditions.raw(part, source):
        found = conditions.get(part, source)
        return found._replace(type=type, reason=found.reason or source)
    field = "provisioned" if source == "Ready" else "controlPlaneInitialized"
    return conditions.plain(type, False, f"{kind} status.initialization.{field} is false", source)


def _totals(owners: list[Object]) -> dict[str, int] | None:
    totals = {key: sum(counter(owner, key) for owner in owners) for key in COUNTERS}
    return {**totals, "desiredReplicas": sum(map(replicas, owners))} if owners else None
