"""The charts and images that clusters may need, under the operator's settings."""

import re
import subprocess
from collections.abc import Collection
from dataclasses import dataclass

from magnum_capi.addons.network import CALICO_CRDS, COREDNS_TAGS
from magnum_capi.addons.table import BUILT_IN, declaration_of
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import addons, autoscaler, names, versions
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.model import Addon


@dataclass(frozen=True, slots=True, order=True)
class Chart:
    chart: str
    version: str
    source: str
    source_namespace: str


def charts(minor: int, network_drivers: Collection[str], settings: Settings) -> list[Chart]:
    found = {
        Chart(addon.chart, addon.version, addon.source, addon.source_namespace)
        for addon in _offered(minor, network_drivers, settings)
    }
    found.add(
        Chart(
            names.AUTOSCALER,
            settings.autoscaler_chart_version,
            settings.autoscaler_chart_source,
            settings.source_namespace,
        )
    )
    return sorted(found)


def autoscaler_image(minor: int, settings: Settings) -> str:
    return f"{settings.autoscaler_image}:{autoscaler.tag(minor, settings)}"


def addon_images(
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


def kubeadm_images(program: str) -> tuple[str, list[str]]:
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
