"""The order in which the queue serves clusters, with a clock of the test's own."""

import itertools
import math

from magnum_capi.engine.queue import LONGEST_REST, Schedule


def run(schedule, until, work, events=lambda now: (), step=0.1):
    """One worker. ``work`` gives a key's seconds, and whether it fails. Returns the runs."""
    now, runs = 0.0, []
    while now < until:
        for key in events(now):
            schedule.add(key, now)
        if key := schedule.take(now):
            runs.append((round(now, 3), key))
            seconds, failed = work(key)
            schedule.finish(key, now, now + seconds, failed)
            now += seconds
        else:
            now += step
    return runs


def quick(key):
    return 0.01, False


def asking(schedule, times, seconds=0):
    def work(key):
        schedule.add(key, next(times))
        return seconds, False

    return work


def test_a_burst_is_one_run_at_its_earliest_time_and_leaves_nothing():
    schedule = Schedule()
    for at in (5, 0.95, 3):
        schedule.add("a", at)
    assert run(schedule, 10, quick) == [(1.0, "a")]
    assert (len(schedule), schedule.next_look) == (0, math.inf)


def test_a_change_during_a_run_gets_another_but_never_at_the_same_time():
    schedule = Schedule()
    schedule.add("a", 0)
    assert schedule.take(0) == "a"
    schedule.add("a", 0)
    assert schedule.take(1) is None
    schedule.finish("a", 0, 1, failed=False)
    assert (schedule.take(4.9), schedule.take(5)) == (None, "a")


def test_a_run_can_ask_for_the_next():
    schedule = Schedule()
    schedule.add("a", 0)
    assert run(schedule, 25, asking(schedule, itertools.count(10, 10)), step=1) == [
        (0, "a"),
        (10, "a"),
        (20, "a"),
    ]


def test_failures_back_off_whatever_events_come_and_a_success_ends_that():
    schedule = Schedule()
    runs = run(schedule, 250, lambda key: (0, True), lambda now: "a", step=0.5)
    gaps = [later[0] - earlier[0] for earlier, later in itertools.pairwise(runs)]
    assert gaps == [0.5, 1, 2, 4, 8, 16, 32, LONGEST_REST, LONGEST_REST, LONGEST_REST]
    assert schedule.take(400) == "a"
    schedule.finish("a", 400, 400, failed=False)
    schedule.add("a", 400)
    assert schedule.take(400) == "a"


def test_a_slow_cluster_that_never_stops_changing_gets_a_fifth_of_one_worker():
    def work(key):
        return 2 if key == "hostile" else 0.01, False

    runs = run(Schedule(), 100, work, lambda now: ("hostile", "quiet"))
    assert [key for _, key in runs].count("hostile") == 10
    quiet = [at for at, key in runs if key == "quiet"]
    assert max(later - earlier for earlier, later in itertools.pairwise(quiet)) < 2.2


def test_a_far_deadline_that_events_overtake_piles_nothing_up():
    schedule = Schedule()
    run(schedule, 1000, asking(schedule, itertools.count(10**6), 0.01), lambda now: "a")
    assert len(schedule._times) < 100
    assert schedule.take(2 * 10**6) == "a"
