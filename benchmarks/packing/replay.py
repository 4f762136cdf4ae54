"""Plays a trace on a cluster, and adds up what it takes."""

import itertools
import time
from typing import NamedTuple

from benchmarks.packing.traces import SECONDS


class Cost(NamedTuple):
    core_hours: float
    pending_pod_seconds: float


def replayed(subject, trace, pace, delay):
    """Each of the trace's seconds lasts ``pace`` seconds. The cluster is looked at once in each."""
    began, samples = time.monotonic() + delay, []
    for second in range(SECONDS + 1):
        time.sleep(max(0, began + second * pace - time.monotonic()))
        for pods in trace:
            if second in pods.replicas:
                subject.scale(pods.name, pods.replicas[second])
        # Half a step later, so that a sample stands for the step around it.
        time.sleep(max(0, began + (second + 0.5) * pace - time.monotonic()))
        samples.append((time.monotonic(), subject.cores(), subject.pending()))
    steps = [(end[0] - at, cores, pods) for (at, cores, pods), end in itertools.pairwise(samples)]
    return Cost(
        sum(span * cores for span, cores, _ in steps) / 3600,
        sum(span * pods for span, _, pods in steps),
    )


def requested(trace, pace):
    """The core-hours that the pods themselves ask for."""
    total = 0
    for pods in trace:
        for start, end in itertools.pairwise([*pods.replicas, SECONDS]):
            total += pods.millicpus / 1000 * pods.replicas[start] * (end - start) * pace
    return total / 3600
