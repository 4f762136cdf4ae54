"""One autoscaled cluster of the benchmark: its pods, and the cores that its workers take."""

import re

from benchmarks.packing.traces import MAX_NODES
from magnum_capi import kinds
from magnum_capi.sandbox.cloud import nova
from magnum_capi.sandbox.controllers.objects import DEPLOYMENT_NAME
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.sandbox.real.kubelet import POD
from magnum_capi.spec import annotations
from tests.support.real_cluster import PATIENCE, Workload
from tests.support.waiting import eventually

# The least that the labels allow, since a trace packs a day into minutes.
LABELS = {
    "auto_scaling_enabled": "true",
    "min_node_count": "0",
    "max_node_count": str(MAX_NODES),
    "autoscaler_scale_down_unneeded_time": "10s",
    "autoscaler_scale_down_delay_after_add": "0s",
}
_CORES = {each["name"]: each["vcpus"] for each in nova.FLAVORS}
_ONLY_METADATA = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class Subject:
    """It has a group for each of ``flavors``."""

    def __init__(self, tenant, folder, flavors, **labels):
        self.cluster = cluster = tenant.create_cluster(
            node_count=0, flavor_id=flavors[0], labels=LABELS | labels
        )
        cluster.wait_for("CREATE_COMPLETE", timeout=PATIENCE)
        for flavor in flavors[1:]:
            cluster.create_nodegroup(
                flavor, node_count=0, min_node_count=0, max_node_count=MAX_NODES, flavor_id=flavor
            )
            cluster.wait_for("CREATE_COMPLETE", flavor, PATIENCE)
        (folder := folder / cluster.uuid).mkdir()
        self.workload = Workload(cluster, folder)
        self._api, self._deployments = self.workload.client(), {}
        self._cores = {
            each["metadata"]["name"]: _CORES[_flavor(each)]
            for each in cluster.objects(kinds.MACHINE_DEPLOYMENT)
        }
        self.workload.wait_for_scans(2)

    def prepare(self, name, millicpus, memory_mib):
        self.workload.start(name, 0, {"cpu": f"{millicpus}m", "memory": f"{memory_mib}Mi"})
        self._deployments[name] = self._api.get(kinds.DEPLOYMENT, "default", name)

    def scale(self, name, replicas):
        self._api.scale(self._deployments[name], replicas)

    def pending(self):
        unplaced = {"fieldSelector": "spec.nodeName="}
        return len(_listed(self._api, path_of(POD, "default"), unplaced))

    def unschedulable(self):
        """Whether the scheduler has given up on a pod."""
        pods = self._api.list(POD, "default")
        return any("Unschedulable" in str(pod["status"]) for pod in pods)

    def replicas(self):
        found = self.cluster.objects(kinds.MACHINE_DEPLOYMENT)
        return sum(each["spec"]["replicas"] for each in found)

    def cores(self):
        """A worker counts from when its Machine is made until that is gone."""
        path = path_of(kinds.MACHINE, self.cluster.namespace)
        machines = _listed(self.cluster.kube, path, {"labelSelector": DEPLOYMENT_NAME})
        return sum(self._cores[each["metadata"]["labels"][DEPLOYMENT_NAME]] for each in machines)

    def empty(self):
        self.workload.stop_all()
        eventually(lambda: not self.cores(), self.cluster.describe, PATIENCE)


def _flavor(deployment):
    hint = deployment["metadata"]["annotations"][f"{annotations.CAPACITY_PREFIX}labels"]
    return re.search("instance-type=([^,]+)", hint)[1]


def _listed(client, path, params):
    answer = client.request("GET", path, params=params, headers=_ONLY_METADATA)
    return answer.json()["items"] or []
