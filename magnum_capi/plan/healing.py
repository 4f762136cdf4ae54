"""Keeps each group's health check, and stops it when too many nodes look dead at once."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.manifests import group as manifests
from magnum_capi.objects.observed import Scalable
from magnum_capi.plan import disruption, writes
from magnum_capi.plan.actions import Grounds, Step
from magnum_capi.plan.view import View
from magnum_capi.spec.model import GroupSpec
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
    allowed = disruption.allowance(view, group, whole, disruption.Reason.HEALING, clock)
    if allowed.stopped:
        yield Fault(subject, Code.NODES, f"Healing has stopped, since {allowed.stopped}. {_CURE}")
    check = manifests.health_check(view.renderer, group, allowed.nodes)
    yield Step(subject, writes.keep(view, check))
