"""magnum-capi refresh: gives running clusters the operator's add-ons, CA bundle and addresses."""

import argparse

from magnum_capi.cli import campaign, output, session
from magnum_capi.errors import InvalidInput
from magnum_capi.fleet import inventory
from magnum_capi.fleet.jobs import RefreshJob
from magnum_capi.spec.addons.refresh import CA_BUNDLE, Overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("clusters", nargs="*", metavar="CLUSTER", help="a name or UUID")
    add("--all", action="store_true", help="every cluster of this driver")
    for flag, text in (
        ("--remove", "uninstall this release, which addons_file no longer offers"),
        ("--reset", f"drop what the operator's files no longer say of this release or {CA_BUNDLE}"),
    ):
        output.add_list(parser, flag, "NAME", text)
    campaign.add_arguments(parser, timeout=1800)


@session.command
def run(args: argparse.Namespace) -> int:
    if args.all == bool(args.clusters):
        raise InvalidInput("Name the clusters to refresh, or give --all, but not both.")
    job = RefreshJob(Overrides(frozenset(args.remove), frozenset(args.reset)))
    named = {each.uuid: each for each in map(inventory.own_cluster, args.clusters)}
    planned = campaign.surveyed(args, job, list(named.values()) or inventory.own_clusters())
    job.check_names()
    return campaign.finish(args, planned)
