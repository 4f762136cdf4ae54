"""Node group delete: the record, then the objects, the server group, the row, the record again."""

from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.objects.observed import Observed
from magnum_capi.plan import pool, writes
from magnum_capi.plan.actions import (
    Action,
    DestroyRow,
    Grounds,
    SaveRecord,
    Step,
    SweepServerGroups,
)
from magnum_capi.plan.group import TEMPLATES
from magnum_capi.plan.view import View
from magnum_capi.spec.fields import DELETE_IN_PROGRESS, GroupRow, Teardown, stack_id
from magnum_capi.status.findings import group_subject

# These carry the group's label too, but Cluster API makes and deletes them.
_CHILDREN = (kinds.MACHINE.name, kinds.MACHINE_SET.name)


def steps(view: View) -> Iterator[Step]:
    known = [*view.groups, *(group.uuid for group in view.record.groups)]
    for uuid in dict.fromkeys([*known, *(each.group for each in view.objects)]):
        if uuid and view.group_is_deleted(uuid):
            yield from of_group(view, uuid)


def is_leaving(view: View, row: GroupRow) -> bool:
    """A complete row of a group that is long gone has been restored, and is left to health."""
    restored = row.status.endswith("_COMPLETE") and not view.record.group(row.uuid)
    return view.group_is_deleted(row.uuid) and (row.deleting or not restored)


def mark_row(view: View, row: GroupRow) -> tuple[Action, ...]:
    """Commits the delete where it outlasts an outage, a pause and any later request."""
    marked = stack_id(view.row.uuid, Teardown.BEGUN)
    return writes.save(row, status=DELETE_IN_PROGRESS, status_reason=None, stack_id=marked)


def remains(view: View, uuid: str) -> list[Observed]:
    return [each for each in view.objects if each.group == uuid]


def of_group(view: View, uuid: str) -> Iterator[Step]:
    record, row, group = view.record, view.groups.get(uuid), view.record.group(uuid)
    subject = group_subject(row.name if row else uuid)
    left = remains(view, uuid)
    if (marked := record.with_group_deleted(uuid)) != record:
        # The row may be restored from a backup, so the record says it too.
        yield Step(None, (SaveRecord(marked),))
    elif left:
        used = view.templates_in_use
        own = (each for each in left if each.kind not in _CHILDREN)
        unused = (each for each in own if each.kind not in TEMPLATES or each.name not in used)
        yield Step(subject, writes.delete(unused, Grounds.ASKED))
    elif row and is_leaving(view, row):
        # Whatever the record says: a crashed request or an earlier policy may have left one.
        sweep = SweepServerGroups(uuid, Grounds.ASKED)
        yield Step(subject, (*pool.leftovers(group), sweep, DestroyRow(uuid)))
    elif group:
        yield Step(None, (SaveRecord(record.without_group(uuid)),))
