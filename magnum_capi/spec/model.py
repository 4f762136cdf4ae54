"""The frozen specs that the record stores and the templates render.

These fields are a stored format: any change to them needs a new ``record.FORMAT``.
"""

import enum
from dataclasses import dataclass, replace
from datetime import date

from magnum_capi.spec.names import ACCELERATOR_LABEL, Location, digest

Pairs = tuple[tuple[str, str], ...]
NVIDIA_GPU = "nvidia.com/gpu"

DEFAULT_DRAIN_TIMEOUT = 900


@dataclass(frozen=True, slots=True)
class FirewallRule:
    """Traffic that every node accepts from every other. With no protocol, that is all of it."""

    name: str
    protocol: str | None
    port: int | None = None


@dataclass(frozen=True, slots=True)
class NetworkSpec:
    """Set at creation for good. A cluster has either a node CIDR or the tenant's own network."""

    driver: str
    pod_cidr: str
    service_cidr: str
    dns_domain: str
    external_network_id: str | None  # None: nothing gets a floating IP
    node_cidr: str
    dns_servers: tuple[str, ...] = ()
    network_id: str | None = None
    subnet_id: str | None = None
    router_id: str | None = None
    firewall: tuple[FirewallRule, ...] = ()


@dataclass(frozen=True, slots=True)
class EndpointSpec:
    """How the Kubernetes API is reached. Set at creation for good."""

    load_balancer: bool
    floating_ip: bool
    address: str | None = None
    allowed_cidrs: tuple[str, ...] = ()
    provider: str | None = None
    flavor: str | None = None
    zone: str | None = None
    control_plane_zones: tuple[str, ...] = ()
    # A private API was asked for. Its floating IP and allow-list only let the controllers in.
    private: bool = False


@dataclass(frozen=True, slots=True)
class ApiServerSpec:
    arguments: Pairs = ()
    certificate_names: tuple[str, ...] = ()
    audit_log: bool = False
    keystone: bool = False


@dataclass(frozen=True, slots=True)
class ClientCA:
    """What Magnum signs kubeconfigs with. Its key follows from this and the cluster CA's key."""

    certificate: str
    asked_at: int = 0  # of the rotation that brought it
    retrofitted: bool = False  # Magnum has signed with the cluster's own CAs before.


@dataclass(frozen=True, slots=True)
class Baseline:
    """What a node gets beyond the tenant's wishes. Recorded, so only an upgrade adds to it."""

    block_metadata: bool = False
    dns_budget: bool = False
    defragment_etcd: bool = False
    registry_mirrors: Pairs = ()
    reserve: bool = False  # See ``spec/reserved.py``.
    await_volumes: bool = False
    defragment_with_crictl: bool = True
    block_envoy: bool = False  # from the metadata service
    image_repository: str | None = None  # of kubeadm's images, with containerd's pause image
    proxy_api_server: bool = False
    coredns_tag: str | None = None  # None: CoreDNS stays as it is


@dataclass(frozen=True, slots=True)
class HostSpec:
    """What every node of the cluster gets."""

    ssh_user: str
    ssh_keys: tuple[str, ...] = ()
    proxy_environment: Pairs = ()
    insecure_registry: str | None = None
    image_registry: str | None = None  # container_infra_prefix, with no slash at its end
    worker_baseline: Baseline = Baseline()
    control_plane_baseline: Baseline = Baseline()

    def baseline(self, control_plane: bool) -> Baseline:
        return self.control_plane_baseline if control_plane else self.worker_baseline


@dataclass(frozen=True, slots=True)
class ServiceLoadBalancerSpec:
    enabled: bool
    provider: str | None
    algorithm: str
    health_monitor: bool


@dataclass(frozen=True, slots=True)
class StorageSpec:
    volume_types: tuple[str, ...]
    default_type: str | None
    zone: str | None
    reclaim_policy: str
    binding_mode: str
    filesystem: str
    allow_expansion: bool


