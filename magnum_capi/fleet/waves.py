"""Takes one change through many clusters: a canary, then batches, each watched until healthy."""

import abc
import contextlib
import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from magnum_capi.engine import loop, observe, preview, runtime
from magnum_capi.engine.observe import ClusterGone
from magnum_capi.errors import Conflict, DriverError, InvalidInput, Unavailable
from magnum_capi.fleet import inventory, survey, trial
from magnum_capi.fleet.trial import Standing, State
from magnum_capi.kinds import Object
from magnum_capi.objects.history import moment
from magnum_capi.operations import common
from magnum_capi.plan import commits, health, hibernation, reconcile
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits.refresh import Lag
from magnum_capi.plan.view import View
from magnum_capi.spec import schedule
from magnum_capi.spec.record import Trial

_PAUSED = "It is paused, and has yet to prove healthy with an earlier change."


class Stage(enum.StrEnum):
    CURRENT = "current"
    SKIPPED = "skipped"
    DUE = "due"
    UNDER_WAY = "under way"
    DONE = "done"
    FAILED = "failed"


@dataclass(slots=True)
class Member:
    name: str
    uuid: str
    project_id: str
    stage: Stage = Stage.CURRENT
    reason: str = ""
    nodes: int = 0
    changes: tuple[Lag, ...] = ()
    notes: tuple[str, ...] = ()
    waits: bool = False  # It is skipped for a safeguard of its tenant's, who may see the reason.
    canary: bool = False
    retry: bool = False  # An earlier run's change has not proven healthy on it.

    def __str__(self) -> str:
        return f"{self.name} ({self.uuid})"

    @property
    def subjects(self) -> set[str]:
        return {change.name for change in self.changes}


class Job(abc.ABC):
    """The change that a command brings."""

    command: str
    # Whether a cluster that an earlier run has left unhealthy gets the next try.
    mends_own_failure = False

    @abc.abstractmethod
    def changes(self, view: View) -> tuple[tuple[Lag, ...], tuple[str, ...]]:
        """What the cluster lacks, and notes on it. Raises if it cannot have the change."""

    @abc.abstractmethod
    def begin(self, view: View, planned: tuple[Lag, ...]) -> None:
        """Records a trial, and makes the request."""

    def concerns(self, view: View) -> bool:
        return True

    def whole(self, view: View) -> View:
        """With the record as the next request would find it. Raises if it would find none."""
        if why := health.why_unknown(view):
            raise InvalidInput(why)
        commits.check_open(view)
        return dataclasses.replace(preview.settled(view, reconcile.preparation)[0], tried=())

    def prepared(self, view: View) -> View:
        """The same, once that has been written."""
        return common.prepare(inventory.admin(), view)

    def is_urgent(self, changes: tuple[Lag, ...]) -> bool:
        """Whether even a busy or unhealthy cluster gets these."""
        return False


@dataclass(frozen=True, slots=True)
class Pace:
    batch: int
    settle: int
    timeout: int
    include_unhealthy: bool = False
    canary: str | None = None
    skip: frozenset[str] = frozenset()
    ignore_windows: bool = False
    max_failures: int = 0  # that a run goes on after. A canary's always stops it.


def interval(settle: int) -> float:
    """The seconds between two looks at a batch."""
    return min(5, max(1, settle / 4))


@dataclass(slots=True)
class _Watch:
    member: Member
    deadline: float
    state: State | None = None
    since: float = 0
    was_faulty: bool = False
    said: str = ""

    def saw(self, state: State, now: float) -> None:
        if state is not self.state:
            self.state, self.since = state, now
        self.was_faulty |= state is State.FAULTY


