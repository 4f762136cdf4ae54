"""Which add-ons a cluster gets."""

import dataclasses
import json
import re
from collections.abc import Collection
from typing import Any

from magnum_capi.addons import network
from magnum_capi.addons.declaration import Core, Declaration, nearest
from magnum_capi.addons.table import BUILT_IN
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import versions
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.addons.addons_file import Entry
from magnum_capi.spec.model import Addon, ClusterSpec

NETWORK_DRIVERS = tuple(
    name for name, each in BUILT_IN.items() if each.switch is Core.NETWORK_DRIVER
)

_PLAIN = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.:/]*[A-Za-z0-9])?")


def select(
    cluster: ClusterSpec, settings: Settings, chosen: Collection[str] = ()
) -> tuple[Addon, ...]:
    """Those that the cluster cannot do without, the operator's own, and the chosen ones."""
    _check_plain(cluster)
    entries = addons_file.read(settings.addons_file)
    wanted = [name for name, each in BUILT_IN.items() if name in chosen or _is_core(each, cluster)]
    wanted += [
        name
        for name, entry in entries.items()
        if entry.own and (name in chosen or not entry.optional)
    ]
    minor = versions.minor(cluster.version)
    addons = [addon(name, entries.get(name, Entry()), minor, settings) for name in wanted]
    return (*crds_for(addons[0]), *addons)


def addon(name: str, entry: Entry, minor: int, settings: Settings) -> Addon:
    known = None if entry.own else BUILT_IN.get(name)
    return Addon(
        name=name,
        chart=entry.chart or (known.chart if known else name),
        version=_version(name, entry, minor),
        source=entry.source or (known.source.name if known else name),
        source_namespace=entry.source_namespace or settings.source_namespace,
        namespace=entry.namespace or (known.namespace if known else name),
        operator_values=json.dumps(entry.values, sort_keys=True),
        awaited=known.awaited if known else not entry.optional,
    )


def _is_core(declared: Declaration, cluster: ClusterSpec) -> bool:
    if declared.switch is Core.NETWORK_DRIVER:
        return declared.name == cluster.network.driver
    return bool(cluster.storage) if declared.switch is Core.VOLUMES else declared.awaited


def _version(name: str, entry: Entry, minor: int) -> str:
    if entry.version and minor not in entry.versions:
        return entry.version
    built_in = BUILT_IN[name].versions if name in BUILT_IN and not entry.own else {}
    return nearest({**built_in, **entry.versions}, minor)


def crds_for(cni: Addon) -> list[Addon]:
    """Calico's CRDs, where they are a chart of their own. Flux retries Calico until they exist."""
    too_old = release_of(cni.version) < network.FIRST_CALICO_WITHOUT_CRDS
    if cni.name != network.CALICO.name or too_old:
        return []
    return [
        dataclasses.replace(
            cni, name=network.CALICO_CRDS, chart=network.CALICO_CRDS_CHART, operator_values="{}"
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
