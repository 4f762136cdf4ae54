"""Measures this driver, magnum-capi-helm, magnum-cluster-api and an empty monitor in one run."""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks import report
from benchmarks.conductor import BenchmarkError
from benchmarks.rig import Rig, say
from benchmarks.scenario import Scenario

QUICK = {
    "fleet": 10,
    "large_fleet": 30,
    "huge_fleet": 0,
    "groups": 6,
    "polls": 200,
    "rounds": 2,
    "idle": 5,
}


def parse():
    parser = argparse.ArgumentParser(prog="tox -e bench --", description=__doc__)
    option = parser.add_argument
    option("--json", type=_path, metavar="FILE", help="save the results")
    option("--quick", action="store_true", help="small sizes, to see that it works")
    option("--no-peers", dest="peers", action="store_false", help="this driver alone")
    option(
        "--helm-chart", type=_path, metavar="DIR", help="magnum-capi-helm's chart, for its create"
    )
    option("--crds", type=_path, metavar="DIR", help="upstream's CRDs for this driver's API server")
    option("--profile", type=_path, metavar="DIR", help="save profiles, which distorts the times")
    option("--fleet", type=_at_least(2), default=100)
    option("--large-fleet", type=_at_least(0), default=1000, help="0 skips it")
    option("--huge-fleet", type=_at_least(0), default=3000, help="beside a tenth of it; 0 skips it")
    option("--groups", type=_at_least(0), default=50, help="in the largest cluster; 0 skips it")
    option("--polls", type=_at_least(0), default=10_000, help="in the leak test; 0 skips it")
    option("--sample", type=_at_least(1), help="clusters polled in a round (default: the fleet)")
    option("--rounds", type=_at_least(1), default=3, help="of each measurement")
    option("--creates", type=_at_least(2), default=3, help="by each driver")
    option("--idle", type=_at_least(1), default=60, help="seconds for the upkeep of watches")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    options = parser.parse_args()
    if options.peers and not shutil.which("helm"):
        parser.error("both peers need helm on PATH. Install it, or give --no-peers")
    if options.helm_chart and not (options.helm_chart / "Chart.yaml").is_file():
        parser.error(f"--helm-chart: {options.helm_chart} has no Chart.yaml")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: the folder {options.json.parent} does not exist")
    if options.profile:
        options.profile.mkdir(parents=True, exist_ok=True)
    return options


def main():
    options, loads = parse(), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, Rig(Path(folder)) as rig:
        say("Starting the servers")
        rig.start(options.crds)
        scenario = Scenario(rig, options)
        for step, wanted in (
            (scenario.operations, True),
            (scenario.health, True),
            (scenario.several_conductors, True),
            (scenario.status, True),
            (scenario.hanging, True),
            (scenario.endurance, options.polls),
            (scenario.tenth_of_huge_fleet, options.huge_fleet),
            (scenario.large_fleet, options.large_fleet),
            (scenario.many_groups, options.groups > 1),
            (scenario.huge_fleet, options.huge_fleet),
        ):
            if wanted:
                say(step.__name__)
                step()
                loads.append(os.getloadavg()[0])
                results = scenario.results | {"machine": _machine(options, loads)}
                if options.json:
                    options.json.write_text(json.dumps(results, indent=2))
    print(report.text(results))


def _machine(options, loads):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": f"{os.cpu_count()} x {model[1] if model else platform.machine()}",
        "load": f"{min(loads):.1f} to {max(loads):.1f}",
        "software": f"Python {platform.python_version()}, Magnum {metadata.version('magnum')}",
        "sizes": {name: getattr(options, name) for name in (*QUICK, "sample", "creates")},
    }


def _path(text):
    return Path(text).absolute()


def _at_least(least):
    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
