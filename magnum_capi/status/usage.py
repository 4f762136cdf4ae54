"""What a group's servers take of the cloud, by flavor and zone."""

from collections import Counter
from dataclasses import dataclass

from magnum_capi.objects.observed import Scalable, Snapshot
from magnum_capi.spec.model import GroupSpec, NodeFlavor


@dataclass(frozen=True, slots=True)
class Usage:
    flavor: str
    zone: str | None
    servers: int
    cores: int
    memory_mib: int


def of(objects: Snapshot, group: GroupSpec, scalable: Scalable) -> list[Usage]:
    """A server counts while it boots and while it is drained, unless the cloud has refused it."""
    found, live = Counter[tuple[NodeFlavor, str | None]](), {p.name: p for p in scalable.parts}
    for part in (each for each in group.parts if each.placement.name in live):
        own, zone = live[part.placement.name], part.node.zone or group.scaling.only_zone
        zones = [each.zone or zone for each in objects.members(own) if not each.refused_at]
        # A pool's provider need not make Machines.
        for each in [zone] * (own.replicas or 0) if group.pool else zones:
            found[part.node.flavor, each] += 1
    return [
        Usage(flavor.name, zone, servers, servers * flavor.cpus, servers * flavor.memory_mib)
        for (flavor, zone), servers in found.items()
    ]
