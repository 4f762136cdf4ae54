"""Withdraws the machines that the cloud refused, and holds their placement.

The autoscaler cannot see a refusal. While it counts such a machine as coming, it starts no other
for the same pods. Once the machine is gone and its placement is full, the next scan picks another.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from magnum_capi import kinds
from magnum_capi.manifests import group as manifests
from magnum_capi.objects import holds, servers
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.objects.state import Hold
from magnum_capi.plan import count, hibernation, placements, removals
from magnum_capi.plan.actions import Need, Step
from magnum_capi.plan.placements import Layout
from magnum_capi.plan.view import View
from magnum_capi.spec import division, quota
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import group_subject

_LONGEST_CAUSE = 300


def steps(view: View, group: GroupSpec, scalable: Scalable, clock: Clock) -> Iterator[Step | Need]:
    """Nothing if no machine can be withdrawn. ``servers`` then asks for it again."""
    refused: dict[str, list[Machine]] = {}
    for machine in view.objects.members(scalable):
        if machine.refused_at and not machine.deleting:
            refused.setdefault(machine.owner, []).append(machine)
    if not (refused and applies(view, group, scalable, clock)):
        return
    now = placements.layout(view, group, scalable)
    sizes = _without(view, group, scalable, now, refused)
    withdrawn = {name: each for name, each in refused.items() if sizes[name] < now.sizes[name]}
    if not withdrawn:
        return
    if view.probes.quota is None and any(map(_is_about_quota, withdrawn.values())):
        yield Need.QUOTA
        return
    # Unmarked, Cluster API could not tell them from those that are still booting.
    unmarked = (m for machines in withdrawn.values() for m in machines if not m.marked)
    marks = removals.marked(view, unmarked)
    layout = Layout(sizes, held(view, group, now, withdrawn), now.outgoing, refused=True)
    commit = count.agree(view, group, None, withdrawal=layout)
    yield Step(group_subject(group.name), (*marks, *commit))


def held(
    view: View, group: GroupSpec, now: Layout, refused: Mapping[str, Sequence[Machine]]
) -> dict[str, Hold]:
    found, parts = dict(now.holds), {part.placement.name: part for part in group.parts}
    for name, machines in refused.items():
        cause, kind = _cause(view, parts[name], machines)
        found[name] = holds.after_refusal(found.get(name), cause, kind, view.now)
    return found


def applies(view: View, group: GroupSpec, scalable: Scalable, clock: Clock) -> bool:
    size = view.size(group)
    return (
        group.scaling.failover
        and manifests.kind(group) == kinds.MACHINE_DEPLOYMENT
        and not (size.owner or size.is_new or scalable.desired < size.minimum)
        and not hibernation.layout(view, group, scalable)
        and count.state(view, group, clock) is count.State.FOLLOWS
    )


def _without(
    view: View, group: GroupSpec, scalable: Scalable, now: Layout, refused: dict[str, list[Machine]]
) -> dict[str, int]:
    """The sizes less the refused. What the group must have moves elsewhere, or else stays."""
    least = {
        part.name: holds.unrefused(view.objects, part) if part.name in refused else part.desired
        for part in scalable.parts
    }
    least = {name: max(0, size - now.outgoing.get(name, 0)) for name, size in least.items()}
    short = min(now.total, _floor(view, group, scalable)) - sum(least.values())
    slots = [
        dataclasses.replace(slot, held=slot.held or name in refused)
        for name, slot in placements.slots(view, group, Layout(least, now.holds)).items()
    ]
    if short > 0 and division.opened(slots):
        return dict(zip(least, division.resized(slots, sum(least.values()) + short), strict=True))
    for name in least:
        stay = min(max(0, short), now.sizes[name] - least[name])
        least[name], short = least[name] + stay, short - stay
    return least


def _floor(view: View, group: GroupSpec, scalable: Scalable) -> int:
    """Only what the autoscaler has asked for may be given up."""
    size, awaited = view.size(group), scalable.state.awaited
    return max(size.minimum, awaited.count if awaited else 0) if size.shared else scalable.desired


def _is_about_quota(machines: Sequence[Machine]) -> bool:
    return any(machine.error_kind is CloudError.QUOTA for machine in machines)


def _cause(view: View, part: GroupSpec, machines: Sequence[Machine]) -> tuple[str, CloudError]:
    # Nova is asked about the first few only.
    first = min(machines, key=lambda each: each.refusal == servers.NO_WORDS)
    words, kind = first.refusal[:_LONGEST_CAUSE], first.error_kind
    needed = quota.of_nodes(part.node, len(machines))
    lack = quota.shortfall(needed, view.probes.quota or {}) if kind is CloudError.QUOTA else ""
    return f"{words}. The project's quota lacks {lack}" if lack else words, kind
