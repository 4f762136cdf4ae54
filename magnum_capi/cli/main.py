"""Parses the command line and runs one subcommand."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from magnum_capi.errors import DriverError, InvalidInput

# Each is a module of this package with add_arguments(parser) and run(args) -> exit code.
# Only the chosen one is imported: most load Magnum, which takes seconds.
COMMANDS = {
    "render": "print every object of a cluster, offline",
    "sandbox": "start or stop a local Magnum with a simulated cloud",
    "demo": "walk through a cluster's life in a sandbox",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="magnum-capi", description="Tools for the magnum-capi Magnum driver."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary.capitalize())
        if words[:1] == [name]:
            module = importlib.import_module(f"magnum_capi.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        return int(args.run(args))
    except DriverError as error:
        print(f"magnum-capi: {error.operator_text}", file=sys.stderr)
        return 2 if isinstance(error, InvalidInput) else 1
    except KeyboardInterrupt:
        return 130
