"""The options that narrow ``magnum-capi status`` to some clusters. All that are given must hold."""

import argparse
from collections.abc import Iterator
from typing import Any

from magnum_capi.fleet import inventory
from magnum_capi.fleet.survey import ClusterState
from magnum_capi.status.findings import HEALTHY, UNHEALTHY, UNKNOWN

_STATUSES = [
    f"{operation}_{outcome}"
    for operation in ("CREATE", "UPDATE", "DELETE")
    for outcome in ("IN_PROGRESS", "COMPLETE", "FAILED")
]
_NAMES = (
    *("project", "template", "image", "kubernetes", "addon"),
    *("status", "health", "behind", "attention"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("filters", "Show only the clusters...").add_argument
    add("--project", metavar="ID", help="of this project")
    add("--template", metavar="T", help="of this template, by name or UUID")
    add("--image", metavar="IMAGE", help="with a group on this image, by name or ID")
    add("--kubernetes", metavar="VERSION", help="with a group at this version, such as 1.34")
    add("--addon", metavar="NAME[=VERSION]", help="with this add-on, at this version")
    add(
        "--status",
        type=str.upper,
        choices=[*_STATUSES, "IN_PROGRESS", "COMPLETE", "FAILED"],
        metavar="STATUS",
        help="in this status, or in any that ends with IN_PROGRESS, COMPLETE or FAILED",
    )
    add("--health", type=str.upper, choices=(HEALTHY, UNHEALTHY, UNKNOWN), help="in this health")
    add("--behind", action="store_true", default=None, help="that a refresh would change")
    add("--attention", action="store_true", default=None, help="that --exit-code would report")


def given(args: argparse.Namespace) -> list[str]:
    return [f"--{name}" for name in _NAMES if getattr(args, name) is not None]


def of_rows(args: argparse.Namespace, clusters: list[Any]) -> list[Any]:
    """Those that need no look at the management cluster."""
    template = None if args.template is None else inventory.own_template(args.template).uuid
    return [
        each
        for each in inventory.of_project(clusters, args.project)
        if template in (None, each.cluster_template_id)
        if (each.status or "").endswith(args.status or "")
        if args.health in (None, each.health_status or UNKNOWN)
    ]


def admit(args: argparse.Namespace, state: ClusterState) -> bool:
    """A cluster that cannot be read is shown, since it may be among those that are looked for."""
    return bool(state.error) or all(_tests(args, state))


def _tests(args: argparse.Namespace, state: ClusterState) -> Iterator[bool]:
    if args.image is not None:
        yield any(args.image in (group.image, group.image_id) for group in state.groups)
    if args.kubernetes is not None:
        versions = (state.version, *(group.version for group in state.groups))
        yield any(_is_at(each, args.kubernetes) for each in versions)
    if args.addon is not None:
        name, _, version = (part.strip() for part in args.addon.partition("="))
        found = state.addon_versions.get(name.lower())
        yield _is_at(found, version) if version else bool(found)
    if args.behind:
        yield bool(state.behind or state.behind_error)
    if args.attention:
        yield bool(state.why_attention)


def _is_at(version: str | None, wanted: str) -> bool:
    own, start = ((each or "").strip().lower().lstrip("v") for each in (version, wanted))
    return bool(own) and f"{own}.".startswith(f"{start}.")
