"""What may be written to the record and the rows, where the guard looks for its evidence.

A request's commit may write anything there. A planner may only repeat what the view says already.
"""

import dataclasses
from collections.abc import Callable

from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.plan import credential, migration, operation, signer
from magnum_capi.plan.actions import CreateClusterRows, SaveRow
from magnum_capi.plan.guard.objections import Objection, unless
from magnum_capi.plan.view import View
from magnum_capi.spec.fields import GroupRow, Teardown, is_being_deleted
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Record

_DESCRIPTIVE = {"status_reason", "node_addresses", "node_count", "version"}
# That these are set shows that the cluster has run.
_ONCE_SET = {"api_address", "coe_version"}


def save_row(view: View, action: SaveRow) -> Objection | None:
    delivered = view.record.row_updates if view.has_record else ()
    in_outbox = [each.changes for each in delivered if each.uuid == action.uuid]

    def is_known(column: str, value: object) -> bool:
        deleted = view.deleting or view.group_is_deleted(action.uuid)
        if column == "status":
            return deleted or not str(value).startswith("DELETE")
        if column == "stack_id":
            return deleted and Teardown.of(str(value)) in (Teardown.BEGUN, Teardown.DONE)
        if column in _ONCE_SET:
            return bool(value)
        return column in _DESCRIPTIVE or any(
            column in each and each[column] == value for each in in_outbox
        )

    known = all(is_known(*each) for each in action.columns.items())
    return unless(view.committing or known, Objection.EVIDENCE)


def create_cluster_rows(view: View, action: CreateClusterRows) -> Objection | None:
    """A row is evidence to every later pass, so these may ask for nothing that the record lacks."""
    alive = view.has_record and view.cluster and not (view.cluster.deleting or view.deleting)
    if not (view.committing and view.unlisted and alive):
        return Objection.NEW_CLUSTER

    def is_recorded(row: GroupRow) -> bool:
        return bool(view.record.group(row.uuid)) and row.deleting == view.group_is_deleted(row.uuid)

    row, cluster = action.row, view.record.cluster
    same = (row.uuid, row.project_id) == (cluster.uuid, cluster.project_id)
    asks = is_being_deleted(row, action.groups) or not all(map(is_recorded, action.groups))
    return unless(same and not asks, Objection.NEW_CLUSTER)


def destroy_row(view: View, uuid: str) -> Objection | None:
    running = any(o.group == uuid and isinstance(o, Scalable | Machine) for o in view.objects)
    if view.teardown is Teardown.DONE:
        return unless(view.committing and not running, Objection.ROW_DELETE)
    # For a group that nothing else has, that request is the operator's repair.
    asked = view.group_is_deleted(uuid) or (view.committing and not view.record.group(uuid))
    return unless(asked and not running, Objection.ROW_DELETE)


def save_record(view: View, new: Record) -> Objection | None:
    return unless(view.committing or (view.has_record and _repeats(view, new)), Objection.EVIDENCE)


def _repeats(view: View, new: Record) -> bool:
    old = view.record
    changed = {
        f.name for f in dataclasses.fields(new) if getattr(new, f.name) != getattr(old, f.name)
    }
    if "lacks" in changed:
        return new == migration.completed(view)
    return all(name in _FIELDS and _FIELDS[name](view, new) for name in changed)


def _groups_are_known(view: View, new: Record) -> bool:
    def is_known(uuid: str, old: GroupSpec | None, group: GroupSpec | None) -> bool:
        if old and view.group_is_deleted(uuid):
            return group in (None, old, dataclasses.replace(old, deleting=True))
        return old == group

    uuids = {each.uuid for each in (*view.record.groups, *new.groups)}
    return all(is_known(uuid, view.record.group(uuid), new.group(uuid)) for uuid in uuids)


def _credentials_are_known(view: View, new: Record) -> bool:
    old = view.record
    retired = set(new.retired_credentials) <= {old.credential, *old.retired_credentials}
    return retired and new.credential in (old.credential, credential.in_secret(view))


def _phase_is_over(view: View, new: Record) -> bool:
    """A stall only reports, and so needs no evidence."""
    old = view.record
    allowed = (operation.advanced(view), old.with_operation(stalled=True)) if old.operation else ()
    return new in allowed


def _outbox_is_known(view: View, new: Record) -> bool:
    added = set(new.row_updates) - set(view.record.row_updates)
    return all(each.changes == {"user_id": new.credential.user_id} for each in added)


def _addresses_are_known(view: View, new: Record) -> bool:
    return bool(view.probes.services and new.released_addresses == view.probes.services.releasing)


def _certificates_are_known(view: View, new: Record) -> bool:
    """Whatever is listed there is deleted once the row does not name it."""
    return set(new.certificates) <= {*view.record.certificates, *view.row.certificates}


def _signer_is_known(view: View, new: Record) -> bool:
    return not new.signer or (new.signer == signer.identity(view) and bool(signer.is_right(view)))


def _is_no_evidence(view: View, new: Record) -> bool:
    return True


# The fields that a planner may change, and when.
_FIELDS: dict[str, Callable[[View, Record], bool]] = {
    "groups": _groups_are_known,
    "deleted_groups": lambda view, new: all(map(view.group_is_deleted, new.deleted_groups)),
    "deleting": lambda view, new: new.deleting and view.deleting,
    "made": lambda view, new: new.made,
    "credential": _credentials_are_known,
    "retired_credentials": _credentials_are_known,
    "releases": _phase_is_over,
    "last_operation": _phase_is_over,
    "row_updates": _outbox_is_known,
    "released_addresses": _addresses_are_known,
    "certificates": _certificates_are_known,
    "signer": _signer_is_known,
    "credential_owners": _is_no_evidence,
    "had_spares": _is_no_evidence,
    "management_cluster": _is_no_evidence,
}