@dataclass(slots=True)
class Run:
    job: Job
    pace: Pace
    say: Callable[[Member, str], None]
    members: list[Member] = field(default_factory=list)
    lease: Object = field(default_factory=dict)  # as it was before the survey
    renew: Callable[[], None] = lambda: None  # Raises once another run has taken over.

    def survey(self, clusters: Sequence[Any], others: Sequence[Any] = ()) -> None:
        """Finds each cluster's stage, and puts those that are due in their order.

        The ``others`` get no change, but one that is on trial holds up those that are due.
        """

        def add(rows: Sequence[Any], *, chosen: bool) -> None:
            for row in rows:
                member = Member(row.name or "", row.uuid, row.project_id)
                if self._examine(member, observed, chosen=chosen):
                    self.members.append(member)

        with survey.reading(len(clusters) + len(others)) as observed:
            add(clusters, chosen=True)
            if self.at(Stage.DUE):
                add(others, chosen=False)
        self.members.sort(key=lambda m: (not m.retry, m.uuid != self.pace.canary, m.nodes))

    def at(self, *stages: Stage) -> list[Member]:
        return [member for member in self.members if member.stage in stages]

    @property
    def is_stopped(self) -> bool:
        """A failure that an earlier run has left may have been a canary's."""
        failed = self.at(Stage.FAILED)
        return len(failed) > self.pace.max_failures or any(m.canary or m.retry for m in failed)

    def waves(self) -> Iterator[tuple[str, list[Member]]]:
        """As they will be if nothing changes meanwhile."""
        due, proven, numbers = self.at(Stage.DUE), set[str](), itertools.count(1)
        if begun := self.at(Stage.UNDER_WAY):
            yield Stage.UNDER_WAY, begun
        while due:
            canary, wave = self._next(due, proven)
            yield "canary" if canary else f"batch {next(numbers)}", wave
            proven.update(*(member.subjects for member in wave))
            due = [member for member in due if member not in wave]

    def carry_out(self) -> None:
        """Returns once too many have failed. Whatever has been asked for by then goes on."""
        self._watch(self.at(Stage.UNDER_WAY))
        while (due := self.at(Stage.DUE)) and not self.is_stopped:
            # A canary that was skipped or deleted has proven nothing.
            proven = {name for member in self.at(Stage.DONE) for name in member.subjects}
            canary, wave = self._next(due, proven)
            for member in wave:
                member.canary = canary
                self._begin(member, "begins, as the canary" if canary else "begins")
                if self.is_stopped:
                    return
            self._watch([member for member in wave if member.stage is Stage.UNDER_WAY])

    def _next(self, due: list[Member], proven: set[str]) -> tuple[bool, list[Member]]:
        """Clusters differ in their add-ons, and each add-on's change gets a canary."""
        due = [member for member in due if member.retry] or due
        first = next((member for member in due if not member.subjects <= proven), None)
        return (True, [first]) if first else (False, due[: self.pace.batch])

    def _examine(self, member: Member, observed: Callable[[str], View], *, chosen: bool) -> bool:
        """False if the run has nothing to do with the cluster."""
        skipped = member.uuid in self.pace.skip
        try:
            view = observed(member.uuid)
            chosen = chosen and self.job.concerns(view)
            member.retry = not (skipped or view.deleting) and _is_on_trial(view)
            if chosen and skipped:
                raise InvalidInput("--skip names it.")
            if chosen:
                self._plan(member, self.job.whole(view))
        except ClusterGone:
            return False
        except Unavailable:
            raise  # An outage says nothing of this cluster.
        except DriverError as error:
            member.stage, member.reason, member.changes = Stage.SKIPPED, error.operator_text, ()
            member.waits = isinstance(error, Waiting)
        if member.retry and member.stage is not Stage.DUE:
            # Whatever keeps it from this change, it must first prove healthy with the last.
            member.stage = Stage.UNDER_WAY
        return chosen or member.retry

    def _plan(self, member: Member, view: View) -> None:
        member.nodes = sum(row.node_count for row in view.groups.values())
        member.changes, member.notes = self.job.changes(view)
        if member.changes:
            self._check_fit(view, member.changes)
            member.stage = Stage.DUE

    def _check_fit(self, view: View, changes: tuple[Lag, ...]) -> None:
        if self.job.is_urgent(changes):
            return
        mending = self.job.mends_own_failure and _is_on_trial(view)
        why = trial.why_busy(view)
        if not (why or mending or self.pace.include_unhealthy):
            why = trial.why_unhealthy(view)
        if why:
            raise Unfit(why)
        check_awake(view)
        if not self.pace.ignore_windows:
            check_window(view)

    def _begin(self, member: Member, text: str) -> None:
        def work(view: View) -> None:
            try:
                self._check_fit(self.job.whole(view), member.changes)
            except InvalidInput as error:
                raise Unfit(error.operator_text) from None
            self.job.begin(self.job.prepared(view), member.changes)

        self.renew()
        # From here on an interrupt may find the request made.
        member.stage = Stage.UNDER_WAY
        try:
            loop.attempt(member.uuid, work)
        except (Unfit, ClusterGone) as error:
            member.waits = isinstance(error, Waiting)
            self._end(member, Stage.FAILED if member.retry else Stage.SKIPPED, error.operator_text)
        except DriverError as error:
            self._end(member, Stage.FAILED, error.operator_text)
        else:
            self.say(member, text)

    def _watch(self, members: Sequence[Member]) -> None:
        watches = [
            _Watch(member, runtime.current().clock.monotonic() + self.pace.timeout)
            for member in members
        ]
        while True:
            for watch in watches:
                with contextlib.suppress(Unavailable):
                    self.renew()
                self._look(watch)
            watches = [each for each in watches if each.member.stage is Stage.UNDER_WAY]
            if not watches or self.is_stopped:
                return
            runtime.current().clock.sleep(interval(self.pace.settle))

    def _look(self, watch: _Watch) -> None:
        member, now = watch.member, runtime.current().clock.monotonic()
        try:
            view = observe.everything(member.uuid)
            if view.deleting:
                raise ClusterGone("It is being deleted.")
            if view.paused and member.retry:
                self._end(member, Stage.FAILED, _PAUSED)
                return
            standing = trial.standing(view)
            if standing.state is State.BUSY and not (member.retry or watch.was_faulty):
                # Its trial stays open, and the next run waits for it.
                self._end(member, Stage.SKIPPED, f"Its owner is changing it. {standing.reason}")
                return
            watch.saw(standing.state, now)
            settled = now - watch.since >= self.pace.settle
            if standing.state is State.HEALTHY and settled:
                note_trials(view, ())
                self._end(member, Stage.SKIPPED if member.reason else Stage.DONE, member.reason)
                return
        except ClusterGone as error:
            stage = Stage.FAILED if watch.was_faulty else Stage.SKIPPED
            self._end(member, stage, error.operator_text)
            return
        except Conflict:
            return
        except DriverError as error:
            watch.state, settled = None, False
            standing = Standing(State.WORKING, error.operator_text)
        if standing.state is State.FAILED or (standing.state is State.FAULTY and settled):
            self._end(member, Stage.FAILED, standing.reason)
        elif now > watch.deadline and standing.state is not State.HEALTHY:
            self._end(member, Stage.FAILED, f"--timeout has passed. {standing.reason}")
        elif (text := self._progress(standing)) != watch.said:
            watch.said = text
            self.say(member, text)

    def _progress(self, standing: Standing) -> str:
        if standing.state is State.HEALTHY:
            return f"healthy, and must stay so for {self.pace.settle} s"
        # The rest names single machines, and changes all the time.
        return f"{standing.state.value}: {standing.reason.partition('. ')[0]}"

    def _end(self, member: Member, stage: Stage, reason: str) -> None:
        member.stage, member.reason = stage, reason
        self.say(member, f"{stage}: {reason}" if reason else stage)


class Unfit(DriverError):
    """The cluster is left out, and nothing was asked of it."""


class Waiting(Unfit):
    """For a safeguard of its tenant's."""


def check_window(view: View) -> None:
    if (opens := schedule.opening(view.record.cluster.maintenance, view.now)[0]) > view.now:
        raise Waiting(f"It waits for its maintenance window, which opens at {moment(opens)}.")


def check_awake(view: View) -> None:
    """With no workers it would pass any trial, and fail when it wakes."""
    if end := hibernation.until(view):
        raise Waiting(f"It waits for the cluster, which hibernates {end}.")


def _is_on_trial(view: View) -> bool:
    return view.has_record and bool(view.record.trials)


def note_trials(view: View, trials: tuple[Trial, ...]) -> None:
    loop.commit(
        inventory.admin(), view, SaveRecord(dataclasses.replace(view.record, trials=trials))
    )
