"""Decides whether a changed group gets new templates, and with them new nodes."""

import dataclasses
from collections.abc import Iterable

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests import user_data
from magnum_capi.manifests.render import Renderer
from magnum_capi.plan.commits import Facts
from magnum_capi.plan.view import View
from magnum_capi.spec import endpoint, labels, placements, quota, record
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.model import ClusterSpec, GroupSpec, Placement
from magnum_capi.status import progress


def rerendered(view: View, facts: Facts, cluster: ClusterSpec, group: GroupSpec) -> GroupSpec:
    """The group with its templates rendered anew."""
    before = view.record.group(group.uuid)
    check_renderable(before or group, group)
    renderer = Renderer(cluster, view.settings.template_dir)
    group = manifests.hashed(renderer, group)
    if before and _nodes(before) == _nodes(group):
        return group
    user_data.check(renderer, group, facts.authority_key_bits)
    if not before:
        return group
    if group.pool:
        _check_empty(view, before)
    if group.is_control_plane and not cluster.endpoint.load_balancer:
        raise InvalidInput(
            "This would replace the control plane's node, and the API's address would go with it, "
            f"since the cluster has no load balancer. {endpoint.how_to_balance(cluster)}"
        )
    return group


def edited(view: View, facts: Facts, before: GroupSpec, after: GroupSpec) -> GroupSpec:
    """An edit that leaves the nodes' settings alone keeps the templates that they have."""
    _check_kind(before, after)
    care = dataclasses.replace(after.care, max_surge=before.care.max_surge)
    after = dataclasses.replace(
        after, care=care, machine_hash=before.machine_hash, bootstrap_hash=before.bootstrap_hash
    )
    # A control plane's bootstrap settings are inline, so every write of it renders them.
    untouched = after.revision == before.revision or not after.is_control_plane
    if after.node == before.node and untouched:
        return dataclasses.replace(after, pool=before.pool, placements=_kept(view, before, after))
    return rerendered(view, facts, view.record.cluster, after)


def replaces_nodes(before: GroupSpec, after: GroupSpec) -> bool:
    had = {part.placement.name: (_nodes(part), part.node.zone) for part in before.parts}
    wanted = {part.placement.name: (_nodes(part), part.node.zone) for part in after.parts}
    return any(wanted.get(name, nodes) != nodes for name, nodes in had.items())


def check_quota(view: View, groups: Iterable[GroupSpec], catalog: Catalog) -> None:
    """For the nodes that these groups' new specs replace."""
    recorded = {part.placement.name: part for group in view.record.groups for part in group.parts}
    changes = [
        (old, new, found.desired)
        for group in groups
        for new in group.parts
        if (old := recorded.get(new.placement.name)) and (found := view.scalable(old))
        if (_nodes(old), old.node.zone) != (_nodes(new), new.node.zone)
        # A stalled rollout already holds its surge, and the request may be what ends it.
        if not progress.is_rolling(view.objects, found)
    ]
    batched = any(new.care.max_surge > 1 for _, new, _ in changes)
    cure = (
        "Lower max_batch_size"
        if batched
        else "Each new node starts before an old one goes, so shrink a group"
    )
    quota.check(quota.of_rollout(changes), catalog, (new for _, new, _ in changes), cure)


def _kept(view: View, before: GroupSpec, after: GroupSpec) -> tuple[Placement, ...]:
    """The placements that the group had keep their nodes' settings. Only new ones are rendered."""
    had = {each.name: each for each in before.placements}
    return tuple(
        dataclasses.replace(had[new.name], rank=new.rank, retired=new.retired)
        if (new := part.placement).name in had
        else manifests.hashed_placement(view.renderer, part)
        for part in after.parts
    )


def within_limits(view: View, group: GroupSpec) -> GroupSpec:
    placements.check_maximum(group)
    return placements.pruned(group, {each.name for each in view.objects if each.group})


def stamped(before: GroupSpec, after: GroupSpec, now: float) -> GroupSpec:
    """The changed group as a request that is newer than all that its object has carried out."""
    limits = before.limits
    if after.scaling.enabled != before.scaling.enabled:
        limits = dataclasses.replace(limits, asked_at=record.stamp(now, limits.asked_at))
    return dataclasses.replace(
        after,
        limits=limits,
        asked_at=record.stamp(now, before.asked_at),
    )


def check_renderable(before: GroupSpec, group: GroupSpec) -> None:
    _check_kind(before, group)
    if group.pool and not group.pool.template:
        raise InvalidInput(
            f"Node group {group.name} is a MachinePool, which this cloud no longer offers, so its "
            "nodes cannot change. Delete the group, or ask the operator."
        )


def _check_kind(before: GroupSpec, after: GroupSpec) -> None:
    if bool(before.pool) != bool(after.pool):
        raise InvalidInput(
            f"Label {labels.MACHINE_POOL.name} cannot change: node group {before.name} "
            f"{'is' if before.pool else 'is not'} a MachinePool for good. Create another group."
        )


def _check_empty(view: View, group: GroupSpec) -> None:
    pool = view.scalable(group)
    if view.group_row(group.uuid).node_count or (pool and (pool.desired or pool.state.asleep)):
        raise InvalidInput(
            f"This would replace the nodes of node group {group.name}, which a MachinePool cannot "
            "do. First resize the group to 0, or delete it."
        )


def _nodes(group: GroupSpec) -> tuple[str, ...]:
    return group.machine_hash, group.bootstrap_hash, group.node.image.version
