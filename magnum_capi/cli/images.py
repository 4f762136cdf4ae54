"""magnum-capi images: what an air-gapped site has to mirror."""

import argparse
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from magnum_capi import kinds
from magnum_capi.cli import config, output, shipped, supplies
from magnum_capi.spec import addons, versions

T = TypeVar("T")

_FOOTNOTE = (
    "The add-ons' charts pick their own images, and kubeadm those of the control plane. "
    "The label container_infra_prefix points both at a mirror."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kubernetes",
        type=_minor,
        action="append",
        metavar="VERSION",
        help="only for this minor, such as 1.34; may be repeated (default: all that are supported)",
    )
    parser.add_argument(
        "--network-driver",
        choices=addons.NETWORK_DRIVERS,
        action="append",
        help="only with this CNI; may be repeated (default: all)",
    )
    config.add_argument(parser, unset="default: none, for the built-in versions and sources")
    output.add_format(parser)
    parser.epilog = "It works offline. Exit codes: 0 done, 1 the config is wrong, 2 bad input."


def run(args: argparse.Namespace) -> int:
    settings = config.load(args.config_file)
    minors = sorted(set(args.kubernetes or versions.SUPPORTED_MINORS))
    drivers = args.network_driver or addons.NETWORK_DRIVERS
    charts = _users(minors, lambda minor: supplies.charts(minor, drivers, settings))
    images = _users(minors, lambda minor: supplies.images(minor, settings))
    upstream = {
        source["metadata"]["name"]: source["spec"]["url"]
        for source in shipped.objects(kinds.HELM_REPOSITORY.name)
    }
    listed: list[dict[str, Any]] = [
        dataclasses.asdict(chart) | {"upstream": upstream.get(chart.source), "kubernetes": users}
        for chart, users in sorted(charts.items())
    ]
    if args.format == "json":
        named = [{"image": image, "kubernetes": users} for image, users in images.items()]
        output.as_json({"charts": listed, "images": named})
        return 0
    output.table(
        ("CHART", "VERSION", "KUBERNETES", "SOURCE", "UPSTREAM"),
        (
            (c["chart"], c["version"], ",".join(c["kubernetes"]), c["source"], c["upstream"])
            for c in listed
        ),
    )
    print()
    output.table(("IMAGE", "KUBERNETES"), ((k, ",".join(users)) for k, users in images.items()))
    print()
    output.paragraph(_FOOTNOTE)
    return 0


def _users(minors: Sequence[int], needs: Callable[[int], Iterable[T]]) -> dict[T, list[str]]:
    """Each thing with the Kubernetes versions that need it."""
    found: dict[T, list[str]] = {}
    for minor in minors:
        for thing in needs(minor):
            found.setdefault(thing, []).append(f"1.{minor}")
    return found


def _minor(text: str) -> int:
    try:
        minor = versions.parse(text).minor
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not {error}") from None
    if minor < versions.OLDEST_MINOR:
        raise argparse.ArgumentTypeError(f"{text!r} is older than the driver can run")
    return minor
