"""magnum-capi repair: brings a cluster's rows and record back in line with what runs."""

import argparse
import dataclasses

from magnum_capi.cli import output, previews, session
from magnum_capi.fleet import inventory
from magnum_capi.operations import operator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cluster", metavar="CLUSTER", help="a name or UUID")
    session.add_arguments(parser, writes=True)


@session.command
def run(args: argparse.Namespace) -> int:
    uuid = inventory.own_cluster(args.cluster).uuid
    planned = operator.repair(inventory.admin(), uuid, write=args.yes)
    written = args.yes and planned.changes_something
    if args.format == "json":
        output.as_json({"written": written, **dataclasses.asdict(planned)})
        return 0
    previews.print_changes(planned, "A repair cannot mend")
    if not planned.changes_something:
        print("There is nothing that a repair would change.")
    else:
        print("Repaired. No node was changed." if written else output.DRY_RUN)
    return 0
