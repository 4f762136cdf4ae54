"""What a MachinePool needs that a MachineDeployment does not.

Whether a pool replaces its nodes after a change is up to its provider, and Cluster API cannot tell.
So a pool's node settings change only while it is empty, and it is then deleted and made anew.
"""

from magnum_capi.manifests import machine_pool as manifests
from magnum_capi.objects.observed import Scalable
from magnum_capi.plan import writes
from magnum_capi.plan.actions import Action, Create, Delete, Grounds, Ref
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, versions
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status import progress


def parts(view: View, group: GroupSpec) -> tuple[Action, ...]:
    rendered = manifests.parts(view.renderer, group) if group.pool else ()
    return tuple(Create(part, unless_present=True) for part in rendered)


def leftovers(group: GroupSpec | None) -> tuple[Action, ...]:
    """The parts that no pool came to own."""
    if not (group and group.pool):
        return ()
    found = manifests.part_names(group).items()
    return tuple(Delete(Ref(kind, name, group.uuid), Grounds.ASKED) for kind, name in found)


def is_outdated(group: GroupSpec, pool: Scalable) -> bool:
    differs = pool.template != (group.node.image.version, *manifests.part_names(group).values())
    return differs and pool.annotations.get(annotations.REVISION) != group.revision


def renewal(view: View, group: GroupSpec, pool: Scalable) -> tuple[Action, ...]:
    return () if _obstacle(view, group, pool) else writes.delete([pool], Grounds.SUPERSEDED)


def pending(view: View, group: GroupSpec, pool: Scalable) -> str | None:
    if not group.pool or not is_outdated(group, pool):
        return None
    why = _obstacle(view, group, pool) or "The old one is being deleted"
    return f"{pool.kind} {pool.name} is to be made anew. {why}"


def _obstacle(view: View, group: GroupSpec, pool: Scalable) -> str | None:
    if pool.desired or pool.replicas:
        return "It waits until it has no nodes: resize the group to 0"
    # Cluster API holds a MachineDeployment back for the control plane, but not a pool.
    control_plane = view.scalable(view.record.control_plane)
    running = control_plane and progress.running_version(view.objects, control_plane)
    if running and versions.minor(running) < versions.minor(group.node.image.version):
        return "It waits for the control plane's upgrade"
    return None
