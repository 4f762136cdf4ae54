"""What an upgrade keeps because the template, the operator's file or the cloud is silent on it."""

import dataclasses
import json
from collections.abc import Collection
from typing import Any

from magnum_capi.addons.network import CALICO_CRDS
from magnum_capi.addons.table import BUILT_IN, declaration_of
from magnum_capi.conf import Settings
from magnum_capi.spec import addons as addon_spec
from magnum_capi.spec import catalog, causes, inheritance, labels, versions
from magnum_capi.spec.addons import addons_file
from magnum_capi.spec.addons.addons_file import Entry
from magnum_capi.spec.catalog import ShareType, VolumeTypes
from magnum_capi.spec.fields import ClusterRow, TemplateRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.label import Scope
from magnum_capi.spec.model import About, Addon, ClusterSpec
from magnum_capi.spec.record import Inherited, Record

_FIELDS = (
    *("flavor_id", "master_flavor_id", "docker_volume_size"),
    *("http_proxy", "https_proxy", "no_proxy", "insecure_registry"),
)
OPEN_METADATA = (
    "Pods on the control plane's node can still read the cluster's CA keys from the metadata "
    "service, since that node cannot be replaced. Keep untrusted pods off it."
)


def unmentioned(old: TemplateRow, new: TemplateRow) -> Inherited:
    mentioned = {*reading.canonical(new.labels), *inheritance.PER_TEMPLATE}
    return Inherited(
        tuple(pair for pair in reading.canonical(old.labels).items() if pair[0] not in mentioned),
        tuple(
            (name, value)
            for name in _FIELDS
            if (value := getattr(old, name)) and not getattr(new, name)
        ),
    )


def template(row: TemplateRow, inherited: Inherited) -> TemplateRow:
    """The template as it applies to a cluster that earlier templates have left settings to."""
    fields: dict[str, Any] = dict(inherited.fields)
    return dataclasses.replace(row, labels={**dict(inherited.labels), **row.labels}, **fields)


def notices(inherited: Inherited, row: ClusterRow) -> list[str]:
    """Names only what the cluster has from a template, and what an upgrade could change."""
    own, known = reading.canonical(row.labels), labels.TABLE.by_name
    names = [
        name
        for name, text in inherited.labels
        if text and own.get(name) == text
        if name in known and known[name].scope is not Scope.CREATION
    ]
    names += [name for name, value in inherited.fields if getattr(row, name, value) == value]
    if not names:
        return []
    return [f"The cluster keeps its {', '.join(names)}, which the template does not mention."]


class Services:
    """The cloud's services, with those that the cluster uses and the catalog has lost."""

    def __init__(self, cloud: catalog.Services, before: ClusterSpec) -> None:
        self._cloud, self._before = cloud, before
        self.zones, self.share_network = cloud.zones, cloud.share_network
        self.notices: list[str] = []

    def has_object_store(self) -> bool:
        return self._cloud.has_object_store()

    def has_load_balancers(self) -> bool:
        used = self._before.service_load_balancers.enabled
        return self._offers("Octavia", self._cloud.has_load_balancers(), used)

    def has_volumes(self) -> bool:
        return self._offers("Cinder", self._cloud.has_volumes(), bool(self._before.storage))

    def volume_zones(self) -> tuple[str, ...]:
        used = self._before.storage and self._before.storage.zone
        return _with(self._cloud.volume_zones(), used or None)

    def load_balancer_providers(self) -> tuple[str, ...]:
        used = self._before.service_load_balancers.provider
        return _with(self._cloud.load_balancer_providers(), used)

    def share_types(self) -> tuple[ShareType, ...] | None:
        listed = self._cloud.share_types()
        self._offers("Manila", listed is not None, bool(self._before.shares))
        return listed

    def volume_type(self, reference: str, source: str) -> str:
        if self._cloud.has_volumes():
            return self._cloud.volume_type(reference, source)
        known = self.volume_types()
        return reference if reference in known.names else known.default or reference

    def volume_types(self) -> VolumeTypes:
        listed = self._cloud.volume_types() if self._cloud.has_volumes() else VolumeTypes((), None)
        if not (storage := self._before.storage):
            return listed
        lost = [name for name in storage.volume_types if name not in listed.names]
        if lost and self._cloud.has_volumes():
            self.notices.append(
                f"The cluster keeps its storage classes for {', '.join(map(reading.shown, lost))}, "
                "which Cinder does not list."
            )
        default = storage.default_type
        if default in lost and listed.names:
            default = None  # New claims would ask for a type that is gone.
        return VolumeTypes((*listed.names, *lost), listed.default or default)

    def _offers(self, service: str, listed: bool, used: bool) -> bool:
        if used and not listed:
            self.notices.append(
                f"The cluster goes on using {service}, which the cloud's catalog does not list."
            )
        return listed or used


