"""What kubeadm, the kubelets and the cloud controller would do in a workload cluster."""

import re

import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import flux
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CONTROL_PLANE,
    annotations,
    deleting,
    dig,
    labels,
    name,
    now,
)
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.kube_client import KubeClient, path_of
from magnum_capi.sandbox.real import workload_cluster

NODE = Kind("v1", "Node", namespaced=False)
POD = Kind("v1", "Pod")
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"
STATIC_PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")
POLL_SECONDS = 1
CERTIFICATES = {"machine.cluster.x-k8s.io/certificates-expiry": "2099-01-01T00:00:00Z"}


def reconcile(scope: Scope, cluster: Object) -> None:
    """Keeps nodes' readiness, and starts and ends their pods."""
    if not (client := workload_cluster.client_of(scope, cluster)):
        return
    scope.again_in(POLL_SECONDS)
    networked = flux.nodes_can_be_ready(scope, cluster)
    dead = [name(m) for m in scope.all(kinds.MACHINE) if Knob.DEAD_NODE.key in annotations(m)]
    for node in client.list(NODE):
        wanted = "Unknown" if name(node) in dead else str(networked)
        if _condition(node, "Ready") != wanted:
            found = {"Ready": wanted, **dict.fromkeys(PRESSURES, "False")}
            client.patch(node, {"status": {"conditions": _conditions(found)}}, "status")
    for pod in client.list(POD):
        if not pod["spec"].get("nodeName"):
            continue
        if deleting(pod):
            path = path_of(POD, pod["metadata"]["namespace"], name(pod))
            client.request("DELETE", path, params={"gracePeriodSeconds": 0})
        elif pod["status"]["phase"] == "Pending":
            found = dict.fromkeys(("PodScheduled", "Initialized", "Ready"), "True")
            status = {"phase": "Running", "startTime": now(), "conditions": _conditions(found)}
            client.patch(pod, {"status": status}, "status")


def skip_certificate_check(scope: Scope, config: Object) -> None:
    """Else the control plane's controller dials the node, to read when its certificate expires."""
    if CONTROL_PLANE in labels(config):
        scope.patch(config, metadata={"annotations": CERTIFICATES})


def join(
    client: KubeClient, title: str, machine: Object, config: Object, flavor: Object, disk_gib: int
) -> None:
    """Registers a node as its bootstrap config and its flavor make it. ``machine`` is a spec."""
    is_control_plane = CONTROL_PLANE in labels(config)
    phase = "initConfiguration" if "initConfiguration" in config["spec"] else "joinConfiguration"
    registration = dig(config, "spec", phase, "nodeRegistration", default={})
    flags = {flag["name"]: flag["value"] for flag in registration.get("kubeletExtraArgs", [])}
    own = (label.partition("=")[::2] for label in flags.get("node-labels", "").split(",") if label)
    node_labels = {
        "kubernetes.io/hostname": title,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": flavor["name"],
        "topology.kubernetes.io/zone": machine.get("failureDomain", "nova"),
        **dict(own),
        **({CONTROL_PLANE_ROLE: ""} if is_control_plane else {}),
    }
    default_taints = [{"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"}] * is_control_plane
    capacity = {
        "cpu": str(flavor["vcpus"]),
        "memory": f"{flavor['ram']}Mi",
        "ephemeral-storage": f"{disk_gib}Gi",
        "pods": flags.get("max-pods", "110"),
    }
    if alias := flavor["extra_specs"].get("pci_passthrough:alias"):
        capacity["nvidia.com/gpu"] = alias.partition(":")[2]
    millicpus, memory = map(
        int, re.findall(r"\d+", flags.get("kube-reserved", "cpu=0m,memory=0Mi"))
    )
    left = {
        "cpu": f"{1000 * flavor['vcpus'] - millicpus}m",
        "memory": f"{flavor['ram'] - memory}Mi",
    }
    spec = {
        "providerID": machine["providerID"],
        "taints": registration.get("taints", default_taints),
    }
    status = {
        "capacity": capacity,
        "allocatable": capacity | left,
        "nodeInfo": {"kubeletVersion": machine["version"], "architecture": "amd64"},
    }
    _ensure(client, NODE, {"name": title, "labels": node_labels}, spec=spec, status=status)
    if is_control_plane:
        tag = dig(config, "spec", "clusterConfiguration", "dns", "imageTag", default="v1.12.1")
        _run_kubeadm(client, title, machine["version"], tag)


def _run_kubeadm(client: KubeClient, node: str, version: str, coredns: str) -> None:
    """Leaves what the control plane's controller looks for."""

    def system(title: str, **marks: str) -> Object:
        return {"name": title, "namespace": "kube-system", "labels": marks}

    for component in STATIC_PODS:
        metadata = system(f"{component}-{node}", tier="control-plane", component=component)
        spec = {"nodeName": node, "containers": [{"name": component, "image": component}]}
        _ensure(client, POD, metadata, spec=spec)
    settings = {
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version,
    }
    data = {"ClusterConfiguration": yaml.safe_dump(settings)}
    _ensure(client, kinds.CONFIG_MAP, system("kubeadm-config"), data=data)
    _ensure(client, kinds.CONFIG_MAP, system("coredns"), data={"Corefile": ".:53 {\n}\n"})
    image = f"registry.example/coredns:{coredns}"
    pod = {
        "metadata": {"labels": {"k8s-app": "kube-dns"}},
        "spec": {"containers": [{"name": "coredns", "image": image}]},
    }
    dns = {"replicas": 0, "selector": {"matchLabels": {"k8s-app": "kube-dns"}}, "template": pod}
    _ensure(client, kinds.DEPLOYMENT, system("coredns"), spec=dns)


def _ensure(client: KubeClient, kind: Kind, metadata: Object, **body: object) -> None:
    if not client.get(kind, metadata.get("namespace"), metadata["name"]):
        identity = {"apiVersion": kind.api_version, "kind": kind.name}
        client.create({**identity, "metadata": metadata, **body})


def _condition(obj: Object, type: str) -> str | None:
    found = dig(obj, "status", "conditions", default=[])
    return next((each["status"] for each in found if each["type"] == type), None)


def _conditions(statuses: dict[str, str]) -> list[Object]:
    return [
        {"type": type, "status": status, "lastTransitionTime": now()}
        for type, status in statuses.items()
    ]
