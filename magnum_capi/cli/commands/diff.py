"""magnum-capi diff: what a reconcile or an upgrade would change."""

import argparse
import dataclasses

from magnum_capi.cli import config, diff_summary, output, previews
from magnum_capi.cli.diff_summary import Entry
from magnum_capi.engine import observe, preview, runtime
from magnum_capi.engine.preview import Preview
from magnum_capi.errors import DriverError, InvalidInput, Unavailable
from magnum_capi.fleet import inventory, survey
from magnum_capi.operations import common
from magnum_capi.plan import commits, health, reconcile
from magnum_capi.plan.actions import MakeServerGroup, Step
from magnum_capi.plan.commits import upgrade
from magnum_capi.plan.view import View


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cluster", nargs="?", metavar="CLUSTER", help="a name or UUID")
    parser.add_argument("--all", action="store_true", help="sum up every cluster of this driver")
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
    if not 1 <= args.max_batch_size <= upgrade.MAX_BATCH_SIZE:
        raise InvalidInput(
            f"--max-batch-size cannot be {args.max_batch_size}. Use 1 to {upgrade.MAX_BATCH_SIZE}."
        )
    if args.all == (args.cluster is not None):
        raise InvalidInput("Name a cluster, or give --all, but not both.")
    if args.all and args.template is not None:
        raise InvalidInput("--all takes no --template. magnum-capi rollout prints that plan.")
    config.load(config.or_default(args.config_file))
    with inventory.database():
        if args.all:
            return _run_for_all(args)
        planned = _preview(args)
    if args.format == "json":
        output.as_json(_document(planned))
    else:
        _print(planned)
    return output.FOUND if args.exit_code and planned.changes_something else 0


def _run_for_all(args: argparse.Namespace) -> int:
    clusters, entries = inventory.own_clusters(), []
    try:
        for row in clusters:
            try:
                planned = _of_reconcile(survey.observed(row.uuid, many=len(clusters) > 1))
                entries.append(Entry(row.name or "", row.uuid, planned))
            except Unavailable:
                raise
            except DriverError as error:
                entries.append(Entry(row.name or "", row.uuid, Preview(), error.operator_text))
    finally:
        runtime.current().stop()
    if args.format == "json":
        output.as_json(
            [
                {"name": each.name, "uuid": each.uuid, "error": each.error} | _document(each.plan)
                for each in entries
            ]
        )
    else:
        diff_summary.print_summary(entries)
    found = any(each.plan.changes_something for each in entries)
    return output.FOUND if args.exit_code and found else 0


def _document(planned: Preview) -> dict[str, object]:
    return {"nodes_replaced": bool(planned.replacements), **dataclasses.asdict(planned)}


def _check_reconciled(now: View) -> None:
    if now.deleting:
        raise InvalidInput("The cluster is being deleted, so nothing reconciles it.")
    commits.check_ours(now)
    _ = now.record  # A missing or damaged one is an error here, and not a lack of changes.


def _of_reconcile(now: View) -> Preview:
    _check_reconciled(now)
    planned = preview.of(now, *preview.settled(now))
    paused = (f"cluster: {health.why_unknown(now)}",) if now.paused else ()
    return dataclasses.replace(planned, refused=(*planned.refused, *paused))


def _preview(args: argparse.Namespace) -> Preview:
    cluster = inventory.own_cluster(args.cluster)
    now = observe.everything(cluster.uuid)
    if args.template is None:
        return _of_reconcile(now)
    _check_reconciled(now)
    template = inventory.own_template(args.template, cluster.project_id)
    return of_upgrade(now, template.uuid, args.max_batch_size)


def of_upgrade(now: View, template_uuid: str, batch_size: int) -> Preview:
    try:
        return _of_upgrade(now, template_uuid, batch_size)
    except InvalidInput as error:
        raise InvalidInput(f"This upgrade would be refused. {error.operator_text}") from None


def _of_upgrade(now: View, template_uuid: str, batch_size: int) -> Preview:
    """The upgrade of the whole cluster, and the plan that follows it."""
    commits.check_open(now)
    view, _ = preview.settled(now, reconcile.preparation)
    master = view.record.control_plane.uuid
    asked = upgrade.commit(master, template_uuid, batch_size, view, common.facts(None, view))
    view, plan = preview.settled(dataclasses.replace(preview.as_if_saved(view, asked), tried=()))
    in_cloud = Step(None, tuple(each for each in asked if isinstance(each, MakeServerGroup)))
    return preview.of(now, view, dataclasses.replace(plan, steps=(in_cloud, *plan.steps)))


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
