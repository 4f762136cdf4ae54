"""Runs the simulated controllers, with a guest behind each Machine, until it is ended."""

import argparse
import logging
from pathlib import Path

from magnum_capi.sandbox.controllers.simulator import Simulator
from magnum_capi.sandbox.guests import controllers
from magnum_capi.sandbox.management import ManagementCluster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("sandbox", "state"):
        parser.add_argument(folder, type=Path)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    kubeconfig = ManagementCluster(given.sandbox).kubeconfig("controllers")
    simulator = Simulator(kubeconfig, given.state, controllers.cast(given.sandbox))
    simulator.run(ready=(given.state / "ready").touch)


if __name__ == "__main__":
    main()
