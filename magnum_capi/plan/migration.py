"""Fills in what a record of format 1 or 2 lacks, from what runs. No node and no add-on changes."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping

from magnum_capi.kinds import Object
from magnum_capi.manifests import addons as addon_manifests
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.raw import stamp_of
from magnum_capi.plan import operation
from magnum_capi.plan.actions import Need, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds, inheritance, labels, record, versions
from magnum_capi.spec.addons import optional_addons
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.labels.label import Scope
from magnum_capi.spec.model import GroupSpec, Limits
from magnum_capi.spec.record import Kind, Operation, Phase, Record, Releases


def steps(view: View) -> Iterator[Step | Need]:
    if view.record.lacks:
        found = completed(view)
        yield Step(None, (SaveRecord(found),)) if found else Need.UNRECORDED


def completed(view: View) -> Record | None:
    if not (found := view.probes.unrecorded):
        return None
    lacks = view.record.lacks
    stored = _from_format_1(view, found.releases) if "releases" in lacks else view.record
    cluster, shown = stored.cluster, json.loads(stored.columns)["labels"]
    if "own_labels" in lacks:
        sent = inheritance.sent(view.row.labels, found.template_labels)
        cluster = dataclasses.replace(cluster, own_labels=tuple(reading.canonical(sent)))
    if "dormant_labels" in lacks:
        # These did nothing then, so the tenant may have installed their own.
        on = optional_addons.turned_on(reading.read_leniently(shown, view.settings))
        cluster = dataclasses.replace(cluster, dormant_labels=on)
    inherited = json.loads(cluster.in_force).get("labels", shown)
    stored = dataclasses.replace(
        stored,
        cluster=cluster,
        groups=tuple(
            _with_own_labels(view, g, inherited) if g.uuid in lacks else g for g in stored.groups
        ),
        region=found.region,
        authorities_end=found.authorities_end,
        lacks=(),
    )
    return (
        _with_upgrade(dataclasses.replace(view, stored=stored)) if "operation" in lacks else stored
    )


def running_releases(live: Iterable[Object], missing: Releases) -> Releases:
    """Those that run, and from ``missing`` those that do not."""
    found, stamps = {each.name: each for each in missing.manifests}, [missing.asked_at]
    for obj in live:
        spec = {key: value for key, value in obj["spec"].items() if key != "suspend"}
        found[obj["metadata"]["name"]] = addon_manifests.frozen({**obj, "spec": spec})
        stamps.append(stamp_of(obj["metadata"].get("annotations"), annotations.ASKED_AT))
    return Releases(tuple(found.values()), max(stamps))


def _with_own_labels(view: View, group: GroupSpec, cluster: Mapping[str, str]) -> GroupSpec:
    """There is only the text to go by, and the group runs with what that gave."""
    texts = (json.loads(group.columns) | json.loads(group.in_force))["labels"]
    differing = reading.canonical({k: v for k, v in texts.items() if cluster.get(k) != v})
    inherited, row = reading.canonical(cluster), view.groups.get(group.uuid)
    of_workers = {each.name for each in labels.TABLE.labels if each.scope is Scope.WORKERS}
    own = (
        (name, text)
        for name, text in differing.items()
        if inherited.get(name) != text or (name in of_workers and not (row and row.is_default))
    )
    return dataclasses.replace(group, own_labels=tuple(own))


def _with_upgrade(view: View) -> Record:
    """An upgrade gives every group the control plane's stamp, and an edit only its own group."""
    stored, stamp = view.record, view.record.control_plane.asked_at
    rolling = [g for g in stored.groups if g.asked_at == stamp and operation.is_rolling(view, g)]
    if not rolling:
        return stored
    stalled = any(operation.has_stalled(view, group) for group in rolling)
    begun = stored.operation or Operation(Kind.UPGRADE, Phase.CONTROL_PLANE, stamp)
    found = dataclasses.replace(begun, kind=Kind.UPGRADE, stalled=stalled)
    return dataclasses.replace(stored, last_operation=found)


def _from_format_1(view: View, live: Iterable[Object]) -> Record:
    """It held no columns, bounds, stamps or releases."""
    stored = view.record
    rendered = addon_manifests.rendered(view.renderer, stored.credential.id)
    stored = dataclasses.replace(
        stored,
        groups=tuple(_group(view, g) if g.columns == "{}" else g for g in stored.groups),
        columns=view.row.columns,
        releases=running_releases(live, rendered),
    )
    later = dataclasses.replace(rendered, asked_at=record.stamp(view.now))
    return operation.begun(stored, Kind.UPGRADE, "", later) if _is_upgrading(view) else stored


def _group(view: View, group: GroupSpec) -> GroupSpec:
    row, scalable = view.groups.get(group.uuid) or _likely_row(group), view.scalable(group)
    held = scalable.annotations if scalable else {}
    low, high = (stamp_of(held, key) for key in (annotations.MIN_SIZE, annotations.MAX_SIZE))
    autoscaled = low < high and annotations.MIN_SIZE in held
    return dataclasses.replace(
        group,
        columns=row.columns,
        limits=Limits(low, high) if autoscaled else bounds.limits_of(row),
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
