"""A group's minimum, maximum and count."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec import endpoint, labels
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import ClusterSpec, GroupSpec, Limits

MAX_CONTROL_PLANE = 9


@dataclass(frozen=True, slots=True)
class Bounds:
    low: int
    high: int

    def clamp(self, count: int) -> int:
        return max(self.low, min(count, self.high))


def of(group: GroupSpec) -> Bounds | None:
    """The bounds that hold the count, also where they pin it."""
    low, high = group.limits.low, group.limits.high
    # Magnum takes a maximum of 0 for none.
    return Bounds(low, high) if group.scaling.enabled and high and low <= high else None


def autoscaled(group: GroupSpec) -> Bounds | None:
    bounds = of(group)
    return bounds if bounds and bounds.low < bounds.high else None


def is_parked(group: GroupSpec, count: int) -> bool:
    """Bounds of 0 and 0 keep an empty group empty. They never remove a node: see ``of``."""
    return group.scaling.enabled and (count, group.limits.low, group.limits.high) == (0, 0, 0)


def limits_of(row: GroupRow, asked_at: int = 0) -> Limits:
    return Limits(row.min_node_count, row.max_node_count, asked_at)


def with_limits(row: GroupRow, limits: Limits) -> GroupRow:
    return dataclasses.replace(row, min_node_count=limits.low, max_node_count=limits.high)


def are_equal(one: Limits, other: Limits) -> bool:
    return (one.low, one.high or None) == (other.low, other.high or None)


def at_creation(row: GroupRow, own: reading.Labels) -> GroupRow:
    """The row of a new group whose autoscaling is on, with its bounds and its starting count."""
    low, high = own.get(labels.MIN_NODES), own.get(labels.MAX_NODES)
    if row.is_default:
        if low is None:
            low = min(row.node_count, high or row.node_count)
        high = high or max(low, row.node_count) + 1
    else:
        low, high = row.min_node_count or low or 0, row.max_node_count or high or row.max_node_count
    return dataclasses.replace(
        row, node_count=max(low, row.node_count), min_node_count=low, max_node_count=high
    )


def check(cluster: ClusterSpec, group: GroupSpec, row: GroupRow, settings: Settings) -> None:
    """Refuses a count or bounds that Magnum lets through."""
    if group.is_control_plane:
        _check_control_plane(cluster, row.node_count)
        return
    check_limits(row, settings)
    bounds = of(group)
    if bounds and row.node_count > bounds.high:
        raise InvalidInput(
            f"node_count {row.node_count} is above max_node_count {bounds.high}. Lower the count "
            "or raise the maximum."
        )
    if bounds and row.node_count < bounds.low:
        raise InvalidInput(
            f"node_count {row.node_count} is below min_node_count {bounds.low}. Raise the count "
            "or lower the minimum."
        )


def check_limits(row: GroupRow, settings: Settings) -> None:
    low, high = row.min_node_count, row.max_node_count
    if high and low > high:
        raise InvalidInput(
            f"min_node_count {low} is above max_node_count {high}. Change one of them."
        )
    for field in ("node_count", "min_node_count", "max_node_count"):
        if (value := getattr(row, field) or 0) > settings.max_group_size:
            raise InvalidInput(
                f"{field} {value} is above this cloud's limit of {settings.max_group_size} nodes "
                "in a group. Lower it, and add groups."
            )


def check_magnum_can_read(cluster_labels: Mapping[str, str]) -> None:
    """Magnum reads this one label itself. If it cannot, it stops before it calls the driver."""
    text = cluster_labels.get(labels.MIN_NODES.name, "0")
    try:
        int(text)
    except ValueError:
        raise InvalidInput(
            f"Label {labels.MIN_NODES.name} cannot be {reading.shown(text)}. Use a plain whole "
            "number, and give --labels either once or once for each label."
        ) from None


def _check_control_plane(cluster: ClusterSpec, count: int) -> None:
    if count % 2 == 0 or count > MAX_CONTROL_PLANE:
        raise InvalidInput(
            f"master_count cannot be {count}. Use an odd number up to {MAX_CONTROL_PLANE}."
        )
    if count > 1 and not cluster.endpoint.load_balancer:
        raise InvalidInput(
            f"master_count cannot be {count}: the API has no load balancer. Use 1. "
            + endpoint.how_to_balance(cluster)
        )
