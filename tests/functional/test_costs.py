"""The counts that docs/operators/performance.rst promises, on the benchmark's rig. Never a time."""

from types import SimpleNamespace

import pytest

from benchmarks.conductor import OURS
from benchmarks.fleet import Fleet
from benchmarks.measure import Case, interleaved
from benchmarks.rig import Rig
from benchmarks.scenario import POLLS_ONLY
from tests.support.waiting import eventually

NOTHING = {"requests": 0, "cloud": 0, "workload": 0, "saves": 0}
MAGNUMS_OWN_SAVE = {"saves": 1}

# The rig is costly, so one worker runs them all.
pytestmark = pytest.mark.xdist_group("costs")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A cluster with three worker groups, and three copies of it."""
    with Rig(tmp_path_factory.mktemp("costs")) as rig:
        rig.start(None)
        conductor = rig.conductor("ours", OURS, config=POLLS_ONLY)
        fleet = Fleet(rig.sandbox, conductor, rig.directory / "controllers")
        seed, create = conductor.create_cluster()
        additions = []
        for group in ("pool-1", "pool-2"):
            fleet.settle(seed)
            additions.append(conductor.create_group(seed, group))
        fleet.settle(seed)
        yield SimpleNamespace(
            conductor=conductor,
            fleet=fleet,
            seed=seed,
            copies=fleet.copy(seed, 3),
            create=create,
            additions=additions,
        )


def counts(site, clusters, job="health", interval=86400, **options):
    site.conductor.call("configure", "autoscaler_status_interval", interval)
    Case(site.conductor, clusters, job).warm_up()
    cost = interleaved({"case": Case(site.conductor, clusters, job, **options)}, rounds=2)["case"]
    return {key: cost[key] for key in NOTHING}


def test_a_create_takes_at_most_16_requests(site):
    assert 0 < site.create["requests"] <= 16


def test_each_new_group_takes_at_most_6_requests(site):
    first, second = (cost["requests"] for cost in site.additions)
    assert 0 < first == second <= 6


def test_a_steady_health_poll_sends_and_saves_nothing(site):
    assert counts(site, site.copies) == NOTHING | MAGNUMS_OWN_SAVE


def test_reading_the_autoscalers_status_is_one_workload_request(site):
    assert counts(site, site.copies, interval=0) == NOTHING | MAGNUMS_OWN_SAVE | {"workload": 1}


def test_a_change_that_the_driver_does_not_read_costs_nothing(site):
    assert counts(site, site.copies, prepare=site.fleet.touch) == NOTHING | MAGNUMS_OWN_SAVE


def test_a_change_that_needs_no_action_sends_nothing_to_the_management_cluster(site):
    cost = counts(site, site.copies, prepare=site.fleet.nudge)
    assert cost.pop("workload") <= 1
    assert cost == {"requests": 0, "cloud": 0} | MAGNUMS_OWN_SAVE


def test_a_status_poll_that_waits_sends_and_saves_nothing(site):
    site.fleet.start_waiting(site.seed, "pool-3")
    assert counts(site, site.fleet.copy(site.seed, 1), "status") == NOTHING


def test_polls_leave_nothing_behind(site):
    site.conductor.call("configure", "autoscaler_status_interval", 0)
    case, rounds = Case(site.conductor, site.copies, "monitor"), 100

    def poll(times):
        for _ in range(times):
            site.fleet.nudge(site.copies[0])
            case.run(site.copies)

    case.warm_up(2)
    poll(10)
    before = site.conductor.call("held")
    poll(rounds)

    def flat():
        growth = {key: value - before[key] for key, value in site.conductor.call("held").items()}
        # A watch may have been between two connections.
        assert growth["descriptors"] <= 2 and growth["threads"] <= 0, growth
        assert growth["temporary_files"] == 0 and growth["objects"] < rounds, growth
        return True

    eventually(flat, timeout=10)
