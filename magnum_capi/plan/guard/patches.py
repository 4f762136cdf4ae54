"""Which edits a patch may carry."""

import dataclasses

from magnum_capi import kinds
from magnum_capi.plan import allow_list, edits, placements
from magnum_capi.plan.actions import Patch
from magnum_capi.plan.edits import Edit
from magnum_capi.plan.guard.objections import Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, endpoint, record
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import count, holds, progress
from magnum_capi.status.observed import Infrastructure, Machine, Scalable, Spread
from magnum_capi.status.spread import Split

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
        if isinstance(edit, edits.MarkForDeletion):
            refusal = _of_machine(view, found) if isinstance(found, Machine) else Objection.UNKNOWN
        elif isinstance(edit, edits.SetAllowList) and isinstance(found, Infrastructure):
            refusal = unless(_may_admit(view, found, edit), Objection.ALLOW_LIST)
        elif isinstance(found, Scalable) and group:
            refusal = _of_scalable(view, group, found, action, edit)
        else:
            refusal = Objection.UNKNOWN
        if refusal:
            return refusal
    return None


def _of_machine(view: View, machine: Machine) -> Objection | None:
    named = view.resize and machine.name in view.resize.machines
    return unless(named or (machine.refused_at and not machine.node), Objection.MARK)


def _may_admit(view: View, found: Infrastructure, edit: edits.SetAllowList) -> bool:
    """Only the operator's entries change, and the API stays restricted."""
    kept = edit.tenants == allow_list.tenants_entries(view, found)
    configured = set(edit.egress) <= set(endpoint.egress_cidrs(view.settings))
    return view.committing and kept and configured and bool(found.allowed_cidrs and edit.cidrs)


def _of_scalable(
    view: View, group: GroupSpec, found: Scalable, whole: Patch, edit: Edit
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
        case edits.MarkForDeletion() | edits.SetAllowList():
            return Objection.UNKNOWN
    return unknown(edit)


def _may_scale(view: View, group: GroupSpec, found: Scalable, replicas: int) -> bool:
    if replicas >= found.desired:
        return True
    if isinstance(whole := view.scalable(group), Spread):
        return replicas == whole.sizes.get(found.name)
    refused = any(machine.refused_at for machine in progress.members(view.objects, found))
    withdraws = refused and replicas >= max(holds.unrefused(view.objects, found), group.limits.low)
    return withdraws or _asks_for(view, group, found, replicas)


def _may_split(view: View, group: GroupSpec, split: Split) -> bool:
    """A split is carried out later with no further request, so it is judged like the shrink."""
    changes = [new - old for old, new in split.moves.values()]
    # One that withdraws stops at the machines that were not refused: see ``status/spread.py``.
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
