"""magnum-capi rollout: upgrades one template's clusters to another, through Magnum's API."""

import argparse

from magnum_capi.cli import campaign, session
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory
from magnum_capi.fleet.jobs import RolloutJob
from magnum_capi.plan.commits import upgrade


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--from", dest="old", required=True, metavar="TEMPLATE", help="a name or UUID")
    add("--to", dest="new", required=True, metavar="TEMPLATE", help="a name or UUID")
    add(
        "--max-batch-size",
        type=session.number(1, upgrade.MAX_BATCH_SIZE),
        default=1,
        metavar="N",
        help="nodes of a group that each upgrade replaces at a time (default 1)",
    )
    campaign.add_arguments(parser, timeout=6 * 3600)


@session.command
def run(args: argparse.Namespace) -> int:
    old, new = inventory.own_template(args.old), inventory.own_template(args.new)
    if old.uuid == new.uuid:
        raise InvalidInput("--from and --to name the same template. Make a new one for --to.")
    chosen = [c for c in inventory.own_clusters() if c.cluster_template_id in (old.uuid, new.uuid)]
    job = RolloutJob({old.uuid: new}, args.max_batch_size)
    return campaign.finish(args, campaign.surveyed(args, job, chosen))
