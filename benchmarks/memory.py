"""What one conductor's process holds as it creates, polls and deletes cluster after cluster."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.conductor import OURS
from benchmarks.fleet import Fleet
from benchmarks.rig import Rig, say

AT_ONCE = 10
# Of the second half. The first pays for imports, and fills the caches that have a limit.
GROWTH_LIMITS = {"rss_mb": 5, "descriptors": 4, "threads": 4}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=200, help=f"made {AT_ONCE} at a time")
    rounds, held = max(2, parser.parse_args().clusters // AT_ONCE), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, Rig(Path(folder)) as rig:
        rig.start(None, collects_garbage=True)
        conductor = rig.conductor("main", OURS)
        conductor.call("queue_transactions")
        fleet = Fleet(rig.sandbox, conductor, rig.directory / "controllers")
        for number in range(1, rounds + 1):
            clusters = [conductor.create_cluster()[0] for _ in range(AT_ONCE)]
            for cluster in clusters:
                fleet.settle(cluster)
            conductor.call("tick", clusters)
            conductor.call("run_together", clusters)
            fleet.delete(clusters)
            held.append(conductor.call("held"))
            say(f"{number * AT_ONCE} clusters: { ({k: round(v, 1) for k, v in held[-1].items()}) }")
    growth = {key: held[-1][key] - held[rounds // 2 - 1][key] for key in GROWTH_LIMITS}
    for key, limit in GROWTH_LIMITS.items():
        print(f"Growth of {key} in the second half: {growth[key]:.1f}, at most {limit}")
    return int(any(growth[key] > limit for key, limit in GROWTH_LIMITS.items()))


if __name__ == "__main__":
    sys.exit(main())
