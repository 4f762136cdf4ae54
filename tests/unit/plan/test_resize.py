"""What a resize writes next, in each state that it can find the group in."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.objects.state import Awaited, Removal
from magnum_capi.plan import edits, resize
from magnum_capi.plan.actions import Patch, SaveRow
from tests.support.views import FIXED, MASTER, NOW, WORKER, settled, told

BUSY = "UPDATE_IN_PROGRESS"


def node(group, number):
    return f"{settled().spec(group).placement.name}-{number}"


def asked(group, count):
    """As Magnum leaves the row before it calls the driver."""
    return settled().row(group, node_count=count, status=BUSY)


def changed(case, group, number, **fields):
    return case.object(kinds.MACHINE, node(group, number), **fields)


def planned(case, group, count, *named):
    request = resize.resolved(case.view, case.spec(group), count, named)
    plan = resize.plan(dataclasses.replace(case.view, resize=request))

    def words(action):
        if isinstance(action, Patch) and action.ref.kind == kinds.MACHINE:
            return f"{type(action.edits[0]).__name__} {action.ref.name[-1]}"
        named = [
            e.removal.machines
            for e in getattr(action, "edits", ())
            if isinstance(e, edits.CommitRemoval)
        ]
        return " ".join(
            [*told(case, [action]), *(f"names {sorted(n[-1] for n in each)}" for each in named)]
        )

    return list(map(words, plan.actions))


STALE = {"marked": True, "marked_at": 1}
COMMITTED = (
    asked(FIXED, 1)
    .state(FIXED, awaited=Awaited(1, NOW), removal=Removal(1, frozenset({node(FIXED, 0)})))
    .scalable(FIXED, desired=1)
)
# The view, the group, the count and the named nodes, and then the actions.
TABLE = {
    "grow": ((asked(FIXED, 3), FIXED, 3), [f"SetCount {FIXED} 3"]),
    "shrink": ((asked(FIXED, 1), FIXED, 1), [f"SetCount {FIXED} 1"]),
    "an autoscaled group lists the count first": (
        (asked(WORKER, 4), WORKER, 4),
        [f"SetCount {WORKER} 4", f"SaveRow {WORKER} node_count=4", f"Patch {WORKER}"],
    ),
    "a fixed group's row goes first": (
        (asked(FIXED, 5), FIXED, 1),
        [f"Confirm {FIXED}", f"SaveRow {FIXED} node_count=1"],
    ),
    "a named node": (
        (asked(FIXED, 1), FIXED, 1, node(FIXED, 1)),
        ["MarkForDeletion 1", f"SetCount {FIXED} 1 names ['1']"],
    ),
    "beside a stale mark": (
        (changed(asked(FIXED, 1), FIXED, 0, **STALE), FIXED, 1, node(FIXED, 1)),
        [
            f"Patch {FIXED} names []",
            "ClearMark 0",
            "MarkForDeletion 1",
            f"SetCount {FIXED} 1 names ['1']",
        ],
    ),
    "its own stale mark is written again": (
        (changed(asked(FIXED, 1), FIXED, 1, **STALE), FIXED, 1, node(FIXED, 1)),
        ["MarkForDeletion 1", f"SetCount {FIXED} 1 names ['1']"],
    ),
    "a stale mark chooses no node": (
        (changed(asked(FIXED, 1), FIXED, 0, **STALE), FIXED, 1),
        [f"Patch {FIXED} names []", "ClearMark 0", f"SetCount {FIXED} 1"],
    ),
    "an operator's mark does": (
        (changed(asked(FIXED, 1), FIXED, 0, marked=True), FIXED, 1),
        [f"SetCount {FIXED} 1"],
    ),
    "a dead node": (
        (changed(asked(FIXED, 1), FIXED, 1, dead_since=1), FIXED, 1),
        ["MarkForDeletion 1", f"SetCount {FIXED} 1"],
    ),
    "a named one before a dead one": (
        (changed(asked(FIXED, 1), FIXED, 1, dead_since=1), FIXED, 1, node(FIXED, 0)),
        ["MarkForDeletion 0", f"SetCount {FIXED} 1 names ['0']"],
    ),
    "once committed, it claims the row": (
        (COMMITTED, FIXED, 1, node(FIXED, 0)),
        [f"SaveRow {FIXED}"],
    ),
    "and is done": (
        (COMMITTED.but(tried=(SaveRow(COMMITTED.uuid(FIXED), {}),)), FIXED, 1, node(FIXED, 0)),
        [],
    ),
    "a missing object is made": (
        (asked(FIXED, 3).without(kinds.MACHINE_DEPLOYMENT, group=FIXED), FIXED, 3),
        [f"Create {FIXED}"],
    ),
}


@pytest.mark.parametrize("title", TABLE)
def test_the_next_step(title):
    given, expected = TABLE[title]
    assert planned(*given) == expected


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ((asked(FIXED, 1), FIXED, 1, "nobody"), "'nobody' is no node of this group"),
        ((asked(FIXED, 1), FIXED, 1, node(WORKER, 0)), "is no node of this group"),
        ((asked(FIXED, 2), FIXED, 2, node(FIXED, 0)), "names 1 of 2 nodes.*Use 1 or less"),
        ((settled().scalable(MASTER, desired=3), MASTER, 1, node(MASTER, 0)), "names 1 of 1"),
        ((asked(FIXED, 1).cluster(paused=True), FIXED, 1), "is paused"),
    ],
)
def test_what_is_refused(given, text):
    with pytest.raises(InvalidInput, match=text):
        planned(*given)
