"""The health of a MachinePool whose provider makes no Machine objects to go by."""

from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Findings, group_subject
from magnum_capi.status.observed import Pool, Snapshot

NO_MACHINES = (
    "Its provider makes no Machine objects, so the autoscaler cannot scale it down, and a dead "
    "node is not replaced"
)


def check(
    findings: Findings, snapshot: Snapshot, group: GroupSpec, pool: Pool, clock: Clock
) -> None:
    subject = group_subject(group.name)
    if pool.failed:
        findings.fault(subject, "Its provider reports a failure")
    if progress.machines_of(snapshot, pool.name):
        return
    if pool.ready:
        findings.note(subject, NO_MACHINES)
    short = (pool.ready or 0) < pool.desired
    if short and pool.short_since and clock.passed(pool.short_since + group.care.startup_timeout):
        findings.fault(subject, "It has been short of ready nodes for longer than one may start")
