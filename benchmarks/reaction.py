"""How soon a conductor acts on a change, with no poll. The clusters end as they began."""

import contextlib
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.conductor import BenchmarkError
from magnum_capi import kinds
from magnum_capi.objects import state
from magnum_capi.spec import annotations
from magnum_capi.spec.names import GROUP_UUID_LABEL, Location

# Changes that are under way together, each to another cluster.
BATCH = 5
PATIENCE = 300


class Reaction:
    def __init__(self, conductor):
        self._admin, self._database = conductor.kube.client(), conductor.database

    def one_by_one(self, clusters):
        """The seconds that each change took: two counts and a damaged bound for each cluster."""
        groups, seconds = self._groups(clusters), []
        for change in (self._scale(3), self._damage, self._scale(2)):
            for start in range(0, len(groups), BATCH):
                ends = self._timed(change, groups[start : start + BATCH])
                seconds += [end - began for began, end in ends]
        self._wait_until_agreed(groups)
        return seconds

    def at_once(self, clusters):
        """The seconds from the first change to the last count in Magnum: growing, and shrinking."""
        groups, seconds = self._groups(clusters), []
        for count in (3, 2):
            began, ends = zip(*self._timed(self._scale(count), groups), strict=True)
            seconds.append(max(ends) - min(began))
            self._wait_until_agreed(groups)
            time.sleep(10)  # for the passes that the driver's own writes bring about
        return seconds

    def _groups(self, clusters):
        spaces = (Location.usual(each).namespace for each in clusters)
        return [self._admin.list(kinds.MACHINE_DEPLOYMENT, each)[0] for each in spaces]

    def _scale(self, count):
        def change(group):
            self._admin.patch(group, {"spec": {"replicas": count}})
            return lambda counts: counts[group["metadata"]["labels"][GROUP_UUID_LABEL]] == count

        return change

    def _damage(self, group):
        self._admin.patch(group, {"metadata": {"annotations": {annotations.MAX_SIZE: None}}})
        return lambda counts: annotations.MAX_SIZE in self._live(group)["metadata"]["annotations"]

    def _timed(self, change, groups):
        """When each change was sent, and when its effect was first seen."""
        with ThreadPoolExecutor(8) as pool:
            waiting = list(pool.map(lambda each: (time.monotonic(), change(each)), groups))
        ends = []
        while waiting:
            time.sleep(0.02 if len(groups) <= BATCH else 0.2)
            counts = self._counts()
            done = [each for each in waiting if each[1](counts)]
            ends += [(began, time.monotonic()) for began, _ in done]
            waiting = [each for each in waiting if each not in done]
            if waiting and time.monotonic() > waiting[0][0] + PATIENCE:
                raise BenchmarkError(f"The driver did not act on {len(waiting)} changes.")
        return ends

    def _wait_until_agreed(self, groups):
        def agreed(group):
            return lambda _: (
                len(state.decode(self._live(group)["metadata"]["annotations"]).agreed) == 1
            )

        self._timed(agreed, groups)

    def _live(self, group):
        metadata = group["metadata"]
        return self._admin.get(kinds.MACHINE_DEPLOYMENT, metadata["namespace"], metadata["name"])

    def _counts(self):
        with contextlib.closing(sqlite3.connect(self._database, timeout=60)) as database:
            return dict(database.execute("SELECT uuid, node_count FROM nodegroup"))
