"""Small steps that many tests of the driver share."""

import base64

from cryptography import x509

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.workload import client_cas
from magnum_capi.spec import annotations, names
from tests.support.magnum import DEFAULT_WORKER
from tests.support.waiting import eventually

AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}


def created(user, template="k8s-1.34", **fields):
    cluster = user.create_cluster(template, **fields)
    cluster.wait_for("CREATE_COMPLETE")
    return cluster


def turn(cluster, knob, value, obj=None):
    """Sets a simulator's knob on the object, or on the whole cluster. None takes it off."""
    target = obj or cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)
    annotate(cluster, target, {getattr(knob, "key", knob): value})


def annotate(cluster, obj, values):
    cluster.kube.patch(obj, {"metadata": {"annotations": values}})


def marks(cluster, group=DEFAULT_WORKER):
    return cluster.machine_deployment(group)["metadata"]["annotations"]


def bounds(cluster, group=DEFAULT_WORKER):
    found = marks(cluster, group)
    return found.get(annotations.MIN_SIZE), found.get(annotations.MAX_SIZE)


def replicas(cluster, group=DEFAULT_WORKER):
    return cluster.machine_deployment(group)["spec"]["replicas"]


def machines(cluster, group=None):
    selector = f"{names.GROUP_UUID_LABEL}={cluster.nodegroup(group)['uuid']}" if group else ""
    return cluster.objects(kinds.MACHINE, selector)


def machine_names(cluster, group=None):
    return {machine["metadata"]["name"] for machine in machines(cluster, group)}


def release(cluster, name=names.AUTOSCALER):
    return cluster.kube.get(kinds.HELM_RELEASE, cluster.namespace, name)


def secret(cluster, name, key):
    return base64.b64decode(cluster.kube.get(kinds.SECRET, cluster.namespace, name)["data"][key])


def wait_for_count(cluster, count, group=DEFAULT_WORKER):
    """Until Magnum, the object and the ready machines all agree on it."""

    def agreed():
        deployment = cluster.machine_deployment(group)
        status = deployment.get("status", {})
        found = {
            status.get("replicas"),
            status.get("readyReplicas"),
            deployment["spec"]["replicas"],
        }
        return found | {cluster.nodegroup(group)["node_count"]} == {count}

    eventually(agreed, cluster.describe)


def wait_for_reason(cluster, text, nodegroup=None):
    def shown():
        row = cluster.nodegroup(nodegroup) if nodegroup else cluster.show()
        return row if row and text in (row["status_reason"] or "") else None

    return eventually(shown, lambda: f"no {text!r}\n{cluster.describe()}")


def wait_for_health_reason(cluster, subject, text):
    """Returns the health status that came with it."""

    def shown():
        row = cluster.show()
        return text in (row["health_status_reason"] or {}).get(subject, "") and row["health_status"]

    return eventually(shown, lambda: f"no {text!r} for {subject}\n{cluster.describe()}")


def assert_nothing_left(cluster, keystone, *owners):
    eventually(lambda: not cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace))
    for owner in owners or [cluster.user]:
        assert [c["name"] for c in keystone.credentials(owner) if cluster.uuid in c["name"]] == []


def client_ca(cluster):
    [plane] = cluster.objects(kinds.CONTROL_PLANE)
    return x509.load_pem_x509_certificate(client_cas([plane["spec"]["kubeadmConfigSpec"]]))
