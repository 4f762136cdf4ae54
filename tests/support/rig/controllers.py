"""The sandbox's simulated controllers, on the in-memory API server."""

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import (
    autoscaler,
    control_plane,
    openstack,
    simulator,
    workload,
)
from magnum_capi.sandbox.controllers.objects import deleting, dig
from magnum_capi.sandbox.real.servers import FINALIZER
from tests.support.rig import topology


def _release_machine(scope, openstack_machine):
    """Only a recorded Machine has one. Its server has gone with the Machine."""
    if deleting(openstack_machine):
        scope.release(openstack_machine, FINALIZER)


OF_PEERS = (
    (kinds.CLUSTER, topology.reconcile),
    (kinds.MACHINE_DEPLOYMENT, topology.finalize),
    (kinds.MACHINE_SET, topology.finalize),
    (kinds.OPENSTACK_MACHINE, _release_machine),
)


class _Shelves:
    """In place of the simulators' store, which would only copy them."""

    def __init__(self, api):
        self._api = api

    def all(self, kind, namespace):
        if kind.namespaced:
            return self._api.shelf(kind, namespace)
        return {key: obj for key, obj in self._api.shelf(kind, None).items() if key == namespace}

    def put(self, obj):
        pass

    drop = put


class Controllers(simulator.Stepper):
    """Without the workload API. The tests make the autoscaler's moves themselves."""

    def __init__(self, client, memories, more=()):
        def network(scope, obj):
            openstack.reconcile(scope, obj, port=lambda: 6443)

        def plane(scope, obj):
            # A Cluster deleted this early never gets an endpoint, and the real controller waits.
            cluster = scope.cluster_of(obj)
            if deleting(obj) or dig(cluster, "spec", "controlPlaneEndpoint"):
                control_plane.reconcile(scope, obj)

        own = {openstack.reconcile: network, control_plane.reconcile: plane}
        controllers = tuple(
            (kind, own.get(run, run))
            for kind, run in simulator.CONTROLLERS
            if run not in (workload.reconcile, autoscaler.reconcile)
        )
        cast = simulator.Cast((*more, *controllers), sweepers=())
        super().__init__(client, lambda token: client, cast, memories)

    def _fresh_store(self):
        return _Shelves(self._client.api)