@dataclass(frozen=True, slots=True)
class SharesSpec:
    types: tuple[str, ...]
    networked_types: tuple[str, ...]  # those that take the share network
    network_id: str | None
    clients: str  # the CIDR that may mount
    cephfs_types: tuple[str, ...] = ()  # The others serve NFS.


@dataclass(frozen=True, slots=True)
class Addon:
    """A chart that Flux installs into the workload cluster."""

    name: str
    chart: str
    version: str
    source: str
    source_namespace: str
    namespace: str
    operator_values: str = "{}"  # JSON, merged over the driver's own values
    awaited: bool = True  # by a create or an upgrade


@dataclass(frozen=True, slots=True)
class Window:
    """A time of a schedule. See ``spec/schedule.py``."""

    days: tuple[int, ...]  # on which it starts; Monday is 0
    start: int  # minutes after midnight
    end: int  # past 1440 if it ends on the next day
    time_zone: str
    minimum: int
    spares: int = 0
    dates: tuple[date, date] | None = None  # the first and the last on which it starts


@dataclass(frozen=True, slots=True)
class Maintenance:
    """When the operator's commands may start on the cluster. With no window, that is always."""

    windows: tuple[Window, ...] = ()
    exclusions: tuple[Window, ...] = ()
    patches: bool = False


@dataclass(frozen=True, slots=True)
class Override:
    """The last ``hibernate`` or ``wake``. While it lasts, the schedule has no say."""

    asleep: bool = False
    until: int | None = 0  # None: until the next
    asked_at: int = 0


@dataclass(frozen=True, slots=True)
class Hibernation:
    """Each group has the cluster's, so that the group's own stamp orders its changes."""

    windows: tuple[Window, ...] = ()
    exempt: bool = False
    override: Override = Override()


@dataclass(frozen=True, slots=True)
class EtcdSpec:
    """How etcd's data is protected. Times are in seconds."""

    encrypts_secrets: bool = False  # Set at creation for good.
    backup_interval: int = 0  # 0: no snapshots
    backup_keep: int = 14 * 86400


@dataclass(frozen=True, slots=True)
class ClusterIdentity:
    """What is known of a cluster even without its record."""

    uuid: str
    name: str
    project_id: str

    @property
    def names(self) -> Location:
        return Location.usual(self.uuid)


class About(enum.StrEnum):
    """What a notice is about, so that the request which mends that can withdraw it."""

    SETTINGS = "settings"  # The next upgrade says anew what there is to say.
    OPEN_METADATA = "open-metadata"
    KEPT_ADDONS = "kept-addons"
    ADDON_LABELS = "addon-labels"
    WAITING_PATCH = "waiting-patch"


@dataclass(frozen=True, slots=True)
class Notice:
    text: str
    code: About = About.SETTINGS


@dataclass(frozen=True, slots=True)
class ClusterSpec(ClusterIdentity):
    location: Location
    version: str
    network: NetworkSpec
    endpoint: EndpointSpec
    api_server: ApiServerSpec
    host: HostSpec
    service_load_balancers: ServiceLoadBalancerSpec
    storage: StorageSpec | None  # None: no Cinder CSI
    addons: tuple[Addon, ...] = ()
    shares: SharesSpec | None = None  # None: no Manila CSI
    dormant_labels: tuple[str, ...] = ()  # add-on labels that are on and install nothing
    addon_choices: Pairs = ()  # labels edited on the control plane's group, over the cluster's
    autoscaler_flags: Pairs = ()
    site_labels: Pairs = ()
    notices: tuple[Notice, ...] = ()
    in_force: str = "{}"  # See ``spec/in_force.py``.
    own_labels: tuple[str, ...] = ()  # what the tenant chose, and no template overrides
    own_fields: tuple[str, ...] = ()
    metadata_block: str = ""  # JSON: the DaemonSet that a refresh has delivered
    maintenance: Maintenance = Maintenance()
    client_ca: ClientCA | None = None  # None: Magnum holds the cluster's own CAs
    etcd: EtcdSpec = EtcdSpec()

    def noting(self, *texts: str, code: About = About.SETTINGS) -> "ClusterSpec":
        added = (Notice(text, code) for text in texts)
        return replace(self, notices=tuple(dict.fromkeys((*self.notices, *added))))

    def without_notices(self, code: About) -> "ClusterSpec":
        return replace(self, notices=tuple(each for each in self.notices if each.code is not code))

    @property
    def names(self) -> Location:
        return self.location


