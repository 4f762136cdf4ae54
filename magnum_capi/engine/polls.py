"""Magnum's two periodic calls: from the cache where that changes nothing, else by direct reads."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from magnum_capi import logs, rows
from magnum_capi.engine import credential_watch, last_seen, loop, memo, observe, overlap, watch
from magnum_capi.engine.observe import ClusterGone
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.kube import reader, workload
from magnum_capi.plan import health, reconcile, row_status
from magnum_capi.plan.actions import Plan
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.fields import Teardown
from magnum_capi.spec.names import Names
from magnum_capi.status.autoscaler_report import Reading
from magnum_capi.status.findings import UNHEALTHY, Fault, Health, unknown

LOG = logs.logger(__name__)
T = TypeVar("T")
RowVersion = tuple[str, datetime | None]  # the status and updated_at, as Magnum has listed them

# Seconds for which a running poll keeps others of its kind away. Of two health polls at once, the
# older could end last, and Magnum would save its verdict.
PATIENCE = 60
_UNEXPECTED = "The driver met an unexpected error. Ask the operator to read the conductor's log."


@dataclass(frozen=True, slots=True)
class Ending:
    """The status in which this poll left the cluster, if it ended an operation."""

    status: str | None = None
    reason: str | None = None


def poll_status(context: Any, uuid: str, row_version: RowVersion, stack_id: str | None) -> Ending:
    try:
        with overlap.limited((uuid, "status"), PATIENCE):
            if Teardown.of(stack_id) is Teardown.FORGOTTEN:
                # The management cluster may be gone for good.
                return _status(context, observe.rows_alone(uuid))[0] or Ending()
            return _poll_status(context, uuid, row_version)
    except (ClusterGone, Conflict, overlap.Crowded):
        return Ending()
    except Exception as error:
        reason = _reported(uuid, error)
    # An outage fails nothing. The reason says why nothing moves.
    loop.follow_up(
        uuid,
        lambda view: loop.commit(context, view, *row_status.explanation(view, reason)),
        observe.rows_alone,
    )
    return Ending()


def poll_health(context: Any, uuid: str, row_version: RowVersion) -> Health | None:
    try:
        with overlap.limited((uuid, "health"), PATIENCE):
            return _poll_health(context, uuid, row_version)
    except (ClusterGone, overlap.Crowded) as error:
        LOG.debug("Cluster %s: health poll skipped: %s", uuid, type(error).__name__)
        return None
    except Exception as error:  # Magnum would only log it, and keep the last verdict for ever.
        return unknown(_reported(uuid, error))


def poll_now(context: Any, uuid: str) -> None:
    loop.attempt(uuid, lambda view: loop.converge(context, last_seen.watched(view), reconcile.plan))


def _poll_status(context: Any, uuid: str, row_version: RowVersion) -> Ending:
    watch.start()
    if (cached := reader.cached(Names(uuid).namespace)) is not None:
        version = memo.version(uuid, *row_version, rows.groups_version(uuid))
        if memo.recall(cached, version):
            last_seen.note(uuid, time.time())
            return Ending()
        with contextlib.suppress(Conflict):
            view = observe.of(uuid, cached, fresh=False)
            ending, plan = _status(context, view)
            if ending:
                memo.remember(cached, view, memo.of(version, view, plan))
                return ending
    return _directly(uuid, lambda view: _status(context, view)[0]) or Ending()


def _status(context: Any, before: View) -> tuple[Ending | None, Plan]:
    """No ending: it needs a direct read."""
    planner = reconcile.plan_delete if before.deleting else reconcile.plan

    def until_ended(view: View) -> Plan:
        """A failure after the last status is saved would keep Magnum from announcing it."""
        ended = before.row.in_progress and not view.row.in_progress
        return Plan(recheck_at=0) if ended else planner(view)

    view, plan = loop.converge(context, last_seen.watched(before, may_end=True), until_ended)
    if not plan.is_empty:
        return None, plan
    watch.wake_at(view.row.uuid, plan.recheck_at)
    if plan.gone:
        workload.forget(view.names)
        return Ending(fields.DELETE_COMPLETE), plan
    if view.row.status == before.row.status or view.row.in_progress:
        return Ending(), plan
    return Ending(view.row.status, view.row.status_reason), plan


def _poll_health(context: Any, uuid: str, row_version: RowVersion) -> Health | None:
    watch.start()
    if (cached := reader.cached(Names(uuid).namespace)) is not None:
        version = memo.version(uuid, *row_version, rows.groups_version(uuid))
        known = memo.recall(cached, version)
        reading = None
        if known and known.health and time.time() < known.health_until:
            if known.repetition:
                reading = workload.autoscaler_status(Names(uuid), cached, known.settings)
            if not (known.repetition and reading) or known.repetition.fits(reading):
                last_seen.note(uuid, time.time())
                return known.health
        with contextlib.suppress(Conflict):
            view = last_seen.watched(observe.of(uuid, cached, fresh=False))
            if not known:
                view, plan = loop.converge(context, view, reconcile.plan)
                known = memo.of(version, view, plan) if plan.is_empty else None
                watch.wake_at(uuid, plan.recheck_at)
            verdict = known and _verdict(view, known.faults, reading)
            if known and verdict and not _needs_direct_read(view, verdict):
                judged = dataclasses.replace(
                    known,
                    health=verdict.health,
                    health_until=verdict.recheck_at,
                    repetition=verdict.repetition,
                )
                memo.remember(cached, view, judged)
                return verdict.health
    try:
        return _directly(uuid, lambda view: _health(context, view))
    except Conflict:
        # Whoever keeps winning is doing the work, but the verdict must not freeze meanwhile.
        view = last_seen.watched(observe.everything(uuid))
        return _verdict(view, reconcile.plan(view).faults).health


def _health(context: Any, view: View) -> Health:
    view, plan = loop.converge(context, last_seen.watched(view), reconcile.plan)
    watch.wake_at(view.row.uuid, plan.recheck_at)
    verdict = _verdict(view, plan.faults)
    _, mirrored = loop.converge(context, view, lambda now: reconcile.single(now, verdict.mirror))
    if set(mirrored.faults) - set(plan.faults):
        return _verdict(view, (*plan.faults, *mirrored.faults)).health
    return verdict.health


def _verdict(
    view: View, faults: tuple[Fault, ...], reading: Reading | None = None
) -> health.Verdict:
    dead, due = False, math.inf
    if not reading and health.wants_reading(view):
        reading = workload.autoscaler_status(view.names, view.objects, view.settings)
    if health.is_running(view):
        tested = credential_watch.check(view)
        dead, due = tested.dead, tested.due
    verdict = health.assess(view, faults, reading, credential_is_dead=dead)
    return dataclasses.replace(verdict, recheck_at=min(verdict.recheck_at, due))


def _needs_direct_read(view: View, verdict: health.Verdict) -> bool:
    """Each kind in the cache lags by a different time, which can look like a fault."""
    turns_unhealthy = verdict.health.status == UNHEALTHY != view.row.health_status
    return turns_unhealthy or bool(verdict.mirror.actions)


def _directly(uuid: str, work: Callable[[View], T]) -> T:
    """Gives up sooner than a request, since the next poll is not far off."""
    for _ in range(2):
        with contextlib.suppress(Conflict):
            return work(observe.everything(uuid))
    return work(observe.everything(uuid))


def _reported(uuid: str, error: Exception) -> str:
    """Logs the operator's text, and gives the tenant's."""
    last_seen.lose(uuid)
    if not isinstance(error, DriverError):
        LOG.exception("Cluster %s: unexpected error", uuid)
        return _UNEXPECTED
    LOG.warning("Cluster %s: %s", uuid, error.operator_text)
    return error.tenant_text
