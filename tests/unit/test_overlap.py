import contextlib

import pytest

from magnum_capi.engine import overlap


def test_a_poll_is_skipped_only_while_others_of_its_own_cluster_run():
    with contextlib.ExitStack() as running:
        for _ in range(overlap.AT_ONCE):
            running.enter_context(overlap.limited("slow"))
        with pytest.raises(overlap.Crowded), overlap.limited("slow"):
            pass
        running.enter_context(overlap.limited("other"))
    with overlap.limited("slow"):
        pass


def test_a_poll_that_fails_gives_up_its_place():
    for _ in range(overlap.AT_ONCE + 1):
        with pytest.raises(OSError), overlap.limited("failing"):
            raise OSError


def test_a_second_poll_waits_until_the_first_seems_hung():
    with overlap.limited("busy"), pytest.raises(overlap.Crowded):
        overlap.limited("busy", patience=3600).__enter__()
