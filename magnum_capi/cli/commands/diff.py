"""magnum-capi diff: what a reconcile or an upgrade would change."""

import argparse
import collections
import dataclasses
from collections.abc import Sequence

from magnum_capi import kinds
from magnum_capi.cli import output, previews, session
from magnum_capi.engine.preview import Preview
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import diffs
from magnum_capi.objects.changes import Change
from magnum_capi.plan.commits import upgrade
from magnum_capi.status.reasons import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, batch = parser.add_argument, session.number(1, upgrade.MAX_BATCH_SIZE)
    add("cluster", nargs="?", metavar="CLUSTER", help="a name or UUID")
    add("--all", action="store_true", help="sum up every cluster of this driver")
    add("--template", metavar="T", help="preview an upgrade to this template, by name or UUID")
    add("--max-batch-size", type=batch, default=1, metavar="N", help="of that upgrade (default 1)")
    session.add_arguments(parser, found="something would change")


@session.command
def run(args: argparse.Namespace) -> int:
    if args.all == (args.cluster is not None):
        raise InvalidInput("Name a cluster, or give --all, but not both.")
    if args.all:
        return _run_for_all(args)
    planned = diffs.of_one(args.cluster, args.template, args.max_batch_size)
    if args.format == "json":
        output.as_json(_document(planned))
    else:
        _print(planned)
    return session.exit_code(args, planned.changes_something)


def _run_for_all(args: argparse.Namespace) -> int:
    if args.template is not None:
        raise InvalidInput("--all takes no --template. magnum-capi rollout prints that plan.")
    entries = diffs.of_all()
    if args.format == "json":
        output.as_json(
            [
                {"name": e.name, "uuid": e.uuid, "error": e.error} | _document(e.plan)
                for e in entries
            ]
        )
    else:
        _print_summary(entries)
    return session.exit_code(args, any(each.plan.changes_something for each in entries))


def _document(planned: Preview) -> dict[str, object]:
    return {"nodes_replaced": bool(planned.replacements), **dataclasses.asdict(planned)}


def _print(planned: Preview) -> None:
    previews.print_changes(planned, "Kept as it is, although the stores disagree")
    if not planned.changes_something:
        print("Nothing would change.")
    if planned.uninstalls:
        output.line(f"Releases would be uninstalled: {', '.join(planned.uninstalls)}")
    for removal in planned.removals:
        output.line(f"Nodes would be removed: {removal.nodes} of {removal.group}")
    print("Nodes would be replaced:" if planned.replacements else "No node would be replaced.")
    for replacement in planned.replacements:
        output.line(f"  {replacement.group}: all {replacement.nodes}")
        previews.print_fields(replacement.fields)


def _print_summary(entries: Sequence[diffs.Entry]) -> None:
    plans = [each.plan for each in entries]
    titles = collections.Counter(
        title for plan in plans for title in dict.fromkeys(map(_title, plan.objects + plan.rows))
    )
    output.block(("CLUSTERS", "CHANGE"), [(n, title) for title, n in titles.most_common()])
    rows = []
    for each, plan in zip(entries, plans, strict=True):
        remark = each.error or next(iter(plan.refused + plan.disagreements), None)
        if plan.changes_something or remark:
            counts = (len(plan.objects + plan.rows), plan.replaced, plan.removed)
            rows.append((each.name, each.uuid, *counts, remark))
    output.block(("NAME", "UUID", "CHANGES", "NODES REPLACED", "NODES REMOVED", "REMARK"), rows)
    changing = sum(plan.changes_something for plan in plans)
    print(f"{changing} of {counted(len(entries), 'cluster')} would change.")
    print(
        f"{counted(sum(plan.replaced for plan in plans), 'node')} would be replaced, "
        f"{sum(plan.removed for plan in plans)} removed, and "
        f"{counted(sum(len(plan.uninstalls) for plan in plans), 'release')} uninstalled."
    )
    if unknown := sum(bool(each.error) for each in entries):
        print(f"That leaves out {counted(unknown, 'cluster')} for which there is no plan.")


def _title(change: Change) -> str:
    """Only releases have the same name in every cluster."""
    name = f" {change.name}" if change.kind == kinds.HELM_RELEASE.name else ""
    paths = [each.path for each in change.fields if not each.path.startswith("metadata.")]
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return f"{change.action} {change.kind}{name}{': ' if paths else ''}{', '.join(paths[:3])}{more}"
