"""A group's placements: one for each of its zones and flavors, and those that it had before."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from functools import partial

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import bounds, flavors, labels, names, node
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.causes import check_all
from magnum_capi.spec.labels.reading import Labels, one_of
from magnum_capi.spec.model import GroupSpec, NodeFlavor, Placement

MAX_IN_GROUP = 12
MAX_IN_CLUSTER = 60  # of the groups that have several
MAX_WITH_RETIRED = 36


def zones(given: Labels, catalog: Catalog, used: Sequence[str] = ()) -> tuple[str, ...]:
    """A ``used`` zone stays valid while it is down, when Nova does not offer it."""
    named = given.get(labels.ZONES) or ()
    offered = tuple(dict.fromkeys((*catalog.zones(), *used))) if named else ()
    find = [partial(one_of, labels.ZONES, zone, offered) for zone in named]
    return tuple(dict.fromkeys(check_all(*find)))


def placed(
    group: GroupSpec, before: GroupSpec | None, given: Labels, catalog: Catalog
) -> GroupSpec:
    """``group`` comes with one placement, in the zone of the label availability_zone."""
    listed, own = zones(given, catalog, before.zones if before else ()), group.node.flavor
    others = flavors.others(group, before, given, catalog)
    wanted = [
        dataclasses.replace(group.placement, zone=zone, flavor=flavor, rank=rank)
        for rank, flavor in enumerate((own, *others))
        for zone in listed or (group.node.zone,)
    ]
    _check(group, listed, wanted)
    # Only a group that never had a list of zones moves as a whole, which replaces its nodes.
    stays = before and (listed or before.zones or len(before.placements) > 1)
    first, *rest = _merged(before.placements if before and stays else wanted[:1], wanted, own)

    def follows(each: Placement) -> bool:
        return node.volumes_follow(group.node, filter(None, [each.zone]), catalog)

    return dataclasses.replace(
        group,
        node=dataclasses.replace(group.node, zone=first.zone, volumes_follow_zone=follows(first)),
        placements=(first, *(dataclasses.replace(p, volumes_follow_zone=follows(p)) for p in rest)),
        zones=listed,
    )


def pruned(group: GroupSpec, present: Collection[str]) -> GroupSpec:
    """A group that has too many forgets the oldest retired ones whose objects are gone."""
    gone = [each for each in group.placements[1:] if each.retired and each.name not in present]
    excess = max(0, len(group.placements) - MAX_WITH_RETIRED)
    if excess > len(gone):
        raise InvalidInput(
            f"Node group {group.name} would have more than {MAX_WITH_RETIRED} pairs of zone and "
            "flavor, with the retired ones that still have nodes. First remove those nodes."
        )
    kept = (each for each in group.placements if each not in gone[:excess])
    return dataclasses.replace(group, placements=tuple(kept))


def check_maximum(group: GroupSpec) -> None:
    limits = bounds.autoscaled(group)
    if limits and limits.high < len(group.zones):
        raise InvalidInput(
            f"max_node_count {limits.high} leaves no node for some of the {len(group.zones)} zones "
            f"in label {labels.ZONES.name}. Use at least {len(group.zones)}, or fewer zones."
        )


def check_cluster(groups: Iterable[GroupSpec]) -> None:
    counts = (sum(not each.retired for each in group.placements) for group in groups)
    if (total := sum(count for count in counts if count > 1)) > MAX_IN_CLUSTER:
        raise InvalidInput(
            f"The cluster's groups would spread over {total} pairs of zone and flavor, and the "
            f"limit is {MAX_IN_CLUSTER}. Name fewer zones or flavors."
        )


def _check(group: GroupSpec, listed: Sequence[str], wanted: Sequence[Placement]) -> None:
    others, count = labels.FLAVORS if group.scaling.flavors else labels.FALLBACKS, len(wanted)
    both = f"{labels.ZONES.name} and {others.name}"
    if group.pool and (listed or count > 1):
        raise InvalidInput(f"A MachinePool has one zone and one flavor. Drop the labels {both}.")
    if count > MAX_IN_GROUP:
        found = list(dict.fromkeys(each.flavor.name for each in wanted))
        raise InvalidInput(
            f"Labels {both} make {count} pairs of zone and flavor, and a group can have "
            f"{MAX_IN_GROUP}. Name fewer zones, or fewer of {', '.join(found[:20])}."
        )
    if len(listed) > 1 and group.node.server_group_policy == "affinity":
        raise InvalidInput(
            f"Label {labels.SERVER_GROUP.name} cannot be affinity in several zones, since that "
            "keeps all servers on one host. Use soft-affinity, or one zone."
        )


def _merged(
    earlier: Sequence[Placement], wanted: Sequence[Placement], flavor: NodeFlavor
) -> list[Placement]:
    """The earlier ones keep their names and their order, so that no node is replaced."""
    found = {
        _key(each): dataclasses.replace(
            each, retired=True, flavor=each.flavor if each.rank else flavor
        )
        for each in earlier
    }
    for each in wanted:
        key = _key(each)
        new = dataclasses.replace(each, name=f"{_stem(earlier[0].name)}-{names.digest(key, 5)}")
        found[key] = dataclasses.replace(
            found.get(key, new), flavor=each.flavor, rank=each.rank, retired=False
        )
    return list(found.values())


def _stem(name: str) -> str:
    """A name is also a label's value, and an adopted group's may have all of its 63 characters."""
    return name if len(name) <= 57 else f"{name[:48]}-{names.digest(name, 8)}"


def _key(placement: Placement) -> tuple[str | None, str | None]:
    """An upgrade may change the group's own flavor, and an operator any flavor's ID."""
    return placement.zone, placement.flavor.name if placement.rank else None
