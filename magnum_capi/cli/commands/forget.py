"""magnum-capi forget: lets Magnum's delete finish for a cluster that cannot be cleaned up."""

import argparse

from magnum.common.context import make_admin_context

from magnum_capi.cli import config, output, previews
from magnum_capi.fleet import inventory
from magnum_capi.operations import operator

add_arguments = previews.add_arguments


def run(args: argparse.Namespace) -> int:
    config.load(config.or_default(args.config_file))
    with inventory.database():
        cluster = inventory.own_cluster(args.cluster)
        left = operator.forget(make_admin_context(all_tenants=True), cluster.uuid, write=args.yes)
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
