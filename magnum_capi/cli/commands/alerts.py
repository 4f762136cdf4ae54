"""magnum-capi alerts: the rules and the dashboard for the gauges of ``magnum-capi status``."""

import argparse

from magnum_capi.cli import shipped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dashboard", action="store_true", help="print the Grafana dashboard in their place"
    )
    parser.epilog = "Exit code: 0. Nothing is changed."


def run(args: argparse.Namespace) -> int:
    print(shipped.text("dashboard.json" if args.dashboard else "alerts.yaml"), end="")
    return 0
