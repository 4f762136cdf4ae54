import pytest

from magnum_capi.objects.history import CountChange, Why
from magnum_capi.plan import count
from magnum_capi.plan.count import HANDOVER, State
from magnum_capi.spec.annotations import (
    BOUNDS_ASKED_AT,
    MANAGED_BY,
    MAX_SIZE,
    MIN_SIZE,
)
from magnum_capi.spec.model import Limits
from magnum_capi.status.clock import Clock
from tests.support.views import FIXED, NOW, WORKER, proposed, settled

COMPLETE, BUSY, FAILED = "UPDATE_COMPLETE", "UPDATE_IN_PROGRESS", "UPDATE_FAILED"
NEW, OLD = HANDOVER - 1, HANDOVER


def case(group, live, agreed, stored, status, age):
    row = {"node_count": stored, "status": status}
    listed = frozenset(map(int, agreed.split(",")) if agreed else ())
    return (
        settled().state(group, agreed=listed).scalable(group, desired=live).row(group, age, **row)
    )


def steps(given, group):
    return list(count.steps(given.view, given.spec(group), Clock(NOW)))


# fmt: off
STATES = [
    # group, live, agreed, stored, status, the row's age
    (WORKER, 2, "2",   2, COMPLETE, OLD, State.FOLLOWS),
    (WORKER, 4, "2",   2, COMPLETE, OLD, State.FOLLOWS),      # the autoscaler went up
    (WORKER, 1, "2",   2, BUSY,     NEW, State.FOLLOWS),      # or down, during an edit
    (WORKER, 5, "2,4", 4, COMPLETE, NEW, State.FOLLOWS),      # and again, during the copy
    (WORKER, 4, None,  2, COMPLETE, OLD, State.FOLLOWS),      # the list has been removed
    (WORKER, 2, "2",   4, BUSY,     NEW, State.HANDED_OVER),  # it may yet be refused
    (WORKER, 2, "2",   4, BUSY,     OLD, State.GROWS),
    (WORKER, 2, "2",   9, BUSY,     NEW, State.HANDED_OVER),  # above the maximum
    (WORKER, 2, "2",   9, BUSY,     OLD, State.LOST),
    (WORKER, 4, "4",   2, BUSY,     NEW, State.HANDED_OVER),
    (WORKER, 4, "4",   2, BUSY,     OLD, State.LOST),
    (WORKER, 4, "4",   2, COMPLETE, NEW, State.HANDED_OVER),  # `cluster update` has begun
    (WORKER, 4, "4",   2, COMPLETE, OLD, State.DISPUTED),     # a restored row
    (WORKER, 2, "2",   4, COMPLETE, OLD, State.DISPUTED),
    (WORKER, 4, "4",   2, FAILED,   NEW, State.HANDED_OVER),
    (WORKER, 4, "4",   2, FAILED,   OLD, State.FOLLOWS),      # put back after a refusal
    (WORKER, 2, "2",   4, FAILED,   OLD, State.FOLLOWS),
    (FIXED,  2, None,  2, COMPLETE, OLD, State.FOLLOWS),
    (FIXED,  1, None,  2, COMPLETE, OLD, State.GROWS),        # an admin scaled it down
    (FIXED,  2, None,  3, COMPLETE, NEW, State.HANDED_OVER),
    (FIXED,  2, None,  3, BUSY,     OLD, State.GROWS),
    (FIXED,  5, None,  2, COMPLETE, OLD, State.DISPUTED),
    (FIXED,  5, None,  2, BUSY,     OLD, State.LOST),
    (FIXED,  2, None,  5, FAILED,   OLD, State.FOLLOWS),
    (FIXED,  4, "2",   2, BUSY,     NEW, State.FOLLOWS),      # autoscaling was just turned off
]
# fmt: on


