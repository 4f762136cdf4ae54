"""The one plan that the status hook and the health monitor both follow."""

import math

from magnum_capi import kinds
from magnum_capi.errors import Code, InvalidInput, Misconfigured
from magnum_capi.plan import (
    addons,
    agreement,
    autoscaler,
    backups,
    certificates,
    cluster,
    credential,
    drains,
    group,
    group_teardown,
    guard,
    migration,
    move,
    operation,
    outbox,
    row_status,
    signer,
    spares,
    teardown,
    writes,
)
from magnum_capi.plan.actions import RECORD, Confirm, Grounds, Plan, Ref, Step
from magnum_capi.plan.draft import Draft
from magnum_capi.plan.view import MISSING_RECORD, Trigger, View
from magnum_capi.spec import bounds, fields
from magnum_capi.spec.labels import reading
from magnum_capi.status.findings import (
    ADDONS,
    AUTOSCALER,
    CLUSTER,
    CREDENTIAL,
    NAMESPACE,
    SPARES,
    Fault,
    group_subject,
)
from magnum_capi.status.reasons import decoded

MISSING_CLUSTER = (
    "Its Cluster object is gone from the management cluster. It may have been moved, and its "
    "nodes may still be running. Ask the operator."
)
_NEVER_RECORDED = (
    "The conductor stopped before it recorded this cluster. Delete it and create it again."
)


def plan(view: View) -> Plan:
    """For a cluster that is being deleted, this only keeps that status: see ``plan_delete``."""
    draft = Draft(view)
    if view.foreign:
        # Any other pass may have been due since before the cluster was given back.
        if view.trigger is Trigger.STATUS:
            draft.add([Step(None, row_status.failure(view, guard.FOREIGN, Code.DISAGREEMENT))])
    elif view.deleting:
        overwritten = view.row.operation != "DELETE"
        draft.add([Step(None, row_status.still_deleting(view))] if overwritten else [])
    elif view.paused:
        draft.add([Step(None, row_status.explanation(view, guard.PAUSED))])
    elif view.row.status == fields.CREATE_FAILED and not (view.made or view.in_cloud):
        # Magnum makes the groups' rows after the cluster's, which a poll may have failed by then.
        reason, codes = decoded(view.row.status_reason)
        draft.add([Step(None, row_status.failure(view, reason, *codes))])
        draft.add([teardown.of_failed_create(view)] if any(view.objects) else [])
    elif view.stored is None:
        _without_record(draft)
    elif is_prepared(draft):
        _converge(draft)
    return draft.plan()


def plan_delete(view: View) -> Plan:
    draft = Draft(view)
    if view.foreign:
        return plan(view)
    if view.row.status == fields.DELETE_FAILED:
        return draft.plan()
    if view.paused and view.row.status == fields.DELETE_IN_PROGRESS:
        return _explained(draft, guard.PAUSED)
    stage = teardown.of_delete(view, draft.clock)
    draft.add([stage.need or stage.step])
    return draft.plan(gone=stage.is_empty)


def of_orphan(view: View) -> Plan:
    draft = Draft(view)
    if not view.failures:
        stage = teardown.of_orphan(view, draft.clock)
        draft.add([stage.need or stage.step])
    return draft.plan()


def of_start_of_delete(view: View) -> Plan:
    draft = Draft(view)
    if view.deleting and not view.paused and view.in_cloud and not teardown.obstacle(view):
        stage = teardown.start(view, draft.clock)
        draft.add([stage.need or stage.step])
    return draft.plan()


def single(view: View, *steps: Step) -> Plan:
    draft = Draft(view)
    draft.add(steps)
    return draft.plan()


def of_creation(view: View) -> Plan:
    """Only what starts the servers. The first poll adds the rest, long before one has booted."""
    draft = Draft(view)
    draft.add(cluster.steps(view))
    for each in group.living(view):
        draft.add(group.machines(view, each))
    if view.record.made:
        # Magnum's database now knows of it too, should the management cluster lose it.
        draft.add([Step(None, writes.save(view.row, coe_version=view.record.cluster.version))])
    return draft.plan()


def of_failed_create(view: View) -> Plan:
    return single(view, teardown.of_failed_create(view))


def of_rotation(view: View) -> Plan:
    draft = Draft(view)
    if view.has_record:
        draft.add(credential.take_up(view))
        draft.add(outbox.flush(view) if draft.is_empty else ())
    return draft.plan()


