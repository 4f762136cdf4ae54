"""One pass over a cluster: from the cache where that changes little, else by direct reads."""

import contextlib
import dataclasses
import math
import weakref
from typing import Any

from magnum_capi import conf, rows
from magnum_capi.engine import backup_watch, credential_watch, loop, observe, runtime
from magnum_capi.engine.memory import Memo, Result
from magnum_capi.errors import Conflict
from magnum_capi.objects.observed import Snapshot
from magnum_capi.plan import health, reconcile
from magnum_capi.plan.actions import Plan
from magnum_capi.plan.view import Trigger, View
from magnum_capi.spec import fields
from magnum_capi.spec.names import home
from magnum_capi.status.autoscaler_report import Reading
from magnum_capi.status.findings import UNHEALTHY, Fault

# Fewer than a request gets, since the next pass is not far off.
_ATTEMPTS = 3


def run(context: Any, uuid: str, trigger: Trigger) -> Result:
    cached = runtime.current().cached(home(uuid))
    if cached is None and trigger is Trigger.WATCH:
        return Result(Plan())
    with contextlib.suppress(Conflict):
        if cached is not None and (result := _from_cache(context, uuid, trigger, cached)):
            return result
    for _ in range(_ATTEMPTS):
        with contextlib.suppress(Conflict):
            return on(context, observe.everything(uuid), trigger)
    if trigger is not Trigger.HEALTH:
        raise Conflict("Another writer was first.")
    # Whoever keeps winning is doing the work, but the verdict must not freeze meanwhile.
    view = seen(observe.everything(uuid), trigger)
    plan = reconcile.plan(view)
    return Result(plan, _verdict(view, plan.faults))


def on(context: Any, view: View, trigger: Trigger) -> Result:
    """A pass that begins with a direct read."""
    view, result = _converge(context, seen(view, trigger))
    if trigger is not Trigger.HEALTH:
        return result
    faults = result.plan.faults
    verdict = _verdict(view, faults)
    _, mirrored = loop.converge(context, view, lambda now: reconcile.single(now, verdict.mirror))
    if set(mirrored.faults) - set(faults):
        verdict = _verdict(view, (*faults, *mirrored.faults))
    return Result(result.plan, verdict)


def seen(view: View, trigger: Trigger) -> View:
    """The view for a pass, which has hereby seen the cluster."""
    process, uuid = runtime.current(), view.row.uuid
    if view.paused:
        process.note_break(uuid)
    if view.deleting:
        process.memory(uuid).workload = None  # It holds a key, and is by far the largest.
    followed_for = 0 if view.paused else process.note_seen(uuid)
    return dataclasses.replace(view, trigger=trigger, watched_since=view.now - followed_for)


def _from_cache(context: Any, uuid: str, trigger: Trigger, cached: Snapshot) -> Result | None:
    """None: it needs a direct read."""
    process = runtime.current()
    memory, now = process.memory(uuid), process.clock.now()
    # Read before the rows, so that it is never the newer.
    rest = rows.version(uuid), conf.settings()
    memo, known, reading = memory.memo, None, None
    if memo and memo.objects() is cached and memo.rest == rest:
        known = memo.result if memo.made_at <= now < memo.result.plan.recheck_at else None
    if known:
        if trigger is Trigger.WATCH:  # The queue holds one time for each cluster.
            process.wake(uuid, known.plan.recheck_at - now)
        steady = trigger is not Trigger.HEALTH
        if not steady and known.verdict and now < known.verdict.recheck_at:
            if (repetition := known.verdict.repetition) and (workload := memory.workload):
                reading = workload.autoscaler_status(cached, conf.settings())
            steady = not (repetition and reading) or repetition.fits(reading)
        if steady:
            process.note_seen(uuid)
            return known
    first = seen(observe.of(uuid, cached, fresh=False), trigger)
    view, result = (first, known) if known else _converge(context, first)
    if not result.plan.is_empty:
        return None
    if trigger is Trigger.HEALTH:
        verdict = _verdict(view, result.plan.faults, reading)
        # Each kind in the cache lags by a different time, which can look like a fault.
        if verdict.health.status == UNHEALTHY != view.row.health_status or verdict.mirror.actions:
            return None
        result = Result(result.plan, verdict)
    # A plan that rests on objects which were read again says nothing of the cached ones.
    if not (view.deleting or view.paused or view.reread or result.ending):
        memory.memo = Memo(weakref.ref(cached), rest, view.now, result)
    return result


def _converge(context: Any, first: View) -> tuple[View, Result]:
    ends = first.trigger is Trigger.STATUS
    planner = reconcile.plan_delete if ends and first.deleting else reconcile.plan

    def until_ended(view: View) -> Plan:
        """A failure after the last status is saved would keep Magnum from announcing it."""
        ended = first.row.in_progress and not view.row.in_progress
        return Plan(recheck_at=0) if ends and ended else planner(view)

    view, plan = loop.converge(context, first, until_ended)
    process, row = runtime.current(), view.row
    if not plan.is_empty:
        return view, Result(plan)
    # One that has passed is left to the polls.
    if (ahead := plan.recheck_at - process.clock.now()) > 0:
        process.wake(row.uuid, ahead)
    if plan.gone:
        process.forget(row.uuid)
        return view, Result(plan, ending=(fields.DELETE_COMPLETE, None))
    ended = ends and row.status != first.row.status and not row.in_progress
    return view, Result(plan, ending=(row.status, row.status_reason) if ended else None)


def _verdict(
    view: View, faults: tuple[Fault, ...], reading: Reading | None = None
) -> health.Verdict:
    workload, pods, wait = runtime.current().workload(view.names), None, math.inf
    if not reading and health.wants_reading(view):
        reading = workload.autoscaler_status(view.objects, view.settings)
    if releases := health.core_releases(view):
        interval = health.pod_interval(view)
        pods, wait = workload.addon_pods(view.objects, view.settings, releases, interval)
    dead, due = credential_watch.check(view) if health.is_running(view) else (False, math.inf)
    listing, look_at = backup_watch.check(view)
    verdict = health.assess(view, faults, reading, pods, credential_is_dead=dead, listing=listing)
    due = min(due, look_at)
    return dataclasses.replace(verdict, recheck_at=min(verdict.recheck_at, due, view.now + wait))
