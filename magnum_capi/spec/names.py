"""Every name that the driver gives to an object, and the metadata keys that it uses."""

import hashlib
import json
import re
from dataclasses import dataclass

FIELD_MANAGER = "magnum-capi"
SYSTEM_NAMESPACE = "magnum-capi-system"
NAMESPACE_PREFIX = "magnum-"

CLUSTER_UUID_LABEL = "magnum.openstack.org/cluster-uuid"
GROUP_UUID_LABEL = "magnum.openstack.org/nodegroup-uuid"
COMPONENT_LABEL = "magnum.openstack.org/component"
CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name"
# clusterctl move carries a Secret or ConfigMap that no Cluster owns only if it has this label.
MOVE_LABEL = "clusterctl.cluster.x-k8s.io/move"
ACCELERATOR_LABEL = "cluster-api/accelerator"
NODE_GROUP_LABEL = "magnum.openstack.org/nodegroup"
NODE_ROLE_LABEL = "magnum.openstack.org/role"
# An adopted group's kubelets lack the label above, and Cluster API copies this one to their nodes.
ADOPTED_GROUP_LABEL = "node.cluster.x-k8s.io/nodegroup"
# On another driver's namespace. The admission policy lets the driver write to its objects there.
ADOPTED_LABEL = "magnum.openstack.org/adopted-clusters"

RECORD = "magnum-capi-record"
CLOUD_SECRET = "cloud-credential"
ENCRYPTION_KEY = "secrets-encryption-key"
BACKUP_KEY = "etcd-backup-key"
CLOUD_NAME = "openstack"
AUTOSCALER = "cluster-autoscaler"
AUTOSCALER_STATUS = "cluster-autoscaler-status"
AUTOSCALER_PRIORITIES = "cluster-autoscaler-priorities"
# The component of the Secrets in which another driver has put an adopted cluster's credential.
CREDENTIAL_COPY = "credential-copy"
SPARES = "magnum-spare-nodes"
METADATA_BLOCK = "magnum-block-metadata"

LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_SORTED = json.JSONEncoder(sort_keys=True)


def digest(value: object, length: int = 12) -> str:
    """A stable hash of any JSON value."""
    return hashlib.sha256(_SORTED.encode(value).encode()).hexdigest()[:length]


def label_value(text: str) -> str:
    """The text itself where Kubernetes accepts it, else a slug that a hash keeps distinct."""
    if LABEL_VALUE.fullmatch(text):
        return text
    slug = re.sub(r"[^A-Za-z0-9]+", "-", text)[:40].strip("-")
    return f"{slug}-{digest(text, 8)}".lstrip("-")


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:20].rstrip("-")


def home(uuid: str) -> str:
    """The namespace that holds a cluster's record."""
    return f"{NAMESPACE_PREFIX}{uuid}"


@dataclass(frozen=True, slots=True)
class Location:
    """Where a cluster's objects are, and what they are called. The record holds it.

    The names are permanent, since CAPO names cloud resources after them.
    """

    uuid: str
    namespace: str  # of its Cluster
    cluster: str
    control_plane: str
    cloud_prefix: str  # starts the name of each credential and server group
    # These two differ from the usual in an adopted cluster.
    infrastructure_name: str = ""
    cloud_controller_name: str = ""

    @classmethod
    def usual(cls, uuid: str) -> "Location":
        """That of a new cluster, and the best guess for one whose record cannot be read."""
        cluster = f"k-{digest(uuid)}"
        return cls(uuid, home(uuid), cluster, f"{cluster}-cp", f"magnum-{uuid}-")

    @property
    def home(self) -> str:
        return home(self.uuid)

    @property
    def adopted(self) -> bool:
        """Another driver made it, in a namespace that other clusters share."""
        return self.namespace != self.home

    def namespace_of(self, name: str) -> str:
        """Of the object with this name. The record and the credential have no neighbours."""
        return self.home if name in (RECORD, CLOUD_SECRET) else self.namespace

    def own(self, name: str) -> str:
        """The name of an object that every cluster has one of."""
        return f"{self.uuid}-{name.removeprefix('cluster-')}" if self.adopted else name

    @property
    def autoscaler(self) -> str:
        return self.own(AUTOSCALER)

    @property
    def infrastructure(self) -> str:
        return self.infrastructure_name or self.cluster

    @property
    def in_services(self) -> str:
        """What its cloud controller calls it in the names of load balancers."""
        return self.cloud_controller_name or self.uuid

    @property
    def kubeconfig(self) -> str:
        return f"{self.cluster}-kubeconfig"

    @property
    def resource_set(self) -> str:
        """It lies in a namespace that all clusters share, as does its payload."""
        return f"{self.namespace}-autoscaler"

    @property
    def backups(self) -> str:
        """The container of its snapshots, and the Secret that keeps their key after a delete."""
        return f"{self.home}-etcd"

    def group(self, group_uuid: str) -> str:
        return f"{self.cluster}-{digest(group_uuid, 10)}"

    @property
    def machine_mark(self) -> str:
        return digest(self.uuid, 6)

    def machine_prefix(self, cluster_name: str, group_name: str) -> str:
        """CAPO finds a server by its name, and two clusters of a project may have the same name."""
        return "-".join(filter(None, (slug(cluster_name), slug(group_name), self.machine_mark)))

    def is_in(self, name: str) -> bool:
        """Whether this is the name of the cluster's namespace, or of an object or server of it."""
        machine = rf"(.*-)?{self.machine_mark}-[a-z0-9]{{5}}"
        return bool(re.fullmatch(rf"({self.home}|{self.cluster}(-.*)?|{machine})(\..*)?", name))

    def successor_prefix(self, stamp: int) -> str:
        """Of a credential that is made to replace the one with this stamp."""
        return f"{self.cloud_prefix}{stamp:016x}"

    def server_group(self, group_uuid: str, policy: str) -> str:
        return f"{self.cloud_prefix}{group_uuid}-{policy}"
