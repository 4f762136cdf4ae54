"""Every object of a finished cluster, for previews. The reconcile makes them one by one."""

import dataclasses
from collections.abc import Iterator, Mapping

from magnum_capi.conf import Settings
from magnum_capi.kinds import Object
from magnum_capi.manifests import addons, autoscaler, autoscaler_pod, cluster, machine_pool, spares
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests.render import Renderer, annotated
from magnum_capi.manifests.scaling import autoscaler_annotations
from magnum_capi.spec import bounds, division, versions
from magnum_capi.spec.division import Slot
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import Record


def objects(record: Record, rows: Mapping[str, GroupRow], settings: Settings) -> list[Object]:
    """All but the Secrets, whose content the record does not hold."""
    renderer = Renderer(record.cluster, settings.template_dir)
    found = [
        cluster.namespace(renderer),
        cluster.stored_record(renderer, record),
        cluster.cluster(renderer),
        cluster.infrastructure(renderer),
    ]
    for group in (record.control_plane, *record.workers):
        found += _of_group(renderer, group, rows[group.uuid].node_count)
        if group.care.auto_healing:
            most = group_manifests.most_unhealthy(rows[group.uuid].node_count)
            found.append(group_manifests.health_check(renderer, group, most))
    return [*found, *spares.objects(renderer, record, {}), *releases(record, settings)]


def releases(record: Record, settings: Settings) -> list[Object]:
    """The add-ons and the autoscaler, once the control plane runs the record's version."""
    renderer = Renderer(record.cluster, settings.template_dir)
    found = addons.thawed(record.all_releases[-1], record.credential.id, record.bundle_at)
    if any(map(bounds.autoscaled, record.workers)):
        found += _autoscaler(renderer, record, settings)
    return found


def _of_group(renderer: Renderer, group: GroupSpec, node_count: int) -> Iterator[Object]:
    empty = [Slot.of(group, each) for each in group.placements]
    sizes, limits = division.resized(empty, node_count), bounds.autoscaled(group)
    slots = [dataclasses.replace(slot, size=size) for slot, size in zip(empty, sizes, strict=True)]
    for index, part in enumerate(group.parts):
        for kind in group_manifests.template_names(part):
            yield group_manifests.template(renderer, part, kind)
        if part.pool:
            yield from machine_pool.parts(renderer, part)
        scalable = group_manifests.scalable(renderer, part, sizes[index])
        if limits:
            share = division.bounds(slots, limits)[index]
            extra = autoscaler_annotations(renderer.cluster, part, share, rolling=False)
            scalable = annotated(scalable, extra)
        yield scalable


def _autoscaler(renderer: Renderer, record: Record, settings: Settings) -> list[Object]:
    pod = autoscaler_pod.pod(record, versions.minor(record.cluster.version), "1", settings)
    common = autoscaler.common(renderer, record, pod)
    if not (reference := autoscaler.management_cluster(settings, renderer.names)):
        return [*common, autoscaler.release(renderer, pod, settings)]
    applied = autoscaler.deployment(renderer, pod)
    parts = autoscaler.resource_set(
        renderer, applied, reference, namespace_uid=record.cluster.uuid, requested_at=0
    )
    return [*common, *parts, applied]
