"""The autoscaler's image and flags, and each group's options."""

import re

from magnum_capi.conf import Settings, misconfigured
from magnum_capi.spec import labels, names
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.labels.values import duration
from magnum_capi.spec.model import NodeFlavor, Pairs, ScalingSpec

# The newest release for each Kubernetes minor.
TAGS = {
    30: "v1.30.7",
    31: "v1.31.5",
    32: "v1.32.7",
    33: "v1.33.6",
    34: "v1.34.5",
    35: "v1.35.2",
    36: "v1.36.1",
}
# Among the recorded flags. The pod gets others for it.
# Before 1.35 the autoscaler shrinks a rolling group, and the wrong nodes go. These stop it.
NO_SCALE_DOWN = {"scaledownunneededtime": "8760h", "scaledownunreadytime": "8760h"}
NEVER_SHRINKS = ("scale-down-enabled", "false")
STARTUP_OPTION = "maxnodestartuptime"
FIRST_MINOR_WITH_STARTUP_OPTION = 35

_PROFILES = {
    "balanced": {},
    "optimize-utilization": {
        "scale-down-utilization-threshold": "0.7",
        "scale-down-gpu-utilization-threshold": "0.7",
        "scale-down-unneeded-time": "2m",
        "scale-down-delay-after-add": "2m",
    },
}
_DELAYS = (
    labels.SCAN_INTERVAL,
    labels.DELAY_AFTER_ADD,
    labels.DELAY_AFTER_DELETE,
    labels.DELAY_AFTER_FAILURE,
)
_GROUP_TIMES = (
    labels.UNNEEDED_TIME,
    labels.UNREADY_TIME,
    labels.PROVISION_TIME,
    labels.STARTUP_TIME,
)
# These differ between groups that are otherwise alike.
_NOT_FOR_BALANCING = (names.NODE_GROUP_LABEL, "topology.cinder.csi.openstack.org/zone")


def tag(minor: int, settings: Settings) -> str:
    """The image tag for a workload of this minor, else that of the nearest known one."""
    tags = dict(TAGS)
    for key, value in settings.autoscaler_tags.items():
        match = re.fullmatch(r"v?1\.([0-9]+)", key.strip())
        if not match or not re.fullmatch(r"\w[\w.-]*", value.strip()):
            raise misconfigured(f"autoscaler_tags: {key}:{value} is not like 1.34:v1.34.5")
        tags[int(match[1])] = value.strip()
    return tags[min(tags, key=lambda known: (abs(known - minor), known))]


def flags(given: Labels) -> Pairs:
    """The cluster-wide flags that the tenant's labels stand for. Every minor knows them all."""
    found = dict(_PROFILES[given[labels.PROFILE]])
    found["expander"] = ",".join(given[labels.EXPANDER])
    for delay in _DELAYS:
        if (seconds := given.get(delay)) is not None:
            found[_flag(delay.name)] = duration(seconds)
    if total := given.get(labels.MAX_TOTAL):
        found[_flag(labels.MAX_TOTAL.name)] = str(total)
    if given.get(labels.SCALE_DOWN) is False:
        found.update([NEVER_SHRINKS])
    if not given.get(labels.BALANCE):
        return tuple(sorted(found.items()))
    found[_flag(labels.BALANCE.name)] = "true"
    ignored = [("balancing-ignore-label", label) for label in _NOT_FOR_BALANCING]
    return (*sorted(found.items()), *ignored)


def balancing_zones(flags: Pairs) -> Pairs:
    """The flags of a cluster that has a group over several zones.

    The autoscaler's own test of likeness fails between an empty zone's imagined node and a real
    one, which has less memory. So it compares labels, which excludes ignoring any.
    """
    switch = _flag(labels.BALANCE.name)
    among = names.NODE_ROLE_LABEL if switch in dict(flags) else names.NODE_GROUP_LABEL
    return (
        *(flag for flag in flags if flag[0] not in (switch, "balancing-ignore-label")),
        (switch, "true"),
        ("balancing-label", among),
        ("balancing-label", "node.kubernetes.io/instance-type"),
    )


def scaling(given: Labels, flavor: NodeFlavor) -> ScalingSpec:
    options = {}
    for threshold in (labels.UTILIZATION, labels.GPU_UTILIZATION):
        if (share := given.get(threshold)) is not None:
            options[_option(threshold.name)] = f"{share:g}"
    for time in _GROUP_TIMES:
        if (seconds := given.get(time)) is not None:
            options[_option(time.name)] = duration(seconds)
    gpus = given.get(labels.GPU_COUNT)
    return ScalingSpec(
        enabled=given[labels.AUTO_SCALING],
        gpus=flavor.gpus if gpus is None else gpus,
        gpu_resource=given.get(labels.GPU_RESOURCE) or flavor.gpu_resource,
        priority=given.get(labels.PRIORITY),
        options=tuple(sorted(options.items())),
        failover=given[labels.FAILOVER],
        windows=given.get(labels.SCHEDULE) or (),
        spares=given[labels.SPARES],
    )


def _flag(label: str) -> str:
    return label.removeprefix("autoscaler_").replace("_", "-")


def _option(label: str) -> str:
    return _flag(label).replace("-", "")
