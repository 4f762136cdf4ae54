"""Makes and rolls a group's objects, as the record describes them."""

import dataclasses
from collections.abc import Iterator

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import annotated
from magnum_capi.manifests.scaling import autoscaler_annotations
from magnum_capi.plan import cluster, count, guard, pool, servers, writes
from magnum_capi.plan.actions import Action, Cause, Create, Patch, Ref, Replace, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, bounds, record
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import count as counts
from magnum_capi.status import progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Fault, group_subject
from magnum_capi.status.observed import Scalable
from magnum_capi.status.progress import Awaited

TEMPLATES = (kinds.MACHINE_TEMPLATE.name, kinds.BOOTSTRAP_TEMPLATE.name)


def living(view: View) -> list[GroupSpec]:
    """The control plane first: Cluster API then holds the workers back until it is done."""
    groups = (view.record.control_plane, *view.record.workers)
    return [g for g in groups if g.uuid in view.groups and not view.group_is_deleted(g.uuid)]


def update_node_group_status(view: View, group: GroupSpec, clock: Clock) -> Iterator[Step | Fault]:
    """Repairs the group's objects and autoscaler annotations, and copies its count back.

    kubernetes-sigs/cluster-api#7088 proposed that Cluster API carry such annotations onto the
    MachineDeployment. It was closed, and #7917 delivered that in v1.4, but for ClusterClass
    topologies alone. These are plain MachineDeployments, and their bounds come from Magnum, so
    nobody else can keep them right or bring the count back.
    """
    yield from machines(view, group)
    scalable = view.scalable(group)
    if scalable and not scalable.deleting:
        yield from count.steps(view, group, clock)
        yield from servers.steps(view, group, scalable, clock)
        yield from health_check(view, group)


def machines(view: View, group: GroupSpec) -> Iterator[Step]:
    scalable, subject = view.scalable(group), group_subject(group.name)
    if scalable.deleting if scalable else not _is_to_be_made(view, group):
        return
    templates = tuple(
        Create(manifests.template(view.renderer, group, kind))
        for kind, name in manifests.template_names(group).items()
        if not view.objects.find(kind, name)
    )
    if scalable:
        yield Step(subject, (*templates, *_updated(view, group, scalable)))
    else:
        yield Step(subject, (*templates, *pool.parts(view, group), Create(_first(view, group))))


def health_check(view: View, group: GroupSpec) -> Iterator[Step]:
    if group.care.auto_healing:
        actions = writes.keep(view, manifests.health_check(view.renderer, group))
    else:
        found = view.objects.find(kinds.HEALTH_CHECK, group.placement.name)
        actions = writes.delete([found], Cause.SUPERSEDED)
    yield Step(group_subject(group.name), actions)


def old_templates(view: View) -> Iterator[Step]:
    used = guard.templates_in_use(view)
    for each in view.objects:
        if each.kind in TEMPLATES and each.name not in used:
            group = view.record.group(each.group or "")
            if group and not view.group_is_deleted(group.uuid):
                yield Step(group_subject(group.name), writes.delete([each], Cause.SUPERSEDED))


def _is_to_be_made(view: View, group: GroupSpec) -> bool:
    """What an operator has deleted comes back only when the tenant asks for something."""
    if view.group_row(group.uuid).status.endswith("_COMPLETE"):
        return False
    if group.is_control_plane:
        return cluster.is_whole(view) and not view.has_run
    return view.made or cluster.is_whole(view)


def _marks(view: View, group: GroupSpec) -> dict[str, str]:
    return {
        annotations.REVISION: group.revision,
        annotations.ASKED_AT: str(group.asked_at),
        annotations.RECORD_COPY: record.dump_copy(view.record, group),
    }


def _first(view: View, group: GroupSpec) -> Object:
    limits, stored = bounds.autoscaled(group), view.group_row(group.uuid).node_count
    replicas = limits.clamp(stored) if limits else stored
    extra = _marks(view, group) | {annotations.AWAITED: str(Awaited(replicas, int(view.now)))}
    if group.limits.asked_at:
        extra[annotations.BOUNDS_ASKED_AT] = str(group.limits.asked_at)
    if limits:
        extra |= autoscaler_annotations(view.record.cluster, group, limits, rolling=False)
        extra[annotations.AGREED_COUNT] = str(stored)
    return annotated(manifests.scalable(view.renderer, group, replicas), extra)


def _updated(view: View, group: GroupSpec, scalable: Scalable) -> tuple[Action, ...]:
    revision = scalable.annotations.get(annotations.REVISION)
    if revision != group.revision:
        if group.pool and pool.is_outdated(group, scalable):
            return pool.renewal(view, group, scalable)
        wanted = (group.node.image.version, *manifests.template_names(group).values())
        replaced = wanted != scalable.template[: len(wanted)]
        # If the annotation was merely removed, rendering a control plane anew might roll it.
        if not group.pool and (replaced or revision):
            return (Replace(_rolled(view, group, scalable, replaced)),)
    elif scalable.annotations.get(annotations.ASKED_AT) == str(group.asked_at):
        return ()
    return (Patch(Ref.to(scalable), _marks(view, group)),)


def _rolled(view: View, group: GroupSpec, scalable: Scalable, replaced: bool) -> Object:
    awaited = Awaited(scalable.desired, int(view.now), rollout=True)
    if group.is_control_plane and replaced:
        # After an upgrade that is taken back, the machines that it never reached are up to date.
        old = progress.machines_of(view.objects, scalable.name)
        taken_back = (earlier := Awaited.of(scalable)) and earlier.rollout
        names = () if taken_back else tuple(machine.name for machine in old)
        awaited = dataclasses.replace(awaited, replaces=names)
    extra = _marks(view, group) | {annotations.AWAITED: str(awaited)}
    if (limits := bounds.autoscaled(group)) and not counts.owner(scalable):
        extra |= autoscaler_annotations(view.record.cluster, group, limits, rolling=True)
        # New bounds go on only together with a count that fits them, in count.agree.
        del extra[annotations.MIN_SIZE], extra[annotations.MAX_SIZE]
    return annotated(manifests.scalable(view.renderer, group, scalable.desired), extra)
