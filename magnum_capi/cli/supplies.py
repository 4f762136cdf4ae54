"""The charts and images that clusters may need, under the operator's settings."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from magnum_capi.cli import example
from magnum_capi.conf import Settings
from magnum_capi.spec import addons, autoscaler, names
from magnum_capi.spec.cluster import plan_create


@dataclass(frozen=True, slots=True, order=True)
class Chart:
    chart: str
    version: str
    source: str
    source_namespace: str


def charts(minor: int, network_drivers: Iterable[str], settings: Settings) -> list[Chart]:
    row, groups = example.rows({}, 1)
    # The site's default labels are left out: a tenant may turn on what they turn off.
    cluster = plan_create(
        row, example.TEMPLATE, groups, example.ExampleCatalog(), Settings(), {}
    ).cluster
    found = {
        Chart(addon.chart, addon.version, addon.source, addon.source_namespace)
        for driver in network_drivers
        for network in [dataclasses.replace(cluster.network, driver=driver)]
        for addon in addons.select(
            dataclasses.replace(cluster, version=f"v1.{minor}.0", network=network), settings
        )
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


def images(minor: int, settings: Settings) -> list[str]:
    """The charts pick their own. These are the ones that the driver names."""
    return [f"{settings.autoscaler_image}:{autoscaler.tag(minor, settings)}"]
