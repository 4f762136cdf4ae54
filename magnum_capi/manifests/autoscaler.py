"""The autoscaler's objects on the management cluster: a HelmRelease or a resource set."""

import collections
import json

import yaml

from magnum_capi import kinds
from magnum_capi.conf import Settings, misconfigured
from magnum_capi.kinds import Object
from magnum_capi.manifests import autoscaler_pod, machine_pool
from magnum_capi.manifests.autoscaler_pod import AutoscalerPod
from magnum_capi.manifests.render import Renderer, annotated, stamped
from magnum_capi.spec import annotations, names
from magnum_capi.spec.features import BY_RESOURCE_SET, Features
from magnum_capi.spec.names import Location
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
    role = renderer.object(
        "autoscaler-role",
        pod.name,
        component=COMPONENT,
        scale_verb=pod.scale_verb,
        pool_kinds=sorted({(kind.group, kind.plural) for kind in providers}),
    )
    # Machines have random names, so an admission policy keeps it off a neighbour's.
    for rule in role["rules"] if renderer.names.adopted else ():
        if any(each.endswith("/scale") for each in rule["resources"]):
            rule["resourceNames"] = [p.name for group in record.workers for p in group.placements]
    return [
        renderer.object("service-account", pod.name, component=COMPONENT),
        role,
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
    name = renderer.names.own(names.AUTOSCALER_STATUS)
    return renderer.object("config-map", name, component=STATUS_COMPONENT, data={"status": meaning})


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


def management_cluster(settings: Settings, own: Location) -> str | None:
    """As <namespace>/<name>. None unless the operator has chosen this delivery."""
    if own.adopted:
        return None  # A payload is bound to the namespace that it goes into, which is shared.
    reference = Features.configured(settings).management_cluster
    if settings.autoscaler_delivery == BY_RESOURCE_SET and not reference:
        raise misconfigured(
            f"management_cluster is {settings.management_cluster or 'unset'}. With "
            f"autoscaler_delivery = {BY_RESOURCE_SET} it must be <namespace>/<name> of a Cluster."
        )
    return reference


def deployment(renderer: Renderer, pod: AutoscalerPod) -> Object:
    return stamped(
        renderer.object("autoscaler-deployment", pod.name, component=DEPLOYMENT_COMPONENT, pod=pod)
    )


def resource_set(
    renderer: Renderer, applied: Object, reference: str, *, namespace_uid: str, requested_at: int
) -> list[Object]:
    """The payload, and the resource set. Only a payload that has changed is applied again."""
    namespace, cluster = reference.split("/")
    name, request = renderer.names.resource_set, {annotations.REQUESTED_AT: str(requested_at)}
    data = {"deployment.json": json.dumps(annotated(applied, request))}
    payload, applier = renderer.delivered(
        name, COMPONENT, data, {names.CLUSTER_NAME_LABEL: cluster}
    )
    # Whatever becomes of the cluster, the garbage collector takes these along with its namespace.
    owner = {
        "apiVersion": kinds.NAMESPACE.api_version,
        "kind": kinds.NAMESPACE.name,
        "name": renderer.names.namespace,
        "uid": namespace_uid,
    }
    placement = {"namespace": namespace, "ownerReferences": [owner]}
    home = {annotations.HOME: renderer.names.namespace}
    return [
        annotated({**obj, "metadata": {**obj["metadata"], **placement}}, home)
        for obj in (annotated(payload, request), applier)
    ]
