"""When a cluster's own API answers, and how."""

import base64
from collections.abc import Iterable

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import fleet, knobs, pki
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CONTROL_PLANE,
    annotations,
    deleting,
    dig,
    labels,
    name,
    uid,
)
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
        api.certify(authority(scope, cluster), _client_cas(scope, cluster))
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
    running = bool(api_servers(scope, cluster))
    return running and knobs.read(scope, Knob.WORKLOAD_API, cluster) != "down"


def api_servers(scope: Scope, cluster: Object) -> list[Object]:
    machines = (each for each in scope.members(cluster, kinds.MACHINE) if not deleting(each))
    return [each for each in machines if CONTROL_PLANE in labels(each) and fleet.has_node(each)]


def client_cas(configs: Iterable[Object]) -> bytes:
    """The files that a command of these nodes joins into their API server's client-ca-file."""
    found = set()
    for config in configs:
        arguments = dig(config, "clusterConfiguration", "apiServer", "extraArgs", default=())
        target = next((a["value"] for a in arguments if a["name"] == "client-ca-file"), None)
        commands = (each.partition(f"> {target}") for each in config.get("preKubeadmCommands", ()))
        paths = {word for sources, joins, _ in commands if joins for word in sources.split()}
        files = (each for each in config.get("files", ()) if each["path"] in paths)
        found |= {base64.b64decode(each["content"]) for each in files}
    return b"".join(sorted(found))


def _client_cas(scope: Scope, cluster: Object) -> bytes:
    """A simulated machine has only a hash of its settings."""
    known: dict[str, Object] = scope.remember(_client_cas, dict)
    for plane in scope.all(kinds.CONTROL_PLANE):
        made_from = fleet.template_of_control_plane(plane)["spec"]["bootstrap"]["configRef"]["name"]
        known[made_from] = plane["spec"].get("kubeadmConfigSpec", {})
    hashes = (annotations(m).get(fleet.BOOTSTRAPPED_FROM, "") for m in api_servers(scope, cluster))
    return client_cas(known.get(each, {}) for each in hashes)


def authority(scope: Scope, cluster: Object) -> pki.Pair:
    secret = f"{name(cluster)}-ca"
    certificate, key = scope.secret(secret, "tls.crt"), scope.secret(secret, "tls.key")
    if not certificate or not key:
        raise ValueError(f"Secret {secret} lacks tls.crt or tls.key")
    return pki.Pair(certificate, key)


def _apis(scope: Scope) -> dict[str, WorkloadApi]:
    return scope.remember(WorkloadApi, dict)
