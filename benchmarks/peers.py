"""The two other Cluster API drivers, each from PyPI in an environment of its own.

No controller runs for them. What their polls read is written here, with no more fields than they
need, so their answers are smaller and cheaper to decode than on a real management cluster.
"""

import subprocess
import sys
import uuid
from dataclasses import dataclass
from importlib import metadata

from benchmarks.etcd import Etcd
from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox import cache, crds

CORE = "cluster.x-k8s.io/v1beta1"
CLUSTER, DEPLOYMENT, MACHINE = (Kind(CORE, n) for n in ("Cluster", "MachineDeployment", "Machine"))
CONTROL_PLANE = Kind(f"controlplane.{CORE}", "KubeadmControlPlane")
INFRASTRUCTURE = Kind(f"infrastructure.{CORE}", "OpenStackCluster")
SERVER = Kind(f"infrastructure.{CORE}", "OpenStackMachine")
KINDS = (
    *(CLUSTER, DEPLOYMENT, MACHINE, CONTROL_PLANE, INFRASTRUCTURE, SERVER, kinds.HELM_REPOSITORY),
    *(Kind(CORE, name) for name in ("ClusterClass", "MachineHealthCheck", "MachineSet")),
    Kind(f"addons.{CORE}", "ClusterResourceSet"),
    Kind(f"bootstrap.{CORE}", "KubeadmConfigTemplate"),
    Kind(f"controlplane.{CORE}", "KubeadmControlPlaneTemplate"),
    *(Kind(f"infrastructure.{CORE}", f"OpenStack{n}Template") for n in ("Cluster", "Machine")),
    *(Kind("addons.stackhpc.com/v1alpha1", name) for name in ("HelmRelease", "Manifests")),
)
PLURALS = {"ClusterClass": "clusterclasses", "Manifests": "manifests"}
CONDITIONS = (
    *("Ready", "Available", "ControlPlaneReady", "InfrastructureReady", "MachinesReady"),
    *("EtcdClusterHealthy", "ControlPlaneComponentsHealthy"),
)
# magnum-cluster-api fails on the sandbox's volume type with a space in its name. Leaving Cinder
# out only makes its create cheaper.
LABELS = {"kube_tag": "v1.34.1", "cinder_csi_enabled": "false"}
ENDPOINT = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    driver: str
    also: tuple[str, ...] = ()

    def python(self):
        """Installs the peer at first use, beside the Magnum that this environment has."""
        magnum = f"magnum=={metadata.version('magnum')}"
        folder = (
            cache.directory() / "peers" / f"{self.name}-{self.version}-{magnum}".replace("=", "")
        )
        python = folder / "bin" / "python"
        if not (folder / "complete").exists():
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "-p", sys.executable, folder], check=True)
            wanted = [magnum, f"{self.name}=={self.version}", *self.also]
            subprocess.run([*uv, "pip", "install", "-p", python, *wanted], check=True)
            (folder / "complete").touch()
        return python


HELM = Peer("magnum-capi-helm", "1.4.0", "k8s_capi_helm_v1")
TOPOLOGY = Peer(
    "magnum-cluster-api", "0.38.2", "k8s_cluster_api_ubuntu", ("python-novaclient", "setuptools<81")
)


def definitions():
    """Both peers use v1beta1, so they get an API server of their own, with schemaless CRDs."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in KINDS:
        plural, version = PLURALS.get(kind.name, kind.plural), kind.api_version.split("/")[1]
        yield {
            "apiVersion": crds.DEFINITION.api_version,
            "kind": crds.DEFINITION.name,
            "metadata": {"name": f"{plural}.{kind.group}"},
            "spec": {
                "group": kind.group,
                "scope": "Namespaced",
                "names": {"kind": kind.name, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }


def copy(peer, conductor, seed, count, scaling=None):
    """Returns the UUIDs of settled copies of a cluster, or of ones with one group scaling."""
    admin, row = conductor.kube.client(), conductor.call("describe", seed)
    namespace = "magnum-system" if peer is TOPOLOGY else f"magnum-{row['project_id']}"
    if not admin.get(kinds.NAMESPACE, None, namespace):
        admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    spec = admin.get(CLUSTER, namespace, row["stack_id"])["spec"] if peer is TOPOLOGY else {}
    conductor.call("set_status", seed, "CREATE_COMPLETE")
    if scaling:
        conductor.call("set_status", seed, "UPDATE_IN_PROGRESS", scaling)
    clusters, etcd = [], Etcd(conductor.kube)
    for _ in range(count):
        renaming = {old: str(uuid.uuid4()) for old in (seed, *row["groups"].values())}
        name = f"kube-{renaming[seed][:8]}"
        conductor.call("copy_rows", seed, [renaming], {"stack_id": name})
        etcd.put(_objects(peer, namespace, name, spec, row["groups"], scaling))
        clusters.append(renaming[seed])
    return clusters


def _objects(peer, namespace, cluster, cluster_spec, groups, scaling):
    def make(kind, suffix, spec, labels=(), conditions=CONDITIONS, **status):
        labels = {"cluster.x-k8s.io/cluster-name": cluster, **dict(labels)}
        return {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": {
                "name": f"{cluster}{suffix}",
                "namespace": namespace,
                "uid": str(uuid.uuid4()),
                "labels": labels,
            },
            "spec": spec,
            "status": {"conditions": [_condition(name) for name in conditions], **status},
        }

    def machines(group, count, labels):
        for number in range(count if peer is TOPOLOGY else 0):
            suffix = f"-{group}-{number}"
            spec = {"clusterName": cluster, "bootstrap": {}, "infrastructureRef": {}}
            node = {"name": cluster + suffix}
            yield make(MACHINE, suffix, spec, labels, ["NodeHealthy"], nodeRef=node)
            yield make(SERVER, suffix, {"flavor": "f", "image": {"id": "i"}}, labels, ())

    yield make(CLUSTER, "", cluster_spec | ENDPOINT)
    yield make(INFRASTRUCTURE, "", {}, conditions=(), ready=True)
    spec = {"replicas": 3, "version": LABELS["kube_tag"], "kubeadmConfigSpec": {}}
    spec["machineTemplate"] = {"infrastructureRef": {}}
    counts = dict.fromkeys(("replicas", "readyReplicas", "updatedReplicas"), 3)
    yield make(CONTROL_PLANE, "-control-plane", spec, ready=True, **counts)
    yield from machines("control-plane", 3, {"cluster.x-k8s.io/control-plane": ""})
    for group in groups.keys() - {"default-master"}:
        labels = {"topology.cluster.x-k8s.io/deployment-name": group}
        spec = {"replicas": 2, "template": {"metadata": {}}}
        phase = "ScalingUp" if group == scaling else "Running"
        yield make(DEPLOYMENT, f"-{group}", spec, labels, CONDITIONS[:2], phase=phase)
        yield from machines(group, 2, labels)


def _condition(name):
    return {"type": name, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
