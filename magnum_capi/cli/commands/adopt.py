"""magnum-capi adopt: takes running clusters over from another driver, or gives them back."""

import argparse
from typing import Any

from magnum_capi.cli import campaign, output, session
from magnum_capi.cli.commands import orphans as orphans_command
from magnum_capi.engine import observe
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory, orphans
from magnum_capi.fleet.adoption import AdoptJob
from magnum_capi.operations import adopt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("clusters", nargs="*", metavar="CLUSTER", help="a name or UUID, also of an orphan")
    add("--all", action="store_true", help="every cluster of another driver")
    add("--undo", action="store_true", help="give these back to the driver that made them")
    add("--template", metavar="T", help="for an orphan whose own template Magnum has lost too")
    campaign.add_arguments(parser, timeout=1800)


@session.command
def run(args: argparse.Namespace) -> int:
    if args.all == bool(args.clusters):
        raise InvalidInput("Name the clusters, or give --all, but not both.")
    lost = {} if args.undo else {each: orphans.uuid_in(each) for each in args.clusters}
    known = (inventory.any_cluster(each) for each in args.clusters if not lost.get(each))
    named = {each.uuid: each for each in known}
    own = {each.uuid for each in inventory.own_clusters()}
    if uuids := list(dict.fromkeys(filter(None, lost.values()))):
        # Those that an earlier run has taken back may be named again.
        others = named.keys() - own
        if others or args.project or args.skip or args.canary:
            raise InvalidInput(
                f"Magnum has no cluster {uuids[0]}. If it is an orphan, adopt it in a run with no "
                "cluster of another driver, and without --project, --skip or --canary."
            )
        return orphans_command.adopt(args, uuids)
    chosen = list(named.values()) or inventory.clusters()
    if args.template is not None and {c.uuid for c in chosen} - own:
        raise InvalidInput("--template is only for an orphan. Leave it out.")
    if args.undo:
        return _undo(args, chosen)
    job = AdoptJob({each.uuid for each in inventory.own_templates()}, args.include_unhealthy)
    return campaign.finish(args, campaign.surveyed(args, job, chosen, inventory.any_cluster))


def _undo(args: argparse.Namespace, chosen: list[Any]) -> int:
    skipped = {inventory.any_cluster(each).uuid for each in args.skip}
    found = []
    for row in inventory.of_project(chosen, args.project):
        view = observe.everything(row.uuid)
        if row.uuid in skipped or (args.all and not (view.has_record and view.record.adoption)):
            continue
        try:
            peer = adopt.check_undo(view).peer
            if args.yes:
                adopt.undo(inventory.admin(), row.uuid)
            stage, text = "done" if args.yes else "due", f"It goes back to {peer}. No node changes."
        except InvalidInput as refusal:
            stage, text = "skipped", refusal.operator_text
        found.append({"name": row.name, "uuid": row.uuid, "stage": stage, "reason": text})
        if args.format == "table":
            output.paragraph(f"{row.name} ({row.uuid}): {stage}. {text}")
    stages = {each["stage"] for each in found}
    if args.format == "json":
        output.as_json({"written": "done" in stages, "clusters": found})
    elif "done" not in stages:
        print(output.DRY_RUN if "due" in stages else "There is nothing to do.")
    return output.FOUND if "skipped" in stages else 0
