"""What the commands print with. Names and reasons are tenants' text, so all of it is escaped."""

import argparse
import dataclasses
import json
import shutil
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from prettytable import PrettyTable

from magnum_capi.text import printable

FOUND = 3
DRY_RUN = "Nothing was written. Add --yes to do this."


def add_format(parser: argparse.ArgumentParser, *more: str) -> None:
    parser.add_argument(
        "--format", choices=("table", "json", *more), default="table", help="default: table"
    )


def add_exit_code(parser: argparse.ArgumentParser, when: str) -> None:
    parser.add_argument("--exit-code", action="store_true", help=f"exit with {FOUND} if {when}")
    parser.epilog = (
        "Exit codes: 0 done, 1 a service failed or is misconfigured, 2 bad input, "
        f"{FOUND} see --exit-code. Nothing is changed."
    )


def line(text: str = "") -> None:
    print(printable(text))


def paragraph(
    text: str, first: str = "", rest: str | None = None, paint: Callable[[str], str] = str
) -> None:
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


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], paint: Callable[[str], str] = str
) -> None:
    grid = PrettyTable(headings, border=False, align="l", padding_width=0, right_padding_width=2)
    grid.add_rows([["-" if cell is None else printable(cell) for cell in row] for row in rows])
    for text in grid.get_string().splitlines():
        print(paint(text.rstrip()))


def as_json(data: Any) -> None:
    print(json.dumps(data, indent=2, default=plain))


def plain(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(type(value)) else str(value)
