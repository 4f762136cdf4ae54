"""Columns that an operation changes along with the record.

They are written into the record first, so that a crash cannot leave Magnum's rows behind it.
"""

import dataclasses
import json
from typing import Any

from magnum_capi import kinds
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import names
from magnum_capi.spec.fields import GroupRow, StatusRow
from magnum_capi.spec.record import Record, RowUpdate
from magnum_capi.status import outcome


def with_changes(record: Record, old: StatusRow, new: StatusRow) -> Record:
    changes = {
        field.name: getattr(new, field.name)
        for field in dataclasses.fields(new)
        if getattr(new, field.name) != getattr(old, field.name)
    }
    update = RowUpdate(new.uuid, json.dumps(changes))
    return (
        dataclasses.replace(record, row_updates=(*record.row_updates, update))
        if changes
        else record
    )


def keeping_refusal(row: GroupRow, columns: dict[str, Any]) -> dict[str, Any]:
    """A refusal alone marks the count that Magnum put back, so it stays until one is agreed."""
    kept = ("status", "status_reason") if outcome.lifted(row) else ()
    return {name: value for name, value in columns.items() if name not in kept}


def flush(run: Run) -> None:
    if not run.record.row_updates:
        return
    # The rows were read after the record, and may hold what a later record brought.
    run.objects.confirm_unchanged(kinds.CONFIG_MAP, names.RECORD)
    for update in run.record.row_updates:
        columns = json.loads(update.columns)
        if update.uuid == run.row.uuid:
            run.save_cluster(**columns)
        elif (row := run.group_rows.get(update.uuid)) and row.operation != "DELETE":
            run.save_group(update.uuid, **keeping_refusal(row, columns))
    run.save_record(dataclasses.replace(run.record, row_updates=()))
