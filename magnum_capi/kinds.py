"""The Kubernetes kinds that the driver reads or writes, each at the version it uses."""

from typing import Any, NamedTuple

Object = dict[str, Any]


class Kind(NamedTuple):
    api_version: str
    name: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def plural(self) -> str:
        lower = self.name.lower()
        return f"{lower[:-1]}ies" if lower.endswith("y") else f"{lower}s"

    @classmethod
    def of(cls, obj: Object) -> "Kind":
        return cls(obj["apiVersion"], obj["kind"], "namespace" in obj["metadata"])


_CORE = "cluster.x-k8s.io/v1beta2"
_OPENSTACK = "infrastructure.cluster.x-k8s.io/v1beta1"
_RBAC = "rbac.authorization.k8s.io/v1"

NAMESPACE = Kind("v1", "Namespace", namespaced=False)
CONFIG_MAP = Kind("v1", "ConfigMap")
SECRET = Kind("v1", "Secret")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount")
DEPLOYMENT = Kind("apps/v1", "Deployment")
SERVICE = Kind("v1", "Service")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
LEASE = Kind("coordination.k8s.io/v1", "Lease")
ROLE = Kind(_RBAC, "Role")
ROLE_BINDING = Kind(_RBAC, "RoleBinding")
CLUSTER_ROLE = Kind(_RBAC, "ClusterRole", namespaced=False)
CLUSTER_ROLE_BINDING = Kind(_RBAC, "ClusterRoleBinding", namespaced=False)
CLUSTER = Kind(_CORE, "Cluster")
MACHINE = Kind(_CORE, "Machine")
MACHINE_SET = Kind(_CORE, "MachineSet")
MACHINE_DEPLOYMENT = Kind(_CORE, "MachineDeployment")
MACHINE_POOL = Kind(_CORE, "MachinePool")
HEALTH_CHECK = Kind(_CORE, "MachineHealthCheck")
RESOURCE_SET = Kind("addons.cluster.x-k8s.io/v1beta2", "ClusterResourceSet")
CONTROL_PLANE = Kind("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane")
BOOTSTRAP_TEMPLATE = Kind("bootstrap.cluster.x-k8s.io/v1beta2", "KubeadmConfigTemplate")
BOOTSTRAP_CONFIG = Kind(BOOTSTRAP_TEMPLATE.api_version, "KubeadmConfig")
OPENSTACK_CLUSTER = Kind(_OPENSTACK, "OpenStackCluster")
OPENSTACK_MACHINE = Kind(_OPENSTACK, "OpenStackMachine")
MACHINE_TEMPLATE = Kind(_OPENSTACK, "OpenStackMachineTemplate")
OPENSTACK_SERVER = Kind("infrastructure.cluster.x-k8s.io/v1alpha1", "OpenStackServer")
HELM_RELEASE = Kind("helm.toolkit.fluxcd.io/v2", "HelmRelease")
HELM_REPOSITORY = Kind("source.toolkit.fluxcd.io/v1", "HelmRepository")
# CAPO watches ORC's images, and exits if the kind is unknown.
ORC_IMAGE = Kind("openstack.k-orc.cloud/v1alpha1", "Image")

BY_NAME = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}
