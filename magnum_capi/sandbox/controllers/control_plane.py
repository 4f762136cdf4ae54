"""Cluster API's KubeadmControlPlane controller."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import cluster as clusters
from magnum_capi.sandbox.controllers import conditions, fleet, knobs, pki, workload
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    CONTROL_PLANE,
    annotations,
    deleting,
    dig,
    name,
    owner_reference,
    replicas,
    version,
)
from magnum_capi.sandbox.controllers.scope import Scope

FINALIZER = "kubeadm.controlplane.cluster.x-k8s.io"
SECRET_TYPE = "cluster.x-k8s.io/secret"
AUTHORITIES = ("ca", "etcd", "proxy")


def reconcile(scope: Scope, plane: Object) -> None:
    cluster = scope.cluster_of(plane)
    machines = scope.owned_by(plane, kinds.MACHINE)
    if deleting(plane) and not machines:
        scope.release(plane, FINALIZER)
        return
    if not cluster:
        return
    plane = scope.adopt(plane, finalizer=FINALIZER)
    certificates = conditions.plain("CertificatesAvailable", True, word="Available")
    blocker = ""
    if deleting(plane):
        for member in machines:
            scope.delete(member)
    elif not clusters.provisioned(cluster):
        return
    else:
        try:
            _keep_secrets(scope, cluster, plane)
        except ValueError as error:
            certificates = Condition(certificates.type, None, "InternalError", str(error))
        else:
            blocker = _scale(scope, cluster, plane, machines)
    _report(scope, plane, certificates, blocker)


def _keep_secrets(scope: Scope, cluster: Object, plane: Object) -> None:
    metadata = {
        "labels": {CLUSTER_NAME: name(cluster)},
        "ownerReferences": [owner_reference(plane)],
    }
    for purpose in AUTHORITIES:
        title = f"{name(cluster)}-{purpose}"
        if not (secret := scope.get(kinds.SECRET, title)):
            data = pki.authority().as_secret_data()
            scope.create(kinds.SECRET, {**metadata, "name": title}, type=SECRET_TYPE, data=data)
        elif secret.get("type") == SECRET_TYPE:
            scope.patch(secret, metadata={"ownerReferences": metadata["ownerReferences"]})

    title = f"{name(cluster)}-kubeconfig"
    secret = scope.get(kinds.SECRET, title)
    renewal = knobs.read(scope, Knob.RENEW_KUBECONFIG, plane)
    if secret and renewal in (None, annotations(secret).get(Knob.RENEW_KUBECONFIG.key)):
        return
    if not (endpoint := cluster["spec"].get("controlPlaneEndpoint")):
        return
    url = "https://{host}:{port}".format(**endpoint)
    config = pki.kubeconfig(name(cluster), url, workload.authority(scope, cluster))
    data = {"value": pki.encode(config)}
    marks = {"annotations": {Knob.RENEW_KUBECONFIG.key: renewal} if renewal else {}}
    if secret:
        scope.patch(secret, metadata=marks, data=data)
    else:
        metadata = {**metadata, **marks, "name": title}
        scope.create(kinds.SECRET, metadata, type=SECRET_TYPE, data=data)


def _scale(scope: Scope, cluster: Object, plane: Object, machines: list[Object]) -> str:
    """Adds or removes one machine, once the others are sound. Returns what keeps it from that."""
    template = fleet.template_of_control_plane(plane)
    fleet.adopt_templates(scope, cluster, template)
    for member in machines:
        fleet.propagate(scope, member, template)
    if leaving := next(filter(deleting, machines), None):
        return f"waiting for Machine {name(leaving)} to be deleted"
    sick = [member for member in machines if fleet.needs_repair(member)]
    if sick and _can_lose_one(plane, machines, sick):
        scope.delete(sick[0])
        return ""

    old = [member for member in machines if fleet.differences(member, template)]
    strategy = dig(plane, "spec", "rollout", "strategy", "rollingUpdate", default={})
    room = replicas(plane) + (int(strategy.get("maxSurge", 1)) if old else 0)
    grow = len(machines) < room and len(machines) - len(old) < replicas(plane)
    if not grow and not old and len(machines) <= replicas(plane):
        return ""
    victim = None if grow else fleet.in_deletion_order(old or machines)[0]
    for member in machines:
        if member is not victim and not _serves(member):
            return f"waiting for control plane components of Machine {name(member)} to be healthy"
    if victim:
        scope.delete(victim)
    elif missing := fleet.missing_template(scope, template):
        return missing
    else:
        fleet.create(scope, name(cluster), plane, template)
    return ""


def _can_lose_one(plane: Object, machines: list[Object], sick: list[Object]) -> bool:
    if not conditions.is_true(plane, "Initialized"):
        return True
    return len(machines) > 1 and len(machines) - len(sick) > (len(machines) - 1) // 2


def _serves(member: Object) -> bool:
    return conditions.is_true(member, "APIServerPodHealthy")


def _report(scope: Scope, plane: Object, certificates: Condition, blocker: str) -> None:
    machines = scope.owned_by(plane, kinds.MACHINE)
    initialized = conditions.is_true(plane, "Initialized") or any(map(fleet.has_node, machines))
    components = conditions.aggregate("", machines, "APIServerPodHealthy")
    deletion = conditions.NOT_DELETING
    if deleting(plane):
        message = conditions.deleting_machines(machines)
        deletion = Condition("Deleting", True, "WaitingForMachineDeletion", message)
    fault = _unavailable(plane, machines, initialized)
    found = [
        conditions.plain("Available", not fault, fault),
        conditions.plain("Initialized", initialized),
        certificates,
        *(
            conditions.plain(type, components.holds, components.message, "Healthy")
            if initialized
            else Condition(type, None, "InspectionFailed", fleet.NOT_INITIALIZED)
            for type in ("EtcdClusterHealthy", "ControlPlaneComponentsHealthy")
        ),
        conditions.of_rollout(machines),
        *conditions.of_scaling(machines, 0 if deleting(plane) else replicas(plane), blocker),
        *conditions.of_machines(machines),
        conditions.NOT_PAUSED,
        deletion,
    ]
    # A reconcile that fails does not count as having observed the object.
    before = dig(plane, "status", "observedGeneration")
    scope.set_status(
        plane,
        found,
        observedGeneration=plane["metadata"]["generation"] if certificates.holds else before,
        initialization={"controlPlaneInitialized": True} if initialized else None,
        selector=f"{CLUSTER_NAME}={plane['metadata']['labels'][CLUSTER_NAME]},{CONTROL_PLANE}",
        version=min((m["spec"]["version"] for m in machines), key=version, default=None),
        **conditions.counters(machines),
    )


def _unavailable(plane: Object, machines: list[Object], initialized: bool) -> str:
    members = [m for m in machines if fleet.has_node(m) and not deleting(m)]
    healthy, quorum = sum(map(_serves, members)), len(members) // 2 + 1
    if deleting(plane):
        return "* Control plane metadata.deletionTimestamp is set"
    if not initialized:
        return "Control plane not yet initialized"
    if not healthy:
        return "* There are no Machines with healthy control plane components, at least 1 required"
    if healthy < quorum:
        return (
            f"* {healthy} of {len(members)} etcd members is healthy, "
            f"at least {quorum} healthy member required for etcd quorum"
        )
    return ""
