"""Prints a plan."""

import json
from collections.abc import Sequence

from magnum_capi.cli import output
from magnum_capi.engine.preview import Preview
from magnum_capi.status.changes import Change, Field

_SIGNS = {"create": "+", "update": "~", "delete": "-"}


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
        old, new = (
            "unset" if each is None else json.dumps(each) for each in (field.old, field.new)
        )
        output.line(f"      {field.path}: {old} -> {new}")


def _print_section(title: str, changes: Sequence[Change]) -> None:
    if not changes:
        return
    print(f"{title}:")
    for change in changes:
        output.line(f"  {_SIGNS[change.action]} {change.kind} {change.name}")
        print_fields(change.fields)
    print()
