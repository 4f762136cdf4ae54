"""Colours the words that name a state. It is applied to text that has been escaped already."""

import argparse
import os
import re
import sys
from collections.abc import Callable

Painter = Callable[[str], str]

_CODES = {
    31: r"[A-Z]+_FAILED|UNHEALTHY|failed|missing",
    32: r"[A-Z]+_COMPLETE|HEALTHY",
    33: r"[A-Z]+_IN_PROGRESS|UNKNOWN|pending",
}
_WORDS = re.compile("|".join(rf"(?<![\w-])({words})(?![\w-])" for words in _CODES.values()))


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        help="default: auto, which is on a terminal unless NO_COLOR is set",
    )


def painter(choice: str) -> Painter:
    refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    wanted = choice == "always" or (choice == "auto" and sys.stdout.isatty() and not refused)
    return _painted if wanted else str


def _painted(text: str) -> str:
    codes = list(_CODES)
    return _WORDS.sub(
        lambda word: f"\x1b[{codes[(word.lastindex or 1) - 1]}m{word[0]}\x1b[0m", text
    )
