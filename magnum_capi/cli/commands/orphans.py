"""magnum-capi orphans: namespaces and credentials whose cluster Magnum does not know."""

import argparse
import contextlib
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from magnum_capi import kinds
from magnum_capi.cli import config, orphan_delete, output
from magnum_capi.cloud import credential_search
from magnum_capi.cloud.credential_search import Found
from magnum_capi.engine import probes
from magnum_capi.engine.runtime import management
from magnum_capi.errors import CredentialRejected, InvalidInput, Misconfigured, Unavailable
from magnum_capi.fleet import inventory
from magnum_capi.kinds import Object
from magnum_capi.plan.view import Orphan
from magnum_capi.spec import annotations, names
from magnum_capi.spec.labels.reading import shown
from magnum_capi.text import printable

T = TypeVar("T")

_NOBODY = "unknown"
_CURE = "magnum-capi orphans --delete shows all that they have in the cloud, and can delete it."
_HEADINGS = (
    "NAMESPACE",
    "CLUSTER UUID",
    "CLUSTER",
    "PROJECT",
    "NODES",
    "CREATED",
    "STATE",
    "OWNER",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--user",
        action="append",
        default=[],
        metavar="ID",
        help="search only this user's credentials; may be repeated (default: every user's)",
    )
    parser.add_argument(
        "--delete",
        nargs="*",
        metavar="UUID",
        help="delete these clusters, with their servers (default: every orphan of this Magnum)",
    )
    parser.add_argument(
        "--yes", action="store_true", help="delete; without it, only print the plan"
    )
    config.add_argument(parser)
    output.add_format(parser)
    output.add_exit_code(parser, "there is an orphan")
    parser.epilog = f"{(parser.epilog or '').removesuffix('.')} without --yes."


def run(args: argparse.Namespace) -> int:
    if args.yes and args.delete is None:
        raise InvalidInput("--yes goes with --delete.")
    config.load(config.or_default(args.config_file))
    namespaces = _unless_failing("Namespaces", _namespaces)
    credentials = _unless_failing("Credentials", lambda: credential_search.search(args.user))
    # Read last. A row is older than all that is made for it, so no new cluster looks orphaned.
    known = {cluster.uuid for cluster in inventory.clusters()}
    own = _own_names(namespaces or [], known)
    if namespaces and not own:
        namespaces = None
        print(
            "magnum-capi: Namespaces were not searched. Without Keystone, this Magnum's cannot be "
            "told from another's.",
            file=sys.stderr,
        )
    spoken_for = known | {
        n["cluster_uuid"] for n in namespaces or () if n["owner"] not in {*own, _NOBODY}
    }
    namespaces = namespaces and [
        each for each in namespaces if each["cluster_uuid"] not in spoken_for
    ]
    credentials = credentials and [
        each
        for each in credentials
        if each.cluster_uuid not in spoken_for and each.owner in {*own, None}
    ]
    if args.delete is None:
        return _list(args, namespaces, credentials)
    if namespaces is None or credentials is None:
        raise Misconfigured("Nothing is deleted, since a search that failed may hide an owner.")
    chosen = _chosen(args.delete, namespaces, credentials, known)
    with inventory.database():
        code = orphan_delete.run(chosen, credentials, args.yes, args.format == "table")
    return code or (output.FOUND if args.exit_code and chosen and not args.yes else 0)


