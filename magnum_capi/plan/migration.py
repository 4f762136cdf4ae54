"""Completes a record of format 1, which held neither the bounds nor the add-ons' values.

Both are taken from what runs, so that no node and no add-on changes.
"""

import dataclasses
from collections.abc import Iterable, Iterator

from magnum_capi.kinds import Object
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.raw import stamp_of
from magnum_capi.plan.actions import Need, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds, labels, record, versions
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec, Limits
from magnum_capi.spec.record import Releases


def steps(view: View) -> Iterator[Step | Need]:
    stored = view.record
    if stored.releases:
        return
    if view.probes.releases is None:
        yield Need.RELEASES
        return
    rendered = addon_manifests.rendered(view.renderer, stored.credential.id)
    upgraded = dataclasses.replace(rendered, asked_at=record.stamp(view.now))
    migrated = dataclasses.replace(
        stored,
        groups=tuple(group if group.columns else _group(view, group) for group in stored.groups),
        columns=view.row.columns,
        releases=running_releases(view.probes.releases, rendered),
        next_releases=upgraded if _is_upgrading(view) else None,
    )
    yield Step(None, (SaveRecord(migrated),))


def running_releases(live: Iterable[Object], missing: Releases) -> Releases:
    """Those that run, and from ``missing`` those that do not."""
    found, stamps = {each.name: each for each in missing.manifests}, [missing.asked_at]
    for obj in live:
        spec = {key: value for key, value in obj["spec"].items() if key != "suspend"}
        found[obj["metadata"]["name"]] = addon_manifests.frozen({**obj, "spec": spec})
        stamps.append(stamp_of(obj["metadata"].get("annotations"), annotations.ASKED_AT))
    return Releases(tuple(found.values()), max(stamps))


def running_limits(scalable: Scalable | None) -> Limits | None:
    held = scalable.annotations if scalable else {}
    low, high = (stamp_of(held, key) for key in (annotations.MIN_SIZE, annotations.MAX_SIZE))
    return Limits(low, high) if low < high and annotations.MIN_SIZE in held else None


def _group(view: View, group: GroupSpec) -> GroupSpec:
    row, scalable = view.groups.get(group.uuid) or _likely_row(group), view.scalable(group)
    return dataclasses.replace(
        group,
        columns=row.columns,
        limits=running_limits(scalable) or bounds.limits_of(row),
        asked_at=record.stamp(view.now) if _is_rolling_late(group, row, scalable) else 0,
    )


def _likely_row(group: GroupSpec) -> GroupRow:
    node = group.node
    return GroupRow(
        uuid=group.uuid,
        name=group.name,
        status="",
        labels={labels.AUTO_SCALING.name: str(group.scaling.enabled).lower()},
        flavor_id=node.flavor.id,
        image_id=node.image.id,
        docker_volume_size=node.container_volume.size_gib if node.container_volume else None,
    )


def _is_rolling_late(group: GroupSpec, row: GroupRow, scalable: Scalable | None) -> bool:
    """Format 1 has no stamps. Its evidence of a request is the row's unfinished operation."""
    if not scalable or annotations.ASKED_AT in scalable.annotations:
        return False
    outdated = scalable.annotations.get(annotations.REVISION) not in (None, group.revision)
    forward = versions.parse(group.node.image.version) >= versions.parse(scalable.template[0])
    return outdated and forward and (row.in_progress or row.failed)


def _is_upgrading(view: View) -> bool:
    """The add-ons follow the control plane, so an upgrade that runs has yet to deliver them."""
    group = view.record.control_plane
    row, scalable = view.groups.get(group.uuid), view.scalable(group)
    if not (row and scalable) or annotations.ASKED_AT in scalable.annotations:
        return False
    awaited = scalable.state.awaited
    current = scalable.annotations.get(annotations.REVISION) == group.revision
    return bool(current and awaited and awaited.rollout) or _is_rolling_late(group, row, scalable)
