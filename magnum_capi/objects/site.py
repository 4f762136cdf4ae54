"""A cluster as another driver has made it, in whole objects."""

import enum
from dataclasses import dataclass, field

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.objects.raw import dig
from magnum_capi.spec import names

HELM_STORAGE = "sh.helm.release.v1."


class Peer(enum.StrEnum):
    CHART = "magnum-capi-helm"
    TOPOLOGY = "magnum-cluster-api"

    @classmethod
    def of(cls, cluster: Object, uuid: str) -> "Peer | None":
        """Who made this Cluster for the Magnum cluster with this UUID."""
        found = labels_of(cluster)
        if found.get("cluster-uuid") == uuid:
            return cls.TOPOLOGY
        return cls.CHART if found.get("capi.stackhpc.com/cluster") == name_of(cluster) else None

    @property
    def group_label(self) -> str:
        if self is Peer.CHART:
            return "capi.stackhpc.com/node-group"
        return "topology.cluster.x-k8s.io/deployment-name"


@dataclass(frozen=True, slots=True)
class Site:
    peer: Peer
    cluster: Object
    # These pass to this driver: the Cluster's own objects, and their namespace.
    objects: tuple[Object, ...] = field(repr=False)
    # The Secrets with the cloud credential. The first is the one that CAPO reads.
    secrets: tuple[Object, ...] = field(repr=False)
    # These stay as they are, but are to go with the Cluster: Helm's, and the resource sets.
    belongings: tuple[Object, ...] = field(repr=False)
    machines: tuple[Object, ...] = ()

    @property
    def name(self) -> str:
        return name_of(self.cluster)

    @property
    def namespace(self) -> str:
        return str(self.cluster["metadata"]["namespace"])

    @property
    def is_taken(self) -> bool:
        """Whether this driver has begun to change its objects."""
        return names.CLUSTER_UUID_LABEL in labels_of(self.cluster)

    @property
    def everything(self) -> tuple[Object, ...]:
        return (self.cluster, *self.objects, *self.secrets, *self.belongings)

    def all(self, kind: Kind) -> list[Object]:
        return [each for each in self.everything if each["kind"] == kind.name]

    def find(self, kind: Kind, name: str | None) -> Object | None:
        return next((each for each in self.all(kind) if name_of(each) == name), None)

    @property
    def control_plane(self) -> Object:
        return self.all(kinds.CONTROL_PLANE)[0]

    @property
    def infrastructure(self) -> Object:
        return self.all(kinds.OPENSTACK_CLUSTER)[0]

    @property
    def scalables(self) -> list[Object]:
        return [self.control_plane, *self.all(kinds.MACHINE_DEPLOYMENT)]

    @property
    def helm_revisions(self) -> list[Object]:
        return [each for each in self.belongings if name_of(each).startswith(HELM_STORAGE)]


def name_of(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def key_of(obj: Object) -> str:
    return f"{obj['kind']}/{name_of(obj)}"


def labels_of(obj: Object | None) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Object) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def machine_key(scalable: Object) -> str:
    """The key of its spec under which it describes its machines."""
    return "machineTemplate" if scalable["kind"] == kinds.CONTROL_PLANE.name else "template"
