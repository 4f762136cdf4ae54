"""The autoscaler's pod, however it is delivered. Tenants reach only its typed flags."""

import re
from dataclasses import dataclass, field
from typing import Any

from magnum_capi.conf import Settings, misconfigured
from magnum_capi.spec import annotations, autoscaler
from magnum_capi.spec.model import Pairs
from magnum_capi.spec.record import Record

_NOBODY = 65534
# In place of --scale-down-enabled, which is deprecated. The delay also runs from the pod's start,
# and the second flag keeps unneeded nodes from being tainted meanwhile.
_NEVER_SHRINK = {"scale-down-delay-after-add": "876000h", "max-bulk-soft-taint-count": "0"}
_TOLERATION = re.compile(r"([\w./-]+)(?:=([\w.-]*))?(?::(NoSchedule|PreferNoSchedule|NoExecute))?")


@dataclass(frozen=True, slots=True)
class AutoscalerPod:
    repository: str
    tag: str
    flags: Pairs
    annotations: dict[str, str]
    priority_class: str
    node_selector: dict[str, str]
    tolerations: list[dict[str, str]]
    resources: dict[str, dict[str, str]]
    name: str
    security_context: dict[str, Any] = field(
        default_factory=lambda: {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
    )
    container_security_context: dict[str, Any] = field(
        default_factory=lambda: {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
    )

    @property
    def scale_verb(self) -> str:
        """Which verb this image scales with. A tag that tells no version is taken as recent."""
        match = re.match(r"v?1\.([0-9]+)", self.tag)
        return "update" if match and int(match[1]) <= 32 else "patch"


def pod(
    record: Record, minor: int, kubeconfig_version: str, settings: Settings, shapes: str = ""
) -> AutoscalerPod:
    """``minor`` is that of the running control plane, which lags the record's in an upgrade."""
    autoscaler.check_options(settings)
    expanders = dict(record.cluster.autoscaler_flags)["expander"].split(",")
    if uses_priorities(record) and "priority" not in expanders:
        expanders.insert(0, "priority")
    own = record.cluster.autoscaler_flags
    if autoscaler.NEVER_SHRINKS in own:
        replaced = {autoscaler.NEVER_SHRINKS[0], *_NEVER_SHRINK}
        own = (*(flag for flag in own if flag[0] not in replaced), *_NEVER_SHRINK.items())
    if any(len(group.zones) > 1 for group in record.workers):
        own = autoscaler.balancing_zones(own)
    flags = (
        ("enforce-node-group-min-size", "true"),
        ("expander", ",".join(expanders)),
        ("kube-client-burst", str(2 * settings.autoscaler_api_qps)),
        ("kube-client-qps", str(settings.autoscaler_api_qps)),
        ("logtostderr", "true"),
        ("stderrthreshold", "info"),
        ("v", "1"),
        *(flag for flag in own if flag[0] != "expander"),
    )
    return AutoscalerPod(
        name=record.cluster.names.autoscaler,
        repository=settings.autoscaler_image,
        tag=autoscaler.tag(minor, settings),
        flags=flags,
        # The autoscaler reads its kubeconfig only at its start.
        annotations={annotations.KUBECONFIG_VERSION: kubeconfig_version}
        | ({annotations.NODE_SHAPES: shapes} if shapes else {}),
        priority_class=settings.autoscaler_priority_class,
        node_selector=dict(settings.autoscaler_node_selector),
        tolerations=[_toleration(text) for text in settings.autoscaler_tolerations],
        resources={
            "requests": dict(settings.autoscaler_requests),
            "limits": dict(settings.autoscaler_limits),
        },
    )


def uses_priorities(record: Record) -> bool:
    asked = "priority" in dict(record.cluster.autoscaler_flags)["expander"].split(",")
    return asked or any(group.scaling.priority is not None for group in record.workers)


def _toleration(text: str) -> dict[str, str]:
    match = _TOLERATION.fullmatch(text.strip())
    if not match:
        raise misconfigured(f"autoscaler_tolerations: {text!r} is not key[=value][:effect]")
    key, value, effect = match.groups()
    fields = {
        "key": key,
        "operator": "Equal" if value else "Exists",
        "value": value,
        "effect": effect,
    }
    return {name: each for name, each in fields.items() if each}
