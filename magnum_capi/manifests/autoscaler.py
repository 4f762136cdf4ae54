"""The autoscaler's objects on the management cluster."""

import collections
import json

import yaml

from magnum_capi.conf import Settings
from magnum_capi.kinds import Object
from magnum_capi.manifests import autoscaler_pod, machine_pool
from magnum_capi.manifests.autoscaler_pod import AutoscalerPod
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec import names
from magnum_capi.spec.record import Record

COMPONENT = "autoscaler"
STATUS_COMPONENT = "autoscaler-status"
# Of the Deployment that a resource set applies. The driver itself never writes it.
DEPLOYMENT_COMPONENT = "autoscaler-deployment"
RUNNING_COMPONENTS = (COMPONENT, DEPLOYMENT_COMPONENT)


def common(renderer: Renderer, record: Record, pod: AutoscalerPod) -> list[Object]:
    """What the autoscaler needs around it, however it is delivered."""
    priorities = _priorities(renderer, record) if autoscaler_pod.uses_priorities(record) else []
    return [*access(renderer, record, pod), *priorities]


def access(renderer: Renderer, record: Record, pod: AutoscalerPod) -> list[Object]:
    """An account whose rights end at the cluster's namespace, and reach no Secret."""
    providers = [machine_pool.provider(group) for group in record.groups if group.pool]
    return [
        renderer.object("service-account", pod.name, component=COMPONENT),
        renderer.object(
            "autoscaler-role",
            pod.name,
            component=COMPONENT,
            scale_verb=pod.scale_verb,
            pool_kinds=sorted({(kind.group, kind.plural) for kind in providers}),
        ),
        renderer.object("role-binding", pod.name, component=COMPONENT, account=pod.name),
    ]


def release(renderer: Renderer, pod: AutoscalerPod, settings: Settings) -> Object:
    # The chart drops what follows an underscore, which is how a flag is given twice.
    seen: collections.Counter[str] = collections.Counter()
    extra_args = {}
    for flag, value in pod.flags:
        extra_args[f"{flag}_{seen[flag]}" if seen[flag] else flag] = value
        seen[flag] += 1
    return renderer.object(
        "helm-release",
        pod.name,
        component=COMPONENT,
        release=pod.name,
        chart="cluster-autoscaler",
        version=settings.autoscaler_chart_version,
        source=settings.autoscaler_chart_source,
        source_namespace=settings.source_namespace,
        workload_namespace=None,
        values_from=None,
        values=renderer.data("autoscaler-values", pod=pod, extra_args=extra_args),
    )


def status_mirror(renderer: Renderer, meaning: str) -> Object:
    return renderer.object(
        "config-map", names.AUTOSCALER_STATUS, component=STATUS_COMPONENT, data={"status": meaning}
    )


def _priorities(renderer: Renderer, record: Record) -> list[Object]:
    """The priority expander reads its ConfigMap from the workload cluster."""
    # It passes over a group that no pattern matches.
    patterns = {0: [".*"]}
    for group in record.workers:
        if group.scaling.priority:
            own = (f".*/{each.name}$" for each in group.placements)
            patterns.setdefault(group.scaling.priority, []).extend(own)
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"},
        "data": {"priorities": yaml.safe_dump(patterns)},
    }
    data = {"priorities.json": json.dumps(config_map)}
    return renderer.delivered(names.AUTOSCALER_PRIORITIES, COMPONENT, data)
