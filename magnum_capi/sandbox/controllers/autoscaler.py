"""cluster-autoscaler's clusterapi provider. It has no rights but those of its ServiceAccount."""

import time
from dataclasses import dataclass, field

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import autoscaler_pod, conditions, knobs, workload
from magnum_capi.sandbox.controllers.autoscaler_pod import Pod
from magnum_capi.sandbox.controllers.autoscaler_status import Group, Report
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    DELETE_MACHINE,
    DEPLOYMENT_NAME,
    PAUSED,
    POOL_NAME,
    annotations,
    deleting,
    dig,
    labels,
    name,
    now,
    replicas,
    seconds,
    selects,
    uid,
)
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.kube_client import KubeClient, path_of
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec.names import GROUP_UUID_LABEL

BOUND = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
UNNEEDED_TIME = "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime"
STATUS_NAME = "cluster-autoscaler-status"
WATCHED = (kinds.MACHINE_DEPLOYMENT, kinds.MACHINE_SET, kinds.MACHINE_POOL, kinds.MACHINE)
RETRY_SECONDS = 2
# The default ten minutes for which a node must be unneeded pass in one second.
SPEED = 600


@dataclass
class Process:
    """One run of the autoscaler. It starts anew when its account or its rights change."""

    inputs: object = None
    client: KubeClient | None = None
    synced: set[Kind] = field(default_factory=set)
    started: str = field(default_factory=now)


def reconcile(scope: Scope, cluster: Object) -> None:
    objects = workload.of(scope, cluster).objects
    published = {}
    for pod in autoscaler_pod.running(scope):
        if pod.kubeconfig_secret == f"{name(cluster)}-kubeconfig" and workload.answers(
            scope, cluster
        ):
            report = _scan(scope, cluster, pod)
            published[path_of(kinds.CONFIG_MAP, report.namespace, STATUS_NAME)] = report.config_map
    objects.update(published)
    for path in [path for path in objects if path.endswith(f"/{STATUS_NAME}")]:
        if path not in published:
            del objects[path]


def _scan(scope: Scope, cluster: Object, pod: Pod) -> Report:
    process = scope.remember((uid(pod.source), Process), Process)
    mood = knobs.read(scope, Knob.AUTOSCALER, pod.source)
    groups = _discover(scope, pod)
    client = None if mood == "initializing" else _sync(scope, pod, process, groups)
    if client and mood != "stale":
        wanted = _wanted(scope, groups)
        for group in groups:
            try:
                _resize(scope, client, pod, group, groups, wanted[name(group.owner)])
            except HttpError as error:
                if error.status not in (403, 404, 409):
                    raise
                scope.again_in(RETRY_SECONDS)
    return Report(
        namespace=pod.flags.get("namespace", "kube-system"),
        started=process.started if client else None,
        groups=groups,
        machines=scope.members(cluster, kinds.MACHINE),
        stale=mood == "stale",
        override=knobs.read(scope, Knob.AUTOSCALER_STATUS, pod.source),
        launched=process.started,
    )


def _sync(scope: Scope, pod: Pod, process: Process, groups: list[Group]) -> KubeClient | None:
    """Lists and watches what the real one does, and like it waits for ever if it may not."""
    rights = [*scope.all(kinds.ROLE), *scope.all(kinds.ROLE_BINDING)]
    account = scope.get(kinds.SERVICE_ACCOUNT, pod.account) or {}
    inputs = [pod.discovery, *(obj["metadata"]["resourceVersion"] for obj in [account, *rights])]
    if not process.client or inputs != process.inputs:
        process.client = scope.connect(scope.client.token_for(scope.namespace, pod.account))
        process.inputs, process.synced = inputs, set()
    templates = {_infrastructure_kind(scope, group.owner) for group in groups}
    for kind in {*WATCHED, *filter(None, templates)} - process.synced:
        path = path_of(kind, pod.discovery.get("namespace"))
        try:
            process.client.request("GET", path, params={"limit": 1})
            query = {"watch": "true", "resourceVersion": "0"}
            process.client.request("GET", path, params=query, stream=True).close()
        except HttpError:
            scope.again_in(RETRY_SECONDS)
            return None
        process.synced.add(kind)
    return process.client


def _infrastructure_kind(scope: Scope, owner: Object) -> Kind | None:
    reference = owner["spec"]["template"]["spec"]["infrastructureRef"]
    known = scope.remember(Kind, lambda: {kinds.MACHINE_TEMPLATE.name: kinds.MACHINE_TEMPLATE})
    if reference["kind"] not in known and (found := scope.resolve(reference)):
        known[reference["kind"]] = Kind.of(found)
    return known.get(reference["kind"])


def _discover(scope: Scope, pod: Pod) -> list[Group]:
    terms = pod.discovery
    namespace, cluster = terms.pop("namespace", None), terms.pop("clusterName", None)
    groups = []
    for kind, key in ((kinds.MACHINE_DEPLOYMENT, DEPLOYMENT_NAME), (kinds.MACHINE_POOL, POOL_NAME)):
        for owner in scope.all(kind) if namespace in (None, scope.namespace) else []:
            if cluster not in (None, owner["spec"]["clusterName"]):
                continue
            if not selects({"matchLabels": terms}, owner):
                continue
            marks = annotations(owner)
            low, high = (marks.get(BOUND.format(end), "0") for end in ("min", "max"))
            if not (low.isdecimal() and high.isdecimal() and int(low) <= int(high)):
                return []  # One group's bad bounds end the real one's whole listing.
            sizable = replicas(owner) or {f"{CAPACITY}cpu", f"{CAPACITY}memory"} <= marks.keys()
            if int(high) and sizable and not (PAUSED in marks and pod.minor >= 36):
                machines = [
                    m for m in scope.all(kinds.MACHINE) if labels(m).get(key) == name(owner)
                ]
                backoff = knobs.read(scope, Knob.AUTOSCALER_BACKOFF, owner)
                groups.append(Group(owner, int(low), int(high), replicas(owner), machines, backoff))
    return groups


