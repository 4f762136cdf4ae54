"""Reads Magnum's config for a command."""

import argparse
import contextlib
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import magnum.conf  # noqa: F401  (registers Magnum's own options)
from oslo_config import cfg

from magnum_capi import conf
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput

DEFAULT = Path("/etc/magnum/magnum.conf")


def add_argument(parser: argparse.ArgumentParser, unset: str = f"default: {DEFAULT}") -> None:
    parser.add_argument(
        "--config-file",
        action="append",
        default=[],
        metavar="FILE",
        help=f"Magnum's config; repeat for more files ({unset})",
    )


def or_default(files: list[str]) -> list[str]:
    """With none given, those that Magnum itself would read."""
    return files or [str(DEFAULT), *map(str, sorted(Path(f"{DEFAULT}.d").glob("*.conf")))]


def load(files: list[str]) -> Settings:
    # A command says what matters itself. A log line would also carry tenants' text unescaped.
    logging.lastResort = logging.NullHandler()
    try:
        with readable(files) as plain:
            conf.CONF([], project="magnum", default_config_files=plain, default_config_dirs=[])
    except (OSError, UnicodeError, cfg.Error) as error:
        raise InvalidInput(f"--config-file {', '.join(files)} cannot be read: {error}") from None
    return conf.settings()


@contextlib.contextmanager
def readable(files: Sequence[str]) -> Iterator[list[str]]:
    """The files' paths, or those of copies that oslo.config can parse."""
    with tempfile.TemporaryDirectory() as folder:
        yield [_without_mark(Path(file), Path(folder) / str(i)) for i, file in enumerate(files)]


def _without_mark(file: Path, copy: Path) -> str:
    """oslo.config cannot read a file that an editor has begun with a byte order mark."""
    text = file.read_text("utf-8")
    if not text.startswith("\ufeff"):
        return str(file.absolute())
    copy.write_text(text[1:], "utf-8")
    return str(copy)
