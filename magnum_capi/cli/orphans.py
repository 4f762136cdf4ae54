"""magnum-capi orphans: namespaces and credentials whose cluster Magnum does not know."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from magnum_capi import kinds
from magnum_capi.cli import config, inventory, output
from magnum_capi.cloud import credential_search
from magnum_capi.errors import Misconfigured, Unavailable
from magnum_capi.kube.client import management
from magnum_capi.spec import names

T = TypeVar("T")

_CAUTION = (
    "Another Magnum that shares this management cluster or this Keystone may own them. "
    "In a namespace, delete the Cluster first and wait until it is gone, or its servers stay."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--user",
        action="append",
        default=[],
        metavar="ID",
        help="search only this user's credentials; may be repeated (default: every user's)",
    )
    config.add_argument(parser)
    output.add_format(parser)
    output.add_exit_code(parser, "there is an orphan")


def run(args: argparse.Namespace) -> int:
    config.load(config.or_default(args.config_file))
    namespaces = _unless_failing("Namespaces", _namespaces)
    credentials = _unless_failing("Credentials", lambda: credential_search.search(args.user))
    # Read last. A row is older than all that is made for it, so no new cluster looks orphaned.
    known = {cluster.uuid for cluster in inventory.clusters()}
    namespaces = namespaces and [each for each in namespaces if each["cluster_uuid"] not in known]
    credentials = credentials and [each for each in credentials if each.cluster_uuid not in known]
    if args.format == "json":
        output.as_json({"namespaces": namespaces, "credentials": credentials})
    else:
        if namespaces is not None:
            headings = ("NAMESPACE", "CLUSTER UUID", "CREATED", "STATE")
            _print("namespaces", headings, [tuple(each.values()) for each in namespaces])
        if credentials is not None:
            rows = [(each.id, each.name, each.user_id, each.project_id) for each in credentials]
            _print("credentials", ("CREDENTIAL", "NAME", "USER", "PROJECT"), rows)
        if namespaces or credentials:
            output.paragraph(_CAUTION)
    if namespaces is None or credentials is None:
        return 1
    return output.FOUND if args.exit_code and (namespaces or credentials) else 0


def _namespaces() -> list[dict[str, str]]:
    found = management().list(kinds.NAMESPACE, None, names.CLUSTER_UUID_LABEL, metadata_only=True)
    return [
        {
            "name": metadata["name"],
            "cluster_uuid": metadata["labels"][names.CLUSTER_UUID_LABEL],
            "created": metadata["creationTimestamp"],
            "state": "Terminating" if "deletionTimestamp" in metadata else "Active",
        }
        for metadata in (namespace["metadata"] for namespace in found)
    ]


def _unless_failing(what: str, search: Callable[[], list[T]]) -> list[T] | None:
    """One search is worth showing without the other."""
    try:
        return search()
    except (Misconfigured, Unavailable) as error:
        text = f"magnum-capi: {what} were not searched. {error.operator_text}"
        print(output.printable(text), file=sys.stderr)
        return None


def _print(what: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        output.table(headings, rows)
        print()
    else:
        print(f"No orphaned {what}.")
