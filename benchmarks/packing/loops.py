"""How long an unschedulable pod waits for a higher ``replicas``."""

import json
import statistics
import time

from magnum_capi import kinds
from magnum_capi.spec import names, record
from tests.support.real_cluster import PATIENCE
from tests.support.waiting import eventually

TRIALS = 10
SCAN_SECONDS = 10


def turn_off_frequent_loops(subject):
    """In the record, since no label does it."""
    cluster = subject.cluster
    stored = cluster.kube.get(kinds.CONFIG_MAP, cluster.namespace, names.RECORD)
    content = json.loads(stored["data"][record.KEY])
    flags = dict(content["cluster"]["autoscaler_flags"]) | {"frequent-loops-enabled": "false"}
    del flags["bypassed-scheduler-names"]
    content["cluster"]["autoscaler_flags"] = list(flags.items())
    cluster.kube.patch(stored, {"data": {record.KEY: json.dumps(content)}})

    def delivered():
        release = cluster.kube.get(kinds.HELM_RELEASE, cluster.namespace, names.AUTOSCALER)
        return release["spec"]["values"]["extraArgs"]["frequent-loops-enabled"] == "false"

    eventually(delivered, cluster.describe)
    subject.workload.wait_for_scans(3)


def median_seconds(subject):
    """The pods come at evenly spaced moments between two scans."""
    subject.prepare("late", 1500, 1024)
    found = []
    for trial in range(TRIALS):
        subject.workload.wait_for_scans(1)
        time.sleep(trial / TRIALS * SCAN_SECONDS)
        subject.scale("late", trial + 1)
        refused = _moment(subject.unschedulable)
        found.append(_moment(lambda before=trial: subject.replicas() > before) - refused)
        eventually(lambda: not subject.pending(), subject.cluster.describe, PATIENCE)
    return statistics.median(found)


def _moment(check):
    deadline = time.monotonic() + PATIENCE
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError(check)
        time.sleep(0.05)
    return time.monotonic()
