"""By default a Ready node's drain waits for its pods' budgets, and only three kinds are cut short.

Cluster API has one timeout for every drain. So it gets none, and the driver ends the drain of a
dead node, and those of a group that is being deleted or has gone to sleep.
"""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.objects.observed import Machine
from magnum_capi.plan import hibernation, writes
from magnum_capi.plan.actions import Step
from magnum_capi.plan.edits import SetDrainTimeout, SkipDrain
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import group_subject

# Evicted pods have nowhere to go, so a budget that blocks now will block for good.
SECONDS_BEFORE_SLEEP = 120


def deadline(view: View, machine: Machine) -> float | None:
    """When the driver is to end this machine's drain. None: never."""
    group = view.record.group(machine.group or "")
    if not (machine.draining and group and group.care.ready_nodes_wait):
        return None
    if hibernation.sleeps(view, group):
        return machine.since + SECONDS_BEFORE_SLEEP
    forced = machine.dead_since or view.group_is_deleted(group.uuid)
    return machine.since + group.care.drain_timeout if forced else None


def steps(view: View, clock: Clock) -> Iterator[Step]:
    for machine in view.objects.all(kinds.MACHINE, Machine):
        if (end := deadline(view, machine)) and clock.passed(end):
            [group] = (each for each in view.record.groups if each.uuid == machine.group)
            yield Step(group_subject(group.name), writes.patch(machine, SkipDrain()))


def timeouts(view: View, group: GroupSpec) -> Iterator[Step]:
    """Changes the timeout in place. A value of the operator's own template stays."""
    care = group.care
    for part in () if group.pool else group.parts:
        found = view.scalable(part)
        if not found or found.annotations.get(annotations.REVISION) != part.revision:
            continue
        if found.drain_timeout in {0, care.drain_timeout} - {care.timeout_of_every_drain}:
            change = SetDrainTimeout(care.timeout_of_every_drain, group.is_control_plane)
            yield Step(group_subject(group.name), writes.patch(found, change))
