"""What tests on the rig look at, and the small moves that many of them make."""

import json

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.objects import deleting, name
from magnum_capi.spec.values import DOT
from tests.support.rig.cluster import WORKER


def nodes(cluster):
    return {name(each) for each in cluster.objects(kinds.MACHINE) if not deleting(each)}


def replicas(cluster, group=WORKER):
    return cluster.deployment(group)["spec"]["replicas"]


def releases(cluster):
    return {name(each): each["spec"] for each in cluster.objects(kinds.HELM_RELEASE)}


def credentials(cluster):
    found = cluster.rig.cloud.named(cluster.names.cloud_prefix)
    return {each["id"] for each in found if "user" in each}


def health(cluster):
    """The verdict of a new poll, and its reasons."""
    cluster.rig.poll("health")
    return cluster.row["health_status"], json.loads(cluster.row["health_status_reason"])


def assert_fault(cluster, subject, text):
    status, reasons = health(cluster)
    assert (status, text in reasons.get(subject, "")) == ("UNHEALTHY", True), reasons


def assert_healthy(cluster):
    status, reasons = health(cluster)
    assert status == "HEALTHY", reasons


def done(task):
    """Runs a request that must be accepted, and all that follows from it."""
    assert not task.finish().error, task.error
    task.cluster.rig.settle()


def refusal(task):
    return str(task.finish().error).replace(DOT, ".")


def turn(cluster, knob, value, obj=None):
    """Sets a simulator's knob on the object, or on the whole cluster. None takes it off."""
    target = obj or cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace)
    cluster.rig.kube.patch(target, {"metadata": {"annotations": {knob.key: value}}})


def run_for(rig, seconds, step):
    """Controllers and both polls take turns, with no demand that anything settles."""
    for _ in range(seconds // step):
        rig.step_controllers()
        rig.poll("status")
        rig.poll("health")
        rig.wait(step)
