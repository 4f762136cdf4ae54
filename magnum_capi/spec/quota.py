"""What a request needs of the project's quota, and what that lacks."""

import contextlib
from collections import Counter
from collections.abc import Iterable

from magnum_capi.addons.optional import TRAEFIK
from magnum_capi.errors import Code, InvalidInput
from magnum_capi.spec import labels
from magnum_capi.spec.catalog import Catalog, Quota
from magnum_capi.spec.model import ClusterSpec, GroupSpec, NodeSpec

# Resources go by the names in `openstack quota show` and `openstack loadbalancer quota show`.
Demand = Counter[str]

# CAPO's own rules in its two groups: egress, the API, etcd, the kubelets and node ports.
_RULES_OF_CAPO = 16
# Those of which a cluster needs as many, whatever its size.
_OF_CLUSTER = {
    *("floating_ips", "networks", "subnets", "routers", "security_groups", "security_group_rules"),
    *("load_balancer", "listener", "pool", "health_monitor"),
}
# These bound each single volume or server group, so freeing others does not help.
_CEILINGS = {
    "per_volume_gigabytes": "Use smaller volumes",
    "server_group_members": f"Use fewer nodes or the label {labels.SERVER_GROUP.name}=none",
}


def of_nodes(node: NodeSpec, count: int) -> Demand:
    one = Demand(instances=1, cores=node.flavor.cpus, ram=node.flavor.memory_mib)
    one["ports"] = 1 + len(node.extra_network_ids)
    for volume in node.volumes:
        for suffix in ("", f"_{volume.type}") if volume.type else ("",):
            one.update({f"volumes{suffix}": 1, f"gigabytes{suffix}": volume.size_gib})
    return +Demand({name: count * amount for name, amount in one.items()})


def of_growth(group: GroupSpec, count: int, present: int = 0) -> Demand:
    """The least that ``count`` more nodes need, whichever of the group's flavors they get."""
    usable = (part for part in group.parts if group.scaling.failover or not part.placement.rank)
    first, *others = [of_nodes(part.node, count) for part in usable if not part.placement.retired]
    for each in others:
        first &= each
    first["member"] = count if group.is_control_plane else 0
    return first | _ceilings(group.node, present + count) if count else Demand()


def _ceilings(node: NodeSpec, size: int) -> Demand:
    return Demand(
        per_volume_gigabytes=max((each.size_gib for each in node.volumes), default=0),
        server_group_members=size if node.server_group_policy else 0,
    )


def of_cluster(cluster: ClusterSpec, groups: Iterable[tuple[GroupSpec, int]]) -> Demand:
    needed, ceilings, network = Demand(), Demand(), cluster.network
    for group, count in groups:
        growth = of_growth(group, count)
        ceilings |= Demand({name: growth.pop(name, 0) for name in _CEILINGS})
        needed += growth
    if cluster.endpoint.floating_ip and not cluster.endpoint.address:
        needed["floating_ips"] += 1
    if not network.network_id:
        needed.update(networks=1, subnets=1, routers=1, ports=1)
    if cluster.endpoint.load_balancer:
        needed.update(load_balancer=1, listener=1, pool=1, health_monitor=1, ports=1)
    else:
        del needed["member"]
    if any(addon.name == TRAEFIK.name for addon in cluster.addons):
        needed.update(load_balancer=1, listener=2, pool=2, ports=1)
        needed["floating_ips"] += bool(network.external_network_id)
    # Both groups get each of ours: that for SSH once, and the others once for each group.
    own_rules = 2 * (bool(cluster.host.ssh_keys) + 2 * len(network.firewall))
    needed.update(security_groups=2, security_group_rules=_RULES_OF_CAPO + own_rules)
    return needed | ceilings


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
        # Nodes of another policy fill another server group.
        joined = extra if old.node.server_group_policy == new.node.server_group_policy else 0
        surge |= _ceilings(new.node, size + joined) if size else Demand()
        surge |= Demand(member=extra if new.is_control_plane else 0)
    return (after - before) + surge


def shortfall(needed: Demand, left: Quota) -> str:
    def amounts(name: str) -> str:
        unit, room = " MiB" if name == "ram" else "", "allowed" if name in _CEILINGS else "left"
        return f"{name} ({needed[name]}{unit} needed, {left[name]}{unit} {room})"

    return ", ".join(map(amounts, _lacking(needed, left)))


def check(
    needed: Demand,
    catalog: Catalog,
    groups: Iterable[GroupSpec],
    for_nodes: str = "Ask for fewer nodes",
) -> None:
    """``groups`` are those that get the nodes. A cure is named only where it can help."""
    left = dict(catalog.quota(+needed)) if needed else {}
    parts = (part for group in groups for part in group.parts)
    if "cores" in _lacking(needed, left) and any(_is_pinned(each.node, catalog) for each in parts):
        del left["cores"]
    if not (lacking := set(_lacking(needed, left))):
        return
    cures = [cure for name, cure in _CEILINGS.items() if name in lacking]
    if not cures:
        cures = ["Free some" if lacking <= _OF_CLUSTER else f"{for_nodes}, free some"]
    raise InvalidInput(
        f"The project's quota lacks {shortfall(needed, left)}. {'. '.join(cures)}, or ask the "
        "operator for more.",
        code=Code.QUOTA,
    )


def _lacking(needed: Demand, left: Quota) -> list[str]:
    return [name for name, count in needed.items() if count > left.get(name, count)]


def _is_pinned(node: NodeSpec, catalog: Catalog) -> bool:
    """Unified limits charge such CPUs to another limit, and Nova does not say if it uses them."""
    with contextlib.suppress(InvalidInput):
        specs = catalog.flavor(node.flavor.id, "flavor_id").extra_specs
        return (
            specs.get("resources:PCPU", "0") != "0"
            or specs.get("resources:VCPU") == "0"
            or (specs.get("hw:cpu_policy") or catalog.image(node.image.id, "image_id").cpu_policy)
            in ("dedicated", "mixed")
        )
    return False