@dataclass(frozen=True, slots=True)
class Volume:
    size_gib: int
    type: str | None = None
    zone: str | None = None


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    effect: str
    value: str | None = None


@dataclass(frozen=True, slots=True)
class NodeImage:
    id: str
    version: str
    architecture: str
    distro: str = ""  # its property os_distro


@dataclass(frozen=True, slots=True)
class NodeFlavor:
    id: str
    name: str
    cpus: int
    memory_mib: int
    disk_gib: int
    gpus: int = 0
    other_devices: tuple[str, ...] = ()  # PCI aliases and resource classes that may be GPUs
    gpu_resource: str = NVIDIA_GPU

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.cpus, self.memory_mib, self.gpus


@dataclass(frozen=True, slots=True)
class NodeSpec:
    """What a group's nodes are. Any change here replaces them."""

    image: NodeImage
    flavor: NodeFlavor
    zone: str | None = None
    boot_volume: Volume | None = None
    container_volume: Volume | None = None
    etcd_volume: Volume | None = None
    extra_network_ids: tuple[str, ...] = ()
    server_group_policy: str | None = None
    labels: Pairs = ()
    taints: tuple[Taint, ...] = ()
    kubelet_arguments: Pairs = ()
    volumes_follow_zone: bool = True  # False where Cinder lacks the servers' zone
    without_port_security: tuple[str, ...] = ()  # of the extra networks

    @property
    def volumes(self) -> tuple[Volume, ...]:
        return tuple(filter(None, (self.boot_volume, self.container_volume, self.etcd_volume)))


@dataclass(frozen=True, slots=True)
class ScalingSpec:
    enabled: bool = False
    gpus: int = 0
    gpu_resource: str = NVIDIA_GPU
    priority: int | None = None
    options: Pairs = ()
    only_zone: str | None = None  # where nodes land that ask for no zone, if Nova has just one
    failover: bool = True
    flavors: tuple[str, ...] = ()  # of the label autoscaler_flavors, with patterns as written
    windows: tuple[Window, ...] = ()
    spares: int = 0

    @property
    def has_spares(self) -> bool:
        return bool(self.spares or any(each.spares for each in self.windows))


@dataclass(frozen=True, slots=True)
class CareSpec:
    """How nodes are repaired, drained and rolled. Times are in seconds."""

    auto_healing: bool
    startup_timeout: int
    unhealthy_timeout: int
    drain_timeout: int  # 0: never
    detach_timeout: int
    max_surge: int = 1
    # The timeout is only for dead nodes, and for a group that is being deleted.
    ready_nodes_wait: bool = False

    @property
    def timeout_of_every_drain(self) -> int:
        return 0 if self.ready_nodes_wait else self.drain_timeout


@dataclass(frozen=True, slots=True)
class PoolSpec:
    """What makes a group a MachinePool."""

    template: str  # the operator's file; empty if there is none any more
    infrastructure: str = "{}"  # JSON: the provider's pool, as that file rendered it


@dataclass(frozen=True, slots=True)
class Placement:
    """One object that holds nodes of a group. Its name is recorded, and never computed again."""

    name: str
    zone: str | None
    flavor: NodeFlavor
    machine_prefix: str | None = None  # None: Cluster API names its machines after the object
    rank: int = 0  # 0 has the group's flavor, 1 the first of its others, and so on
    # The group's labels no longer name it. It keeps its nodes, gets no more, and shrinks first.
    retired: bool = False
    # The group's own fields hold these for its first placement.
    volumes_follow_zone: bool = True
    machine_hash: str = ""
    bootstrap_hash: str = ""

    @property
    def title(self) -> str:
        place = self.zone or "any zone"
        return f"{place} as {self.flavor.name}" if self.rank else place


