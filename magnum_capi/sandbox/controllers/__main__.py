"""Runs the simulated controllers until it is ended."""

import argparse
import logging
from pathlib import Path

from magnum_capi.sandbox.controllers.simulator import Simulator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", type=Path, required=True, help="the management admin's")
    parser.add_argument("--dir", type=Path, required=True, help="gets a file named ready")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    Simulator(arguments.kubeconfig, arguments.dir).run(ready=(arguments.dir / "ready").touch)


if __name__ == "__main__":
    main()
