"""magnum-capi labels: every label that the driver knows, with this site's defaults and limits."""

import argparse
import itertools
from dataclasses import dataclass

from magnum_capi import conf
from magnum_capi.cli import config, output
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.labels import reading


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    aliases: tuple[str, ...]
    topic: str
    scope: str
    change: str  # on a running cluster
    default: str | None
    allowed: str
    help: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "word", nargs="?", metavar="WORD", help="only labels with this in their name or topic"
    )
    config.add_argument(parser, unset="default: none, for the built-in defaults and limits")
    output.add_format(parser)
    parser.epilog = "Exit codes: 0 done, 1 the config is wrong, 2 bad input or no such label."


def run(args: argparse.Namespace) -> int:
    word = (args.word or "").lower().replace("-", "_")
    chosen = [
        entry
        for entry in entries(config.load(args.config_file), conf.magnum_label_defaults())
        if any(word in text.lower() for text in (entry.name, entry.topic, *entry.aliases))
    ]
    if not chosen:
        raise InvalidInput(reading.notice(word))
    if args.format == "json":
        output.as_json(chosen)
        return 0
    for (topic, scope), section in itertools.groupby(chosen, lambda e: (e.topic, e.scope)):
        print(f"{topic} (scope: {scope})\n")
        for entry in section:
            default = "" if entry.default is None else f" = {entry.default}"
            aliases = f" (also {', '.join(entry.aliases)})" if entry.aliases else ""
            output.line(f"  {entry.name}{default}{aliases}")
            output.paragraph(f"{entry.help} Use {entry.allowed}. It {entry.change}.", " " * 6)
        print()
    return 0


def entries(settings: Settings, magnum_defaults: dict[str, str]) -> list[Entry]:
    site = dict(reading.site_defaults(settings, magnum_defaults))
    limits = reading.limits(settings.label_limits)
    return [
        Entry(
            name=label.name,
            aliases=label.aliases,
            topic=label.topic,
            scope=label.scope.value,
            change=label.change.value,
            default=site.get(label.name, label.default),
            allowed=limits.get(label, label.value).allowed,
            help=label.help,
        )
        for label in labels.TABLE.labels
    ]
