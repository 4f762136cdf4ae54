"""Spare nodes: placeholder pods that any real pod preempts, delivered by a resource set."""

import json
from collections.abc import Mapping

from magnum_capi.addons.declaration import mirrored
from magnum_capi.kinds import Object
from magnum_capi.manifests.render import Renderer, without_unset
from magnum_capi.spec import bounds, names, reserved
from magnum_capi.spec.model import ClusterSpec, GroupSpec
from magnum_capi.spec.record import Record

COMPONENT = "spares"
IMAGE = "registry.k8s.io/pause:3.10"


def objects(renderer: Renderer, record: Record, scheduled: Mapping[str, int]) -> list[Object]:
    """None until a group asks for spares. One that has none any more keeps an empty Deployment.

    ``scheduled`` has those that the groups' schedules ask for now, by name.
    """
    groups = {group.name: group for group in record.workers if group.scaling.has_spares}
    wanted = sorted({*groups, *record.had_spares})
    if not wanted:
        return []
    documents = [
        renderer.mapping("spare-priority-class", "apiVersion", "kind", name=names.SPARES),
        *(_deployment(renderer, name, groups.get(name), scheduled.get(name, 0)) for name in wanted),
    ]
    data = {f"{COMPONENT}.json": json.dumps(without_unset(documents))}
    return renderer.delivered(names.SPARES, COMPONENT, data)


def _deployment(renderer: Renderer, name: str, group: GroupSpec | None, least: int) -> object:
    limits = group and bounds.autoscaled(group)
    key = names.ADOPTED_GROUP_LABEL if group and group.origin else names.NODE_GROUP_LABEL
    return renderer.mapping(
        "spare-deployment",
        *("apiVersion", "kind", "spec"),
        name=f"spare-{names.slug(name)}-{names.digest(name, 5)}",
        replicas=min(max(least, group.scaling.spares), limits.high) if group and limits else 0,
        image=mirrored(IMAGE, renderer.cluster.host.image_registry),
        priority_class=names.SPARES,
        node_selector={key: names.label_value(name)},
        taints=group.node.taints if group else (),
        resources=_resources(renderer.cluster, group) if group else {},
    )


def _resources(cluster: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    """Over half of the smallest node, so that each needs its own, and room for the DaemonSets."""

    def most(size: int, free: int) -> int:
        return max(size * 55 // 100, min(size - free, size * 85 // 100))

    parts = [part for part in group.parts if not part.placement.retired]
    if group.scaling.flavors:  # The autoscaler finds a flavor for one that is too large for some.
        parts = [part for part in parts if not part.placement.rank]
    millicpus, memory = map(min, zip(*(reserved.for_pods(cluster, p) for p in parts), strict=True))
    found = {"cpu": f"{most(millicpus, 750)}m", "memory": f"{most(memory, 1536)}Mi"}
    gpus = min(part.scaling.gpus for part in parts)
    return found | ({group.scaling.gpu_resource: str(gpus)} if gpus else {})
