"""Cluster API's Machine controller.

A Machine here has no OpenStackMachine, KubeadmConfig or Node: its own fields stand for them.
"""

from collections.abc import Callable
from typing import NamedTuple

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import (
    conditions,
    fleet,
    flux,
    knobs,
    openstack,
    servers,
    workload,
)
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLONED_FROM,
    CONTROL_PLANE,
    POOL_NAME,
    age,
    annotations,
    deleting,
    dig,
    labels,
    name,
    uid,
)
from magnum_capi.sandbox.controllers.scope import Scope

NO_NETWORK = "container runtime network not ready: cni plugin not initialized"
COMPONENTS = ("APIServerPodHealthy", "ControllerManagerPodHealthy", "SchedulerPodHealthy")
JOIN_SECONDS = 0.4
DRAIN_SECONDS = 0.3
SKIP_DRAIN = "machine.cluster.x-k8s.io/exclude-node-draining"
# By the stage of the knob that holds a drain.
DRAIN_OBSTACLES = {
    "drain": "deletionTimestamp set, but still not removed from the Node",
    "budget": "cannot evict pod as it would violate the pod's disruption budget. The disruption "
    "budget web needs 1 healthy pods and has 1 currently",
}


class RealNode(NamedTuple):
    """What is known of a machine whose server really boots."""

    ready: Condition | None
    """None unless its Node has been read."""
    addresses: list[Object] | None


def reconcile(
    scope: Scope, machine: Object, real: Callable[[Scope, Object, Object], RealNode] | None = None
) -> None:
    cluster = scope.cluster_of(machine)
    if not cluster:
        if deleting(machine):
            scope.release(machine, fleet.FINALIZER)
        return
    initialized = conditions.is_true(cluster, "ControlPlaneInitialized")
    bootstrapped = initialized or CONTROL_PLANE in labels(machine)
    joined, refusal, deletion = fleet.has_node(machine), None, conditions.NOT_DELETING
    seen = real(scope, cluster, machine) if real else None
    if deleting(machine):
        deletion, refusal = _remove(scope, cluster, machine)
        if deletion.reason == "DeletionCompleted":
            scope.release(machine, fleet.FINALIZER)
            return
    elif seen and "providerID" in machine["spec"]:
        joined = joined or seen.ready is not None
    elif "providerID" in machine["spec"]:
        reachable = knobs.read(scope, Knob.WORKLOAD_API, cluster) != "down"
        joined = joined or (reachable and scope.took(machine, "join", JOIN_SECONDS))
    elif bootstrapped:
        refusal = openstack.refuses_credential(scope, cluster, "InfrastructureReady")
        if not refusal and (provider_id := _boot(scope, cluster, machine)):
            booted = {"providerID": provider_id, "bootstrap": {"dataSecretName": name(machine)}}
            machine = scope.patch(machine, spec=booted)

    has_server = "providerID" in machine["spec"]
    # CAPO leaves this reason standing until the server is ACTIVE, whatever keeps it from that.
    reason = "Ready" if has_server else "WaitingForBootstrapData"
    node = _node(scope, cluster, machine, joined)
    if seen and node.holds:
        node = seen.ready or Condition(
            "NodeReady", None, "InspectionFailed", "Cannot read the Node"
        )
    parts = [
        Condition("BootstrapConfigReady", True, "Ready")
        if bootstrapped
        else Condition(
            "BootstrapConfigReady",
            False,
            "NotReady",
            f"* DataSecretAvailable: {fleet.NOT_INITIALIZED}",
        ),
        refusal or Condition("InfrastructureReady", has_server, reason),
        _health(node),
        *(
            _component(type, machine, node)
            for type in COMPONENTS
            if CONTROL_PLANE in labels(machine)
        ),
    ]
    if conditions.raw(machine, "HealthCheckSucceeded"):
        parts.append(conditions.get(machine, "HealthCheckSucceeded"))
    _report(scope, machine, parts, node, deletion, joined, seen)


def _boot(scope: Scope, cluster: Object, machine: Object) -> str | None:
    """The provider ID, once the machine has a server."""
    if POOL_NAME in labels(machine):  # Its provider is a stand-in, and not CAPO.
        stuck = knobs.holds(scope, machine, "boot") or knobs.is_set(
            scope, Knob.SERVER_ERROR, machine
        )
        booted = not stuck and scope.took(machine, "boot", servers.BOOT_SECONDS)
        return f"openstack:///{uid(machine)}" if booted else None
    template = scope.get(kinds.MACHINE_TEMPLATE, annotations(machine).get(CLONED_FROM, ""))
    # The real Machine has its own copy of the spec, which outlives the template.
    made = scope.get(kinds.OPENSTACK_SERVER, name(machine))
    spec = dig(made, "spec") or dig(template, "spec", "template", "spec")
    return servers.boot(scope, cluster, machine, machine, spec) if spec else None


