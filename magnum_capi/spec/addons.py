"""Which add-ons a cluster gets."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import addons_file, charts, versions
from magnum_capi.spec.addons_file import Entry
from magnum_capi.spec.model import Addon, ClusterSpec

NETWORK_DRIVERS = ("calico", "cilium", "flannel")

_PLAIN = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.:/]*[A-Za-z0-9])?")
_FIRST_CALICO_WITHOUT_CRDS = (3, 32)


def select(cluster: ClusterSpec, settings: Settings) -> tuple[Addon, ...]:
    """The CNI, the cloud controller, Cinder CSI if wanted, and the operator's own releases."""
    _check_plain(cluster)
    entries = addons_file.read(settings.addons_file)
    wanted = [cluster.network.driver, charts.CLOUD_CONTROLLER]
    if cluster.storage:
        wanted.append(charts.CINDER_CSI)
    wanted += [name for name in entries if name not in charts.BUILT_IN and entries[name].enabled]
    minor = versions.minor(cluster.version)
    addons = [_addon(name, entries.get(name, Entry()), minor, settings) for name in wanted]
    return (*crds_for(addons[0]), *addons)


def version_table(settings: Settings) -> dict[str, dict[str, str]]:
    """Add-on name, then Kubernetes minor such as ``1.34``, to the chart version in force."""
    entries = addons_file.read(settings.addons_file)
    return {
        name: {
            f"1.{minor}": _version(name, entries.get(name, Entry()), minor)
            for minor in versions.SUPPORTED_MINORS
        }
        for name in {**charts.BUILT_IN, **entries}
        if entries.get(name, Entry()).enabled
    }


def _addon(name: str, entry: Entry, minor: int, settings: Settings) -> Addon:
    known = charts.BUILT_IN.get(name) or charts.Chart(name, name, name, {})
    return Addon(
        name=name,
        chart=entry.chart or known.chart,
        version=_version(name, entry, minor),
        source=entry.source or known.source,
        source_namespace=entry.source_namespace or settings.source_namespace,
        namespace=entry.namespace or known.namespace,
        operator_values=json.dumps(entry.values, sort_keys=True),
    )


def _version(name: str, entry: Entry, minor: int) -> str:
    if entry.version and minor not in entry.versions:
        return entry.version
    built_in: Mapping[int, str] = charts.BUILT_IN[name].versions if name in charts.BUILT_IN else {}
    table = {**built_in, **entry.versions}
    return table[min(table, key=lambda known: (abs(known - minor), known))]


def crds_for(cni: Addon) -> list[Addon]:
    """Calico's CRDs, where they are a chart of their own. Flux retries Calico until they exist."""
    if cni.name != charts.CALICO or release_of(cni.version) < _FIRST_CALICO_WITHOUT_CRDS:
        return []
    return [
        dataclasses.replace(
            cni, name=charts.CALICO_CRDS, chart="crd.projectcalico.org.v1", operator_values="{}"
        )
    ]


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", version)[:3]))


def merged(base: Any, override: Any) -> Any:
    """As Helm merges values: mappings key by key, and anything else is replaced."""
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return {**base, **{key: merged(base.get(key), value) for key, value in override.items()}}


def _check_plain(cluster: ClusterSpec) -> None:
    """Charts write these into YAML or cloud.conf without escapes that would keep any text."""
    texts = {
        "container_infra_prefix": cluster.host.image_registry,
        "dns_cluster_domain": cluster.network.dns_domain,
        "octavia_provider": cluster.service_load_balancers.provider,
        "octavia_lb_algorithm": cluster.service_load_balancers.algorithm,
    }
    for label, text in texts.items():
        if text and not _PLAIN.fullmatch(text):
            raise InvalidInput(
                f"Label {label}={text[:80]!r} cannot be given to the add-ons. Use letters and "
                "digits, with any of - _ . : / between them."
            )
