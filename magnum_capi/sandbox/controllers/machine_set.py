"""Cluster API's MachineSet controller."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import cluster as clusters
from magnum_capi.sandbox.controllers import conditions, fleet
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.objects import (
    DEPLOYMENT_NAME,
    annotations,
    deleting,
    dig,
    labels,
    name,
    replicas,
    share,
    version,
)
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "cluster.x-k8s.io/machineset"
SET_NAME = "cluster.x-k8s.io/set-name"
NO_NEW_MACHINES = "cluster.x-k8s.io/disable-machine-create"
SKIP_PREFLIGHT = "machineset.cluster.x-k8s.io/skip-preflight-checks"
# Until a new set is noticed, its deployment looks as if it had nothing to roll.
NOTICE_SECONDS = 0.5


def reconcile(scope: Scope, machine_set: Object) -> None:
    cluster = scope.cluster_of(machine_set)
    machines = scope.owned_by(machine_set, kinds.MACHINE)
    if deleting(machine_set) and not machines:
        scope.release(machine_set, FINALIZER)
        return
    if not cluster:
        return
    if not machine_set.get("status") and not scope.took(machine_set, "notice", NOTICE_SECONDS):
        return
    desired = 0 if deleting(machine_set) else replicas(machine_set)
    blocker = _scale(scope, cluster, machine_set, machines, desired)
    machines = scope.owned_by(machine_set, kinds.MACHINE)
    found = [
        *conditions.of_scaling(machines, desired, blocker),
        *conditions.of_machines(machines),
        conditions.NOT_PAUSED,
        Condition("Deleting", True, "Deleting", conditions.deleting_machines(machines))
        if deleting(machine_set)
        else conditions.NOT_DELETING,
    ]
    scope.set_status(
        machine_set, found, selector=selector(machine_set), **conditions.counters(machines)
    )


def selector(owner: Object) -> str:
    wanted = dig(owner, "spec", "selector", "matchLabels", default={})
    return ",".join(f"{key}={value}" for key, value in sorted(wanted.items()))


def _scale(
    scope: Scope, cluster: Object, machine_set: Object, machines: list[Object], desired: int
) -> str:
    """Returns what keeps it from making machines."""
    template = machine_set["spec"]["template"]
    own = {key: text for key, text in labels(machine_set).items() if key == DEPLOYMENT_NAME}
    own[SET_NAME] = name(machine_set)
    metadata = {**template["metadata"], "labels": {**labels(template), **own}}
    template = {**template, "metadata": metadata}
    refusal = _preflight(scope, cluster, machine_set)
    surplus = fleet.in_deletion_order(machines)[: max(0, len(machines) - desired)]
    is_old = annotations(machine_set).get(NO_NEW_MACHINES) == "true"
    repairs = [] if refusal or is_old else _due_for_repair(scope, machine_set, machines)
    for machine in machines:
        if (machine in surplus or machine in repairs) and not deleting(machine):
            scope.delete(machine)
        else:
            fleet.propagate(scope, machine, template)
    blocker = refusal or fleet.missing_template(scope, template)
    if not (blocker or is_old):
        for _ in range(desired - len(machines)):
            fleet.create(scope, name(cluster), machine_set, template)
    return blocker


def _due_for_repair(scope: Scope, machine_set: Object, machines: list[Object]) -> list[Object]:
    """Those already being deleted come first, and so count against the limit."""
    owner = next(scope.ancestors(machine_set), machine_set)
    limit = dig(owner, "spec", "remediation", "maxInFlight", default=len(machines))
    sick = fleet.in_deletion_order(list(filter(fleet.needs_repair, machines)))
    return sick[: share(limit, replicas(owner), round_up=True)]


def _preflight(scope: Scope, cluster: Object, machine_set: Object) -> str:
    plane = clusters.control_plane_of(scope, cluster)
    skipped = annotations(machine_set).get(SKIP_PREFLIGHT, "").replace(" ", "").split(",")
    if not plane or "All" in skipped:
        return ""
    wanted, running = plane["spec"]["version"], dig(plane, "status", "version")
    own = dig(machine_set, "spec", "template", "spec", "version", default=wanted)
    title = f"KubeadmControlPlane {scope.namespace}/{name(plane)}"
    failures = {}
    if not running or version(running) < version(wanted):
        failures["ControlPlaneIsStable"] = (
            f"{title} is {'upgrading' if running else 'provisioning'}"
        )
    if version(own)[:2] != version(wanted)[:2]:
        failures["KubeadmVersionSkew"] = (
            f"MachineSet version ({own[1:]}) and ControlPlane version ({wanted[1:]}) do not "
            "conform to kubeadm version skew policy as kubeadm only supports joining with the "
            "same major+minor version as the control plane"
        )
    return "\n* ".join(
        f'{message} ("{check}" preflight check failed)'
        for check, message in failures.items()
        if check not in skipped
    )
