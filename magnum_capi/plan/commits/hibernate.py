"""``hibernate`` and ``wake``. They ask the cloud nothing, and so work whatever it offers now."""

import dataclasses
from collections.abc import Mapping

from magnum_capi.errors import InvalidInput
from magnum_capi.plan import agreement, outbox
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits import Commit, node_templates
from magnum_capi.plan.view import View
from magnum_capi.spec import fields, hibernation, labels, record
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels.reading import shown
from magnum_capi.spec.labels.values import unquote
from magnum_capi.spec.model import Hibernation, Override
from magnum_capi.spec.record import Record

# It comes as a label of the cluster does, and is never stored as one.
KEY = "hibernate"


def commit(row: GroupRow, request: Mapping[str, str], view: View) -> Commit:
    """``row`` is the control plane's."""
    if len(request) > 1:
        raise InvalidInput(f"Send {KEY} by itself, and change labels before or after it.")
    try:
        asleep = labels.SWITCH.read(unquote(request[KEY]))
    except ValueError:
        raise InvalidInput(
            f"{KEY} cannot be {shown(request[KEY])}. Use {labels.SWITCH.allowed}."
        ) from None
    if not agreement.record_is_current(view):
        raise agreement.refusal(agreement.RECORD_IS_BEHIND)
    spec = view.record.control_plane.hibernation
    asked_at = record.stamp(view.now, newest(view.record).asked_at)
    stored = spread(view.record, hibernation.override(spec, asleep, view.now, asked_at), view.now)
    begun = dataclasses.replace(row, **fields.UPDATE_BEGUN)
    return (SaveRecord(outbox.with_changes(stored, row, begun)),)


def newest(stored: Record) -> Override:
    return max((each.hibernation.override for each in stored.groups), key=lambda o: o.asked_at)


def spread(stored: Record, wish: Override, now: float) -> Record:
    """The record in which every group has the wish, and the cluster's schedule."""
    windows = stored.control_plane.hibernation.windows
    for group in (stored.control_plane, *stored.workers):
        if (own := Hibernation(windows, group.hibernation.exempt, wish)) != group.hibernation:
            changed = dataclasses.replace(group, hibernation=own)
            stored = stored.with_group(node_templates.stamped(group, changed, now))
    return stored
