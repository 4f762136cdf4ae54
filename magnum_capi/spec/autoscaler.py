"""The autoscaler's image and flags, each group's options, and the operator's."""

import re
from collections.abc import Iterator
from decimal import Decimal

from magnum_capi.conf import Settings, misconfigured
from magnum_capi.spec import labels, names
from magnum_capi.spec.labels.reading import Labels
from magnum_capi.spec.labels.values import DNS_NAME, duration
from magnum_capi.spec.model import NodeFlavor, Pairs, ScalingSpec
from magnum_capi.spec.node_metadata import KEY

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

# With the first, a pod that finds no node starts a loop. That loop would pass over a pod younger
# than two seconds, and sleep for a whole interval. From 1.33, the second keeps it from that.
_AT_ONCE = {"frequent-loops-enabled": "true", "bypassed-scheduler-names": "default-scheduler"}
_RECHECK, _RECHECK_SECONDS = "unremovable-node-recheck-timeout", 300
_PROFILES = {
    "balanced": {},
    "optimize-utilization": {
        "scale-down-utilization-threshold": "0.7",
        "scale-down-gpu-utilization-threshold": "0.7",
        "scale-down-unneeded-time": "2m",
        "scale-down-delay-after-add": "2m",
        _RECHECK: "2m",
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
_PATH = r"[a-z0-9]+([._-]+[a-z0-9]+)*"
_PATTERNS = {
    "autoscaler_image": (
        rf"([A-Za-z0-9.-]+(:[0-9]+)?/)?{_PATH}(/{_PATH})*",
        "an image with no scheme, tag or digest. Tags go into autoscaler_tags",
    ),
    "autoscaler_chart_version": (r"[-+.*^~<>=|,\w ]*[0-9*][-+.*\w]*", "a chart's version"),
    "autoscaler_chart_source": (DNS_NAME, "the name of a HelmRepository"),
    "source_namespace": (DNS_NAME, "the name of a namespace"),
    "autoscaler_priority_class": (f"({DNS_NAME})?", "the name of a PriorityClass"),
}
_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_UNITS = {"": Decimal(1), "m": Decimal("0.001")} | {
    unit: Decimal(base) ** power
    for base, units in ((1000, ("k", "M", "G", "T")), (1024, ("Ki", "Mi", "Gi", "Ti")))
    for power, unit in enumerate(units, start=1)
}
_QUANTITY = re.compile(rf"([0-9]*\.?[0-9]+(?:e[0-9]{{1,2}})?)({'|'.join(_UNITS)})")
# The container runtime refuses less. People who mean 512Mi write 512m.
_LEAST_MEMORY = 6 * 2**20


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
    found = _AT_ONCE | _PROFILES[given[labels.PROFILE]]
    found["expander"] = ",".join(given[labels.EXPANDER])
    for delay in _DELAYS:
        if (seconds := given.get(delay)) is not None:
            found[_flag(delay.name)] = duration(seconds)
    # Or a node that was once needed would stay for five minutes, whatever the tenant has set.
    if (unneeded := given.get(labels.UNNEEDED_TIME) or _RECHECK_SECONDS) < _RECHECK_SECONDS:
        found[_RECHECK] = duration(unneeded)
    if total := given.get(labels.MAX_TOTAL):
        found[_flag(labels.MAX_TOTAL.name)] = str(total)
    for cap in (labels.MAX_CORES, labels.MAX_MEMORY):
        if most := given.get(cap):
            found[_flag(cap.name).removeprefix("max-")] = f"0:{most}"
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
        flavors=given.get(labels.FLAVORS) or (),
        windows=given.get(labels.SCHEDULE) or (),
        spares=given[labels.SPARES],
    )


def _flag(label: str) -> str:
    return label.removeprefix("autoscaler_").replace("_", "-")


def _option(label: str) -> str:
    return _flag(label).replace("-", "")


def check_options(settings: Settings) -> None:
    """They reach every cluster's autoscaler at its next poll."""
    if faults := [*_texts(settings), *_resources(settings)]:
        raise misconfigured(" ".join(faults))


def _texts(settings: Settings) -> Iterator[str]:
    for option, (pattern, wanted) in _PATTERNS.items():
        if not re.fullmatch(pattern, text := getattr(settings, option) or ""):
            yield f"{option} cannot be {text!r}. Use {wanted}."
    for key, value in settings.autoscaler_node_selector.items():
        if not KEY.fullmatch(key) or (value and not names.LABEL_VALUE.fullmatch(value)):
            yield f"autoscaler_node_selector: {key}:{value} is no label that a node can have."


def _resources(settings: Settings) -> Iterator[str]:
    requests, limits = settings.autoscaler_requests, settings.autoscaler_limits
    for option, given in (("autoscaler_requests", requests), ("autoscaler_limits", limits)):
        for name, text in given.items():
            amount = _amount(text)
            if name not in _RESOURCES:
                yield f"{option}: {name!r} is unknown. Use {', '.join(_RESOURCES)}."
            elif amount is None or (name == "memory" and 0 < amount < _LEAST_MEMORY):
                yield f"{option}: {name} cannot be {text!r}. Use a quantity such as 256Mi or 0.5."
    for name in requests.keys() & limits.keys():
        asked, most = _amount(requests[name]), _amount(limits[name])
        if asked and most is not None and asked > most:
            yield (
                f"autoscaler_requests: {name} {requests[name]} is above its limit of "
                f"{limits[name]}. Lower it, or raise autoscaler_limits."
            )


def _amount(text: str) -> Decimal | None:
    match = _QUANTITY.fullmatch(text)
    return Decimal(match[1]) * _UNITS[match[2]] if match else None