def control_plane(before: ClusterSpec, cluster: ClusterSpec) -> ClusterSpec:
    """A node that cannot be replaced keeps its baseline, or every upgrade would be refused."""
    had, wanted = before.host.control_plane_baseline, cluster.host.control_plane_baseline
    if cluster.endpoint.load_balancer:
        if (before.host.image_registry or had.image_repository) and not wanted.image_repository:
            # Cluster API takes an unset repository to mean the one that the cluster has.
            wanted = dataclasses.replace(wanted, image_repository="registry.k8s.io")
        host = dataclasses.replace(cluster.host, control_plane_baseline=wanted)
        return dataclasses.replace(cluster, host=host)
    cluster = dataclasses.replace(cluster, metadata_block=before.metadata_block)
    is_open = wanted.block_metadata > had.block_metadata or wanted.block_envoy > had.block_envoy
    if is_open and not before.metadata_block:
        cluster = cluster.noting(OPEN_METADATA, code=About.OPEN_METADATA)
    said = []
    if wanted.registry_mirrors != had.registry_mirrors:
        said.append("The control plane's node keeps the registry mirrors that it was made with.")
    if cluster.host.proxy_environment and not had.proxy_api_server:
        said.append("The API server goes on without the proxy, since its node cannot be replaced.")
    host = dataclasses.replace(cluster.host, control_plane_baseline=had)
    return dataclasses.replace(cluster, host=host).noting(*said)


def _with(offered: tuple[str, ...], used: str | None) -> tuple[str, ...]:
    """No upgrade can take a tenant's own label back, so one that is in use is never refused."""
    return offered if not used or causes.in_any_case(used, offered) else (*offered, used)


def addons(
    record: Record, cluster: ClusterSpec, settings: Settings, reset: Collection[str] = ()
) -> ClusterSpec:
    """The cluster with the releases, pins and values that it had, unless they are overridden."""
    entries = addons_file.read(settings.addons_file)
    delivered = {each.name for each in record.releases.manifests}
    before = {a.name: a for a in record.cluster.addons if a.name in delivered}
    old_minor = versions.minor(record.cluster.version)
    found: dict[str, Addon] = {}
    kept, unmoved = [], []
    for addon in cluster.addons:
        if addon.name == CALICO_CRDS:
            continue
        whole = addon
        if earlier := before.get(addon.name):
            if addon.name not in reset:
                whole = _over(earlier, addon, entries.get(addon.name, Entry()), old_minor)
            kept += [addon.name] if whole != addon else []
            unmoved += [addon.name] if target(whole) != target(earlier) else []
            whole = _in_place(earlier, whole)
        found |= {each.name: each for each in (*addon_spec.crds_for(whole), whole)}
    # Uninstalling Calico's CRDs would take its address pools and policies along.
    left = [
        addon
        for name, addon in before.items()
        # A label has turned the others off.
        if name not in found and addon.awaited and not declaration_of(name, addon.awaited)
        if entries.get(name, Entry()).enabled
    ]
    said = []
    if kept:
        said.append(
            f"The cluster keeps settings of the add-ons {', '.join(kept)} that the operator's "
            "file does not mention."
        )
    if unmoved:
        said.append(
            f"The cluster keeps the add-ons {', '.join(unmoved)} in their namespaces and with "
            "their charts, since a change of either would uninstall them."
        )
    if left:
        said.append(
            f"The cluster keeps the add-ons {', '.join(each.name for each in left)}, which new "
            "clusters do not get."
        )
    cluster = dataclasses.replace(cluster, addons=(*found.values(), *left))
    return cluster.noting(*said, code=About.KEPT_ADDONS)


def target(addon: Addon) -> tuple[str, str]:
    """Flux uninstalls a release if one of these changes. A path is no part of a chart's name."""
    return addon.namespace, addon.chart.rpartition("/")[2]


def _in_place(earlier: Addon, addon: Addon) -> Addon:
    staying = dataclasses.replace(addon, namespace=earlier.namespace)
    # The version and the values that go with another chart would not fit this one.
    return staying if target(staying) == target(earlier) else earlier


def _over(earlier: Addon, addon: Addon, entry: Entry, old_minor: int) -> Addon:
    values = addon_spec.merged(json.loads(earlier.operator_values), dict(entry.values))
    source = entry.source or earlier.source
    # The driver's own sources follow the option source_namespace.
    follows_option = entry.source_namespace or source == addon.source
    return dataclasses.replace(
        addon,
        chart=entry.chart or earlier.chart,
        version=earlier.version if _is_pinned(earlier, addon, entry, old_minor) else addon.version,
        source=source,
        source_namespace=addon.source_namespace if follows_option else earlier.source_namespace,
        namespace=entry.namespace or earlier.namespace,
        operator_values=json.dumps(values, sort_keys=True),
    )


def _is_pinned(earlier: Addon, addon: Addon, entry: Entry, old_minor: int) -> bool:
    """Whether the add-on would go back only because the file no longer names its version."""
    table = BUILT_IN[addon.name].versions if addon.name in BUILT_IN else {}
    if addon.version == entry.version or addon.version in entry.versions.values():
        return False
    newer = addon_spec.release_of(earlier.version) > addon_spec.release_of(addon.version)
    return newer and earlier.version != table.get(old_minor)
