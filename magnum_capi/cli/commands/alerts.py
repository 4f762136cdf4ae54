"""magnum-capi alerts: the Prometheus rules for the gauges of ``magnum-capi status``."""

import argparse

from magnum_capi.cli import shipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit code: 0. Nothing is changed."


def run(args: argparse.Namespace) -> int:
    print(shipped.text("alerts.yaml"), end="")
    return 0
