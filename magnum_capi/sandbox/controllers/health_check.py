"""Cluster API's MachineHealthCheck controller. It marks machines; their owners replace them."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import conditions, fleet, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    age,
    annotations,
    deleting,
    dig,
    name,
    selects,
    share,
)
from magnum_capi.sandbox.controllers.scope import Scope

SUCCEEDED = Condition("HealthCheckSucceeded", True, "HealthCheckSucceeded")
REPAIR = Condition("OwnerRemediated", False, "WaitingForRemediation", "Waiting for remediation")
DEFAULT_STARTUP_SECONDS = 600


def reconcile(scope: Scope, check: Object) -> None:
    cluster = scope.cluster_of(check)
    if not cluster or deleting(cluster):
        return
    check = scope.adopt(check, cluster, labels={CLUSTER_NAME: name(cluster)})
    if not workload.answers(scope, cluster):
        return
    machines = [
        machine
        for machine in scope.members(cluster, kinds.MACHINE)
        if selects(check["spec"]["selector"], machine) and "status" in machine
    ]
    verdicts = [_examine(scope, check, cluster, machine) for machine in machines]
    # A machine that is still starting counts against the threshold too.
    doubtful = len(machines) - verdicts.count(SUCCEEDED)
    lowest, highest = _threshold(check, len(machines))
    allowed = lowest <= doubtful <= highest
    for machine, verdict in zip(machines, verdicts, strict=True):
        if verdict and not deleting(machine):
            _mark(scope, machine, [verdict, REPAIR] if allowed and not verdict.holds else [verdict])
    refusal = (
        "Remediation is not allowed, the number of not started or unhealthy machines exceeds "
        f"maxUnhealthy (total: {len(machines)}, unhealthy: {doubtful}, maxUnhealthy: {highest})"
    )
    permission = (
        Condition("RemediationAllowed", True, "RemediationAllowed")
        if allowed
        else Condition("RemediationAllowed", False, "TooManyUnhealthy", refusal)
    )
    scope.set_status(
        check,
        [permission, conditions.NOT_PAUSED],
        expectedMachines=len(machines),
        currentHealthy=len(machines) - doubtful,
        remediationsAllowed=highest - doubtful if allowed else 0,
        targets=sorted(map(name, machines)) or None,
    )


def _examine(scope: Scope, check: Object, cluster: Object, machine: Object) -> Condition | None:
    """None while it is too early to tell."""

    def failed_after(seconds: float, since: str, reason: str, what: str) -> Condition | None:
        if age(since) < seconds and annotations(machine).get(Knob.DEAD_NODE.key, "now") == "now":
            scope.again_in(seconds - age(since))
            return None
        return Condition(SUCCEEDED.type, False, reason, f"Health check failed:\n  * {what}")

    checks = check["spec"].get("checks", {})
    if deleting(machine):
        return None
    if not fleet.has_node(machine):
        limit = checks.get("nodeStartupTimeoutSeconds", DEFAULT_STARTUP_SECONDS)
        initialized = conditions.raw(cluster, "ControlPlaneInitialized") or {}
        since = max(machine["metadata"]["creationTimestamp"], initialized["lastTransitionTime"])
        what = f"Node failed to report startup in {limit}s"
        return failed_after(limit, since, "NodeStartupTimeout", what) if limit else None
    node = conditions.raw(machine, "NodeReady") or {}
    if not node["reason"].startswith("Node"):
        return None
    for rule in checks.get("unhealthyNodeConditions", []):
        if (rule["type"], rule["status"]) == ("Ready", node["status"]):
            limit = rule["timeoutSeconds"]
            what = (
                f"Condition Ready on Node is reporting status {node['status']} "
                f"for more than {limit}s"
            )
            return failed_after(limit, node["lastTransitionTime"], "UnhealthyNode", what)
    return SUCCEEDED


def _threshold(check: Object, total: int) -> tuple[int, int]:
    trigger = dig(check, "spec", "remediation", "triggerIf", default={})
    if span := trigger.get("unhealthyInRange"):
        lowest, highest = span.strip("[]").split("-")
        return int(lowest), int(highest)
    return 0, share(trigger.get("unhealthyLessThanOrEqualTo", "100%"), total)


def _mark(scope: Scope, machine: Object, marks: list[Condition]) -> None:
    if all(conditions.get(machine, mark.type) == mark for mark in marks):
        return
    status = dict(machine["status"])
    found = {
        each["type"]: conditions.get(machine, each["type"]) for each in status.pop("conditions")
    }
    found.update({mark.type: mark for mark in marks})
    scope.set_status(machine, list(found.values()), **status)
