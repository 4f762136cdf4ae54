"""A real kube-apiserver with a workload cluster's flags."""

import contextlib
import dataclasses

from magnum_capi.sandbox import crds
from magnum_capi.sandbox.management import ManagementCluster


class _Cluster(ManagementCluster):
    def __init__(self, directory, flags):
        super().__init__(directory)
        self._flags = {"allow-privileged": "true", **flags}

    def _api_server(self):
        service = super()._api_server()

        def command():
            program, *usual = service.command()
            flags = dict(each.removeprefix("--").split("=", 1) for each in usual) | self._flags
            return [program, *(f"--{k}={v}" for k, v in flags.items() if v is not None)]

        return dataclasses.replace(service, command=command)

    def _controller_manager(self):
        """The roles view and edit are empty until their parts are gathered."""
        service = super()._controller_manager()
        more = "--controllers=clusterrole-aggregation"
        return dataclasses.replace(service, command=lambda: [*service.command(), more])


@contextlib.contextmanager
def api_server(directory, flags=None):
    """A flag whose value is None is left out."""
    cluster = _Cluster(directory, flags or {})
    try:
        cluster.start(crds.permissive())
        yield cluster
    finally:
        cluster.stop()
