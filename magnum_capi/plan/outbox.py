"""Columns that a request changes along with the record.

They are written into the record first, so that a crash cannot leave Magnum's rows behind it.
"""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from magnum_capi.plan import agreement, writes
from magnum_capi.plan.actions import RECORD, Action, Confirm, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec.fields import GroupRow, StatusRow
from magnum_capi.spec.record import Record, RowUpdate


def with_changes(record: Record, old: StatusRow, new: StatusRow) -> Record:
    changes = {
        field.name: getattr(new, field.name)
        for field in dataclasses.fields(new)
        if getattr(new, field.name) != getattr(old, field.name)
    }
    if not changes:
        return record
    update = RowUpdate(new.uuid, json.dumps(changes))
    return dataclasses.replace(record, row_updates=(*record.row_updates, update))


def _keeping_failure(row: GroupRow, columns: dict[str, Any]) -> dict[str, Any]:
    """After a refusal Magnum puts back a count that nobody asks for. Only the failure marks it.

    A delete's status stays too, since it may be all that holds that request.
    """
    kept = ("status", "status_reason") if row.failed or row.operation == "DELETE" else ()
    return {name: value for name, value in columns.items() if name not in kept}


def flush(view: View) -> Iterator[Step]:
    record = view.record
    if not record.row_updates:
        return
    pending: dict[str, dict[str, Any]] = {}
    # A restored record's outbox has been delivered before, and later requests have overtaken it.
    for update in record.row_updates if not _is_overtaken(view) else ():
        pending.setdefault(update.uuid, {}).update(update.changes)
    saves: list[Action] = []
    for uuid, columns in pending.items():
        if uuid == view.row.uuid:
            saves += writes.save(view.row, **columns)
        elif row := view.groups.get(uuid):
            saves += writes.save(row, **_keeping_failure(row, columns))
    # The rows were read after the record, and may hold what a later record brought.
    done = SaveRecord(dataclasses.replace(record, row_updates=()))
    yield Step(None, (Confirm(RECORD), *saves, done))


def _is_overtaken(view: View) -> bool:
    if "releases" in view.record.lacks:
        return False  # Format 1 has no stamps to tell by.
    updated = {update.uuid for update in view.record.row_updates}
    groups = (group for group in view.record.groups if group.uuid in updated)
    return any(agreement.record_is_behind(view, group) for group in groups)
