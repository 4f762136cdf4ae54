"""The sandbox's simulated autoscaler, for tests that do not make its moves themselves."""

from collections import defaultdict

from magnum_capi import kinds
from magnum_capi.kube import workload_api
from magnum_capi.sandbox.controllers import autoscaler, simulator
from magnum_capi.sandbox.controllers.scope import Memory
from magnum_capi.sandbox.controllers.workload_api import WorkloadApi
from magnum_capi.sandbox.kube_client import path_of
from tests.support.rig.api import MemoryClient


class Autoscaler(simulator.Stepper):
    """It takes turns with the controllers, and each health poll reads its status."""

    def __init__(self, rig, patch):
        self._rig, self.reachable = rig, True
        cast = simulator.Cast(((kinds.CLUSTER, autoscaler.reconcile),), sweepers=())
        super().__init__(None, lambda token: self._client, cast, defaultdict(Memory))
        self._step_controllers = rig.step_controllers
        patch.setattr(rig, "step_controllers", self._take_turns)
        patch.setattr(workload_api, "config_map", self._config_map)

    def start(self, *scene):
        """The scene is built without it, since other tests start from that state too."""
        self._client = None
        cluster = self._rig.start(*scene)
        self._client = MemoryClient(self._rig.api)
        self._rig.configure(read_autoscaler_status=True, autoscaler_status_interval=0)
        return cluster

    def _take_turns(self, *args, **options):
        self._step_controllers(*args, **options)
        while self._client and self.step(self._rig.cluster.names.namespace):
            self._step_controllers(*args, **options)

    def _config_map(self, access, namespace, name, timeout):
        if not self.reachable:
            raise workload_api.ReadFailed("the cluster's API cannot be reached")
        state = self._memories[self._rig.cluster.names.namespace].state
        for api in state.get(WorkloadApi, {}).values():
            if make := api.objects.get(path_of(kinds.CONFIG_MAP, namespace, name)):
                return make()["data"]
        return None
