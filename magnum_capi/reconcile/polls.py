"""Magnum's two periodic calls: from the cache where that changes nothing, else by direct reads."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from magnum_capi import logs, rows
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.kube import reader, workload
from magnum_capi.reconcile import cluster, create, delete, health, overlap, quiet
from magnum_capi.reconcile.run import (
    MISSING_RECORD,
    ClusterGone,
    Run,
    attempt,
    attempt_briefly,
    from_cache,
    left_to_polls,
    nothing,
)
from magnum_capi.spec import fields
from magnum_capi.spec.names import Names, digest
from magnum_capi.status.findings import Health, unknown

LOG = logs.logger(__name__)
T = TypeVar("T")

# Seconds for which a running poll keeps others of its kind away. Of two health polls at once, the
# older could end last, and Magnum would save its verdict.
PATIENCE = 60


@dataclass(frozen=True, slots=True)
class Ending:
    """The status in which this poll left the cluster, if it ended an operation."""

    status: str | None = None
    reason: str | None = None


def poll_status(context: Any, uuid: str, row_version: Hashable) -> Ending:
    try:
        with overlap.limited((uuid, _status), PATIENCE):
            return _poll(context, uuid, row_version, _status)
    except (ClusterGone, Conflict, overlap.Crowded):
        pass
    except DriverError as error:
        # An outage fails nothing. The reason says why nothing moves.
        LOG.warning("Cluster %s: %s", uuid, error.operator_text)
        reason = error.tenant_text
        with left_to_polls(uuid):
            attempt(context, uuid, lambda run: _explain(run, reason), nothing)
    return Ending()


def poll_health(context: Any, uuid: str, row_version: Hashable) -> Health | None:
    try:
        with overlap.limited((uuid, _health), PATIENCE):
            return _poll(context, uuid, row_version, _health)
    except (ClusterGone, Conflict, overlap.Crowded) as error:
        LOG.debug("Cluster %s: health poll skipped: %s", uuid, type(error).__name__)
        return None
    except DriverError as error:
        LOG.warning("Cluster %s: %s", uuid, error.operator_text)
        return unknown(error.tenant_text)


def poll_group(context: Any, uuid: str, group_uuid: str) -> None:
    def action(run: Run) -> None:
        if group_uuid in run.group_rows and run.has_record and not _is_deleting(run):
            cluster.reconcile(run, only_group=group_uuid)

    attempt(context, uuid, action)


def reconcile_unless_deleting(run: Run) -> None:
    """The part that the two polls share."""
    if not _is_deleting(run):
        _reconcile(run)


def _poll(context: Any, uuid: str, row_version: Hashable, action: Callable[[Run], T]) -> T:
    snapshot = reader.cached(Names(uuid).namespace)
    if snapshot is None:
        return attempt_briefly(context, uuid, action)
    facts = (uuid, row_version, rows.groups_version(uuid))
    answer: T | None = quiet.recall(snapshot, action, facts)
    if answer is not None:
        return answer

    def remembered(run: Run) -> T:
        result = action(run)
        if not run.refused:
            quiet.remember(snapshot, action, facts, result, until=run.clock.next_deadline)
        return result

    return from_cache(context, uuid, snapshot, remembered) or attempt_briefly(context, uuid, action)


def _status(run: Run) -> Ending:
    before = run.row.status
    if not _is_deleting(run):
        _reconcile(run)
    else:
        # The cloud's load balancers come and go unseen by the cache.
        run.clock.expire_at(run.clock.now)
        if delete.carry_on(run):
            workload.forget(run.names)
            return Ending(fields.DELETE_COMPLETE)
    if run.row.status == before or run.row.in_progress:
        return Ending()
    return Ending(run.row.status, run.row.status_reason)


def _health(run: Run) -> Health:
    if not _is_deleting(run):
        create.finish_abandoning(run)
        _reconcile(run)
    elif run.row.operation != "DELETE":
        run.save_cluster(status=fields.DELETE_IN_PROGRESS)
    return health.assess(run)


def _is_deleting(run: Run) -> bool:
    return run.row.status == fields.DELETE_IN_PROGRESS or run.deleting


def _reconcile(run: Run) -> None:
    if run.row.status == fields.CREATE_FAILED:
        return
    if run.has_record:
        _reconcile_unless_quiet(run)
    elif run.row.status == fields.CREATE_IN_PROGRESS:
        create.await_record(run)
    else:
        cluster.fail(run, MISSING_RECORD)


def _reconcile_unless_quiet(run: Run) -> None:
    """A health poll that only has to read the autoscaler's status again need render nothing."""
    snapshot, facts = run.snapshot, _rows_digest(run)
    if until := quiet.recall(snapshot, _reconcile_unless_quiet, facts):
        run.clock.expire_at(until)
        return
    cluster.reconcile(run)
    if run.snapshot is snapshot and _rows_digest(run) == facts and not run.refused:
        until = run.clock.next_deadline
        quiet.remember(snapshot, _reconcile_unless_quiet, facts, until, until=until)


def _rows_digest(run: Run) -> str:
    return digest(repr((run.row, run.group_rows)), 32)


def _explain(run: Run, reason: str) -> None:
    if run.row.in_progress:
        run.save_cluster(status_reason=reason)