def _chosen(
    named: Sequence[str], namespaces: list[Object], credentials: list[Found], known: set[str]
) -> list[Orphan]:
    found, ours = {}, set()
    for held in credentials:
        found[held.cluster_uuid] = Orphan(held.cluster_uuid, "", held.project_id)
        ours |= {held.cluster_uuid} if held.owner else set()
    for each in namespaces:
        uuid = each["cluster_uuid"]
        project_id = found[uuid].project_id if uuid in found else each["project_id"]
        found[uuid] = Orphan(uuid, each["cluster_name"] or "", project_id or "")
        ours |= {uuid} if each["owner"] != _NOBODY else set()
    words = (word for each in named for word in each.lower().replace(",", " ").split())
    wanted = [word.removeprefix(names.NAMESPACE_PREFIX) for word in words]
    if named and not wanted:
        raise InvalidInput("--delete was given an empty UUID.")
    for uuid in wanted:
        if uuid in known:
            raise InvalidInput(f"Magnum knows cluster {uuid}. Run openstack coe cluster delete.")
        if uuid not in found:
            raise InvalidInput(f"No orphan has the UUID {shown(uuid)}. Run magnum-capi orphans.")
    for uuid in () if named else sorted(found.keys() - ours):
        text = f"{uuid} is left out, as it may be another Magnum's. To delete it, name it."
        print(printable(f"magnum-capi: {text}"), file=sys.stderr)
    return [
        dataclasses.replace(
            found[uuid],
            credential_owners=tuple(c.user_id for c in credentials if c.cluster_uuid == uuid),
        )
        for uuid in dict.fromkeys(wanted or sorted(ours))
    ]


def _list(
    args: argparse.Namespace, namespaces: list[Object] | None, credentials: list[Found] | None
) -> int:
    for each in namespaces or ():
        machines = management().list(kinds.MACHINE, each["name"], metadata_only=True)
        each["nodes"] = len(machines)
    if args.format == "json":
        output.as_json({"namespaces": namespaces, "credentials": credentials})
    else:
        if namespaces is not None:
            _print("namespaces", _HEADINGS, [tuple(each.values()) for each in namespaces])
        if credentials is not None:
            rows = [(each.id, each.name, each.user_id, each.project_id) for each in credentials]
            _print("credentials", ("CREDENTIAL", "NAME", "USER", "PROJECT"), rows)
        if namespaces or credentials:
            output.paragraph(_CURE)
    if namespaces is None or credentials is None:
        return 1
    return output.FOUND if args.exit_code and (namespaces or credentials) else 0


def _namespaces() -> list[Object]:
    found = management().list(kinds.NAMESPACE, None, names.CLUSTER_UUID_LABEL, metadata_only=True)
    return [
        {
            "name": metadata["name"],
            "cluster_uuid": metadata["labels"][names.CLUSTER_UUID_LABEL],
            "cluster_name": metadata.get("annotations", {}).get(annotations.CLUSTER_NAME),
            "project_id": metadata.get("annotations", {}).get(annotations.PROJECT),
            "nodes": None,  # counted only for an orphan
            "created": metadata["creationTimestamp"],
            "state": "Terminating" if "deletionTimestamp" in metadata else "Active",
            "owner": _owner(metadata),
        }
        for metadata in (namespace["metadata"] for namespace in found)
    ]


def _owner(metadata: Object) -> str:
    """A namespace that names no owner has it in its credential."""
    if named := metadata.get("annotations", {}).get(annotations.OWNER):
        return str(named)
    try:
        return probes.credential(
            names.Location.usual(metadata["labels"][names.CLUSTER_UUID_LABEL])
        ).owner
    except CredentialRejected:
        return _NOBODY


def _own_names(namespaces: Sequence[Object], known: set[str]) -> set[str]:
    """Its clusters also tell what this Magnum was called before Keystone's URL changed."""
    found = {each["owner"] for each in namespaces if each["cluster_uuid"] in known} - {_NOBODY}
    with contextlib.suppress(Misconfigured, Unavailable):
        found.add(credential_search.own_name())
    return found


def _unless_failing(what: str, search: Callable[[], list[T]]) -> list[T] | None:
    """One search is worth showing without the other."""
    try:
        return search()
    except (Misconfigured, Unavailable) as error:
        text = f"magnum-capi: {what} were not searched. {error.operator_text}"
        print(printable(text), file=sys.stderr)
        return None


def _print(what: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        output.table(headings, rows)
        print()
    else:
        print(f"No orphaned {what}.")
