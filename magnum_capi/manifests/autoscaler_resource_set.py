"""The autoscaler as a Deployment, which a ClusterResourceSet applies to the management cluster."""

import json

from magnum_capi import kinds
from magnum_capi.conf import Settings, misconfigured
from magnum_capi.kinds import Object
from magnum_capi.manifests.autoscaler import COMPONENT, DEPLOYMENT_COMPONENT
from magnum_capi.manifests.autoscaler_pod import AutoscalerPod
from magnum_capi.manifests.render import Renderer, annotated, stamped
from magnum_capi.spec import annotations, names
from magnum_capi.spec.features import BY_RESOURCE_SET, Features


def management_cluster(settings: Settings) -> str | None:
    """As <namespace>/<name>. None unless the operator has chosen this delivery."""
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


def parts(
    renderer: Renderer, applied: Object, reference: str, *, namespace_uid: str, requested_at: int
) -> list[Object]:
    """The payload, and the resource set. Only a payload that has changed is applied again."""
    namespace, cluster = reference.split("/")
    name, request = renderer.names.resource_set, {annotations.REQUESTED_AT: str(requested_at)}
    data = {"deployment.json": json.dumps(annotated(applied, request))}
    payload, resource_set = renderer.delivered(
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
        for obj in (annotated(payload, request), resource_set)
    ]
