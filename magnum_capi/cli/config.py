"""Reads Magnum's config for a command."""

import argparse
import logging
import os
from pathlib import Path

import magnum.conf  # noqa: F401  (registers Magnum's own options)
from oslo_config import cfg

from magnum_capi import conf
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput

DEFAULT = Path("/etc/magnum/magnum.conf")
VARIABLE = "MAGNUM_CAPI_CONFIG_FILE"


def add_argument(
    parser: argparse.ArgumentParser, unset: str = f"default: ${VARIABLE}, or {DEFAULT}"
) -> None:
    parser.add_argument(
        "--config-file",
        action="append",
        default=[],
        metavar="FILE",
        help=f"Magnum's config; repeat for more files ({unset})",
    )


def or_default(files: list[str]) -> list[str]:
    """With none given, the one in the environment, or else those that Magnum would read."""
    if named := os.environ.get(VARIABLE):
        return files or [named]
    return files or [str(DEFAULT), *map(str, sorted(Path(f"{DEFAULT}.d").glob("*.conf")))]


def load(files: list[str]) -> Settings:
    # A command says what matters itself. A log line would also carry tenants' text unescaped.
    logging.lastResort = logging.NullHandler()
    try:
        conf.CONF([], project="magnum", default_config_files=files, default_config_dirs=[])
    except (OSError, UnicodeError, cfg.Error) as error:
        raise InvalidInput(f"--config-file {', '.join(files)} cannot be read: {error}") from None
    return conf.settings()
