"""Gives each server that the real CAPO made a simulated kubelet."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.cloud_client import CloudClient
from magnum_capi.sandbox.controllers import knobs
from magnum_capi.sandbox.controllers.objects import deleting, dig, name
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.real import kubelet, workload_cluster
from magnum_capi.sandbox.real.site import Site

# From this version on, Nova shows a server with its whole flavor.
WITH_FLAVOR = "2.47"


def reconcile(site: Site, cloud: CloudClient, scope: Scope, openstack_machine: Object) -> None:
    title, spec = name(openstack_machine), openstack_machine["spec"]
    cluster, machine = scope.cluster_of(openstack_machine), scope.get(kinds.MACHINE, title)
    config = scope.get(kinds.BOOTSTRAP_CONFIG, title)
    if not (cluster and machine and config and "providerID" in spec):
        return
    if (
        deleting(machine)
        or dig(machine, "status", "nodeRef")
        or knobs.holds(scope, machine, "boot")
    ):
        return
    if not (client := workload_cluster.boot(site, scope, cluster)):
        scope.again_in(kubelet.POLL_SECONDS)
        return
    path = f"/servers/{spec['providerID'].rpartition('/')[2]}"
    server = cloud.request("compute", "GET", path, version=WITH_FLAVOR)["server"]
    flavor = {**server["flavor"], "name": server["flavor"]["original_name"]}
    node = {
        **machine["spec"],
        "providerID": spec["providerID"],
        "failureDomain": server["OS-EXT-AZ:availability_zone"],
    }
    disk = dig(spec, "rootVolume", "sizeGiB", default=flavor["disk"])
    kubelet.skip_certificate_check(scope, config)
    kubelet.join(client, title, node, config, flavor, disk)
