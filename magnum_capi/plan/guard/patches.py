"""Which edits a patch may carry."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.objects import removal
from magnum_capi.objects.observed import Infrastructure, Machine, Scalable
from magnum_capi.objects.state import Split
from magnum_capi.plan import (
    agreement,
    allow_list,
    batches,
    drains,
    edits,
    hibernation,
    placements,
    removals,
    replacements,
)
from magnum_capi.plan.actions import Patch
from magnum_capi.plan.edits import Edit
from magnum_capi.plan.guard.objections import Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, endpoint, record
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.clock import Clock

_STATE = {"agreed", "awaited", "history", "holds", "lowered", "retries"}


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
            return unless(whole and _may_mark(view, group, machine), Objection.MARK)
        case edits.ClearMark():
            # The shrink would take another node in its place.
            return unless(
                whole and machine.name not in removals.leaving_machines(view, whole), Objection.MARK
            )
        case edits.SkipDrain():
            end = drains.deadline(view, machine)
            return unless(end and end <= view.now, Objection.FORCED_DRAIN)
    return unknown(edit)


def _may_mark(view: View, group: GroupSpec, machine: Machine) -> bool:
    if machine.name in removals.requested(view, group) or (machine.refused_at and not machine.node):
        return True
    resized = view.resize and view.resize.group == group.uuid
    return bool(machine.dead_since and (resized or view.size(group).is_new))


def _may_admit(view: View, found: Infrastructure, edit: edits.SetAllowList) -> bool:
    """The tenant and the operator each change their own entries. Neither opens a private API."""
    kept = edit.tenants == allow_list.tenants_entries(view, found)
    configured = set(edit.egress) <= set(endpoint.egress_cidrs(view.settings))
    if edit.by_tenant:
        opened = not edit.cidrs and view.record.cluster.endpoint.private
        return view.committing and configured and not opened
    return view.committing and kept and configured and bool(found.allowed_cidrs and edit.cidrs)


def _of_scalable(
    view: View, group: GroupSpec, found: Scalable, action: Patch, edit: edits.OfScalable
) -> Objection | None:
    whole = view.scalable(group) or found
    # A count and bounds are judged by the split that the same write commits, if it has one.
    committed = {key: value for key, value in action.state.items() if key in ("split", "holds")}
    after = placements.with_state(view, group, whole, committed if found.name == whole.name else {})
    layout = placements.layout(view, group, after)
    match edit:
        case edits.SetState() | edits.SetHints():
            hints = all(key.startswith(annotations.HINT_PREFIXES) for key in edit.annotations)
            return unless(hints and edit.state.keys() <= _STATE, Objection.ANNOTATION)
        case edits.SetCount():
            follows = edit.replicas >= found.desired or (
                found.name in layout.sizes and edit.replicas == layout.replicas(found.name)
            )
            return unless(follows, Objection.SHRINK)
        case edits.CommitSplit():
            noted = action.state.get("asleep", whole.state.asleep) is not None
            sleeps = noted and view.size(group).asleep and not edit.split.outgoing
            return unless(sleeps or _may_split(view, group, whole, edit.split), Objection.SHRINK)
        case edits.SetSleep():
            return _of_turn(view, group, whole, edit)
        case edits.SetBounds():
            shares = placements.share_of_bounds(view, group, layout)
            return unless(edit.bounds == shares.get(found.name), Objection.BOUNDS)
        case edits.SetStamp() | edits.SetBoundsStamp() | edits.FinishSplit():
            return unless(edit in _stamps(view, group, found, after), Objection.STAMP)
        case edits.SetRenewal():
            # The one replacement of nodes that needs no request.
            movable = view.record.cluster.endpoint.load_balancer
            return unless(found.kind == kinds.CONTROL_PLANE.name and movable, Objection.RENEWAL)
        case edits.CommitRemoval():
            asked = removal.last(found).machines | removals.requested(view, group)
            return unless(edit.removal.machines <= asked, Objection.MACHINE_DELETE)
        case edits.StartRollout():
            due = batches.due(view, group, whole, Clock(view.now))
            return unless(found in due, Objection.BATCH)
        case edits.SetDrainTimeout():
            asked_for = edit.seconds == group.care.timeout_of_every_drain
            return unless(asked_for, Objection.FORCED_DRAIN)
    return unknown(edit)


def _of_turn(
    view: View, group: GroupSpec, whole: Scalable, edit: edits.SetSleep
) -> Objection | None:
    """A group wakes only with its request's stamp, or a restored record would undo the waking."""
    if edit.sizes is not None and not agreement.record_is_current(view):
        return Objection.RECORD_IS_BEHIND
    stamped = edit.sizes is not None or whole.stamp(annotations.ASKED_AT) == group.asked_at
    return unless(stamped and edit == hibernation.turn(view, group, whole), Objection.SLEEP)


def _may_split(view: View, group: GroupSpec, whole: Scalable, split: Split) -> bool:
    """A split is carried out later with no further request, so it is judged like the shrink."""
    shrinking = [name for name, (old, new) in split.moves.items() if new < old]
    total = whole.desired + sum(new - old for old, new in split.moves.values())
    total -= sum(split.outgoing.values()) - sum(whole.outgoing.values())
    leaving = {
        name for name, nodes in split.outgoing.items() if nodes > whole.outgoing.get(name, 0)
    }
    if leaving:
        stuck = {part.name for part in replacements.stuck(view, whole)}
        return leaving <= stuck and total == whole.desired and not shrinking
    if whole.outgoing and not split.outgoing:
        moves = {name: old - new for name, (old, new) in split.moves.items()}
        return moves.items() <= whole.outgoing.items() and replacements.are_ready(view, whole)
    if split.refused and total >= min(group.limits.low, whole.desired):
        # It stops at the machines that were not refused: see ``objects/spread.py``.
        return all(any(m.refused_at for m in view.objects.machines_of(n)) for n in shrinking)
    resized = view.resize and (view.resize.group, view.resize.count) == (group.uuid, total)
    fitted = view.size(group).is_new and total == group.limits.high
    return bool(resized or fitted or not shrinking)


def _stamps(view: View, group: GroupSpec, found: Scalable, after: Scalable) -> Iterator[Edit]:
    """An object can only repeat what the record, or a committed split, says already."""
    if due := after.pending.get(found.name):
        yield edits.FinishSplit(due)
    copy = record.dump_copy(view.record, group)
    yield edits.SetBoundsStamp(group.limits.asked_at, copy)
    for part in group.parts:
        if part.placement.name == found.name:
            yield edits.SetStamp(group.asked_at, part.revision, copy)
