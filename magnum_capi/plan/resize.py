"""An explicit resize. It sets the count once, and then leaves it to whoever scales."""

from collections.abc import Iterable, Iterator, Sequence

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.objects import removal
from magnum_capi.plan import count, placements, removals, writes
from magnum_capi.plan.actions import Confirm, Plan, Ref, SaveRow, Step
from magnum_capi.plan.draft import Draft
from magnum_capi.plan.group import machines
from magnum_capi.plan.view import Resize, View
from magnum_capi.spec import fields
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.findings import group_subject


def resolved(view: View, group: GroupSpec, node_count: int, references: Sequence[str]) -> Resize:
    scalable = view.scalable(group)
    members = view.objects.members(scalable) if scalable else []
    by_reference = {
        key.lower(): machine
        for machine in members
        for key in (machine.name, machine.node, machine.server_id, machine.address)
        if key
    }
    named = set()
    for reference in (word.strip() for each in references for word in each.split(",")):
        if not (machine := by_reference.get(reference.lower())):
            raise InvalidInput(
                f"Field nodes_to_remove: {shown(reference)} is no node of this group. Use a "
                "server's ID, name or address."
            )
        named |= set() if machine.deleting else {machine.name}
    if scalable:
        named -= removal.named(scalable)
        size = scalable.desired
        if scalable.kind != kinds.MACHINE_DEPLOYMENT.name:
            size = min(size, sum(not each.deleting for each in members))
        if len(named) > max(0, size - node_count):
            left = size - len(named)
            raise InvalidInput(
                f"Field nodes_to_remove names {len(named)} of {size} nodes, so the count cannot "
                f"be {node_count}. "
                + (f"Use {left} or less." if left >= 0 else "Name fewer nodes.")
            )
    return Resize(group.uuid, node_count, frozenset(named))


def is_committed(view: View, resize: Resize) -> bool:
    group = view.record.group(resize.group)
    if not (whole := group and view.scalable(group)):
        return False
    staying = {each.name for each in view.objects.members(whole) if not each.deleting}
    noted = removal.last(whole).machines
    # Named nodes go even if the autoscaler has changed the count since.
    reached = whole.desired == resize.count or bool(resize.machines & noted)
    return reached and resize.machines & staying <= noted


def plan(view: View) -> Plan:
    """The first stage that has something to write. Each rests on the one before."""
    assert view.resize
    draft, group = Draft(view), view.record.group(view.resize.group)
    for stage in _stages(view, group, view.resize.count) if group else ():
        draft.add(stage)
        if not draft.is_empty or None in draft.refusals:
            break
    if error := draft.refusals.get(None):
        raise error
    return draft.plan()


def of_follow_up(view: View) -> Plan:
    """Starts at once what the resize has committed, and any pass would finish."""
    assert view.resize
    draft, group = Draft(view), view.record.group(view.resize.group)
    if group and (whole := view.scalable(group)):
        draft.add(placements.steps(view, group, whole))
        draft.add([Step(group_subject(group.name), removals.of_named(view, whole))])
    return draft.plan()


def _stages(view: View, group: GroupSpec, wanted: int) -> Iterator[Iterable[Step]]:
    whole, row = view.scalable(group), view.group_row(group.uuid)
    if whole and whole.pending and whole.desired != wanted:
        # A new split replaces the last, so that one must be done first.
        yield (Step(None, each.actions) for each in placements.steps(view, group, whole))
    # Where the row is the truth, it goes first: another resize may have changed it since.
    # Elsewhere that would be a new request, which polls could apply a second time.
    if by_row := not count.follows_live(view, group):
        # That one may also have changed the object, which was read before the row.
        as_read = (Confirm(Ref.to(whole)),) if whole and row.node_count != wanted else ()
        saved = writes.save(row, node_count=wanted, **fields.UPDATE_BEGUN)
        yield [Step(None, (*as_read, *saved))]
    yield machines(view, group)
    if whole:
        yield [Step(None, count.agree(view, group, wanted, awaited=True))]
    # Another resize that found its count on the object has changed only the row. Claiming the row
    # fails then, and this one starts again.
    claim = (SaveRow(row.uuid, {}),) if by_row else ()
    yield [Step(None, writes.save(row, **fields.UPDATE_BEGUN) or claim)]
