"""Takes a group to no nodes while its cluster hibernates, and back.

The write that commits the count of zero also notes the placements' sizes on the group's object, and
the write that commits those again removes the note. So neither the record nor a row holds anything
that waking needs, and a crash leaves nothing half done.
"""

import dataclasses
import math
from collections.abc import Mapping

from magnum_capi.objects.history import moment
from magnum_capi.objects.observed import Scalable
from magnum_capi.plan import placements
from magnum_capi.plan.edits import SetSleep
from magnum_capi.plan.placements import Layout
from magnum_capi.plan.view import View
from magnum_capi.spec import hibernation
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import HIBERNATION, Findings, group_subject
from magnum_capi.status.reasons import counted


def turn(view: View, group: GroupSpec, whole: Scalable) -> SetSleep | None:
    """For the write of the group's count, if it is to go to sleep or to wake."""
    asleep = view.size(group).asleep
    if asleep == (whole.state.asleep is not None):
        return None
    sizes = {name: nodes for name, nodes in whole.sizes.items() if nodes}
    return SetSleep(sizes if asleep else None, int(view.now))


def layout(view: View, group: GroupSpec, whole: Scalable) -> Layout | None:
    """None for a group that is awake, and stays so."""
    size, noted = view.size(group), whole.state.asleep
    if size.asleep:
        return Layout(dict.fromkeys(whole.sizes, 0), {})
    if noted is None or size.owner:
        return None
    wanted = _placed(group, noted, autoscaled=size.autoscaled)
    sizes = {name: max(nodes, wanted.get(name, 0)) for name, nodes in whole.sizes.items()}
    now = dataclasses.replace(placements.layout(view, group, whole), sizes=sizes)
    total = max(whole.desired, count_on_waking(view, group, whole))
    return placements.resized(view, group, now, total)


def _placed(group: GroupSpec, noted: Mapping[str, int], *, autoscaled: bool) -> Mapping[str, int]:
    """Pods need their volumes' zones again, and the flavors that they fit.

    Where a failover has put a node is not kept, or one full morning would move it for good.
    """
    living = [each for each in group.placements if not each.retired]
    if autoscaled and group.scaling.flavors:
        return {each.name: noted.get(each.name, 0) for each in living}
    by_zone = {
        first.name: sum(noted.get(each.name, 0) for each in living if each.zone == first.zone)
        for first in living
        if not first.rank
    }
    is_even = max(by_zone.values(), default=0) - min(by_zone.values(), default=0) <= 1
    return by_zone if autoscaled or is_even else {}


def count_on_waking(view: View, group: GroupSpec, whole: Scalable) -> int:
    nodes, limits = sum((whole.state.asleep or {}).values()), view.size(group).bounds
    return limits.clamp(nodes) if limits else nodes


def sleeps(view: View, group: GroupSpec) -> bool:
    """Whether it has gone to sleep, and is to stay so."""
    whole = view.scalable(group)
    return bool(whole and whole.state.asleep is not None and view.size(group).asleep)


def sleepers(view: View) -> list[GroupSpec]:
    return [group for group in view.record.workers if sleeps(view, group)]


def lacks_workers(view: View, grace: int, clock: Clock) -> bool:
    """Whether a group is asleep, or has woken within so many seconds."""
    states = (whole.state for whole in map(view.scalable, view.record.workers) if whole)
    return any(
        each.asleep is not None or (each.turned_at and not clock.elapsed(grace, each.turned_at))
        for each in states
    )


def until(view: View) -> str | None:
    """When the cluster wakes, if it is asleep."""
    if not (groups := sleepers(view)):
        return None
    end = min(hibernation.waking(group.hibernation, view.now) for group in groups)
    return f"until {moment(end) if end < math.inf else 'it is woken'}"


def note(view: View, findings: Findings, clock: Clock) -> None:
    spec = view.record.control_plane.hibernation
    due, change = hibernation.at(spec, view.now)
    clock.expire_at(change)
    if end := until(view):
        findings.note(HIBERNATION, f"Asleep {end}")
    elif due and view.needs_workers:
        findings.note(HIBERNATION, "It goes to sleep once the present operation has ended")
    elif not due and (start := hibernation.bedtime(spec, view.now)) < math.inf:
        findings.note(HIBERNATION, f"Awake until {moment(start)}")
    for group in view.record.workers:
        whole, subject = view.scalable(group), group_subject(group.name)
        if whole and whole.state.asleep is not None:
            nodes = counted(count_on_waking(view, group, whole), "node")
            findings.note(subject, f"Asleep, and wakes with {nodes}")
        elif due and (group.hibernation.exempt or view.size(group).owner):
            findings.note(subject, "It does not hibernate")
