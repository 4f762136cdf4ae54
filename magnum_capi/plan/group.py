"""Makes and rolls a group's objects, as the record describes them."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import annotated
from magnum_capi.manifests.scaling import autoscaler_annotations, hints
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.state import EMPTY, Awaited
from magnum_capi.plan import (
    batches,
    cluster,
    count,
    drains,
    failover,
    future,
    healing,
    placements,
    pool,
    removals,
    replacements,
    retirement,
    servers,
    writes,
)
from magnum_capi.plan.actions import Action, Create, Grounds, Need, Replace, Step
from magnum_capi.plan.edits import SetStamp
from magnum_capi.plan.placements import Layout
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, record
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Fault, group_subject

TEMPLATES = (kinds.MACHINE_TEMPLATE.name, kinds.BOOTSTRAP_TEMPLATE.name)


def living(view: View) -> list[GroupSpec]:
    """The control plane first: Cluster API then holds the workers back until it is done."""
    groups = (view.record.control_plane, *view.record.workers)
    return [g for g in groups if g.uuid in view.groups and not view.group_is_deleted(g.uuid)]


def update_node_group_status(
    view: View, group: GroupSpec, clock: Clock
) -> Iterator[Step | Need | Fault]:
    """Repairs the group's objects and autoscaler annotations, and copies its count back.

    kubernetes-sigs/cluster-api#7088 proposed that Cluster API carry such annotations onto the
    MachineDeployment. It was closed, and #7917 delivered that in v1.4, but for ClusterClass
    topologies alone. These are plain MachineDeployments, and their bounds come from Magnum, so
    nobody else can keep them right or bring the count back.
    """
    scalable = view.scalable(group)
    if scalable and scalable.pending and not scalable.deleting:
        yield from placements.steps(view, group, scalable)
        return
    for part in scalable.parts if scalable and not scalable.deleting else ():
        yield Step(group_subject(group.name), future.capped(part, view.now))
    yield from machines(view, group)
    if scalable and not scalable.deleting:
        withdrawal = list(failover.steps(view, group, scalable, clock))
        withdrawal = withdrawal or list(replacements.steps(view, group, scalable, clock))
        yield from withdrawal or count.steps(view, group, clock)
        yield from placements.steps(view, group, scalable)
        for part in () if withdrawal else scalable.parts:
            yield from servers.steps(view, group, part, clock)
        yield from removals.steps(view, group, scalable, clock)
        yield from batches.steps(view, group, scalable, clock)
        yield from drains.timeouts(view, group)
        yield from retirement.steps(view, group)
        yield from healing.steps(view, group, scalable, clock)


def machines(view: View, group: GroupSpec) -> Iterator[Step]:
    whole, subject = view.scalable(group), group_subject(group.name)
    if whole.deleting if whole else not _is_to_be_made(view, group):
        return
    if not whole:
        yield Step(subject, _made(view, group))
        return
    for part in group.parts:
        found = view.scalable(part)
        if found and not found.deleting:
            yield Step(subject, (*_templates(view, part), *_updated(view, group, part, found)))
        elif not (found or part.placement.retired):
            obj = _new(view, group, part, 0)
            if (split := whole.state.split) and part.placement.name in split.moves:
                # That was for an earlier object of this name, which has been retired since.
                own = EMPTY.but(split_applied=split.stamp)
                obj = annotated(obj, {annotations.STATE: str(own)})
            yield Step(subject, (*_templates(view, part), Create(obj)))


def old_templates(view: View) -> Iterator[Step]:
    used = view.templates_in_use
    for each in view.objects:
        if each.kind in TEMPLATES and each.name not in used:
            group = view.record.group(each.group or "")
            if group and not view.group_is_deleted(group.uuid):
                yield Step(group_subject(group.name), writes.delete([each], Grounds.SUPERSEDED))


def _is_to_be_made(view: View, group: GroupSpec) -> bool:
    """What an operator has deleted comes back only when the tenant asks for something."""
    if view.group_row(group.uuid).status.endswith("_COMPLETE"):
        return False
    if group.is_control_plane:
        return cluster.is_whole(view) and not view.has_run
    return view.made or cluster.is_whole(view)


def _stamp(view: View, group: GroupSpec, part: GroupSpec) -> SetStamp:
    return SetStamp(group.asked_at, part.revision, record.dump_copy(view.record, group))


def _templates(view: View, part: GroupSpec) -> tuple[Action, ...]:
    return tuple(
        Create(manifests.template(view.renderer, part, kind))
        for kind, name in manifests.template_names(part).items()
        if not view.objects.find(kind, name)
    )


def _made(view: View, group: GroupSpec) -> tuple[Action, ...]:
    """The first placement comes last, since the group counts as made once that is there."""
    size, stored = view.size(group), view.group_row(group.uuid).node_count
    total, parts = size.fit(stored), group.parts
    found = {each.name: each.desired for each in map(view.scalable, parts) if each}
    sizes = {each.name: found.get(each.name, 0) for each in group.placements}
    grown = placements.resized(view, group, Layout(sizes, {}), max(total, sum(found.values())))
    sizes = {**grown.sizes, **found, group.placement.name: 0}
    sizes[group.placement.name] = max(0, total - sum(sizes.values()))
    shares = placements.share_of_bounds(view, group, Layout(sizes, {}))
    agreed = frozenset([stored] if size.shared or size.asleep else ())
    state = EMPTY.but(agreed=agreed, awaited=Awaited(total, int(view.now)))
    if size.asleep:
        later = placements.resized(view, group, Layout(dict.fromkeys(sizes, 0), {}), stored)
        state = state.but(asleep=later.sizes)
    own = {annotations.STATE: str(state)}
    if group.limits.asked_at:
        own[annotations.BOUNDS_ASKED_AT] = str(group.limits.asked_at)
    actions: list[Action] = []
    for part in reversed(parts):
        name, is_first = part.placement.name, part is parts[0]
        if name not in found and (is_first or not part.placement.retired):
            obj = _new(view, group, part, sizes[name])
            if shares:
                cluster_spec = view.record.cluster
                obj = annotated(
                    obj, autoscaler_annotations(cluster_spec, part, shares[name], rolling=False)
                )
            obj = annotated(obj, own) if is_first else obj
            actions += (*_templates(view, part), *pool.parts(view, part), Create(obj))
    return tuple(actions)


def _new(view: View, group: GroupSpec, part: GroupSpec, replicas: int) -> Object:
    obj = manifests.scalable(view.renderer, part, replicas)
    return annotated(obj, _stamp(view, group, part).annotations)


def _updated(view: View, group: GroupSpec, part: GroupSpec, found: Scalable) -> tuple[Action, ...]:
    revision = found.annotations.get(annotations.REVISION)
    if revision != part.revision:
        if part.pool and pool.is_outdated(part, found):
            return pool.renewal(view, part, found)
        wanted = (part.node.image.version, *manifests.template_names(part).values())
        replaced = wanted != found.template[: len(wanted)]
        # If the annotation was merely removed, rendering a control plane anew might roll it.
        if not part.pool and (replaced or revision):
            return _rolled(view, group, part, found, replaced)
    elif found.annotations.get(annotations.ASKED_AT) == str(part.asked_at):
        return ()
    return writes.patch(found, _stamp(view, group, part))


def _rolled(
    view: View, group: GroupSpec, part: GroupSpec, found: Scalable, replaced: bool
) -> tuple[Action, ...]:
    whole = view.scalable(group)
    assert whole
    awaited = Awaited(whole.desired, int(view.now), rollout=True)
    client_ca = view.record.cluster.client_ca
    revokes = client_ca and client_ca.asked_at > found.stamp(annotations.ASKED_AT)
    if group.is_control_plane and (replaced or revokes):
        # After an upgrade that is taken back, the machines that it never reached are up to date.
        old = view.objects.members(found)
        taken_back = (earlier := found.state.awaited) and earlier.rollout and not revokes
        names = () if taken_back else tuple(machine.name for machine in old)
        awaited = dataclasses.replace(awaited, replaces=names)
    obj = _new(view, group, part, found.desired)
    if view.size(group).autoscaled:
        # New bounds go on only together with a count that fits them, in count.agree.
        obj = annotated(obj, hints(view.record.cluster, part, rolling=True))
    # The holds end, since the cloud may well accept the new servers.
    begun: dict[str, Any] = {"awaited": awaited, "holds": {}}
    own, others = (begun, ()) if found.name == whole.name else ({}, writes.note(whole, **begun))
    # If the operator's own template replaces nothing, it leaves the pace to somebody else.
    waits = batches.must_wait(view, group, found) and not batches.replaces_nothing(obj)
    obj = annotated(batches.held_back(obj) if waits else obj, found.noting(waiting=waits, **own))
    return (*others, Replace(obj))
