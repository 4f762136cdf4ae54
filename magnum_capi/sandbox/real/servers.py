"""Simulated servers for the real controllers: CAPO's machines, and a stand-in provider's pools."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.cloud.nova import FLAVORS
from magnum_capi.sandbox.controllers import openstack, servers
from magnum_capi.sandbox.controllers.conditions import Condition
from magnum_capi.sandbox.controllers.objects import (
    deleting,
    dig,
    name,
    replicas,
)
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.real import kubelet, workload_cluster
from magnum_capi.sandbox.real.site import Site

FINALIZER = "openstackmachine.infrastructure.cluster.x-k8s.io"


def reconcile_machine(site: Site, scope: Scope, server: Object) -> None:
    cluster, machine = scope.cluster_of(server), scope.get(kinds.MACHINE, name(server))
    if deleting(server):
        if servers.delete(scope, server):
            scope.release(server, FINALIZER)
        return
    config = scope.get(kinds.BOOTSTRAP_CONFIG, name(server))
    if not (cluster and machine and config and machine["spec"]["bootstrap"].get("dataSecretName")):
        return
    if dig(server, "status", "ready"):
        return
    server = scope.adopt(server, finalizer=FINALIZER)
    if refusal := openstack.refuses_credential(scope, cluster, "Ready"):
        scope.set_status(server, [refusal], observedGeneration=None, ready=False)
        return
    if not (provider_id := servers.boot(scope, cluster, machine, server, server["spec"])):
        return
    if not (client := workload_cluster.boot(site, scope, cluster)):
        scope.again_in(kubelet.POLL_SECONDS)
        return
    server = scope.patch(server, spec={"providerID": provider_id})
    kubelet.skip_certificate_check(scope, config)
    spec = server["spec"]
    wanted = spec.get("flavorID") or spec["flavor"]
    flavor = next(each for each in FLAVORS if wanted in (each["id"], each["name"]))
    disk = dig(spec, "rootVolume", "sizeGiB", default=flavor["disk"])
    node = {**machine["spec"], "providerID": spec["providerID"]}
    kubelet.join(client, name(server), node, config, flavor, disk)
    scope.set_status(
        server,
        [Condition("Ready", True, "")],
        observedGeneration=None,
        ready=True,
        initialization={"provisioned": True},
        addresses=openstack.addresses(server),
    )


def reconcile_pool(scope: Scope, pool: Object) -> None:
    """Fulfils the provider's contract on whatever kind the pool names. It makes no Machines."""
    cluster, template = scope.cluster_of(pool), pool["spec"]["template"]["spec"]
    client = cluster and workload_cluster.client_of(scope, cluster)
    if not client or deleting(pool) or not template["bootstrap"].get("dataSecretName"):
        return
    provided = scope.resolve(template["infrastructureRef"])
    config = scope.get(kinds.BOOTSTRAP_CONFIG, dig(template, "bootstrap", "configRef", "name"))
    if not provided or not config:
        return
    members = {f"{name(pool)}-{n}": f"stand-in:///{name(pool)}/{n}" for n in range(replicas(pool))}
    status = {"ready": True, "initialization": {"provisioned": True}, "replicas": len(members)}
    if dig(provided, "status", "replicas") == len(members):
        return
    wanted = dig(provided, "spec", "template", "flavorID")
    flavor = next((each for each in FLAVORS if each["id"] == wanted), FLAVORS[0])
    for title, provider_id in members.items():
        node = {**template, "providerID": provider_id}
        kubelet.join(client, title, node, config, flavor, flavor["disk"])
    scope.client.patch(provided, {"spec": {"providerIDList": [*members.values()]}})
    scope.client.patch(provided, {"status": status}, "status")