@pytest.mark.parametrize(("group", "live", "agreed", "stored", "status", "age", "expected"), STATES)
def test_what_a_poll_makes_of_the_row(group, live, agreed, stored, status, age, expected):
    given = case(group, live, agreed, stored, status, age)
    assert count.state(given.view, given.spec(group), Clock(NOW)) is expected
    lower = [
        a
        for s in steps(given, group)
        for a in getattr(s, "actions", ())
        if getattr(a, "spec", {}).get("replicas", live) < live
    ]
    assert lower == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((WORKER, 2, "2", 2, COMPLETE, OLD), []),
        (
            (WORKER, 4, "2", 2, COMPLETE, OLD),
            [f"Patch {WORKER}", f"SaveRow {WORKER} node_count=4", f"Patch {WORKER}"],
        ),
        # After a crash: the list is there already, so no write shows that it still is.
        (
            (WORKER, 4, "2,4", 2, COMPLETE, OLD),
            [f"Confirm {WORKER}", f"SaveRow {WORKER} node_count=4", f"Patch {WORKER}"],
        ),
        (
            (WORKER, 4, "2,4", 4, COMPLETE, OLD),
            [f"Confirm {WORKER}", f"SaveRow {WORKER} node_count=4", f"Patch {WORKER}"],
        ),
        (
            (WORKER, 0, "2", 2, COMPLETE, OLD),
            [f"SetCount {WORKER} 1", f"SaveRow {WORKER} node_count=1", f"Patch {WORKER}"],
        ),
        ((WORKER, 4, "4", 2, BUSY, NEW), []),
        ((WORKER, 4, "4", 2, COMPLETE, OLD), [f"Fault nodegroup/{WORKER}"]),
        ((FIXED, 1, None, 2, COMPLETE, OLD), [f"SetCount {FIXED} 2"]),
        (
            (FIXED, 5, None, 2, BUSY, OLD),
            [
                f"Confirm {FIXED}",
                f"SaveRow {FIXED} status={FAILED}",
                f"Confirm {FIXED}",
                f"SaveRow {FIXED} node_count=5",
            ],
        ),
    ],
)
def test_what_it_then_does(given, expected):
    assert proposed(case(*given), steps(case(*given), given[0])) == expected


def test_a_copy_lists_both_counts_before_it_saves_the_row():
    [step] = steps(case(WORKER, 4, "2", 2, COMPLETE, OLD), WORKER)
    first, _, last = step.actions
    assert first.state == {"agreed": {2, 4}, "history": (CountChange(NOW, 2, 4, Why.AUTOSCALER),)}
    assert last.state == {"agreed": {4}}


def test_only_a_resize_is_waited_for():
    for status, awaited in ((BUSY, True), (COMPLETE, False)):
        [step] = steps(case(FIXED, 1, None, 2, status, OLD), FIXED)
        assert ("awaited" in step.actions[0].state) == awaited


@pytest.mark.parametrize(
    ("asked_at", "applied", "replicas"),
    [(7, "6", 3), (7, None, 3), (7, "7", None), (0, None, None)],
)
def test_only_new_bounds_bring_a_count_down(asked_at, applied, replicas):
    given = case(WORKER, 5, "5", 5, COMPLETE, OLD).group(WORKER, limits=Limits(1, 3, asked_at))
    [step] = steps(given.scalable(WORKER, {BOUNDS_ASKED_AT: applied}), WORKER)
    first = step.actions[0]
    assert (first.spec.get("replicas"), first.annotations[MAX_SIZE]) == (replicas, "3")


def test_damaged_bounds_are_repaired_even_while_the_count_is_disputed():
    given = case(WORKER, 4, "4", 2, COMPLETE, OLD).scalable(WORKER, {MIN_SIZE: None, MAX_SIZE: "x"})
    [patch] = steps(given, WORKER)[0].actions
    assert patch.annotations == {MIN_SIZE: "1", MAX_SIZE: "5"}


def test_another_owners_count_is_copied_and_never_written():
    given = case(WORKER, 9, "2", 2, COMPLETE, OLD).scalable(WORKER, {MANAGED_BY: "keda"})
    [step] = steps(given, WORKER)
    assert proposed(given, [step])[:2] == [f"Patch {WORKER}", f"SaveRow {WORKER} node_count=9"]
    noted = {"agreed": {2, 9}, "history": (CountChange(NOW, 2, 9, Why.OUTSIDE),)}
    assert step.actions[0].annotations == {MIN_SIZE: None, MAX_SIZE: None}
    assert step.actions[0].state == noted
