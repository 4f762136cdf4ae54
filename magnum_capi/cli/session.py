"""What the commands that work on Magnum's clusters share: its config, and the common options."""

import argparse
import functools
from collections.abc import Callable

from magnum_capi.cli import config, output
from magnum_capi.fleet import inventory
from magnum_capi.spec.labels.reading import shown

Run = Callable[[argparse.Namespace], int]
_CODES = "Exit codes: 0 done, 1 a service failed or is misconfigured, 2 bad input"


def command(run: Run) -> Run:
    @functools.wraps(run)
    def with_magnum(args: argparse.Namespace) -> int:
        config.load(config.or_default(args.config_file))
        with inventory.database():
            return run(args)

    return with_magnum


def add_arguments(
    parser: argparse.ArgumentParser, *formats: str, writes: bool = False, found: str = ""
) -> None:
    """``found`` says when --exit-code has something to report."""
    add = parser.add_argument
    config.add_argument(parser)
    output.add_format(parser, *formats)
    if writes:
        add("--yes", action="store_true", help="write; without it, only print the plan")
    if found:
        add("--exit-code", action="store_true", help=f"exit with {output.FOUND} if {found}")
    more = f", {output.FOUND} see --exit-code" if found else ""
    parser.epilog = f"{_CODES}{more}. Nothing is changed{' without --yes' if writes else ''}."


def exit_code(args: argparse.Namespace, found: object) -> int:
    return output.FOUND if args.exit_code and found else 0


def number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and len(text) < 10 and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{shown(text)} is not a number from {low} to {high}")
        return int(text)

    return parse
