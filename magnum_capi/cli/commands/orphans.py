"""magnum-capi orphans: namespaces, credentials and servers that nothing manages any more."""

import argparse
import dataclasses

from magnum_capi.cli import output, session
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.fleet import orphans

_CURE = "magnum-capi orphans --delete shows all that they have in the cloud, and can delete it."
_STRAYS = "No Machine has these servers. Drain their nodes, and delete them in Nova."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    output.add_list(parser, "--user", "ID", "search only this user's credentials, not everyone's")
    parser.add_argument(
        "--delete",
        nargs="*",
        metavar="UUID",
        help="delete these clusters, with their servers (default: every orphan of this Magnum)",
    )
    session.add_arguments(parser, writes=True, found="there is an orphan")


@session.command
def run(args: argparse.Namespace) -> int:
    if args.yes and args.delete is None:
        raise InvalidInput("--yes goes with --delete.")
    found = orphans.search(args.user, output.warn)
    return _list(args, found) if args.delete is None else _delete(args, found)


def _list(args: argparse.Namespace, found: orphans.Search) -> int:
    namespaces, credentials = found.namespaces, found.credentials
    servers = orphans.stray_servers(output.warn)
    if args.format == "json":
        output.as_json({"namespaces": namespaces, "credentials": credentials, "servers": servers})
    else:
        if namespaces is not None:
            headings = ("NAMESPACE", "CLUSTER UUID", "CLUSTER", "PROJECT", "NODES", "CREATED")
            rows = list(map(dataclasses.astuple, namespaces))
            output.block((*headings, "STATE", "OWNER"), rows, "No orphaned namespaces.")
        if credentials is not None:
            rows = [(each.id, each.name, each.user_id, each.project_id) for each in credentials]
            output.block(
                ("CREDENTIAL", "NAME", "USER", "PROJECT"), rows, "No orphaned credentials."
            )
        if namespaces or credentials:
            output.paragraph(_CURE)
        if servers:
            output.block(
                ("SERVER", "NAME", "CLUSTER UUID"), list(map(dataclasses.astuple, servers))
            )
            output.paragraph(_STRAYS)
    if None in (namespaces, credentials, servers):
        return 1
    return session.exit_code(args, namespaces or credentials or servers)


def _delete(args: argparse.Namespace, found: orphans.Search) -> int:
    chosen, table = orphans.chosen(found, args.delete, output.warn), args.format == "table"
    plans, errors = {}, {}
    for orphan in chosen:
        try:
            plans[orphan] = orphans.describe(found, orphan)
        except DriverError as error:
            errors[orphan] = error.operator_text
    for orphan, texts in plans.items() if table else ():
        title = " ".join(filter(None, ("Cluster", orphan.name, f"({orphan.uuid})")))
        output.section(f"{title} of project {orphan.project_id}", texts, "  - ")
    if args.yes and plans:
        errors |= orphans.delete(list(plans), output.line if table else lambda text: None)
    elif table:
        print(output.DRY_RUN if plans else "There is no orphan to delete.")
    for orphan, text in errors.items():
        output.warn(f"{orphan.uuid} is not deleted. {text}")
    if not table:
        listed = [
            {"cluster_uuid": o.uuid, "deletes": plans.get(o, []), "error": errors.get(o)}
            for o in chosen
        ]
        output.as_json({"written": args.yes and bool(plans), "orphans": listed})
    return 1 if errors else session.exit_code(args, chosen and not args.yes)
