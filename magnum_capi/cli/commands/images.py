"""magnum-capi images: what an air-gapped site has to mirror."""

import argparse
import dataclasses
import functools
import re
import subprocess
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from magnum_capi import kinds
from magnum_capi.addons.declaration import mirror_path
from magnum_capi.addons.network import CALICO_CRDS, COREDNS_TAGS
from magnum_capi.addons.table import BUILT_IN, declaration_of
from magnum_capi.cli import config, output, shipped
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import spares
from magnum_capi.spec import addons, autoscaler, names, versions
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.model import Addon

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
    listed = _chart_rows(minors, drivers, settings)
    images = _images(minors, drivers, args.kubeadm, settings)
    unknown = {
        f"{addon.chart} {addon.version}"
        for minor in minors
        for addon, found in _addon_images(minor, drivers, settings).items()
        if found is None
    }
    gaps = [f"the chart {each}, which addons_file names" for each in sorted(unknown)]
    gaps += [] if args.kubeadm else ["the control plane, which --kubeadm adds"]
    if args.format == "json":
        output.as_json({"charts": listed, "images": images, "not_listed": gaps})
        return 0
    output.table(
        ("CHART", "VERSION", "KUBERNETES", "SOURCE", "UPSTREAM"),
        (
            (c["chart"], c["version"], ",".join(c["kubernetes"]), c["source"], c["upstream"])
            for c in listed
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


def _chart_rows(
    minors: Sequence[int], drivers: Sequence[str], settings: Settings
) -> list[dict[str, Any]]:
    upstream = {
        source["metadata"]["name"]: source["spec"]["url"]
        for source in shipped.objects(kinds.HELM_REPOSITORY.name)
    }
    found = _users(minors, lambda minor: charts(minor, drivers, settings))
    return [
        dataclasses.asdict(chart) | {"upstream": upstream.get(chart.source), "kubernetes": users}
        for chart, users in sorted(found.items())
    ]


def _images(
    minors: Sequence[int], drivers: Sequence[str], kubeadms: Sequence[str], settings: Settings
) -> list[dict[str, Any]]:
    def of_addons(minor: int) -> set[str]:
        found = _addon_images(minor, drivers, settings).values()
        return {spares.IMAGE, *(image for images in found for image in images or ())}

    in_clusters = _users(minors, of_addons)
    for version, images in map(_kubeadm_images, kubeadms):
        for image in images:
            in_clusters.setdefault(image, []).append(version.removeprefix("v"))
    own = settings.autoscaler_image
    autoscalers = _users(minors, lambda minor: [f"{own}:{autoscaler.tag(minor, settings)}"])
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


@dataclass(frozen=True, slots=True, order=True)
class Chart:
    chart: str
    version: str
    source: str
    source_namespace: str


def charts(minor: int, network_drivers: Collection[str], settings: Settings) -> list[Chart]:
    offered = _offered(minor, network_drivers, settings)
    own = (settings.autoscaler_chart_version, settings.autoscaler_chart_source)
    found = {Chart(a.chart, a.version, a.source, a.source_namespace) for a in offered}
    return sorted({*found, Chart(names.AUTOSCALER, *own, settings.source_namespace)})


def _addon_images(
    minor: int, network_drivers: Collection[str], settings: Settings
) -> dict[Addon, list[str] | None]:
    """None where the operator has chosen the chart or its version, whose images are not known."""
    found: dict[Addon, list[str] | None] = {}
    for addon in _offered(minor, network_drivers, settings):
        known = declaration_of(addon.name, addon.awaited)
        if addon.name != CALICO_CRDS:
            same_chart = known and known.chart == addon.chart
            found[addon] = known.images_of(addon.version, minor) if known and same_chart else None
    return found


def _kubeadm_images(program: str) -> tuple[str, list[str]]:
    """Its version and its images. Those of etcd and pause differ between patch releases."""

    def ask(*arguments: str) -> list[str]:
        done = subprocess.run(
            [program, *arguments], capture_output=True, text=True, check=True, timeout=60
        )
        return done.stdout.split()

    try:
        [version] = ask("version", "--output=short")
        images = ask("config", "images", "list", f"--kubernetes-version={version}")
        tag = COREDNS_TAGS.get(versions.parse(version).minor)
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise InvalidInput(
            f"--kubeadm: {program} lists no images: {error}. Name the kubeadm of a node image."
        ) from None
    return version, [re.sub("(?<=/coredns:).*", tag, each) if tag else each for each in images]


def _offered(minor: int, network_drivers: Collection[str], settings: Settings) -> list[Addon]:
    """The site's default labels do not count: a tenant may turn on what they turn off."""
    entries = addons_file.read(settings.addons_file)
    found = [
        addons.addon(name, entry, minor, settings)
        for name in {**BUILT_IN, **entries}
        if (entry := entries.get(name, addons_file.Entry())).enabled
        if name in network_drivers or name not in addons.NETWORK_DRIVERS
    ]
    return [each for addon in found for each in (*addons.crds_for(addon), addon)]
