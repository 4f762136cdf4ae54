"""The annotations through which a group speaks to the autoscaler."""

import re

from magnum_capi.manifests.group import role_label
from magnum_capi.spec import annotations, autoscaler, names, reserved, versions
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.model import ClusterSpec, GroupSpec

DEFAULT_MAX_PODS = "110"
_NOT_IN_LABEL = re.compile(r"[^-\w.]+", re.A)


def autoscaler_annotations(
    cluster: ClusterSpec, group: GroupSpec, bounds: Bounds, *, rolling: bool
) -> dict[str, str]:
    limits = {annotations.MIN_SIZE: str(bounds.low), annotations.MAX_SIZE: str(bounds.high)}
    return limits | hints(cluster, group, rolling=rolling)


def hints(cluster: ClusterSpec, group: GroupSpec, *, rolling: bool) -> dict[str, str]:
    options = dict(group.scaling.options) | (autoscaler.NO_SCALE_DOWN if rolling else {})
    if versions.minor(cluster.version) < autoscaler.FIRST_MINOR_WITH_STARTUP_OPTION:
        options.pop(autoscaler.STARTUP_OPTION, None)
    capacity = _capacity(cluster, group)
    return {
        **{annotations.CAPACITY_PREFIX + key: value for key, value in capacity.items() if value},
        **{annotations.OPTIONS_PREFIX + key: value for key, value in options.items()},
    }


def _capacity(cluster: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    """What a node of the group will have. At zero, the autoscaler has no node to look at."""
    node, gpus = group.node, group.scaling.gpus
    disk = node.boot_volume.size_gib if node.boot_volume else node.flavor.disk_gib
    # The autoscaler offers pods all of what it is told.
    millicpus, memory = reserved.for_pods(cluster, group)
    return {
        "cpu": f"{millicpus}m" if millicpus % 1000 else str(millicpus // 1000),
        "memory": f"{memory}Mi",
        "ephemeral-disk": f"{disk}Gi",
        "maxPods": dict(node.kubelet_arguments).get("max-pods", DEFAULT_MAX_PODS),
        "gpu-count": str(gpus) if gpus else "",
        "gpu-type": group.scaling.gpu_resource if gpus else "",
        "labels": ",".join(f"{k}={v}" for k, v in sorted(_node_labels(cluster, group).items())),
        "taints": ",".join(
            f"{taint.key}{f'={taint.value}' if taint.value else ''}:{taint.effect}"
            for taint in node.taints
        ),
    }


def _node_labels(cluster: ClusterSpec, group: GroupSpec) -> dict[str, str]:
    node = group.node
    labels = {"kubernetes.io/arch": node.image.architecture, role_label(group): ""}
    # Names that are no label values become what the cloud controller makes of them.
    name_fits = names.LABEL_VALUE.fullmatch(node.flavor.name)
    labels["node.kubernetes.io/instance-type"] = node.flavor.name if name_fits else node.flavor.id
    if zone := node.zone or group.scaling.only_zone:
        labels["topology.kubernetes.io/zone"] = _NOT_IN_LABEL.sub("-", zone).strip("-_.")[:63]
        if cluster.storage:
            labels["topology.cinder.csi.openstack.org/zone"] = zone
    return labels | dict(node.labels)
