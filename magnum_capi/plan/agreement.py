"""Where the rows, the record and the objects disagree in a way that no request explains.

Any of them may have been restored from a backup. The driver then keeps everything, and says so.
"""

import json
from collections.abc import Iterable, Iterator

from magnum_capi import kinds
from magnum_capi.errors import Code, InvalidInput
from magnum_capi.objects import state
from magnum_capi.objects.observed import Release, Scalable
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds
from magnum_capi.spec.fields import StatusRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.findings import (
    CLUSTER,
    INFRASTRUCTURE,
    Fault,
    Subject,
    addon_subject,
    group_subject,
)

REPAIR = "Nothing is removed. Ask the operator to run magnum-capi repair."
RECORD_IS_BEHIND = f"The cluster's record is older than what runs. {REPAIR}"
NOT_RECORDED = f"The cluster's record does not have it. {REPAIR}"
_NO_ROW = f"The cluster has it, and Magnum's database does not. {REPAIR}"
ETCD_IS_LOST = (
    "The control plane has been deleted from the management cluster, and etcd is lost with it. "
    "A new one would be empty, so none is made. Ask the operator."
)
UNREADABLE_STATE = (
    f"Its annotation {annotations.STATE} is damaged, or a newer driver wrote it, so it is left as "
    "it is. Ask the operator to upgrade magnum-capi, or else to remove that annotation."
)


def state_is_unreadable(view: View, group: GroupSpec) -> bool:
    whole = view.scalable(group)
    return bool(whole and any(part.state == state.UNREADABLE for part in whole.parts))


def refusal(text: str) -> InvalidInput:
    return InvalidInput(text, code=Code.DISAGREEMENT)


def _fault(subject: Subject, text: str) -> Fault:
    return Fault(subject, Code.DISAGREEMENT, text)


def record_is_behind(view: View, group: GroupSpec) -> bool:
    """Whether the group's object has carried out a request that the record does not know."""
    return any(_is_ahead(found, part) for part in group.parts if (found := view.scalable(part)))


def _is_ahead(scalable: Scalable, part: GroupSpec) -> bool:
    asked_at = scalable.stamp(annotations.ASKED_AT)
    revision = scalable.annotations.get(annotations.REVISION, part.revision)
    return (
        asked_at > part.asked_at
        or scalable.stamp(annotations.BOUNDS_ASKED_AT) > part.limits.asked_at
        or (asked_at == part.asked_at and revision != part.revision)
    )


def release_is_ahead(view: View, release: Release) -> bool:
    return release.asked_at > view.record.all_releases[-1].asked_at


def unrecorded(view: View) -> list[Scalable]:
    """The objects of groups that the record lacks, and that nobody has asked to delete."""
    return [
        each
        for each in view.objects
        if isinstance(each, Scalable) and each.group and not each.deleting
        if not view.record.group(each.group) and not view.group_is_deleted(each.group)
    ]


def record_is_current(view: View) -> bool:
    return not (
        unrecorded(view)
        or any(record_is_behind(view, group) for group in view.record.groups)
        or any(release_is_ahead(view, release) for release in view.addons)
    )


def differing_columns(recorded: str, row: StatusRow) -> list[str]:
    if recorded == row.columns:
        return []
    stored = json.loads(row.columns)
    return [name for name, value in json.loads(recorded).items() if stored[name] != value]


def check_columns(view: View, groups: Iterable[GroupSpec]) -> None:
    """For a request that resolves these groups from their rows."""
    found = list(_of_columns(CLUSTER, differing_columns(view.record.columns, view.row)))
    for group in groups:
        if not (row := view.groups.get(group.uuid)):
            raise refusal(f"Node group {group.name}: {_NO_ROW}")
        found += _of_columns(CLUSTER, differing_columns(group.columns, row))
    if found:
        raise refusal(found[0].text)


def faults(view: View) -> Iterator[Fault]:
    """A count's disagreement is in ``count``, and a credential's in ``credential``."""
    record = view.record
    if view.made and not view.infrastructure:
        text = "Its OpenStackCluster is gone from the management cluster. Ask the operator."
        yield Fault(INFRASTRUCTURE, Code.INFRASTRUCTURE, text)
    if not view.row.in_progress:
        yield from _of_columns(CLUSTER, differing_columns(record.columns, view.row))
    for group in record.groups:
        if not view.group_is_deleted(group.uuid):
            yield from _of_group(view, group)
    running = {each.group: each.name for each in unrecorded(view)}
    for uuid, name in running.items():
        if uuid not in view.groups:
            text = f"It is running, and neither Magnum nor the cluster's record has it. {REPAIR}"
            yield _fault(group_subject(name), text)
    for row in view.groups.values():
        if row.uuid in running:
            yield _fault(group_subject(row.name), NOT_RECORDED)
        elif not record.group(row.uuid) and not (row.in_progress or row.failed):
            text = "Magnum lists it, and it does not exist. Delete it, or ask the operator to run "
            yield _fault(group_subject(row.name), f"{text}magnum-capi repair.")
    yield from _of_strays(view)
    yield from of_addons(view)


def _of_strays(view: View) -> Iterator[Fault]:
    known = {each.name for group in view.record.groups for each in group.placements}
    for each in view.objects.all(kinds.MACHINE_DEPLOYMENT, Scalable):
        stray = each.name not in known and each.desired and not each.deleting
        group = view.record.group(each.group or "") if stray else None
        if group and not (view.group_is_deleted(group.uuid) or record_is_behind(view, group)):
            yield _fault(
                group_subject(group.name),
                f"{each.kind} {each.name} holds nodes of it that are not counted, since the "
                "cluster's record does not have that object. Ask the operator to delete it.",
            )


def _of_group(view: View, group: GroupSpec) -> Iterator[Fault]:
    subject, row, scalable = (
        group_subject(group.name),
        view.groups.get(group.uuid),
        view.scalable(group),
    )
    if group.is_control_plane and view.has_run and (not scalable or scalable.deleting):
        yield _fault(subject, ETCD_IS_LOST)
    if state_is_unreadable(view, group):
        yield _fault(subject, UNREADABLE_STATE)
    elif record_is_behind(view, group):
        yield _fault(subject, RECORD_IS_BEHIND)
    elif not row:
        yield _fault(subject, _NO_ROW)
    elif not row.in_progress:
        columns = differing_columns(group.columns, row)
        if not bounds.are_equal(bounds.limits_of(row), group.limits):
            columns.append("min_node_count and max_node_count")
        yield from _of_columns(subject, columns)
        limits = view.size(group).bounds
        if scalable and limits and scalable.desired > limits.high:
            text = f"It has {scalable.desired} nodes, above its maximum of {limits.high}"
            yield Fault(subject, Code.REQUEST, f"{text}. Resize it, or raise the maximum.")


def _of_columns(subject: Subject, columns: list[str]) -> Iterator[Fault]:
    if columns:
        text = f"Magnum's database and the cluster's record disagree on {', '.join(columns)}"
        yield _fault(subject, f"{text}. {REPAIR}")


def of_addons(view: View) -> Iterator[Fault]:
    stored = view.record.all_releases
    known = {name for r in stored for name in (*(m.name for m in r.manifests), *r.removed)}
    for release in view.addons:
        if release_is_ahead(view, release):
            yield _fault(addon_subject(release.name), RECORD_IS_BEHIND)
        elif release.name not in known and not release.deleting:
            yield _fault(addon_subject(release.name), NOT_RECORDED)
