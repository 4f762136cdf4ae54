"""What a node keeps for the kubelet, containerd and the system, and what that leaves to pods."""

from typing import NamedTuple

from magnum_capi.spec.model import ClusterSpec, GroupSpec, NodeFlavor

# The kubelet evicts pods when less than this is free, and so does not offer it.
_EVICTION_MIB = 100


class Resources(NamedTuple):
    millicpus: int
    memory_mib: int


def for_system(flavor: NodeFlavor) -> Resources:
    """Their use grows with the number of pods, and so more slowly than the node."""
    cpus, memory = flavor.cpus, flavor.memory_mib
    millicpus = 60 + 10 * min(cpus - 1, 2) + 5 * max(cpus - 3, 0) // 2
    return Resources(
        millicpus,
        min(memory // 4, 256 + min(memory, 16384) // 10 + max(memory - 16384, 0) // 50),
    )


def for_pods(cluster: ClusterSpec, group: GroupSpec) -> Resources:
    """Nodes that reserve nothing count as whole, as they did when their cluster was made."""
    flavor = group.node.flavor
    whole = Resources(1000 * flavor.cpus, flavor.memory_mib)
    if group.origin or not cluster.host.baseline(group.is_control_plane).reserve:
        return whole
    kept = for_system(flavor)
    # Linux shows less memory than the flavor has: it leaves out its image and its page tables.
    kernel = 100 + whole.memory_mib // 50
    return Resources(
        whole.millicpus - kept.millicpus,
        max(1, whole.memory_mib - kept.memory_mib - _EVICTION_MIB - kernel),
    )
