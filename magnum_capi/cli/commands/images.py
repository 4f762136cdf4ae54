"""magnum-capi images: what an air-gapped site has to mirror."""

import argparse
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from magnum_capi import kinds
from magnum_capi.addons.declaration import mirror_path
from magnum_capi.cli import artifacts, config, output, shipped
from magnum_capi.conf import Settings
from magnum_capi.manifests import spares
from magnum_capi.spec import addons, versions

T = TypeVar("T")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = functools.partial(output.add_list, parser)
    add("--kubernetes", "VERSION", "only for this minor, such as 1.34, not for all", type=_minor)
    add("--network-driver", "CNI", "only with one of %(choices)s", choices=addons.NETWORK_DRIVERS)
    add("--kubeadm", "PROGRAM", "add the control plane's images, as this kubeadm lists them")
    config.add_argument(parser, unset="default: none, for the built-in versions and sources")
    output.add_format(parser)
    parser.epilog = "It works offline. Exit codes: 0 done, 1 the config is wrong, 2 bad input."


def run(args: argparse.Namespace) -> int:
    settings = config.load(args.config_file)
    minors = sorted(set(args.kubernetes or versions.SUPPORTED_MINORS))
    drivers = args.network_driver or addons.NETWORK_DRIVERS
    charts = _charts(minors, drivers, settings)
    images = _images(minors, drivers, args.kubeadm, settings)
    unknown = {
        f"{addon.chart} {addon.version}"
        for minor in minors
        for addon, found in artifacts.addon_images(minor, drivers, settings).items()
        if found is None
    }
    gaps = [f"the chart {each}, which addons_file names" for each in sorted(unknown)]
    gaps += [] if args.kubeadm else ["the control plane, which --kubeadm adds"]
    if args.format == "json":
        output.as_json({"charts": charts, "images": images, "not_listed": gaps})
        return 0
    output.table(
        ("CHART", "VERSION", "KUBERNETES", "SOURCE", "UPSTREAM"),
        (
            (c["chart"], c["version"], ",".join(c["kubernetes"]), c["source"], c["upstream"])
            for c in charts
        ),
    )
    print()
    output.table(
        ("IMAGE", "UNDER THE PREFIX", "KUBERNETES"),
        ((i["image"], i["under_prefix"], ",".join(i["kubernetes"])) for i in images),
    )
    if gaps:
        print()
        output.paragraph(f"Not listed are the images of {'; '.join(gaps)}.")
    return 0


def _charts(
    minors: Sequence[int], drivers: Sequence[str], settings: Settings
) -> list[dict[str, Any]]:
    upstream = {
        source["metadata"]["name"]: source["spec"]["url"]
        for source in shipped.objects(kinds.HELM_REPOSITORY.name)
    }
    charts = _users(minors, lambda minor: artifacts.charts(minor, drivers, settings))
    return [
        dataclasses.asdict(chart) | {"upstream": upstream.get(chart.source), "kubernetes": users}
        for chart, users in sorted(charts.items())
    ]


def _images(
    minors: Sequence[int], drivers: Sequence[str], kubeadms: Sequence[str], settings: Settings
) -> list[dict[str, Any]]:
    def of_addons(minor: int) -> set[str]:
        found = artifacts.addon_images(minor, drivers, settings).values()
        return {spares.IMAGE, *(image for images in found for image in images or ())}

    in_clusters = _users(minors, of_addons)
    for version, images in map(artifacts.kubeadm_images, kubeadms):
        for image in images:
            in_clusters.setdefault(image, []).append(version.removeprefix("v"))
    autoscalers = _users(minors, lambda minor: [artifacts.autoscaler_image(minor, settings)])
    return [
        # An autoscaler runs on the management cluster, which the prefix does not reach.
        *({"image": k, "under_prefix": None, "kubernetes": v} for k, v in autoscalers.items()),
        *(
            {"image": image, "under_prefix": mirror_path(image), "kubernetes": users}
            for image, users in sorted(in_clusters.items())
        ),
    ]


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
