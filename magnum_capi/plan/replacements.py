"""Makes a rollout's new nodes in another placement when the cloud refuses them in their own.

The other placement grows first. The old nodes are *outgoing* meanwhile: they run on, and no longer
count. They go only once the new ones are ready, so a second refusal costs no node.
"""

import dataclasses
from collections.abc import Iterator

from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.plan import count, failover, placements
from magnum_capi.plan.actions import Need, Step
from magnum_capi.plan.placements import Layout
from magnum_capi.plan.view import View
from magnum_capi.spec import division, labels
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import group_subject


def steps(view: View, group: GroupSpec, whole: Scalable, clock: Clock) -> Iterator[Step | Need]:
    subject, now = group_subject(group.name), placements.layout(view, group, whole)
    if now.outgoing:
        if are_ready(view, whole) and not view.size(group).is_new:
            done = dataclasses.replace(now, outgoing={})
            yield Step(subject, placements.write(view, group, whole, done))
        return
    part = next(stuck(view, whole), None)
    if not (part and failover.applies(view, group, whole, clock)) or _is_draining(view, whole):
        return
    slots = placements.slots(view, group, now)
    own = slots[part.name] = dataclasses.replace(slots[part.name], held=True)
    names = list(slots)
    able = [dataclasses.replace(s, held=s.held or not s.covers(own)) for s in slots.values()]
    opened = [names[index] for index in division.opened(able)]
    near = [name for name in opened if slots[name].zone == own.zone]
    if opened and not near and _zone_is_wanted(group, own.zone):
        if view.probes.volume_holders is None:
            yield Need.VOLUMES
        if view.probes.volume_holders is None or part.name in view.probes.volume_holders:
            return
    # What is refused in a placement that waits for its turn cannot be withdrawn again.
    order = {each.name: (each.state.waiting, now.sizes[each.name]) for each in whole.parts}
    if target := min(near or opened, key=order.__getitem__, default=None):
        nodes = min(group.care.max_surge, _unreplaced(view, part))
        sizes = {**now.sizes, part.name: own.size - nodes, target: now.sizes[target] + nodes}
        held = failover.held(view, group, now, {part.name: _refused(view, part)})
        moved = Layout(sizes, held, {part.name: nodes}, refused=True)
        yield Step(subject, count.agree(view, group, None, withdrawal=moved))


def stuck(view: View, whole: Scalable) -> Iterator[Scalable]:
    """The placements whose turn it is, and whose new servers the cloud refuses."""
    for part in whole.parts:
        due = _refused(view, part) and not part.state.waiting and _unreplaced(view, part) > 0
        if due and progress.has_old_sets(view.objects, part):
            yield part


def are_ready(view: View, whole: Scalable) -> bool:
    """Whether the outgoing nodes may go."""

    def is_full(part: Scalable) -> bool:
        ready = sum(each.ready and not each.deleting for each in view.objects.members(part))
        return part.name in whole.outgoing or ready >= whole.sizes[part.name]

    return all(map(is_full, whole.parts)) and not _is_draining(view, whole)


def advice(view: View, group: GroupSpec, whole: Scalable) -> str | None:
    part = next(stuck(view, whole), None) if not group.is_control_plane else None
    if not part or whole.outgoing:
        return None
    [own] = (each for each in group.placements if each.name == part.name)
    text = f"The cloud refuses the new nodes in {own.title}."
    if part.name in (view.probes.volume_holders or ()):
        text += " The old ones stay, since their pods may have volumes in that zone."
    cure = f"Give the group label {labels.FALLBACKS.name}"
    if group.scaling.flavors:
        cure = f"Give the group a larger flavor in label {labels.FLAVORS.name}"
    return f"{text} {cure}, or label {labels.ZONES.name} without that zone"


def _zone_is_wanted(group: GroupSpec, zone: str | None) -> bool:
    return any(each.zone == zone and not each.retired for each in group.placements)


def _refused(view: View, part: Scalable) -> list[Machine]:
    return [each for each in view.objects.members(part) if each.refused_at and not each.deleting]


def _unreplaced(view: View, part: Scalable) -> int:
    nodes = [each for each in view.objects.members(part) if each.node and not each.deleting]
    old = sum(each.outdated for each in nodes)
    return min(old, part.desired - (len(nodes) - old))


def _is_draining(view: View, whole: Scalable) -> bool:
    """A further node would go beyond the group's batch."""
    return any(each.deleting and each.node for each in view.objects.members(whole))