def _report(
    scope: Scope,
    machine: Object,
    parts: list[Condition],
    node: Condition,
    deletion: Condition,
    joined: bool,
    seen: RealNode | None,
) -> None:
    stage = f"Machine deletion in progress, stage: {deletion.reason}"
    ready = conditions.summary("Ready", parts, veto=deletion._replace(message=stage))
    repair = conditions.get(machine, "OwnerRemediated")
    found = [
        Condition("Available", bool(ready.holds), "Available" if ready.holds else "NotReady"),
        ready,
        _up_to_date(scope, machine),
        *parts,
        node,
        *([repair] if fleet.needs_repair(machine) else []),
        conditions.plain("Updating", False),
        conditions.NOT_PAUSED,
        deletion,
    ]
    has_server = "providerID" in machine["spec"]
    steps = {"bootstrapDataSecretCreated": parts[0].holds, "infrastructureProvisioned": has_server}
    reached = {
        "Deleting": deletion.holds,
        "Running": joined,
        "Provisioned": has_server,
        "Provisioning": parts[0].holds,
        "Pending": True,
    }
    scope.set_status(
        machine,
        found,
        phase=next(phase for phase, holds in reached.items() if holds),
        initialization={step: True for step, done in steps.items() if done} or None,
        addresses=seen.addresses if seen else openstack.addresses(machine) if has_server else None,
        nodeRef={"name": name(machine)} if joined else None,
    )


def _remove(scope: Scope, cluster: Object, machine: Object) -> tuple[Condition, Condition | None]:
    """The stage of a deletion, and the cloud's refusal of it."""
    stage = conditions.get(machine, "Deleting").reason
    if (
        fleet.has_node(machine)
        and not deleting(cluster)
        and stage in ("NotDeleting", "DrainingNode")
        and (draining := _drain(scope, machine))
    ):
        return draining, None
    refusal = openstack.refuses_credential(scope, cluster, "InfrastructureReady")
    if stage != "WaitingForInfrastructureDeletion" or not servers.delete(scope, machine):
        message = "Waiting for OpenStackMachine to be deleted"
        return Condition("Deleting", True, "WaitingForInfrastructureDeletion", message), refusal
    return Condition("Deleting", True, "DeletionCompleted", "Deletion completed"), None


def _drain(scope: Scope, machine: Object) -> Condition | None:
    """None once the drain is over."""
    started = machine["metadata"]["deletionTimestamp"]
    limit = dig(machine, "spec", "deletion", "nodeDrainTimeoutSeconds")
    if SKIP_DRAIN in annotations(machine) or (limit and age(started) >= limit):
        return None
    held = next((stage for stage in DRAIN_OBSTACLES if knobs.holds(scope, machine, stage)), None)
    if held and limit:
        scope.again_in(limit - age(started))
    if not held and scope.took(machine, "drain", DRAIN_SECONDS):
        return None
    obstacle = DRAIN_OBSTACLES[held or "drain"]
    message = f"Drain not completed yet (started at {started}):\n* Pod default/web-0: {obstacle}"
    return Condition("Deleting", True, "DrainingNode", message)


def _node(scope: Scope, cluster: Object, machine: Object, joined: bool) -> Condition:
    def unknown(reason: str, message: str) -> Condition:
        return Condition("NodeReady", None, reason, message)

    provider_id = machine["spec"].get("providerID")
    if not conditions.is_true(cluster, "ControlPlaneInitialized"):
        return unknown("InspectionFailed", fleet.NOT_INITIALIZED)
    if not provider_id:
        return unknown("InspectionFailed", "Waiting for OpenStackMachine to report spec.providerID")
    if not workload.answers(scope, cluster):
        return unknown("ConnectionDown", "Remote connection probe failed")
    if not joined:
        message = f"Waiting for a Node with spec.providerID {provider_id} to exist"
        return unknown("InspectionFailed", message)
    if Knob.DEAD_NODE.key in annotations(machine):
        return unknown("NodeReadyUnknown", "* Node.Ready: Kubelet stopped posting node status.")
    if not flux.nodes_can_be_ready(scope, cluster):
        return Condition("NodeReady", False, "NodeNotReady", f"* Node.Ready: {NO_NETWORK}")
    return Condition("NodeReady", True, "NodeReady")


def _health(node: Condition) -> Condition:
    reason = node.reason.replace("Ready", "Healthy")
    return node._replace(type="NodeHealthy", reason=reason)


def _component(type: str, machine: Object, node: Condition) -> Condition:
    """Static pods use the host's network, so they run on a node that is not Ready."""
    if deleting(machine):
        return Condition(type, False, "Deleting", "Machine is deleting")
    if node.holds is None:
        return Condition(type, None, "InspectionFailed", node.message.removeprefix("* "))
    return Condition(type, True, "Running")


def _up_to_date(scope: Scope, machine: Object) -> Condition:
    found: list[str] = []
    for owner in scope.ancestors(machine):
        if owner["kind"] == kinds.CONTROL_PLANE.name:
            found = fleet.differences(machine, fleet.template_of_control_plane(owner))
        elif owner["kind"] == kinds.MACHINE_DEPLOYMENT.name:
            found = fleet.differences(machine, owner["spec"]["template"])
        elif owner["kind"] == kinds.MACHINE_POOL.name and deleting(machine):
            return conditions.plain("UpToDate", False, "Machine is being deleted")
    return conditions.plain("UpToDate", not found, "\n".join(f"* {line}" for line in found))
