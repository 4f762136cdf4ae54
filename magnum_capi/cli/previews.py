"""What the commands that print a plan share."""

import argparse
from collections.abc import Sequence

from magnum_capi.cli import config, output
from magnum_capi.engine.preview import Preview
from magnum_capi.objects.changes import Change, Field

_SIGNS = {"create": "+", "update": "~", "delete": "-"}
_OWN_ANNOTATIONS = "metadata.annotations[magnum.openstack.org/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """For a command that can also apply its plan to one cluster."""
    parser.add_argument("cluster", metavar="CLUSTER", help="a name or UUID")
    parser.add_argument("--yes", action="store_true", help="write; without it, only print the plan")
    config.add_argument(parser)
    output.add_format(parser)
    parser.epilog = "Exit codes: 0 done, 1 a service failed or is misconfigured, 2 bad input."


def print_changes(planned: Preview, disagreeing: str) -> None:
    _print_section("On the management cluster", planned.objects)
    _print_section("There, once the control plane runs the new version", planned.later)
    _print_section("In Magnum's database", planned.rows)
    for title, texts in (
        ("In the cloud", planned.cloud),
        ("Cannot be written", planned.refused),
        (disagreeing, planned.disagreements),
    ):
        if texts:
            print(f"{title}:")
            for text in texts:
                output.paragraph(text, "  ")
            print()


def print_fields(fields: Sequence[Field]) -> None:
    for field in fields:
        if not field.path.startswith(_OWN_ANNOTATIONS):
            output.line(f"      {field}")


def _print_section(title: str, changes: Sequence[Change]) -> None:
    if not changes:
        return
    print(f"{title}:")
    for change in changes:
        output.line(f"  {_SIGNS[change.action]} {change.kind} {change.name}")
        print_fields(change.fields)
    print()
