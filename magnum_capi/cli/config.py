"""Reads Magnum's config for a command."""

import argparse
import tempfile
from pathlib import Path

import magnum.conf  # noqa: F401  (registers Magnum's own options)
from oslo_config import cfg

from magnum_capi import conf
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput


def add_argument(parser: argparse.ArgumentParser, unset: str) -> None:
    parser.add_argument(
        "--config-file",
        action="append",
        default=[],
        metavar="FILE",
        help=f"Magnum's config; repeat for more files ({unset})",
    )


def load(files: list[str]) -> Settings:
    try:
        with tempfile.TemporaryDirectory() as folder:
            plain = [
                _without_mark(Path(file), Path(folder) / str(i)) for i, file in enumerate(files)
            ]
            conf.CONF([], project="magnum", default_config_files=plain, default_config_dirs=[])
    except (OSError, UnicodeError, cfg.Error) as error:
        raise InvalidInput(f"--config-file {', '.join(files)} cannot be read: {error}") from None
    return conf.settings()


def _without_mark(file: Path, copy: Path) -> str:
    """oslo.config cannot read a file that an editor has begun with a byte order mark."""
    text = file.read_text("utf-8")
    if not text.startswith("\ufeff"):
        return str(file.absolute())
    copy.write_text(text[1:], "utf-8")
    return str(copy)
