"""What the commands print with. Names and reasons are tenants' text, so all of it is escaped."""

import argparse
import dataclasses
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from prettytable import PrettyTable

from magnum_capi.text import printable

FOUND = 3
DRY_RUN = "Nothing was written. Add --yes to do this."
Painter = Callable[[str], str]

_CODES = {
    31: r"[A-Z]+_FAILED|UNHEALTHY|failed|missing",
    32: r"[A-Z]+_COMPLETE|HEALTHY",
    33: r"[A-Z]+_IN_PROGRESS|UNKNOWN|pending",
}
_WORDS = re.compile("|".join(rf"(?<![\w-])({words})(?![\w-])" for words in _CODES.values()))


def add_format(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument(
        "--format", choices=("table", "json", *more), default="table", help="default: table"
    )


def add_list(parser: argparse.ArgumentParser, flag: str, item: str, text: str, **more: Any) -> None:
    """An option that may be repeated."""
    help = f"{text}; may be repeated"
    parser.add_argument(flag, action="append", default=[], metavar=item, help=help, **more)


def line(text: str = "") -> None:
    print(printable(text), flush=True)


def warn(text: str) -> None:
    print(printable(f"magnum-capi: {text}"), file=sys.stderr)


def section(title: str, texts: Sequence[str], first: str = "  ", rest: str | None = None) -> None:
    """Nothing, if there is no text."""
    if texts:
        paragraph(f"{title}:")
        for text in texts:
            paragraph(text, first, rest)
        print()


def paragraph(text: str, first: str = "", rest: str | None = None, paint: Painter = str) -> None:
    """Wrapped to the terminal. Words stay whole, so that a name can be copied."""
    print(
        paint(
            textwrap.fill(
                printable(text),
                shutil.get_terminal_size((100, 0)).columns,
                initial_indent=first,
                subsequent_indent=" " * len(first) if rest is None else rest,
                break_long_words=False,
                break_on_hyphens=False,
            )
        )
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], paint: Painter = str) -> None:
    grid = PrettyTable(headings, border=False, align="l", padding_width=0, right_padding_width=2)
    grid.add_rows([["-" if cell is None else printable(cell) for cell in row] for row in rows])
    for text in grid.get_string().splitlines():
        print(paint(text.rstrip()))


def block(headings: Sequence[str], rows: Sequence[Sequence[object]], instead: str = "") -> None:
    """A table among other output."""
    if rows:
        table(headings, rows)
    if rows or instead:
        print("" if rows else instead)


def as_json(data: Any) -> None:
    print(json.dumps(data, indent=2, default=plain))


def plain(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(type(value)) else str(value)


def add_color(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        help="default: auto, which is on a terminal unless NO_COLOR is set",
    )


def painter(choice: str) -> Painter:
    """It colours the words that name a state, in text that has been escaped already."""
    refused = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    wanted = choice == "always" or (choice == "auto" and sys.stdout.isatty() and not refused)
    return _painted if wanted else str


def _painted(text: str) -> str:
    codes = list(_CODES)
    return _WORDS.sub(
        lambda word: f"\x1b[{codes[(word.lastindex or 1) - 1]}m{word[0]}\x1b[0m", text
    )
