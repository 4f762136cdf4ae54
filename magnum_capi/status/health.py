"""What the management cluster's objects say of a cluster's health.

Cluster API calls a group unavailable during every scale-up, so the verdict goes by machines: one
that is merely starting or leaving is no fault.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.objects import size
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import (
    Cluster,
    Infrastructure,
    Machine,
    Pool,
    Release,
    Scalable,
    Snapshot,
)
from magnum_capi.spec import bounds
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import CareSpec, GroupSpec
from magnum_capi.spec.record import Record
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import (
    API,
    CERTIFICATES,
    INFRASTRUCTURE,
    Findings,
    Subject,
    group_subject,
)

CAUSES_NAMED = 3
NO_OBJECT = "It has no object on the management cluster. A resize makes it again"
NO_MACHINES = (
    "Its provider makes no Machine objects, so the autoscaler cannot scale it down, and a dead "
    "node is not replaced"
)
# A release that is being installed or upgraded gets this long.
RELEASE_GRACE = 600
DAY = 86400
# Days before an end, from which health names it, and from which it is a fault.
NOTICE_DAYS, FAULT_DAYS = 365, 30
_MOVE = "Move your workloads to a new cluster before then"


@dataclass(frozen=True, slots=True)
class AddonPods:
    """What the cluster itself says. Flux calls a release ready for good once it has been."""

    stopped: Mapping[str, str] = field(default_factory=dict)  # by release: what has no ready pod
    error: str | None = None


def check_api(findings: Findings, snapshot: Snapshot, cluster: Cluster) -> None:
    if cluster.unreachable:
        findings.fault(API, f"The management cluster cannot reach it: {cluster.unreachable}")
    else:
        findings.note(API, "Answers")
    for each in snapshot.all(kinds.OPENSTACK_CLUSTER, Infrastructure):
        if each.error:
            findings.fault(INFRASTRUCTURE, f"{each.kind} {each.name}: {each.error}", each.code)


def check_group(
    findings: Findings,
    snapshot: Snapshot,
    group: GroupSpec,
    row: GroupRow,
    scalable: Scalable | None,
    clock: Clock,
) -> None:
    subject = group_subject(group.name)
    if not scalable or scalable.deleting:
        findings.note(
            subject, "Being made" if row.in_progress else NO_OBJECT, fault=not row.in_progress
        )
        return
    findings.note(subject, f"{scalable.ready or 0} of {scalable.desired} nodes ready")
    if sizing := _sizing(group, scalable, clock.now):
        findings.note(subject, sizing)
    if group.is_control_plane and scalable.unavailable:
        findings.note(
            subject, scalable.unavailable, fault=row.operation != "CREATE" or not row.in_progress
        )
    machines = snapshot.members(scalable)
    by_cause: dict[str, list[Machine]] = {}
    for machine in machines:
        if cause := _fault(machine, group.care, clock):
            by_cause.setdefault(cause, []).append(machine)
    for cause, (first, *others) in list(by_cause.items())[:CAUSES_NAMED]:
        who = f"Node {first.node}" if first.node else f"Machine {first.name}"
        who += f" and {len(others)} more" if others else ""
        findings.fault(subject, f"{who}{cause}", first.code)
    if more := sum(map(len, list(by_cause.values())[CAUSES_NAMED:])):
        findings.note(subject, f"{more} more nodes have faults")
    causes = [(machine.owner, machine.error_kind) for machine in machines]
    causes += [(name, h.kind) for name, h in scalable.state.holds.items() if clock.now < h.until]
    gone = {name for name, cause in causes if cause is CloudError.GONE}
    for node in (part.node for part in group.parts if part.placement.name in gone):
        findings.fault(
            subject,
            f"Its flavor {node.flavor.id} or its image {node.image.id} is gone. Upgrade the "
            "cluster to its own template, which looks both up by name again",
        )
    if isinstance(scalable, Pool):
        _check_pool(findings, snapshot, group, scalable, clock)
    if scalable.blocked:
        findings.note(subject, scalable.blocked)


def check_release(
    findings: Findings,
    subject: Subject,
    release: Release | None,
    clock: Clock,
    changed_at: float = 0,
    *,
    excused: bool = False,
) -> None:
    if not release:
        findings.note(subject, "Being installed")
    elif release.ready:
        findings.note(subject, "Installed")
    else:
        starts = (release.since, changed_at)
        late = release.failed or all(clock.elapsed(RELEASE_GRACE, each) for each in starts)
        findings.note(subject, not_ready(release), fault=late and not excused)


def not_ready(release: Release) -> str:
    return f"{release.kind} {release.name} is not ready: {release.message}"


def _check_pool(
    findings: Findings, snapshot: Snapshot, group: GroupSpec, pool: Pool, clock: Clock
) -> None:
    subject = group_subject(group.name)
    if pool.failed:
        findings.fault(subject, "Its provider reports a failure")
    if snapshot.machines_of(pool.name):
        return
    if pool.ready:
        findings.note(subject, NO_MACHINES)
    short = (pool.ready or 0) < pool.desired
    if short and pool.short_since and clock.passed(pool.short_since + group.care.startup_timeout):
        findings.fault(subject, "It has been short of ready nodes for longer than one may start")


def _sizing(group: GroupSpec, scalable: Scalable, now: float) -> str | None:
    if owner := size.in_force(group, scalable, now).owner:
        return f"Its count is managed by {owner}"
    if scalable.state.asleep is not None:
        return None
    limits = bounds.of(group)
    if bounds.is_parked(group, scalable.desired):
        return "Pinned at 0"
    if not limits:
        zero = ", since Magnum takes 0 for none" if group.limits.high == 0 else ""
        return f"Fixed size: it has no max_node_count{zero}" if group.scaling.enabled else None
    if limits.low == limits.high:
        return f"Pinned at {limits.low}"
    at_maximum = ", at maximum" if scalable.desired >= limits.high else ""
    return f"Autoscaled from {limits.low} to {limits.high}, target {scalable.desired}{at_maximum}"


def _fault(machine: Machine, care: CareSpec, clock: Clock) -> str | None:
    """What follows the machine's name."""
    if machine.ready and not machine.deleting:
        return None
    if machine.cloud_error:
        return f": {machine.cloud_error}"
    if machine.deleting:
        limit = care.drain_timeout + care.detach_timeout + care.unhealthy_timeout
        stuck = clock.passed(machine.since + limit)
        return f" is stuck in deletion: {machine.detail}" if stuck else None
    # A new node is unready for a moment, until its network plug-in runs.
    unready_for_long = machine.node and clock.passed(machine.since + care.unhealthy_timeout)
    if machine.silent or unready_for_long or clock.passed(machine.created + care.startup_timeout):
        return f" is not ready: {machine.detail}"
    return None


def check_certificates(findings: Findings, record: Record, objects: Snapshot, clock: Clock) -> None:
    """Warns before the control plane's certificates or the cluster's CAs end."""

    def warn(end: float, days: int, subject: str, cure: str, code: Code = Code.EXPIRY) -> None:
        if end and clock.passed(end - days * DAY):
            text = f"{subject} on {datetime.fromtimestamp(end, UTC):%Y-%m-%d}. {cure}"
            findings.note(CERTIFICATES, text, code, fault=clock.passed(end - FAULT_DAYS * DAY))

    machines = objects.machines_of(record.control_plane.placement.name)
    end = min((m.certificates_end for m in machines if m.certificates_end), default=0)
    subject = "The control plane's certificates end"
    if record.cluster.endpoint.load_balancer:
        cure = "Their renewal is overdue. See to it that a new control plane node can be made"
        warn(end, FAULT_DAYS, subject, cure, Code.CERTIFICATES)
    else:
        warn(end, NOTICE_DAYS, subject, f"Without a load balancer they are not renewed. {_MOVE}")
    warn(record.authorities_end, NOTICE_DAYS, "A CA of the cluster ends", _MOVE)
