"""How many nodes a cluster's address ranges hold."""

import ipaddress
from collections.abc import Iterable, Mapping

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import bounds
from magnum_capi.spec.fields import GroupRow
from magnum_capi.spec.model import GroupSpec, NetworkSpec

# The network's own two, and the router's. DHCP and load balancers take more, by the cloud.
_RESERVED = 3
# The least of the pods' range that a node takes, as a prefix length.
_PER_NODE = {"calico": 26, "cilium": 24, "flannel": 24}


def check(network: NetworkSpec, counts: Iterable[int]) -> None:
    total, (capacity, limit) = sum(counts), _capacity(network)
    if total > capacity:
        raise InvalidInput(
            f"The cluster would have {total} nodes, and {limit} holds {capacity}. Use fewer "
            "nodes, or create a cluster with a wider range."
        )


def notices(
    network: NetworkSpec, groups: Iterable[GroupSpec], rows: Mapping[str, GroupRow]
) -> list[str]:
    total, (capacity, limit) = 0, _capacity(network)
    for group in groups:
        scaled, row = bounds.autoscaled(group), rows.get(group.uuid)
        most = scaled.high if scaled else row.node_count if row else 0
        total += most + min(most, group.care.max_surge)
    if total <= capacity:
        return []
    return [
        f"At their maximums and during an upgrade the groups have {total} nodes, and {limit} holds "
        f"{capacity}. Lower a maximum."
    ]


def _capacity(network: NetworkSpec) -> tuple[int, str]:
    nodes, pods = map(ipaddress.ip_network, (network.node_cidr, network.pod_cidr))
    return min(
        (nodes.num_addresses - _RESERVED, f"the nodes' subnet {nodes}"),
        (1 << (_PER_NODE[network.driver] - pods.prefixlen), f"the pods' range {pods}"),
    )
