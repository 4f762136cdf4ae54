"""Runs jobs on several conductors in turns, and checks each answer."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.conductor import Conductor

# Few enough that every case meets the same load from whatever else the machine does.
BATCH = 10
PASSES_END_WITHIN = 2


@dataclass(frozen=True)
class Case:
    conductor: Conductor
    clusters: list[str]
    job: str = "health"
    # Changes each cluster before its job. What the conductor then does unasked counts too.
    prepare: Callable[[str], object] | None = None

    def run(self, clusters):
        answers = set(self.conductor.call("run", self.job, clusters))
        if answers != {"UPDATE_IN_PROGRESS" if self.job == "status" else "HEALTHY"}:
            row = self.conductor.call("describe", clusters[0])
            raise self.conductor.failure(f"the {self.job} job answered {answers}. One row: {row}")

    def warm_up(self, rounds=2):
        """A first poll saves a reason, and the second finds that the row has changed."""
        for _ in range(rounds):
            self.conductor.call("tick", self.clusters)
            self.run(self.clusters)


def interleaved(cases, rounds):
    """The mean cost of one job of each case, by name. No two cases may share a conductor."""
    totals = {name: [] for name in cases}
    longest = max(len(case.clusters) for case in cases.values())
    for _ in range(rounds):
        with contextlib.ExitStack() as meters:
            for case in cases.values():
                case.conductor.call("tick", case.clusters)
            for name, case in cases.items():
                totals[name].append(meters.enter_context(case.conductor.metered()))
            for case in (each for each in cases.values() if each.prepare):
                for cluster in case.clusters:
                    case.prepare(cluster)
                time.sleep(PASSES_END_WITHIN)
            for start in range(0, longest, BATCH):
                for case in cases.values():
                    if batch := case.clusters[start : start + BATCH]:
                        case.run(batch)
    return {name: mean(costs, len(cases[name].clusters)) for name, costs in totals.items()}


def mean(costs, jobs_in_each=1):
    jobs = len(costs) * jobs_in_each
    means = {key: sum(cost[key] for cost in costs) / jobs for key in costs[0]}
    each = [cost["cpu_ms"] / jobs_in_each for cost in costs]
    return means | {"cpu_ms_low": min(each), "cpu_ms_high": max(each), "jobs": jobs}