def preparation(view: View) -> Plan:
    draft = Draft(view)
    is_prepared(draft)
    return draft.plan()


def is_prepared(draft: Draft) -> bool:
    """Plans the first of the changes to the record that all else builds on. True if none is due."""
    for planner in (outbox.flush, migration.steps):
        draft.add(planner(draft.view))
        if not draft.is_empty:
            return False
    return True


def _converge(draft: Draft) -> None:
    view, clock = draft.view, draft.clock
    draft.add(cluster.steps(view), CLUSTER)
    if not view.cluster or view.cluster.deleting:
        if draft.is_empty:
            _without_cluster(draft)
        return
    draft.add(move.steps(view), NAMESPACE)
    draft.add(agreement.faults(view))
    draft.add(backups.missing_keys(view))
    draft.add(credential.take_up(view))
    for each in group.living(view):
        draft.add(group.update_node_group_status(view, each, clock), group_subject(each.name))
    draft.add(drains.steps(view, clock))
    draft.add(certificates.steps(view))
    draft.add(signer.steps(view))
    draft.add(group.old_templates(view))
    draft.add(group_teardown.steps(view))
    # The next phase may bring other releases, so these are not written in the same round.
    draft.add(list(operation.steps(view)) or addons.steps(view, clock), ADDONS)
    draft.add(autoscaler.steps(view, clock), AUTOSCALER)
    draft.add(spares.steps(view), SPARES)
    if draft.is_empty and not (addons.may_hold_old_credential(view) or ADDONS in draft.errors):
        draft.add(credential.revocation(view))
    if view.row.failed and view.trigger is Trigger.WATCH:
        clock.expire_at(view.now)  # The health poll must plan for itself.
    elif draft.is_empty:
        draft.add([row_status.step(view, draft.errors, clock)])


def _without_cluster(draft: Draft) -> None:
    view, error = draft.view, draft.errors.get(CLUSTER)
    # A lapsed token or a missing permission is an outage, for as long as the create may take.
    if isinstance(error, Misconfigured) and not _create_is_overdue(draft):
        _explained(draft, error.tenant_text)
        return
    cause = (
        Fault.of(CLUSTER, error) if error else Fault(CLUSTER, Code.DISAGREEMENT, MISSING_CLUSTER)
    )
    draft.add([] if error else [cause])
    # The rows are newer than the objects, and a create may have gone on in between.
    still_missing = Confirm(Ref(kinds.CLUSTER, view.names.cluster))
    failed = row_status.failure(view, cause.text, error.code if error else cause.code)
    draft.add([Step(None, (still_missing, *failed))])


def _without_record(draft: Draft) -> None:
    """Polls arrive before and during the create, so a missing record proves nothing at first."""
    view = draft.view
    if view.made or view.in_cloud or view.row.status != fields.CREATE_IN_PROGRESS:
        draft.add([Fault(CLUSTER, Code.DISAGREEMENT, MISSING_RECORD)])
        if view.row.status == fields.CREATE_IN_PROGRESS and not _create_is_overdue(draft):
            _explained(draft, MISSING_RECORD)
        else:
            failed = row_status.failure(view, MISSING_RECORD, Code.DISAGREEMENT)
            draft.add([Step(None, (Confirm(RECORD), *failed))])
        return
    try:
        reading.read(view.row.labels, view.settings)
        bounds.check_magnum_can_read(view.row.labels)
    except InvalidInput as error:
        draft.add([Step(None, row_status.failure(view, error.tenant_text, error.code))])
        return
    if draft.clock.passed(view.created_at + view.settings.request_timeout):
        # The credential is made first, and so may be all that there is.
        revoke = () if any(view.objects) else (teardown.revoke_all(view, Grounds.ABANDONED),)
        failed = row_status.failure(view, _NEVER_RECORDED, Code.OPERATION)
        draft.add([Step(CREDENTIAL, (*teardown.as_read(view), *failed, *revoke))])


def _create_is_overdue(draft: Draft) -> bool:
    row = draft.view.row
    limit = 60 * (row.create_timeout or math.inf)
    return row_status.is_overdue(draft.view, draft.view.created_at, limit, draft.clock)


def _explained(draft: Draft, reason: str) -> Plan:
    draft.add([Step(None, row_status.explanation(draft.view, reason))])
    return draft.plan()
