"""Cluster API's ClusterResourceSet controller. It restores nothing, and leaves what it applied."""

import base64

import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import workload
from magnum_capi.sandbox.controllers.conditions import NOT_PAUSED, Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import annotations, deleting, name, selects, uid
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.sandbox.loopback import HttpError

FINALIZER = "addons.cluster.x-k8s.io"
SECRET_TYPE = "addons.cluster.x-k8s.io/resource-set"
WORKLOAD_NAMESPACES = (None, "default", "kube-system")
RETRY_SECONDS = 1


class NotApplied(Exception):
    pass


def reconcile(scope: Scope, resource_set: Object) -> None:
    if deleting(resource_set):
        scope.release(resource_set, FINALIZER)
        return
    resource_set = scope.adopt(resource_set, finalizer=FINALIZER)
    selector = resource_set["spec"]["clusterSelector"]
    clusters = [
        cluster
        for cluster in scope.all(kinds.CLUSTER)
        if any(selector.values()) and selects(selector, cluster) and not deleting(cluster)
    ]
    outcome = Condition("ResourcesApplied", True, "Applied")
    try:
        for cluster in clusters:
            for resource in resource_set["spec"]["resources"]:
                _deliver(scope, resource_set, cluster, resource)
    except (NotApplied, HttpError):
        message = "Failed to apply ClusterResourceSet resources to Cluster"
        outcome = Condition("ResourcesApplied", False, "NotApplied", message)
        scope.again_in(RETRY_SECONDS)
    scope.set_status(resource_set, [outcome, NOT_PAUSED] if clusters else [NOT_PAUSED])


def _deliver(scope: Scope, resource_set: Object, cluster: Object, resource: Object) -> None:
    holder = scope.get(Kind("v1", resource["kind"]), resource["name"])
    if not holder:
        return
    is_secret = resource["kind"] == kinds.SECRET.name
    if is_secret and holder.get("type") != SECRET_TYPE:
        raise NotApplied
    scope.adopt(holder, resource_set)
    payload = [text for _, text in sorted(holder.get("data", {}).items())]
    applied: dict[str, list[str]] = scope.remember((uid(resource_set), uid(cluster)), dict)
    key = f"{resource['kind']}/{resource['name']}"
    overwrite = resource_set["spec"].get("strategy") == "Reconcile"
    if key in applied and (applied[key] == payload or not overwrite):
        return
    apply = _to_management if Knob.SELF_MANAGED.key in annotations(cluster) else _to_workload
    for text in payload:
        for document in yaml.safe_load_all(base64.b64decode(text) if is_secret else text):
            for obj in filter(None, document if isinstance(document, list) else [document]):
                apply(scope, cluster, obj, overwrite)
    applied[key] = payload


def _to_management(scope: Scope, cluster: Object, obj: Object, overwrite: bool) -> None:
    kind, namespace = Kind.of(obj), obj["metadata"].get("namespace")
    if not scope.client.get(kind, namespace, name(obj)):
        scope.client.create(obj)
    elif overwrite:
        scope.client.request("PUT", path_of(kind, namespace, name(obj)), json=obj)


def _to_workload(scope: Scope, cluster: Object, obj: Object, overwrite: bool) -> None:
    objects, namespace = workload.of(scope, cluster).objects, obj["metadata"].get("namespace")
    placed = (
        namespace in WORKLOAD_NAMESPACES or path_of(kinds.NAMESPACE, None, namespace) in objects
    )
    if not placed or not workload.answers(scope, cluster):
        raise NotApplied
    path = path_of(Kind.of(obj), namespace, name(obj))
    if overwrite or path not in objects:
        objects[path] = lambda: obj
