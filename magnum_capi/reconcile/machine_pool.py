"""What a MachinePool needs that a MachineDeployment does not.

Whether a pool replaces its nodes after a change is up to its provider, and Cluster API cannot tell.
So a pool's node settings change only while it is empty, and it is then deleted and made anew.
"""

import contextlib

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput, Misconfigured
from magnum_capi.manifests import machine_pool as manifests
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import annotations, labels, versions
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress
from magnum_capi.status.observed import Scalable


def check_kind(before: GroupSpec, after: GroupSpec) -> None:
    if bool(before.pool) != bool(after.pool):
        raise InvalidInput(
            f"Label {labels.MACHINE_POOL.name} cannot change: node group {before.name} "
            f"{'is' if before.pool else 'is not'} a MachinePool for good. Create another group."
        )


def check_renderable(before: GroupSpec, group: GroupSpec) -> None:
    check_kind(before, group)
    if group.pool and not group.pool.template:
        raise InvalidInput(
            f"Node group {group.name} is a MachinePool, which this cloud no longer offers, so its "
            "nodes cannot change. Delete the group, or ask the operator."
        )


def check_empty(run: Run, group: GroupSpec) -> None:
    run.objects.fetch(kinds.MACHINE_POOL, run.names.group(group.uuid))
    pool = run.scalable(group)
    if run.group_row(group.uuid).node_count or (pool and pool.desired):
        raise InvalidInput(
            f"This would replace the nodes of node group {group.name}, which a MachinePool cannot "
            "do. First resize the group to 0, or delete it."
        )


def make_parts(run: Run, group: GroupSpec) -> None:
    run.objects.confirm()
    for part in manifests.parts(run.renderer, group) if group.pool else ():
        # Nothing watches these kinds, so the snapshot cannot tell.
        if not run.objects.fetch(kinds.Kind.of(part), part["metadata"]["name"]):
            run.objects.create(part)


def roll(run: Run, group: GroupSpec, pool: Scalable) -> None:
    if not _is_outdated(run, group, pool):
        # A pool carries no setting of the group but those of its nodes.
        run.objects.patch(pool, {annotations.REVISION: group.revision})
    elif not _obstacle(run, group, pool):
        run.objects.delete(pool)
        run.objects.fetch(kinds.MACHINE_POOL, pool.name)


def pending(run: Run, group: GroupSpec, pool: Scalable) -> str | None:
    if not group.pool or not _is_outdated(run, group, pool):
        return None
    why = _obstacle(run, group, pool) or "The old one is being deleted"
    return f"{pool.kind} {pool.name} is to be made anew. {why}"


def _obstacle(run: Run, group: GroupSpec, pool: Scalable) -> str | None:
    if pool.desired or pool.replicas:
        return "It waits until it has no nodes: resize the group to 0"
    # Cluster API holds a MachineDeployment back for the control plane, but not a pool.
    control_plane = run.scalable(run.record.control_plane)
    running = control_plane and progress.running_version(run.snapshot, control_plane)
    if running and versions.minor(running) < versions.minor(group.node.image.version):
        return "It waits for the control plane's upgrade"
    return None


def discard_parts(run: Run, group: GroupSpec) -> None:
    """Parts that no pool came to own. A kind that the driver may not use has none."""
    for kind, name in manifests.part_names(run.names, group).items() if group.pool else ():
        with contextlib.suppress(Misconfigured):
            run.objects.fetch(kind, name)
        if part := run.snapshot.find(kind, name):
            run.objects.delete(part)


def _is_outdated(run: Run, group: GroupSpec, pool: Scalable) -> bool:
    parts = manifests.part_names(run.names, group).values()
    differs = pool.template != (group.node.image.version, *parts)
    return differs and pool.annotations.get(annotations.REVISION) != group.revision
