"""Prints a plan for one cluster."""

from collections.abc import Sequence

from magnum_capi.cli import output
from magnum_capi.engine.preview import Preview
from magnum_capi.objects.changes import Change, Field

_SIGNS = {"create": "+", "update": "~", "delete": "-"}
_OWN_ANNOTATIONS = "metadata.annotations[magnum.openstack.org/"


def print_changes(planned: Preview, disagreeing: str) -> None:
    _print_section("On the management cluster", planned.objects)
    _print_section("There, once the control plane runs the new version", planned.later)
    _print_section("In Magnum's database", planned.rows)
    output.section("In the cloud", planned.cloud)
    output.section("Cannot be written", planned.refused)
    output.section(disagreeing, planned.disagreements)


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
