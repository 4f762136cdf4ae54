"""What NVIDIA's operator means for a group that has GPUs."""

import dataclasses

from magnum_capi.addons.optional import GPU_OPERATOR
from magnum_capi.spec.model import ClusterSpec, NodeSpec, ScalingSpec

# The autoscaler takes such a node for starting until its GPUs appear, and so adds no second one.
ACCELERATOR_LABEL = "cluster-api/accelerator"


def labelled(node: NodeSpec, scaling: ScalingSpec, cluster: ClusterSpec) -> NodeSpec:
    """Not without the operator: the GPUs might never appear, and the node never count as ready."""
    if not (_has_nvidia(scaling) and _has_operator(cluster)):
        return node
    labels = {ACCELERATOR_LABEL: "nvidia", **dict(node.labels)}
    return dataclasses.replace(node, labels=tuple(sorted(labels.items())))


def notices(scaling: ScalingSpec, cluster: ClusterSpec) -> list[str]:
    if not _has_nvidia(scaling) or _has_operator(cluster):
        return []
    return [
        "Pods cannot use its GPUs until a driver and a device plug-in are installed. The "
        "cluster's label gpu_operator_enabled=true does that."
    ]


def _has_nvidia(scaling: ScalingSpec) -> bool:
    return bool(scaling.gpus) and scaling.gpu_resource.startswith("nvidia.com/")


def _has_operator(cluster: ClusterSpec) -> bool:
    return any(addon.name == GPU_OPERATOR.name for addon in cluster.addons)