@dataclass(frozen=True, slots=True)
class Limits:
    """A group's ``min_node_count`` and ``max_node_count``, as last asked for."""

    low: int = 0
    high: int | None = None
    asked_at: int = 0


@dataclass(frozen=True, slots=True)
class Origin:
    """What another driver gave an adopted group's nodes. New ones are copies of that."""

    name: str  # of the group's object
    image_id: str
    flavor_id: str
    zone: str | None
    machine: str  # JSON: the spec of its OpenStackMachineTemplate
    bootstrap: str  # JSON: the spec of its KubeadmConfigTemplate, or its kubeadmConfigSpec
    selector: Pairs = ()
    machine_labels: Pairs = ()
    server_group: str | None = None  # its name, if the other driver made it
    # A template with unchanged content keeps its name, since any other would replace the nodes.
    template_names: Pairs = ()


@dataclass(frozen=True, slots=True)
class GroupSpec:
    uuid: str
    name: str
    role: str
    node: NodeSpec
    scaling: ScalingSpec
    care: CareSpec
    placements: tuple[Placement, ...]
    notices: tuple[str, ...] = ()
    # Hashes of the rendered templates. They are stored, so a new driver renames nothing.
    machine_hash: str = ""
    bootstrap_hash: str = ""
    deleting: bool = False
    pool: PoolSpec | None = None
    limits: Limits = Limits()
    # When an upgrade or an edit last asked for these settings. See ``record.stamp``.
    asked_at: int = 0
    columns: str = "{}"  # JSON: the row's columns that this was resolved from
    in_force: str = "{}"  # See ``spec/in_force.py``.
    zones: tuple[str, ...] = ()  # of the label availability_zones
    own_labels: Pairs = ()  # See ``spec/inheritance.py``.
    origin: Origin | None = None
    hibernation: Hibernation = Hibernation()

    @property
    def placement(self) -> Placement:
        """The first. Its object also carries the annotations that are about the whole group."""
        return self.placements[0]

    @property
    def parts(self) -> tuple["GroupSpec", ...]:
        """Each placement as if it were a group of its own, which is what the templates render."""
        if len(self.placements) == 1:
            return (self,)
        first, *others = self.placements
        return (replace(self, placements=(first,)), *map(self._part, others))

    def _part(self, own: Placement) -> "GroupSpec":
        node = replace(
            self.node, zone=own.zone, flavor=own.flavor, volumes_follow_zone=own.volumes_follow_zone
        )
        scaling, first = self.scaling, self.node.flavor
        # What differs from the first flavor's comes from a label, and so holds for all.
        if scaling.gpus == first.gpus:
            scaling = replace(scaling, gpus=own.flavor.gpus)
        if scaling.gpu_resource == first.gpu_resource and own.flavor.gpus:
            scaling = replace(scaling, gpu_resource=own.flavor.gpu_resource)
        if self.scaling.gpus and not (
            scaling.gpus and scaling.gpu_resource == self.scaling.gpu_resource
        ):
            node = replace(node, labels=tuple(p for p in node.labels if p[0] != ACCELERATOR_LABEL))
        return replace(
            self,
            node=node,
            scaling=scaling,
            placements=(own,),
            machine_hash=own.machine_hash,
            bootstrap_hash=own.bootstrap_hash,
        )

    @property
    def is_control_plane(self) -> bool:
        return self.role == "master"

    @property
    def revision(self) -> str:
        """Changes when the group's own object has to be written again."""
        care = self.care
        return digest(
            [
                *(self.machine_hash, self.bootstrap_hash, self.node.image.version, self.node.zone),
                *(care.drain_timeout, care.detach_timeout, care.max_surge),
            ]
        )
