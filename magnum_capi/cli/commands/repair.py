"""magnum-capi repair: brings a cluster's rows and record back in line with what runs."""

import argparse
import dataclasses

from magnum.common.context import make_admin_context

from magnum_capi.cli import config, output, previews
from magnum_capi.fleet import inventory
from magnum_capi.operations import operator

add_arguments = previews.add_arguments


def run(args: argparse.Namespace) -> int:
    config.load(config.or_default(args.config_file))
    with inventory.database():
        uuid = inventory.own_cluster(args.cluster).uuid
        planned = operator.repair(make_admin_context(all_tenants=True), uuid, write=args.yes)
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
