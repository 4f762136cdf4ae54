"""Requests, two conductors, the autoscaler, drift, crashes, restores and pauses, in any order.

Each history comes of one seed. A failure prints the seed and each write of its history, and
MAGNUM_CAPI_SEED=SEED repeats it. MAGNUM_CAPI_RACES=N runs N histories.
"""

import os
import random
import subprocess

import pytest

from tests.support.rig.moves import Moves
from tests.support.rig.world import LONG_RUN

IN_ONE_TEST = 5


def commit():
    """So that each commit tries histories that none before it has."""
    found = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True)
    return found.stdout.strip()


def seeds():
    if chosen := os.environ.get("MAGNUM_CAPI_SEED"):
        return [[each] for each in chosen.split()]
    fixed, new = (0, LONG_RUN) if LONG_RUN else (20, 5)
    head = commit()
    found = [*(f"fixed-{n}" for n in range(fixed)), *(f"{head}-{n}" for n in range(new))]
    return [found[first : first + IN_ONE_TEST] for first in range(0, len(found), IN_ONE_TEST)]


@pytest.mark.parametrize("batch", seeds(), ids=lambda batch: batch[0])
def test_the_invariants_hold(rig, batch, record_property):
    for seed in batch:
        try:
            Moves(rig, random.Random(seed)).play()
        except Exception as error:
            error.add_note(f"To repeat this history, set MAGNUM_CAPI_SEED={seed}")
            raise
        finally:
            rig.stop_tasks()
        record_property("history", [each.name for each in rig.referee.limits_met])
