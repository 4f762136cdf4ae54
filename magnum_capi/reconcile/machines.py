"""Makes, rolls and prunes a group's objects, as the record describes them."""

import dataclasses

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import annotated
from magnum_capi.manifests.scaling import autoscaler_annotations
from magnum_capi.reconcile import machine_pool
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import annotations, bounds
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import count, progress
from magnum_capi.status.observed import MachineSet, Scalable
from magnum_capi.status.progress import Awaited

_TEMPLATES = (kinds.MACHINE_TEMPLATE.name, kinds.BOOTSTRAP_TEMPLATE.name)
# These carry the group's label too, but Cluster API makes and deletes them.
_CHILDREN = (kinds.MACHINE.name, kinds.MACHINE_SET.name)


def ensure(run: Run, group: GroupSpec, row: GroupRow) -> None:
    scalable = run.scalable(group)
    # What an operator deleted comes back only when the tenant asks for something.
    if (scalable and scalable.deleting) or (not scalable and row.status.endswith("_COMPLETE")):
        return
    for kind, name in manifests.template_names(run.names, group).items():
        if not run.snapshot.find(kind, name):
            run.objects.create(manifests.template(run.renderer, group, kind))
    if scalable and scalable.annotations.get(annotations.REVISION) != group.revision:
        (machine_pool.roll if group.pool else _roll)(run, group, scalable)
    if not run.scalable(group):
        machine_pool.make_parts(run, group)
        run.objects.create(_first(run, group, row))
    if group.care.auto_healing:
        run.objects.keep(manifests.health_check(run.renderer, group))
    elif check := run.snapshot.find(kinds.HEALTH_CHECK, manifests.name(run.names, group)):
        run.objects.delete(check)


def prune(run: Run) -> None:
    """Deletes what no group of the record needs. A template stays while machines may come of it."""
    groups = [group for group in run.record.groups if not group.deleting]
    alive = {group.uuid for group in groups}
    needed = {name for g in groups for name in manifests.template_names(run.names, g).values()}
    for seen in run.snapshot:
        if isinstance(seen, Scalable) or (isinstance(seen, MachineSet) and seen.populated):
            needed.update(seen.template)
    for seen in run.snapshot:
        if not seen.group or seen.kind in _CHILDREN:
            continue
        if seen.name not in needed if seen.kind in _TEMPLATES else seen.group not in alive:
            run.objects.delete(seen)


def _first(run: Run, group: GroupSpec, row: GroupRow) -> Object:
    limits = bounds.autoscaled(group, row)
    replicas = limits.clamp(row.node_count) if limits else row.node_count
    extra = {annotations.AWAITED: str(Awaited(replicas, int(run.clock.now)))}
    if limits:
        extra |= autoscaler_annotations(run.record.cluster, group, limits, rolling=False)
        extra[annotations.AGREED_COUNT] = str(row.node_count)
    return annotated(manifests.scalable(run.renderer, group, replicas), extra)


def _roll(run: Run, group: GroupSpec, scalable: Scalable) -> None:
    row = run.group_row(group.uuid)
    templates = manifests.template_names(run.names, group)
    wanted = (group.node.image.version, *templates.values())
    replaced = wanted != scalable.template[: len(wanted)]
    if not replaced and annotations.REVISION not in scalable.annotations:
        # Somebody removed the annotation. Rendering a control plane anew might roll it.
        run.objects.patch(scalable, {annotations.REVISION: group.revision})
        return
    awaited = Awaited(scalable.desired, int(run.clock.now), rollout=True)
    if group.is_control_plane and replaced:
        old = progress.machines_of(run.snapshot, scalable.name)
        awaited = dataclasses.replace(awaited, replaces=tuple(machine.name for machine in old))
    extra = {annotations.AWAITED: str(awaited)}
    if (limits := bounds.autoscaled(group, row)) and not count.owner(scalable):
        extra |= autoscaler_annotations(run.record.cluster, group, limits, rolling=True)
        # New bounds go on only together with a count that fits them, in scaling.agree.
        del extra[annotations.MIN_SIZE], extra[annotations.MAX_SIZE]
    rendered = manifests.scalable(run.renderer, group, scalable.desired)
    run.objects.replace(annotated(rendered, extra), scalable)
