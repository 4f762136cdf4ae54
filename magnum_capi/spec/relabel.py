"""What a running cluster becomes with other labels.

The cluster is resolved with its old labels and with the new ones, and takes only the difference. So
it gets nothing else that the driver, the options or the cloud have to offer by now.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import carry_over, in_force, labels
from magnum_capi.spec import cluster as cluster_spec
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.fields import ClusterRow, GroupRow, TemplateRow
from magnum_capi.spec.group import GroupResolver
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import Addon, ClusterSpec, GroupSpec, Notice
from magnum_capi.spec.record import Record

T = TypeVar("T")
# The items of these lists come and go one by one.
_KEYS: dict[type, Callable[[Any], Hashable]] = {Addon: lambda each: each.name, Notice: hash}


@dataclasses.dataclass(frozen=True, slots=True)
class Relabelling:
    record: Record
    row: ClusterRow
    template: TemplateRow
    catalog: Catalog
    settings: Settings

    def wanting(self, texts: Mapping[str, str]) -> ClusterSpec:
        """The cluster with these labels noted as its own. An empty one has its default."""
        before = self.record.cluster
        actual = in_force.of(before, self.row)
        actual = dataclasses.replace(actual, labels=reading.canonical(actual.labels) | dict(texts))
        return dataclasses.replace(
            before,
            in_force=in_force.difference(self.row, actual),
            own_labels=tuple(dict.fromkeys((*before.own_labels, *texts))),
            addon_choices=tuple(each for each in before.addon_choices if each[0] not in texts),
            dormant_labels=tuple(each for each in before.dormant_labels if each not in texts),
        )

    def cluster(self, wanted: ClusterSpec) -> ClusterSpec:
        new, old = self._resolved(wanted), wanted
        with contextlib.suppress(InvalidInput):  # The change may be what mends that.
            old = self._resolved(self.record.cluster)
        kept = ("in_force", "own_labels", "addon_choices", "dormant_labels")
        merged = _merged(old, new, self.record.cluster)
        return dataclasses.replace(merged, **{name: getattr(new, name) for name in kept})

    def group(self, cluster: ClusterSpec, group: GroupSpec, row: GroupRow) -> GroupSpec:
        def resolved(spec: ClusterSpec) -> GroupSpec:
            resolver = GroupResolver(spec, self.row, self.catalog, self.settings)
            machine = group.node.image, group.node.flavor
            return resolver.resolve(
                in_force.of(group, row), dict(group.own_labels), *machine, group
            )

        new = resolved(cluster)
        with contextlib.suppress(InvalidInput):
            return _merged(resolved(self.record.cluster), new, group)
        kept = ("machine_hash", "bootstrap_hash", "limits", "asked_at", "columns", "in_force")
        return dataclasses.replace(new, **{name: getattr(group, name) for name in kept})

    def _resolved(self, spec: ClusterSpec) -> ClusterSpec:
        record, row = dataclasses.replace(self.record, cluster=spec), in_force.of(spec, self.row)
        given = in_force.cluster_labels(record, self.settings)
        template = carry_over.template(self.template, record.inherited)
        cloud = carry_over.Services(self.catalog, spec)
        found = cluster_spec.resolve(
            row, template, given, spec.version, spec, cloud, self.settings, record
        )
        found = carry_over.control_plane(spec, carry_over.addons(record, found, self.settings))
        kept = ("in_force", "own_labels", "own_fields", "metadata_block")
        return dataclasses.replace(found, **{name: getattr(spec, name) for name in kept})


def without(name: str, cluster: ClusterSpec) -> str:
    """The text that takes a label back. An add-on stays as it is unless its label speaks."""
    if name in dict(cluster.site_labels):
        return dict(cluster.site_labels)[name]
    for switch, label in labels.ADDON_SWITCHES.items():
        if label.name == name:
            on, off = (switch.word, labels.NONE) if switch.word else ("true", "false")
            return on if switch.default else off
    return labels.NONE if name == labels.ADDONS.name else ""


def _merged(old: T, new: T, present: T) -> T:
    """``present``, with what differs between ``old`` and ``new``."""
    if old == new:
        return present
    versions: tuple[Any, ...] = old, new, present
    if all(map(dataclasses.is_dataclass, versions)):
        names = (field.name for field in dataclasses.fields(versions[1]))
        found = {name: _merged(*(getattr(each, name) for each in versions)) for name in names}
        return dataclasses.replace(versions[2], **found)  # type: ignore[no-any-return]
    if isinstance(new, tuple) and (key := _KEYS.get(type((*versions[0], *new)[0]))):
        was, now, has = ({key(item): item for item in each} for each in versions)
        items = (_merged(was.get(k), now.get(k), has.get(k)) for k in has | now)
        return tuple(filter(None, items))  # type: ignore[return-value]
    return new
