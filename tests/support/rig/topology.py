"""What Cluster API does about a Cluster's topology, as far as a change of driver meets it."""

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import DEPLOYMENT_NAME, deleting, dig, labels, name

OWNED = "topology.cluster.x-k8s.io/owned"
GROUP = "topology.cluster.x-k8s.io/deployment-name"


def reconcile(scope, cluster):
    """It undoes others' edits of what the topology sets. It makes no object anew."""
    topology = cluster["spec"].get("topology")
    if not topology or deleting(cluster):
        return
    groups = {each["name"]: each for each in topology["workers"]["machineDeployments"]}
    for deployment in scope.members(cluster, kinds.MACHINE_DEPLOYMENT):
        if wanted := groups.get(labels(deployment).get(GROUP)):
            spec = {"template": {"spec": {"version": topology["version"]}}}
            spec |= {"replicas": wanted["replicas"]} if "replicas" in wanted else {}
            scope.patch(deployment, metadata=wanted.get("metadata", {}), spec=spec)
        elif OWNED in labels(deployment):
            scope.delete(deployment)
    if plane := scope.get(kinds.CONTROL_PLANE, cluster["spec"]["controlPlaneRef"]["name"]):
        spec = {"version": topology["version"], "replicas": topology["controlPlane"]["replicas"]}
        scope.patch(plane, spec=spec)


def finalize(scope, obj):
    """Of a deployment or a set, also once the topology is gone. It deletes unused templates."""
    finalizer = f"{obj['kind'].lower()}.topology.cluster.x-k8s.io"
    if OWNED not in labels(obj):
        return
    if not deleting(obj):
        scope.adopt(obj, finalizer=finalizer)
    elif finalizer in obj["metadata"]["finalizers"]:
        others = (*scope.all(kinds.MACHINE_DEPLOYMENT), *scope.all(kinds.MACHINE_SET))
        kin = [each for each in others if _deployment(each) == _deployment(obj)]
        used = {template for each in kin if not deleting(each) for template in _templates(each)}
        for kind, title in _templates(obj) - used:
            if template := scope.get(kind, title):
                scope.delete(template)
        scope.release(obj, finalizer)


def _deployment(obj):
    return labels(obj).get(DEPLOYMENT_NAME, name(obj))


def _templates(owner):
    spec = owner["spec"]["template"]["spec"]
    return {
        (kinds.MACHINE_TEMPLATE, spec["infrastructureRef"]["name"]),
        (kinds.BOOTSTRAP_TEMPLATE, dig(spec, "bootstrap", "configRef", "name")),
    }
