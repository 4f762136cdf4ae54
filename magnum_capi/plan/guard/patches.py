"""Which edits a patch may carry."""

import dataclasses

from magnum_capi import kinds
from magnum_capi.objects import count, holds
from magnum_capi.objects.observed import Infrastructure, Machine, Scalable, Spread
from magnum_capi.objects.removal import Removal
from magnum_capi.objects.spread import Split
from magnum_capi.plan import allow_list, batches, drains, edits, placements, removals
from magnum_capi.plan.actions import Patch
from magnum_capi.plan.edits import Edit
from magnum_capi.plan.guard.objections import Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, endpoint, record
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.model import GroupSpec

_STATE = {
    annotations.AGREED_COUNT,
    annotations.AWAITED,
    annotations.HISTORY,
    annotations.HOLDS,
    annotations.SERVER_RETRIES,
}


def patch(view: View, action: Patch) -> Objection | None:
    found = view.objects.find(action.ref.kind, action.ref.name)
    group = view.record.group(found.group or "") if found else None
    for edit in action.edits:
        if group and isinstance(found, Machine) and isinstance(edit, edits.OfMachine):
            refusal = _of_machine(view, group, found, edit)
        elif isinstance(found, Infrastructure) and isinstance(edit, edits.SetAllowList):
            refusal = unless(_may_admit(view, found, edit), Objection.ALLOW_LIST)
        elif group and isinstance(found, Scalable) and isinstance(edit, edits.OfScalable):
            refusal = _of_scalable(view, group, found, action, edit)
        else:
            refusal = Objection.UNKNOWN
        if refusal:
            return refusal
    return None


def _of_machine(
    view: View, group: GroupSpec, machine: Machine, edit: edits.OfMachine
) -> Objection | None:
    whole = view.scalable(group)
    match edit:
        case edits.MarkForDeletion():
            return unless(whole and _may_mark(view, group, whole, machine), Objection.MARK)
        case edits.ClearMark():
            # The shrink would take another node in its place.
            return unless(
                whole and machine.name not in removals.leaving_machines(view, whole), Objection.MARK
            )
        case edits.SkipDrain():
            end = drains.deadline(view, machine)
            return unless(end and end <= view.now, Objection.FORCED_DRAIN)
    return unknown(edit)


def _may_mark(view: View, group: GroupSpec, whole: Scalable, machine: Machine) -> bool:
    if machine.name in removals.requested(view, group) or (machine.refused_at and not machine.node):
        return True
    resized = view.resize and view.resize.group == group.uuid
    return bool(machine.dead_since and (resized or placements.has_new_bounds(group, whole)))


def _may_admit(view: View, found: Infrastructure, edit: edits.SetAllowList) -> bool:
    """Only the operator's entries change, and the API stays restricted."""
    kept = edit.tenants == allow_list.tenants_entries(view, found)
    configured = set(edit.egress) <= set(endpoint.egress_cidrs(view.settings))
    return view.committing and kept and configured and bool(found.allowed_cidrs and edit.cidrs)


def _of_scalable(
    view: View, group: GroupSpec, found: Scalable, whole: Patch, edit: edits.OfScalable
) -> Objection | None:
    match edit:
        case edits.SetState():
            others = edit.values.keys() - _STATE
            hints = all(key.startswith(annotations.HINT_PREFIXES) for key in others)
            return unless(hints, Objection.ANNOTATION)
        case edits.SetCount():
            return unless(_may_scale(view, group, found, edit.replicas), Objection.SHRINK)
        case edits.CommitSplit():
            return unless(_may_split(view, group, edit.split), Objection.SHRINK)
        case edits.SetBounds():
            return unless(edit.bounds == _share(view, group, found, whole), Objection.BOUNDS)
        case edits.SetStamp() | edits.SetBoundsStamp() | edits.FinishSplit():
            return unless(edit in _stamps(view, group, found), Objection.STAMP)
        case edits.SetRenewal():
            # The one replacement of nodes that needs no request.
            movable = view.record.cluster.endpoint.load_balancer
            return unless(found.kind == kinds.CONTROL_PLANE.name and movable, Objection.RENEWAL)
        case edits.CommitRemoval():
            asked = Removal.of(found).machines | removals.requested(view, group)
            return unless(edit.removal.machines <= asked, Objection.MACHINE_DELETE)
        case edits.StartRollout():
            return unless(found in batches.due(view, group), Objection.BATCH)
        case edits.SetDrainTimeout():
            asked_for = edit.seconds == group.care.timeout_of_every_drain
            return unless(asked_for, Objection.FORCED_DRAIN)
    return unknown(edit)


def _may_scale(view: View, group: GroupSpec, found: Scalable, replicas: int) -> bool:
    if replicas >= found.desired:
        return True
    if isinstance(whole := view.scalable(group), Spread):
        return replicas == whole.sizes.get(found.name)
    refused = any(machine.refused_at for machine in view.objects.members(found))
    withdraws = refused and replicas >= max(holds.unrefused(view.objects, found), group.limits.low)
    return withdraws or _asks_for(view, group, found, replicas)


def _may_split(view: View, group: GroupSpec, split: Split) -> bool:
    """A split is carried out later with no further request, so it is judged like the shrink."""
    changes = [new - old for old, new in split.moves.values()]
    # One that withdraws stops at the machines that were not refused: see ``objects/spread.py``.
    if split.refused or min(changes, default=0) >= 0:
        return True
    whole = view.scalable(group)
    return bool(whole and _asks_for(view, group, whole, whole.desired + sum(changes)))


def _asks_for(view: View, group: GroupSpec, found: Scalable, total: int) -> bool:
    resized = view.resize and (view.resize.group, view.resize.count) == (group.uuid, total)
    return bool(resized) or (placements.has_new_bounds(group, found) and total == group.limits.high)


def _share(view: View, group: GroupSpec, found: Scalable, whole: Patch) -> Bounds | None:
    """What the record's bounds leave to the object, once it has the patch's count and holds."""
    scalable = view.scalable(group)
    if not scalable or count.owner(scalable):
        return None
    if not isinstance(scalable, Spread):
        merged = {**found.annotations, **whole.annotations}
        scalable = dataclasses.replace(
            found,
            desired=whole.spec.get("replicas", found.desired),
            annotations={key: value for key, value in merged.items() if value is not None},
        )
    layout = placements.layout(view, group, scalable)
    return placements.share_of_bounds(view, group, layout).get(found.name)


def _stamps(view: View, group: GroupSpec, found: Scalable) -> list[Edit]:
    """An object can only repeat what the record, or a committed split, says already."""
    copy, whole = record.dump_copy(view.record, group), view.scalable(group)
    own = (part for part in group.parts if part.placement.name == found.name)
    due = whole.pending.get(found.name) if isinstance(whole, Spread) else None
    return [
        *(edits.SetStamp(group.asked_at, part.revision, copy) for part in own),
        edits.SetBoundsStamp(group.limits.asked_at, copy),
        *([edits.FinishSplit(due)] if due else ()),
    ]
