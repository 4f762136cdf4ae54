"""magnum-capi maintain: patches the clusters that have asked for it, each in its window."""

import argparse

from magnum_capi.cli import campaign, session, shipped
from magnum_capi.fleet import inventory, maintenance


def add_arguments(parser: argparse.ArgumentParser) -> None:
    units = ("service", "timer")
    parser.add_argument("--print-unit", choices=units, help="only print this unit for systemd")
    campaign.add_arguments(parser, timeout=6 * 3600)


def run(args: argparse.Namespace) -> int:
    if not args.print_unit:
        return _maintain(args)
    print(shipped.text(f"magnum-capi-maintain.{args.print_unit}"), end="")
    return 0


@session.command
def _maintain(args: argparse.Namespace) -> int:
    job = maintenance.MaintainJob(maintenance.successors(), args.ignore_windows)
    planned = campaign.surveyed(args, job, inventory.own_clusters())
    if args.yes:
        maintenance.tell_tenants(planned.members)
    return campaign.finish(args, planned)
