"""magnum-capi orphans: namespaces and credentials whose cluster Magnum does not know."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from magnum_capi import kinds
from magnum_capi.cli import config, inventory, output
from magnum_capi.cloud import credential_search
from magnum_capi.engine import probes
from magnum_capi.errors import CredentialRejected, Misconfigured, Unavailable
from magnum_capi.kinds import Object
from magnum_capi.kube.client import management
from magnum_capi.spec import annotations, names
from magnum_capi.text import printable

T = TypeVar("T")

_NOBODY = "unknown"
_CAUTION = (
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
    if args.format == "json":
        output.as_json({"namespaces": namespaces, "credentials": credentials})
    else:
        if namespaces is not None:
            headings = ("NAMESPACE", "CLUSTER UUID", "CREATED", "STATE", "OWNER")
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
            "owner": _owner(metadata),
        }
        for metadata in (namespace["metadata"] for namespace in found)
    ]


def _owner(metadata: Object) -> str:
    """A namespace that names no owner has it in its credential."""
    if named := metadata.get("annotations", {}).get(annotations.OWNER):
        return str(named)
    try:
        return probes.credential(names.Names(metadata["labels"][names.CLUSTER_UUID_LABEL])).owner
    except CredentialRejected:
        return _NOBODY


def _own_names(namespaces: Sequence[dict[str, str]], known: set[str]) -> set[str]:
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
