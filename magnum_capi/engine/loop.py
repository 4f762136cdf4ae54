"""Plan and apply until the plan is empty, and observe again after a lost race."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import tenacity

from magnum_capi import kinds, logs
from magnum_capi.engine import apply, observe, probes
from magnum_capi.engine.observe import Observer
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.objects.observed import Scalable
from magnum_capi.plan.actions import Action, Confirm, Patch, Plan, Ref, SaveRow, Step
from magnum_capi.plan.edits import SetBounds, SetHints, SetState
from magnum_capi.plan.view import View

LOG = logs.logger(__name__)
T = TypeVar("T")

Planner = Callable[[View], Plan]

# Many groups that are deleted at once take a few rounds each. The next poll does the rest.
MAX_ROUNDS = 40
# The cache lags. These only describe, so a stale one is merely put right by the next poll.
_DESCRIPTIVE = {"status_reason", "node_addresses", "version", "api_address", "coe_version"}
_OF_THE_COUNT = {"agreed", "history"}
# Past this many groups, reading each costs more than reading all.
_MOST_REREAD = 12


def converge(context: Any, view: View, planner: Planner) -> tuple[View, Plan]:
    """Gives the last view and its plan, which is empty unless it needs a direct read."""
    plan = planner(view)
    for _ in range(MAX_ROUNDS):
        rests_on = frozenset() if view.fresh else _rests_on(view, plan)
        if plan.is_empty or rests_on is None:
            break
        if not rests_on <= view.reread:
            view = observe.again(view, rests_on | view.reread)
            plan = planner(view)
            continue
        view = apply.steps(context, view, plan.steps)
        for need in plan.needs:
            view = probes.answered(view, need)
        plan = planner(view)
    for subject, error in plan.errors.items() if plan.is_empty else ():
        LOG.warning("Cluster %s: %s: %s", view.row.uuid, subject, error.operator_text)
    return view, plan


def commit(context: Any, view: View, *actions: Action) -> View:
    """For a request, which alone may write evidence, and whose caller is to hear of a failure."""
    after = apply.steps(context, dataclasses.replace(view, committing=True), [Step(None, actions)])
    return dataclasses.replace(after, committing=False)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Conflict),
    stop=tenacity.stop_after_attempt(10),
    wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
    reraise=True,
)
def attempt(uuid: str, work: Callable[[View], T], observer: Observer = observe.everything) -> T:
    """Runs the work on a direct read, and again on a new one while it loses races."""
    return work(observer(uuid))


@contextlib.contextmanager
def left_to_polls(uuid: str) -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        LOG.warning("Cluster %s: left to the next poll: %s", uuid, error.operator_text)


def _rests_on(view: View, plan: Plan) -> frozenset[Ref] | None:
    """The objects to read again before a plan from the cache is applied. None: all of them.

    Copying a count back and mending bounds go by the group's own objects, the record and the row.
    Those are by far the most frequent writes, and they destroy nothing.
    """
    refs = set()
    for action in plan.actions:
        if isinstance(action, Patch | Confirm) and action.ref.kind == kinds.MACHINE_DEPLOYMENT:
            if isinstance(action, Patch) and not (
                all(isinstance(each, SetState | SetBounds | SetHints) for each in action.edits)
                and action.state.keys() <= _OF_THE_COUNT
            ):
                return None
            refs.add(action.ref)
        elif not (isinstance(action, SaveRow) and action.columns):
            return None
        else:
            counted = {"node_count"} if any(ref.group == action.uuid for ref in refs) else set()
            if not action.columns.keys() <= _DESCRIPTIVE | counted:
                return None
    groups = {ref.group for ref in refs}
    deployments = view.objects.all(kinds.MACHINE_DEPLOYMENT, Scalable) if refs else ()
    refs |= {Ref.to(each) for each in deployments if each.group in groups}
    return None if plan.needs or len(refs) > _MOST_REREAD else frozenset(refs)
