"""Gathers what the planners propose into one plan, and has the guard pass each step."""

from collections.abc import Hashable, Iterable

from magnum_capi.errors import DriverError, Unavailable
from magnum_capi.plan import actions, guard
from magnum_capi.plan.actions import Action, Confirm, Need, Plan, Step
from magnum_capi.plan.view import Trigger, View
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import CLUSTER, Fault, Subject

Proposal = Step | Need | Fault


class Draft:
    def __init__(self, view: View) -> None:
        self.view, self.clock = view, Clock(view.now)
        self.clock.expire_at(view.probes.expire_at)
        self.errors: dict[Subject, DriverError] = dict(view.failures)
        # The guard's objections, by the subject of the step.
        self.refusals: dict[Subject | None, DriverError] = {}
        self._steps: list[Step] = []
        self._needs: set[Need] = set()
        self._faults: list[Fault] = []
        self._written: set[Hashable] = set()

    @property
    def is_empty(self) -> bool:
        return not (self._steps or self._needs)

    def add(self, proposals: Iterable[Proposal], subject: Subject | None = None) -> None:
        """With a ``subject``, a planner that fails does not hold up the rest of the cluster."""
        try:
            for each in proposals:
                if isinstance(each, Step):
                    self._add_step(each)
                elif isinstance(each, Need):
                    self._needs.add(each)
                else:
                    self._faults.append(each)
        except DriverError as error:
            if not subject:
                raise
            self.errors.setdefault(subject, error)

    def plan(self, *, gone: bool = False) -> Plan:
        # An outage of the cloud is no fault of the cluster.
        failed = (
            Fault.of(subject, error)
            for subject, error in self.errors.items()
            if not isinstance(error, Unavailable)
        )
        return Plan(
            steps=tuple(self._steps),
            needs=frozenset(self._needs),
            faults=tuple(dict.fromkeys((*self._faults, *failed))),
            errors=self.errors,
            recheck_at=self.clock.next_deadline,
            gone=gone,
        )

    def _add_step(self, step: Step) -> None:
        changes = [action for action in step.actions if not isinstance(action, Confirm)]
        # What has failed, or has not held, is not tried again in the same pass.
        if not changes or changes[0] in self.view.tried:
            return
        silent = self.view.trigger in (Trigger.HEALTH, Trigger.WATCH)
        if silent and any(_ends_operation(self.view, each) for each in changes):
            self.clock.expire_at(self.view.now)  # The status poll must plan for itself.
            return
        for action in changes:
            if objection := guard.objection(self.view, action):
                self.errors.setdefault(step.subject or CLUSTER, objection.error)
                self.refusals[step.subject] = objection.error
                return
        # A second step on the same object would rest on what the first replaces. It is planned
        # again once the first is done.
        targets = set(map(_target, changes))
        if not targets & self._written:
            self._written |= targets
            self._steps.append(step)


def _ends_operation(view: View, action: Action) -> bool:
    if not (isinstance(action, actions.SaveRow) and action.uuid == view.row.uuid):
        return False
    status = action.columns.get("status", view.row.status)
    return view.row.in_progress and not status.endswith("_IN_PROGRESS")


def _target(action: Action) -> Hashable:
    if isinstance(action, actions.Write | actions.CopyCredential):
        return action.ref.kind, action.ref.name
    if isinstance(action, actions.SaveRow | actions.DestroyRow):
        return action.uuid
    return action.row.uuid if isinstance(action, actions.CreateRow) else type(action).__name__
