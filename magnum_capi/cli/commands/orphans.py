"""magnum-capi orphans: namespaces, credentials and servers that nothing manages any more."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any

from magnum_capi.cli import output, previews, session
from magnum_capi.engine.preview import Preview
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.fleet import orphans
from magnum_capi.operations.recover import Recovery

_CURE = (
    "magnum-capi adopt UUID gives one back to Magnum. magnum-capi orphans --delete shows all that "
    "they have in the cloud, and can delete it."
)
_ADOPTED = "Adopted. No node was changed. The conductors' next polls bring status and health."
_OF_GROUP = ("name", "node_count", "min_node_count", "max_node_count")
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


def adopt(args: argparse.Namespace, uuids: Sequence[str]) -> int:
    """For ``magnum-capi adopt``. One that is refused holds up no other."""
    found: list[dict[str, Any]] = []
    for uuid in uuids:
        try:
            plan = orphans.adopt(uuid, args.template, write=args.yes)
        except InvalidInput as refusal:
            found.append({"uuid": uuid, "stage": "skipped", "reason": refusal.operator_text})
            output.warn(f"{uuid} is left out. {refusal.operator_text}")
            continue
        found.append({"uuid": uuid, "stage": "done" if args.yes else "due", **_summary(plan)})
        if args.format == "table":
            _print_recovery(plan)
    stages = {each["stage"] for each in found}
    if args.format == "json":
        output.as_json({"written": "done" in stages, "clusters": found})
    elif stages != {"skipped"}:
        print(_ADOPTED if args.yes else output.DRY_RUN)
    return output.FOUND if "skipped" in stages else 0


def _summary(plan: Recovery) -> dict[str, Any]:
    row = plan.row
    groups = [{key: getattr(each, key) for key in _OF_GROUP} for each in plan.groups]
    about = {"name": row.name, "project_id": row.project_id, "template": row.cluster_template_id}
    return {**about, "groups": groups, "objects": plan.objects}


def _print_recovery(plan: Recovery) -> None:
    row = plan.row
    output.paragraph(
        f"Cluster {row.name} ({row.uuid}) of project {row.project_id} gets its rows, with the "
        f"template {row.cluster_template_id}, and its CAs in Magnum's certificate store."
    )
    print()
    cells = [[getattr(each, key) for key in _OF_GROUP] for each in plan.groups]
    output.block(("NODE GROUP", "NODES", "MIN", "MAX"), cells)
    previews.print_changes(Preview(plan.objects), "")
