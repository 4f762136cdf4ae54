"""Requests, two conductors, the autoscaler, drift, crashes, restores and pauses, in any order.

MAGNUM_CAPI_RACES=N runs N histories from a new seed. ``--hypothesis-seed`` repeats such a run.
A failure prints each write of its history.
"""

import math

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.support.rig.moves import Moves
from tests.support.rig.world import LONG_RUN

SETTINGS = settings(
    max_examples=LONG_RUN or 25,
    stateful_step_count=10,
    derandomize=not LONG_RUN,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
# Left to draw each detail, Hypothesis favours plain and repeated moves, in which nothing races.
dice = st.randoms(use_true_random=True)


class Conductors(RuleBasedStateMachine):
    def __init__(self, rig):
        super().__init__()
        self.rig = rig
        self.moves = None

    @initialize(dice=dice)
    def start(self, dice):
        self.moves = Moves(self.rig, dice)

    @rule()
    def a_request_among_other_things(self):
        self.moves.happen()
        self.moves.request()
        self.moves.happen()
        self.moves.happen()

    @rule()
    def a_request_and_a_poll_take_turns(self):
        self.moves.autoscale()
        self.moves.poll()
        self.moves.request()
        self.moves.take_turns()
        self.moves.happen()

    @rule()
    def two_requests_then_a_whole_poll(self):
        self.moves.request()
        self.moves.request()
        self.moves.happen()
        self.moves.poll(steps=math.inf)

    @rule()
    def polls_chase_the_autoscaler(self):
        for _ in range(2):
            self.moves.autoscale()
            self.moves.poll()
        self.moves.poll(steps=math.inf)
        self.moves.take_turns()

    @invariant()
    def nothing_is_wrong(self):
        self.rig.referee.check()

    def teardown(self):
        try:
            if self.moves and not self.rig.referee.faults:
                self.moves.finish()
        finally:
            self.rig.stop_tasks()


def test_the_invariants_hold(rig):
    run_state_machine_as_test(lambda: Conductors(rig), settings=SETTINGS)
