"""magnum-capi forget: lets Magnum's delete finish for a cluster that cannot be cleaned up."""

import argparse

from magnum_capi.cli import output, session
from magnum_capi.fleet import inventory
from magnum_capi.operations import operator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cluster", metavar="CLUSTER", help="a name or UUID")
    session.add_arguments(parser, writes=True)


@session.command
def run(args: argparse.Namespace) -> int:
    cluster = inventory.own_cluster(args.cluster)
    left = operator.forget(inventory.admin(), cluster.uuid, write=args.yes)
    if args.format == "json":
        output.as_json({"written": args.yes, "cluster_uuid": cluster.uuid, "may_be_left": left})
        return 0
    verb = "deletes at its next poll" if args.yes else "would delete"
    output.paragraph(
        f"Magnum {verb} its rows and certificates for cluster {cluster.name} ({cluster.uuid}), "
        "and nothing else. These may be left:"
    )
    for text in left:
        output.paragraph(text, "  - ")
    print("Afterwards, magnum-capi orphans --delete can remove them.")
    if not args.yes:
        print(output.DRY_RUN)
    return 0
