"""magnum-capi diff: what a reconcile or an upgrade would change."""

import argparse
import dataclasses
import json
from collections.abc import Sequence

from magnum_capi.cli import config, inventory, output
from magnum_capi.errors import InvalidInput
from magnum_capi.reconcile import preview
from magnum_capi.reconcile.preview import Preview
from magnum_capi.status.changes import Change, Field

_SIGNS = {"create": "+", "update": "~", "delete": "-"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cluster", metavar="CLUSTER", help="a name or UUID")
    parser.add_argument(
        "--template", metavar="T", help="preview an upgrade to this template, by name or UUID"
    )
    parser.add_argument(
        "--max-batch-size", type=int, default=1, metavar="N", help="of that upgrade (default 1)"
    )
    config.add_argument(parser)
    output.add_format(parser)
    output.add_exit_code(parser, "something would change")


def run(args: argparse.Namespace) -> int:
    if args.max_batch_size < 1:
        raise InvalidInput(f"--max-batch-size cannot be {args.max_batch_size}. Use 1 or more.")
    config.load(config.or_default(args.config_file))
    with inventory.database():
        planned = _preview(args)
    if args.format == "json":
        output.as_json(
            {"nodes_replaced": bool(planned.replacements), **dataclasses.asdict(planned)}
        )
    else:
        _print(planned)
    return output.FOUND if args.exit_code and planned.changes_something else 0


def _preview(args: argparse.Namespace) -> Preview:
    cluster = inventory.own_cluster(args.cluster)
    now = preview.look(cluster.uuid)
    if now.deleting:
        raise InvalidInput("The cluster is being deleted, so nothing reconciles it.")
    _ = now.record  # A missing or damaged one is an error here, and not a lack of changes.
    if args.template is None:
        return preview.of_poll(now)
    template = inventory.own_template(args.template, cluster.project_id)
    try:
        return preview.of_upgrade(now, template.uuid, args.max_batch_size)
    except InvalidInput as error:
        raise InvalidInput(f"This upgrade would be refused. {error.operator_text}") from None


def _print(planned: Preview) -> None:
    _print_changes("On the management cluster", planned.objects)
    _print_changes("There, once the control plane runs the new version", planned.later)
    _print_changes("In Magnum's database", planned.rows)
    for title, texts in (("In the cloud", planned.cloud), ("Cannot be written", planned.refused)):
        if texts:
            print(f"{title}:")
            for text in texts:
                output.paragraph(text, "  ")
            print()
    if not planned.changes_something:
        print("Nothing would change.")
    print("Nodes would be replaced:" if planned.replacements else "No node would be replaced.")
    for replacement in planned.replacements:
        output.line(f"  {replacement.group}: all {replacement.nodes}")
        _print_fields(replacement.fields)


def _print_changes(title: str, changes: Sequence[Change]) -> None:
    if not changes:
        return
    print(f"{title}:")
    for change in changes:
        output.line(f"  {_SIGNS[change.action]} {change.kind} {change.name}")
        _print_fields(change.fields)
    print()


def _print_fields(fields: Sequence[Field]) -> None:
    for field in fields:
        old, new = (
            "unset" if each is None else json.dumps(each) for each in (field.old, field.new)
        )
        output.line(f"      {field.path}: {old} -> {new}")
