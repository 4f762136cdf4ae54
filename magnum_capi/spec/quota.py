"""What a request needs of the project's quota, and what that lacks."""

from collections import Counter
from collections.abc import Iterable

from magnum_capi.errors import InvalidInput
from magnum_capi.spec.catalog import Catalog, Quota
from magnum_capi.spec.model import ClusterSpec, GroupSpec, NodeSpec

# Resources go by the names that `openstack quota show` prints.
Demand = Counter[str]


def of_nodes(node: NodeSpec, count: int) -> Demand:
    one = Demand(instances=1, cores=node.flavor.cpus, ram=node.flavor.memory_mib)
    one["ports"] = 1 + len(node.extra_network_ids)
    for volume in filter(None, (node.boot_volume, node.container_volume, node.etcd_volume)):
        for suffix in ("", f"_{volume.type}") if volume.type else ("",):
            one.update({f"volumes{suffix}": 1, f"gigabytes{suffix}": volume.size_gib})
    return +Demand({name: count * amount for name, amount in one.items()})


def of_growth(group: GroupSpec, count: int) -> Demand:
    """The least that these nodes need, whichever of the group's flavors they get."""
    usable = (part for part in group.parts if group.scaling.failover or not part.placement.rank)
    first, *others = [of_nodes(part.node, count) for part in usable if not part.placement.retired]
    for each in others:
        first &= each
    return first


def of_cluster(cluster: ClusterSpec, groups: Iterable[tuple[GroupSpec, int]]) -> Demand:
    needed = sum((of_growth(group, count) for group, count in groups), Demand())
    if cluster.endpoint.floating_ip and not cluster.endpoint.address:
        needed["floating_ips"] += 1
    if not cluster.network.network_id:
        needed.update(networks=1, subnets=1, routers=1)
    return needed


def of_rollout(changes: Iterable[tuple[GroupSpec, GroupSpec, int]]) -> Demand:
    """For placements as they are, as they will be, and their sizes.

    Larger nodes need their difference for good. Of the surges, only the largest must fit: a group
    that is refused its own tries again until another has finished.
    """
    before, after, surge = Demand(), Demand(), Demand()
    for old, new, size in changes:
        before += of_nodes(old.node, size)
        after += of_nodes(new.node, size)
        extra = min(size, 1 if new.is_control_plane else new.care.max_surge)
        # With the last new node up, an old one is still there.
        surge |= of_nodes(old.node, extra) & of_nodes(new.node, extra)
    return (after - before) + surge


def shortfall(needed: Demand, left: Quota) -> str:
    def amount(name: str, number: int) -> str:
        return f"{number} MiB" if name == "ram" else str(number)

    return ", ".join(
        f"{name} ({amount(name, count)} needed, {amount(name, left[name])} left)"
        for name, count in needed.items()
        if count > left.get(name, count)
    )


def check(needed: Demand, catalog: Catalog, cure: str) -> None:
    if needed and (lack := shortfall(needed, catalog.quota())):
        raise InvalidInput(
            f"The project's quota lacks {lack}. {cure}, free some, or ask the operator for more."
        )
