"""Replays fixed traces of pods with the real autoscaler and scheduler, on six clusters at once.

Give it the folder of a running ``magnum-capi sandbox up --controllers DIR``.
"""

import argparse
import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.packing import loops, replay
from benchmarks.packing.subject import Subject
from benchmarks.packing.traces import FLAVORS, TRACES
from magnum_capi.sandbox.cloud import nova
from magnum_capi.sandbox.stack import Sandbox
from tests.support.projects import new_tenant

PICKED, BY_HAND, LOOPS = "autoscaler_flavors", "a group for each flavor", "loops"
# Seconds between the clusters' starts. At one moment, they would wait for each other's CPU.
STAGGER = 6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox", type=Path)
    parser.add_argument("--pace", type=float, default=2, help="seconds for each of a trace's")
    parser.add_argument("--only", nargs="+", choices=[*TRACES, LOOPS], default=[*TRACES, LOOPS])
    args = parser.parse_args()
    with (
        new_tenant(Sandbox(args.sandbox)) as tenant,
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(len(FLAVORS) + 2) as pool,
    ):
        make = partial(Subject, tenant, Path(folder))
        made = {PICKED: pool.submit(make, FLAVORS[:1], **{PICKED: " ".join(FLAVORS[1:])})}
        made |= {flavor: pool.submit(make, [flavor]) for flavor in FLAVORS}
        made[BY_HAND] = pool.submit(make, FLAVORS)
        subjects = {title: each.result() for title, each in made.items()}
        for title in (each for each in args.only if each != LOOPS):
            _compare(pool, subjects, title, args.pace)
        if LOOPS in args.only:
            _time_loops(pool, subjects[FLAVORS[0]], make(FLAVORS[:1]))


def _compare(pool, subjects, title, pace):
    trace = TRACES[title]
    for subject in subjects.values():
        for pods in trace:
            subject.prepare(pods.name, pods.millicpus, pods.memory_mib)
    delays = itertools.count(0, STAGGER)
    found = pool.map(
        lambda one, delay: replay.replayed(one, trace, pace, delay), subjects.values(), delays
    )
    costs = dict(zip(subjects, found, strict=True))
    able = [flavor for flavor in FLAVORS if _runs_every_pod(flavor, trace)]
    print(f"\n{title:26} core-hours  pending pod-seconds")
    for name, cost in costs.items():
        note = "  (too small for some pods)" * (name in FLAVORS and name not in able)
        print(f"  {name:24} {cost.core_hours:10.2f} {cost.pending_pod_seconds:20.0f}{note}")
    print(f"  {'the pods themselves':24} {replay.requested(trace, pace):10.2f}")
    best = min(able, key=lambda flavor: costs[flavor].core_hours)
    cores, pending = (ours / its for ours, its in zip(costs[PICKED], costs[best], strict=True))
    print(f"  {'over ' + best:24} {cores:10.2f} {pending:20.2f}", flush=True)
    list(pool.map(Subject.empty, subjects.values()))


def _runs_every_pod(name, trace):
    [flavor] = (each for each in nova.FLAVORS if each["name"] == name)
    return all(p.millicpus < 1000 * flavor["vcpus"] and p.memory_mib < flavor["ram"] for p in trace)


def _time_loops(pool, usual, without):
    loops.turn_off_frequent_loops(without)
    on, off = pool.map(loops.median_seconds, (usual, without))
    print(f"\nFrom an unschedulable pod to more replicas: {on:.2f} s, and {off:.2f} s without")
    print(f"frequent loops. The ratio is {on / off:.2f}.")


if __name__ == "__main__":
    main()
