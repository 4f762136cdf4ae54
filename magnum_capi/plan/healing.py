"""Keeps each group's health check, and stops it when too many nodes look dead at once.

That is more likely a partition or a broken network plug-in than as many failed servers, and
replacing the nodes would only lose their local data.
"""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.manifests import group as manifests
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Grounds, Step
from magnum_capi.plan.view import View
from magnum_capi.spec.model import CareSpec, GroupSpec
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Fault, group_subject

_CURE = (
    "Look for a common cause, such as the network. To remove the nodes anyway, resize the group "
    "down, which takes dead nodes first."
)


def steps(view: View, group: GroupSpec, whole: Scalable, clock: Clock) -> Iterator[Step | Fault]:
    subject = group_subject(group.name)
    if not group.care.auto_healing:
        found = view.objects.find(kinds.HEALTH_CHECK, group.placement.name)
        yield Step(subject, writes.delete([found], Grounds.SUPERSEDED))
        return
    members = view.objects.members(whole)
    most = manifests.most_unhealthy(whole.desired)
    dead = sum(_looks_dead(each, group.care, clock) for each in members)
    if dead and not group.is_control_plane:
        if outage := _outage(view, group.care, clock):
            most, members = 0, []
        if dead > most:
            which = outage or f"{dead} of its nodes look dead at once, and the limit is {most}"
            yield Fault(subject, Code.NODES, f"Healing has stopped, since {which}. {_CURE}")
    # The driver itself replaces a refused machine, so that one matters only beside a dead node.
    most += sum(_is_stuck(m, group.care, clock) or bool(dead and m.refused_at) for m in members)
    yield Step(subject, writes.keep(view, manifests.health_check(view.renderer, group, most)))


def _outage(view: View, care: CareSpec, clock: Clock) -> str | None:
    """In a cluster of small groups, no group's own limit would notice."""
    workers = {group.uuid for group in view.record.workers}
    nodes = [m for m in view.objects.all(kinds.MACHINE, Machine) if m.group in workers and m.node]
    dead = sum(_looks_dead(each, care, clock) for each in nodes)
    most = dead > 1 and 4 * dead >= 3 * len(nodes)
    return f"{dead} of the cluster's {len(nodes)} workers look dead at once" if most else None


def _looks_dead(machine: Machine, care: CareSpec, clock: Clock) -> bool:
    """A new node is unready for a moment. The health check waits twice as long as this."""
    if machine.silent or not machine.dead_since:
        return machine.silent
    return clock.passed(machine.dead_since + care.unhealthy_timeout / 2)


def _is_stuck(machine: Machine, care: CareSpec, clock: Clock) -> bool:
    """Cluster API counts these as unhealthy too, and they would stop all healing for good."""
    if not machine.node:
        return not machine.refused_at and clock.passed(machine.created + care.startup_timeout)
    held_by_budget = machine.draining and not machine.dead_since
    return held_by_budget and clock.passed(machine.since + care.unhealthy_timeout)
