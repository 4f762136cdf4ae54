"""What tests on the rig look at, and the small moves that many of them make."""

import json

from magnum_capi import kinds
from magnum_capi.errors import Unavailable
from magnum_capi.kube.transport import Transport
from magnum_capi.sandbox.controllers.knobs import PREFIX, Knob
from magnum_capi.sandbox.controllers.objects import annotations, deleting, labels, name
from magnum_capi.spec import names, record
from magnum_capi.spec.annotations import MAX_SIZE, MIN_SIZE
from magnum_capi.spec.labels.values import DOT
from magnum_capi.spec.names import CLUSTER_NAME_LABEL, RECORD
from tests.support.rig.cluster import NEIGHBOUR, WORKER, is_neighbours


def nodes(cluster, group=None):
    return {name(each) for each in cluster.objects(kinds.MACHINE, group) if not deleting(each)}


def marks(cluster, group=WORKER):
    return annotations(cluster.deployment(group))


def bounds(cluster, group=WORKER):
    return marks(cluster, group).get(MIN_SIZE), marks(cluster, group).get(MAX_SIZE)


def annotate(cluster, obj, values):
    cluster.rig.kube.patch(obj, {"metadata": {"annotations": values}})


def replicas(cluster, group=WORKER):
    return cluster.deployment(group)["spec"]["replicas"]


def deployments(cluster, group=WORKER):
    """In the order of the record's placements."""
    stored = cluster.rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, RECORD)
    spec = record.loads(stored["data"][record.KEY]).group(cluster.groups[group]["uuid"])
    found = {name(each): each for each in cluster.parts(spec.uuid)}
    return [found[p.name] for p in spec.placements if p.name in found or not p.retired]


def placed(cluster, group=WORKER):
    """The minimum, the size and the maximum of each placement."""

    def bound(obj, key):
        return int(annotations(obj)[key]) if key in annotations(obj) else None

    return [
        (bound(each, MIN_SIZE), each["spec"]["replicas"], bound(each, MAX_SIZE))
        for each in deployments(cluster, group)
    ]


def releases(cluster):
    return {name(each): each["spec"] for each in cluster.objects(kinds.HELM_RELEASE)}


def credentials(cluster):
    found = cluster.rig.cloud.named(cluster.names.cloud_prefix)
    return {each["id"] for each in found if "user" in each}


def health(cluster):
    """The verdict of a new poll, and its reasons."""
    cluster.rig.poll("health", cluster)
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


def refuse(cluster, text, *subjects, knob=Knob.SERVER_ERROR):
    """Has the cloud refuse new servers: all, or those of each zone, flavor ID or group."""
    cluster.rig.referee.met_refusal = True
    keys = [knob.narrowed(subject) for subject in subjects] or [knob.key]
    namespace = cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace)
    cluster.rig.kube.patch(namespace, {"metadata": {"annotations": dict.fromkeys(keys, text)}})


def kill(cluster, *machines):
    """Their kubelets go silent now."""
    cluster.rig.referee.disruption.troubled = True
    for each in machines:
        cluster.rig.note(f"{name(each)} dies")
        cluster.rig.referee.disruption.ever_dead.add(name(each))
        turn(cluster, Knob.DEAD_NODE, "now", each)


def revive(cluster):
    for each in cluster.objects(kinds.MACHINE):
        if Knob.DEAD_NODE.key in annotations(each):
            turn(cluster, Knob.DEAD_NODE, None, each)


def block_drains(cluster, blocked=True):
    """As a disruption budget does that lets no pod leave a worker."""
    judge = cluster.rig.referee.disruption
    if blocked != judge.budget_blocks:
        cluster.rig.note(f"a budget {'blocks' if blocked else 'allows'} drains")
        judge.troubled = judge.budget_has_blocked = True
        judge.budget_blocks = blocked
        keys = (Knob.HOLD.narrowed(group) for group in (WORKER, "a", "b"))
        knobs = dict.fromkeys(keys, "budget" if blocked else None)
        if namespace := cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace):
            cluster.rig.kube.patch(namespace, {"metadata": {"annotations": knobs}})


def move_in(cluster, obj):
    """A copy of the object, as a neighbour's in the same namespace."""
    theirs = {**labels(obj), CLUSTER_NAME_LABEL: NEIGHBOUR}
    title = f"theirs-{cluster.rig.api.version}"
    metadata = {"name": title, "namespace": cluster.names.namespace, "labels": theirs}
    spec = {**obj["spec"], "clusterName": NEIGHBOUR}
    cluster.rig.note(f"a neighbour makes {obj['kind']} {title}")
    return cluster.rig.kube.create({**obj, "metadata": metadata, "spec": spec})


def move_out(cluster):
    for obj in filter(is_neighbours, cluster.rig.api.everything(cluster.names.namespace)):
        cluster.rig.api.overwrite(obj, None)


def make_room(cluster):
    if namespace := cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace):
        keys = (key for key in annotations(namespace) if key.startswith(f"{PREFIX}server-"))
        cluster.rig.kube.patch(namespace, {"metadata": {"annotations": dict.fromkeys(keys)}})


def outage(patch):
    def down(*request):
        raise Unavailable("The management cluster does not answer.")

    patch.setattr(Transport, "send", down)


def run_for(rig, seconds, step):
    """Controllers and both polls take turns, with no demand that anything settles."""
    for _ in range(seconds // step):
        rig.step_controllers()
        rig.poll("status")
        rig.poll("health")
        rig.wait(step)


def last_operation(cluster):
    stored = cluster.rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.RECORD)
    found = record.loads(stored["data"][record.KEY]).last_operation
    return found and (found.kind, found.phase)


def run_until(rig, check, step=10):
    """Returns what the check gave, once that is true."""
    __tracebackhide__ = True
    for _ in range(40):
        run_for(rig, step, step)
        if found := check():
            return found
    row = rig.cluster.row or {}
    shown = map(row.get, ("status", "status_reason", "health_status", "health_status_reason"))
    raise AssertionError("\n".join(["It never came about.", *map(str, shown), *rig.log]))


def run_until_row(cluster, status="", reason="", group=None):
    """Returns the row, once it has the status and its reason has the text."""

    def shown():
        row = cluster.groups[group] if group else cluster.row
        return status in row["status"] and reason in (row["status_reason"] or "") and row

    return run_until(cluster.rig, shown)


def run_until_health(cluster, subject, text):
    """Returns the verdict that came with the text."""

    def shown():
        reasons = json.loads(cluster.row["health_status_reason"] or "{}")
        return text in reasons.get(subject, "") and cluster.row["health_status"]

    return run_until(cluster.rig, shown)


def run_until_count(cluster, count, group=WORKER):
    """Until the row, the object and the ready machines all agree on it."""

    def agreed():
        live, row = cluster.deployment(group), cluster.groups[group]
        found = {live["status"].get(key) for key in ("replicas", "readyReplicas")}
        return found | {live["spec"]["replicas"], row["node_count"]} == {count}

    run_until(cluster.rig, agreed)
