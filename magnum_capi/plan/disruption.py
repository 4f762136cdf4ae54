"""Whether a group's nodes may be disrupted now, for this reason, and how many.

A limit holds for the whole group, however many placements it has. Pods' own budgets come on top:
see ``drains.py``.
"""

import enum
from dataclasses import dataclass
from typing import assert_never

from magnum_capi import kinds
from magnum_capi.manifests import group as manifests
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.plan.view import View
from magnum_capi.spec.model import CareSpec, GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock


class Reason(enum.Enum):
    REPLACEMENT = "A request has given the nodes other settings."
    HEALING = "The nodes look dead."


@dataclass(frozen=True, slots=True)
class Allowance:
    nodes: int
    stopped: str | None = None  # why nodes that are due must stay


def allowance(
    view: View, group: GroupSpec, whole: Scalable, reason: Reason, clock: Clock
) -> Allowance:
    match reason:
        case Reason.REPLACEMENT:
            taken = (batch_of(view, group, each) for each in whole.parts if not each.state.waiting)
            return Allowance(group.care.max_surge - sum(taken))
        case Reason.HEALING:
            return _for_healing(view, group, whole, clock)
    assert_never(reason)


def batch_of(view: View, group: GroupSpec, part: Scalable) -> int:
    """How many nodes Cluster API replaces at once in a placement whose turn it is."""
    nodes = max(1, part.desired, len(view.objects.members(part)))
    return min(group.care.max_surge, nodes) if progress.is_rolling(view.objects, part) else 0


def _for_healing(view: View, group: GroupSpec, whole: Scalable, clock: Clock) -> Allowance:
    """Many dead nodes are more likely a partition or a broken network plug-in than failed servers.

    Replacing them would only lose their local data.
    """
    members, most = view.objects.members(whole), manifests.most_unhealthy(whole.desired)
    dead = sum(_looks_dead(each, group.care, clock) for each in members)
    stopped = None
    if dead and not group.is_control_plane:
        if outage := _outage(view, group.care, clock):
            return Allowance(0, outage)
        if dead > most:
            stopped = f"{dead} of its nodes look dead at once, and the limit is {most}"
    # The driver itself replaces a refused machine, so that one matters only beside a dead node.
    most += sum(_is_stuck(m, group.care, clock) or bool(dead and m.refused_at) for m in members)
    return Allowance(most, stopped)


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