def _wanted(scope: Scope, groups: list[Group]) -> dict[str, int]:
    """Pods go to the smallest object of their node group that is not full, and leave the largest.

    Like the real one, it counts a machine that the cloud has refused as one that is coming.
    """
    sizes = {name(group.owner): group.target for group in groups}
    alike: dict[str, list[Group]] = {}
    for group in groups:
        alike.setdefault(labels(group.owner).get(GROUP_UUID_LABEL, uid(group.owner)), []).append(
            group
        )
    for own in alike.values():
        present, cores = sum(group.target for group in own), _number(scope, Knob.POD_CORES, own, 0)
        lack = _number(scope, Knob.DEMAND, own, present) - present
        waste = {name(g.owner): _cores(g) - cores if cores else 0 for g in own}
        for _ in range(min(lack, sum(group.maximum for group in own))):
            room = [name(g.owner) for g in own if sizes[name(g.owner)] < g.maximum]
            if fits := [each for each in room if waste[each] >= 0]:
                sizes[min(sorted(fits, key=sizes.__getitem__), key=waste.__getitem__)] += 1
        for _ in range(-lack):
            if surplus := [name(g.owner) for g in own if sizes[name(g.owner)] > g.minimum]:
                sizes[max(surplus, key=sizes.__getitem__)] -= 1
    return sizes


def _number(scope: Scope, knob: Knob, groups: list[Group], default: int) -> int:
    texts = (knobs.read(scope, knob, group.owner) or "" for group in groups)
    return next((int(each) for each in texts if each.isdecimal()), default)


def _cores(group: Group) -> float:
    text = annotations(group.owner).get(f"{CAPACITY}cpu", "0")
    return float(text.replace("m", "e-3"))


def _resize(
    scope: Scope, client: KubeClient, pod: Pod, group: Group, groups: list[Group], wanted: int
) -> None:
    enforced = group.minimum if pod.flags.get("enforce-node-group-min-size") == "true" else 0
    size = min(max(wanted, enforced), group.maximum)
    if limit := int(pod.flags.get("max-nodes-total", 0)):
        coming = sum(max(0, each.target - len(each.machines)) for each in groups)
        size = min(size, group.target + limit - len(scope.all(kinds.MACHINE)) - coming)
    if deleting(group.owner):
        return
    if size > group.target:
        if not group.backoff:
            _set_size(scope, client, pod, group, size)
    elif (size := max(wanted, group.minimum)) < group.target and _may_shrink(pod, group):
        ready = [m for m in group.machines if conditions.is_true(m, "Ready")]
        victims = ready[-(group.target - size) :]
        group.candidates = len(victims)
        times = (
            annotations(group.owner).get(UNNEEDED_TIME),
            pod.flags.get("scale-down-unneeded-time"),
        )
        delay = seconds(next(filter(None, times), "10m")) / SPEED
        # Stepping by hand skips every wait, but one of days is meant never to end.
        if victims and delay < SPEED and scope.took(group.owner, "unneeded", delay):
            for victim in victims:
                _mark(scope, client, victim)
            _set_size(scope, client, pod, group, group.target - len(victims))


def _may_shrink(pod: Pod, group: Group) -> bool:
    rolling = pod.minor >= 35 and conditions.is_true(group.owner, "RollingOut")
    # It removes one node at a time, and refuses any size above the maximum.
    stuck = group.target - 1 > group.maximum
    # The simulator skips this delay, but one of years is meant never to end.
    cooling = seconds(pod.flags.get("scale-down-delay-after-add", "10m")) > seconds("8760h")
    return not (cooling or rolling or stuck)


def _mark(scope: Scope, client: KubeClient, machine: Object) -> None:
    path = path_of(kinds.MACHINE, scope.namespace, name(machine))
    fresh = client.request("GET", path).json()
    stamp = time.strftime("%Y-%m-%d %H:%M:%S +0000 UTC", time.gmtime())  # as Go prints a time
    fresh["metadata"]["annotations"] = {**annotations(fresh), DELETE_MACHINE: stamp}
    scope.note(client.request("PUT", path, json=fresh).json())


def _set_size(scope: Scope, client: KubeClient, pod: Pod, group: Group, size: int) -> None:
    kind = Kind.of(group.owner)
    path = path_of(kind, scope.namespace, name(group.owner), "scale")
    scale = client.request("GET", path).json()
    if dig(scale, "spec", "replicas", default=0) != group.target:
        return
    if pod.minor <= 32:
        client.request("PUT", path, json={**scale, "spec": {"replicas": size}})
    else:
        client.scale(group.owner, size)
    group.target = size
    if scaled := scope.client.get(kind, scope.namespace, name(group.owner)):
        scope.note(scaled)
