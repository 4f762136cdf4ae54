"""A real kube-apiserver with a workload cluster's flags, and CRDs that are quick to serve."""

import contextlib
import dataclasses
import json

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


def write_lean_crds(source, folder):
    """Only the kinds that the sandbox knows, each with its whole schema but the descriptions."""
    known = {each["metadata"]["name"] for each in crds.permissive()}
    wanted = [each for each in crds.load(source) if each["metadata"]["name"] in known]
    folder.mkdir()
    (folder / "all.yaml").write_text("\n---\n".join(map(json.dumps, _undescribed(wanted))))
    return folder


def _undescribed(value):
    if isinstance(value, list):
        return list(map(_undescribed, value))
    if not isinstance(value, dict):
        return value
    # A field may have this name too, but then it holds a schema.
    return {
        key: _undescribed(each)
        for key, each in value.items()
        if not (key == "description" and isinstance(each, str))
    }
