"""When a cluster's own API answers, and how."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import knobs, pki
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import CONTROL_PLANE, deleting, dig, labels, name, uid
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.controllers.workload_api import WorkloadApi
from magnum_capi.sandbox.loopback import HOST


def reconcile(scope: Scope, cluster: Object) -> None:
    endpoint = dig(cluster, "spec", "controlPlaneEndpoint", default={})
    if endpoint.get("host") != HOST or knobs.is_set(scope, Knob.SELF_MANAGED, cluster):
        return
    api = of(scope, cluster)
    api.listen(endpoint["port"])
    if answers(scope, cluster):
        api.certify(authority(scope, cluster))
        api.fault = knobs.read(scope, Knob.WORKLOAD_API, cluster)
        services = (knobs.read(scope, Knob.SERVICES, cluster) or "").split(",")
        found = [each.partition("/") for each in services if each]
        items = [{"metadata": {"namespace": home, "name": title}} for home, _, title in found]
        api.objects["/api/v1/services"] = lambda: {"kind": "ServiceList", "items": items}
    else:
        api.fault = "down"


def of(scope: Scope, cluster: Object) -> WorkloadApi:
    return _apis(scope).setdefault(uid(cluster), WorkloadApi())


def close_orphans(scope: Scope) -> None:
    apis = _apis(scope)
    for gone in apis.keys() - set(map(uid, scope.all(kinds.CLUSTER))):
        apis.pop(gone).close()


def answers(scope: Scope, cluster: Object) -> bool:
    """Whether the controllers on the management cluster reach it."""
    running = any(
        CONTROL_PLANE in labels(machine) and dig(machine, "status", "nodeRef")
        for machine in scope.members(cluster, kinds.MACHINE)
        if not deleting(machine)
    )
    return running and knobs.read(scope, Knob.WORKLOAD_API, cluster) != "down"


def authority(scope: Scope, cluster: Object) -> pki.Pair:
    secret = f"{name(cluster)}-ca"
    certificate, key = scope.secret(secret, "tls.crt"), scope.secret(secret, "tls.key")
    if not certificate or not key:
        raise ValueError(f"Secret {secret} lacks tls.crt or tls.key")
    return pki.Pair(certificate, key)


def _apis(scope: Scope) -> dict[str, WorkloadApi]:
    return scope.remember(WorkloadApi, dict)
