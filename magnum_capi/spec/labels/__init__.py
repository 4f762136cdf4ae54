"""Every label that the driver knows. The docs and ``magnum-capi labels`` come from this table."""

from typing import Any

from magnum_capi.addons import declaration
from magnum_capi.addons.table import SWITCHES
from magnum_capi.spec.labels.label import Change, Label, Scope, Table
from magnum_capi.spec.labels.values import (
    DNS_NAME,
    Address,
    Choice,
    Cidr,
    Count,
    Duration,
    DurationOrNever,
    Fraction,
    Gigabytes,
    Interval,
    KubeVersion,
    ListOf,
    LowerCase,
    OrNone,
    Switch,
    Text,
)
from magnum_capi.spec.schedule import Exclusions, Openings, Schedule, Windows

TABLE = Table()
section, add = TABLE.section, TABLE.add

MINUTE, HOUR, DAY = 60, 3600, 86400
SWITCH = Switch()
REFERENCE = Text("a name or an ID")
ZONE = Text("a zone's name")
PROVIDER = Text("an Octavia provider's name", r"[\w.-]+")
CIPHERS = ListOf(Text("a Go cipher suite name", r"(?i)TLS_[A-Z0-9_]+"))
REGISTRY = Text(
    "a registry and path, with no scheme", r"[A-Za-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*/?"
)
POD_RANGE = Cidr(8, 22)
VOLUME_SIZE = Gigabytes(0, 65536)

# A table reads best with one declaration to a line or two.
# fmt: off
section("Autoscaling", Scope.GROUP, Change.IN_PLACE)
AUTO_SCALING = add("auto_scaling_enabled", SWITCH, "false",
    "Autoscale each worker group whose minimum is below its maximum.")
MIN_NODES = add("min_node_count", Count(0, 5000), None,
    "Sets the group's minimum. On a cluster, it is the default worker group's.",
    change=Change.NEVER)
MAX_NODES = add("max_node_count", Count(1, 5000), None,
    "Sets the group's maximum. On a cluster, it is the default worker group's.",
    change=Change.NEVER)
PRIORITY = add("autoscaler_priority", Count(0, 1000), None,
    "Of the groups that fit a pod, the one with the highest priority grows. Unset counts as 0.")
UTILIZATION = add("autoscaler_scale_down_utilization_threshold", Fraction(0, 1), None,
    "A node whose pods request less than this share of it may be removed.")
GPU_UTILIZATION = add("autoscaler_scale_down_gpu_utilization_threshold", Fraction(0, 1), None,
    "The same for the GPUs of a GPU node.")
UNNEEDED_TIME = add("autoscaler_scale_down_unneeded_time", Duration(10, 7 * DAY), None,
    "How long a node is unneeded before it is removed.")
UNREADY_TIME = add("autoscaler_scale_down_unready_time", Duration(MINUTE, 7 * DAY), None,
    "The same for a node that is not ready.")
PROVISION_TIME = add("autoscaler_max_node_provision_time", Duration(MINUTE, 4 * HOUR), None,
    "How long the autoscaler waits for a new node to register.")
STARTUP_TIME = add("autoscaler_max_node_startup_time", Duration(MINUTE, 4 * HOUR), None,
    "How long it then waits for the node to be ready. From Kubernetes 1.35.")
GPU_COUNT = add("gpu_count", Count(0, 64), None,
    "GPUs per node, for growing from zero. Unset, the flavor's extra specs tell.",
    change=Change.NODES)
GPU_RESOURCE = add("gpu_type", Text("a resource name", rf"{DNS_NAME}/[A-Za-z0-9][\w.-]*"),
    None, "The resource by which pods ask for those GPUs. Unset, it is amd.com/gpu if the flavor's "
    "extra specs name AMD's, and else nvidia.com/gpu.", change=Change.NODES)
FAILOVER = add("autoscaler_failover_enabled", SWITCH, "true",
    "When the cloud refuses a new server, withdraw it, so that the cluster grows elsewhere.")

section("Capacity", Scope.WORKERS, Change.IN_PLACE)
ZONES = add("availability_zones", OrNone(ListOf(ZONE)), None,
    "Spread the group over these zones. It takes the place of availability_zone.")
FLAVORS = add("autoscaler_flavors", OrNone(ListOf(Text("a name, an ID or a pattern"))), None,
    "More flavors for the group. The autoscaler picks the least wasteful for the pods that wait.")
FALLBACKS = add("fallback_flavors", OrNone(ListOf(REFERENCE)), None,
    "Flavors to use, in this order, while the cloud refuses the earlier ones.")
SCHEDULE = add("autoscaler_schedule", OrNone(Schedule()), None,
    "Windows in which the group has a higher minimum, or more spare nodes.")
SPARES = add("spare_nodes", Count(0, 100), "0",
    "Keep room for this many nodes' worth of pods.")
HIBERNATION_EXEMPT = add("hibernation_exempt", SWITCH, "false",
    "Keep the group's nodes while the cluster hibernates.")

section("Autoscaler tuning", Scope.CLUSTER, Change.IN_PLACE)
PROFILE = add("autoscaler_profile", Choice("balanced", "optimize-utilization"), "balanced",
    "Defaults for the other autoscaler labels. optimize-utilization removes nodes sooner.")
SCAN_INTERVAL = add("autoscaler_scan_interval", Duration(10, HOUR), None,
    "The time between the autoscaler's decisions.")
EXPANDER = add("autoscaler_expander",
    ListOf(Choice("least-waste", "least-nodes", "most-pods", "priority", "random")), "least-waste",
    "How to choose among the groups that fit. Later items break ties.")
SCALE_DOWN = add("autoscaler_scale_down_enabled", SWITCH, None,
    "Set to false to keep every node.")
DELAY_AFTER_ADD = add("autoscaler_scale_down_delay_after_add", Duration(0, DAY), None,
    "No scale-down for this long after a scale-up.")
DELAY_AFTER_DELETE = add("autoscaler_scale_down_delay_after_delete", Duration(0, DAY), None,
    "No scale-down for this long after a node was removed.")
DELAY_AFTER_FAILURE = add("autoscaler_scale_down_delay_after_failure", Duration(0, DAY), None,
    "No scale-down for this long after one failed.")
BALANCE = add("autoscaler_balance_similar_node_groups", SWITCH, None,
    "Keep groups with like nodes at like sizes, as across zones.")
MAX_TOTAL = add("autoscaler_max_nodes_total", Count(1, 5000), None,
    "No scale-up past this many nodes, the control plane included.")
MAX_CORES = add("autoscaler_max_cores_total", Count(1, 320000), None,
    "No scale-up past this many cores, the control plane included.")
MAX_MEMORY = add("autoscaler_max_memory_total", Gigabytes(1, 6400000), None,
    "The same for memory, as nodes report it. Until a flavor has had a node, only the part that "
    "pods can use counts.")

section("Version and images", Scope.CLUSTER, Change.NEVER)
KUBE_TAG = add("kube_tag", KubeVersion(), None,
    "The Kubernetes version. Unset, the image's kube_version property tells.")
IMAGE_REGISTRY = add("container_infra_prefix", REGISTRY, None,
    "A mirror of the images that run in the workload cluster.", change=Change.NODES)
GROUP_IMAGES = add("nodegroup_images", ListOf(Text("group:image", ".+:.+")), None,
    "On the template of an upgrade: the new image of each group that has its own.")

section("Nodes", Scope.GROUP, Change.NODES)
NODE_ZONE = add("availability_zone", ZONE, None,
    "The nodes' zone. On a cluster, it covers the control plane too.")
BOOT_SIZE = add("boot_volume_size", VOLUME_SIZE, "0",
    "Boot from a volume of this size. 0 uses the flavor's disk.")
BOOT_TYPE = add("boot_volume_type", REFERENCE, None, "The boot volume's type.")
VOLUME_ZONE = add("boot_volume_availability_zone", ZONE, None,
    "The Cinder zone of the nodes' volumes. Unset, it is the node's zone, if Cinder has that.")
CONTAINER_VOLUME_TYPE = add("docker_volume_type", REFERENCE, None,
    "The type of the volume that docker_volume_size adds for containerd.")
EXTRA_NETWORKS = add("extra_network_names", ListOf(REFERENCE), None,
    "Networks on which each node gets one more port.", "extra_network_name")
SERVER_GROUP = add("server_group_policies",
    Choice("none", "soft-anti-affinity", "anti-affinity", "soft-affinity", "affinity"), None,
    "Put each group's servers into a Nova server group, whose member quota then limits it. "
    "Unset, only the control plane gets one, with soft-anti-affinity.")
MACHINE_POOL = add("machine_pool", SWITCH, "false",
    "Make a new worker group a MachinePool, where the operator offers them. It stays one.",
    change=Change.NEVER)
MAX_PODS = add("max_pods", Count(10, 250), None, "Pods per node. The kubelet's default is 110.")
KUBELET_CIPHERS = add("kubelet_tls_cipher_suites", CIPHERS, None, "The kubelet's TLS ciphers.")

section("Healing and draining", Scope.GROUP, Change.IN_PLACE)
AUTO_HEALING = add("auto_healing_enabled", SWITCH, "true", "Replace nodes that stay unready.")
HEALING_TIMEOUT = add("auto_healing_timeout", Duration(MINUTE, DAY), "5m",
    "How long a node may be unready before it is replaced.")
STARTUP_TIMEOUT = add("node_startup_timeout", Duration(MINUTE, DAY), "30m",
    "How long a new server may take to join.")
DRAIN_TIMEOUT = add("node_drain_timeout", DurationOrNever(1, DAY), None,
    "How long a node is drained before it is deleted anyway. Unset, a Ready node waits for its "
    "pods' disruption budgets, and a dead node or a deleted group gets 15 minutes. "
    "Hibernation waits 2 minutes.")
DETACH_TIMEOUT = add("node_volume_detach_timeout", Duration(1, DAY), "5m",
    "How long its volumes then get to detach.")

section("Maintenance", Scope.CLUSTER, Change.IN_PLACE)
MAINTENANCE_WINDOW = add("maintenance_window", OrNone(Openings()), None,
    "The operator's upgrades and add-on updates start only in these windows.")
MAINTENANCE_EXCLUSIONS = add("maintenance_exclusions", OrNone(Exclusions()), None,
    "None starts on these days, which are in the first window's time zone, or else in UTC.")
AUTO_UPGRADE = add("auto_upgrade", Choice("patch", "none"), "none",
    "With patch, the cluster gets the operator's newer images of its Kubernetes minor.")

section("Hibernation", Scope.CLUSTER, Change.IN_PLACE)
HIBERNATION_SCHEDULE = add("hibernation_schedule", OrNone(Windows()), None,
    "Windows in which the cluster has no workers. Their local data is lost each time.")

section("Networks", Scope.CREATION, Change.NEVER)
NODE_CIDR = add("fixed_subnet_cidr", Cidr(8, 29), "10.0.0.0/24",
    "The nodes' subnet, unless the cluster has a fixed network.")
POD_CIDR = add("pod_network_cidr", POD_RANGE, "10.100.0.0/16", "The pods' addresses.")
CALICO_CIDR = add("calico_ipv4pool", POD_RANGE, None, "The same, with Calico only.")
CILIUM_CIDR = add("cilium_ipv4pool", POD_RANGE, None, "The same, with Cilium only.")
FLANNEL_CIDR = add("flannel_network_cidr", POD_RANGE, None, "The same, with Flannel only.")
SERVICE_CIDR = add("service_cluster_ip_range", Cidr(12, 28), "10.254.0.0/16",
    "The Services' addresses.")
DNS_DOMAIN = add("dns_cluster_domain", LowerCase("a DNS name", DNS_NAME), "cluster.local",
    "The Services' DNS domain.")

section("API endpoint", Scope.CREATION, Change.NEVER)
API_FLOATING_IP = add("master_lb_floating_ip_enabled", SWITCH, None,
    "Give the API a floating IP. Unset, the field floating_ip_enabled decides.")
API_ADDRESS = add("api_server_floating_ip", Address(), None, "A floating IP of yours to use.")
API_ALLOWED = add("api_master_lb_allowed_cidrs", ListOf(Cidr()), None,
    "Only these addresses, the nodes and the operator's may reach the API.",
    "master_lb_allowed_cidrs", change=Change.IN_PLACE)
API_PROVIDER = add("api_server_lb_provider", PROVIDER, None,
    "The API load balancer's provider. Unset, it is octavia_provider, unless that would drop an "
    "allow-list.")
API_FLAVOR = add("api_server_lb_flavor", REFERENCE, None, "The API load balancer's flavor.")
API_ZONE = add("api_server_lb_availability_zone", ZONE, None, "The API load balancer's zone.")
CONTROL_PLANE_ZONES = add("control_plane_availability_zones", ListOf(ZONE), None,
    "Spread the control plane over these zones.")

section("Control plane", Scope.CLUSTER, Change.NODES)
ETCD_SIZE = add("etcd_volume_size", VOLUME_SIZE, "0",
    "Keep etcd on a volume of this size. 0 uses the boot disk.", "etcd_blockdevice_size")
ETCD_TYPE = add("etcd_volume_type", REFERENCE, None,
    "The etcd volume's type.", "etcd_blockdevice_volume_type")
ETCD_ZONE = add("etcd_volume_availability_zone", ZONE, None,
    "The etcd volume's zone. Unset, it is the boot volume's.", "etcd_blockdevice_volume_az")
CERT_NAMES = add("api_server_cert_sans",
    ListOf(Text("a DNS name or an address", rf"(?i)(\*\.)?{DNS_NAME}|[0-9a-f:]+:[0-9a-f]*")), None,
    "More names in the API server's certificate.")
API_CIPHERS = add("api_server_tls_cipher_suites", CIPHERS, None, "The API server's TLS ciphers.")
ADMISSION = add("admission_control_list", ListOf(Text("a plug-in's name", "[A-Za-z]+")), None,
    "Admission plug-ins to turn on, besides NodeRestriction.")
AUDIT_LOG = add("audit_log_enabled", SWITCH, "false",
    "Log each request's metadata to /var/log/kubernetes/audit on the control plane.")
AUDIT_AGE = add("audit_log_max_age", Count(1, 3650), "30", "Days for which audit logs are kept.")
AUDIT_BACKUPS = add("audit_log_max_backup", Count(1, 1000), "10", "Audit log files kept.")
AUDIT_SIZE = add("audit_log_max_size", Count(1, 10000), "100", "Megabytes per audit log file.")
OIDC_ISSUER = add("oidc_issuer_url", Text("an https:// URL", r"https://[^\s@?#]+"), None,
    "Accept the ID tokens of this OpenID Connect issuer.")
OIDC_CLIENT = add("oidc_client_id", Text(), None, "The client that the tokens are issued for.")
OIDC_USER_CLAIM = add("oidc_username_claim", Text(), "sub", "The claim with the user's name.")
OIDC_USER_PREFIX = add("oidc_username_prefix", Text(), "-", "Put before it. A dash means nothing.")
OIDC_GROUPS_CLAIM = add("oidc_groups_claim", Text(), None, "The claim with the user's groups.")
OIDC_GROUPS_PREFIX = add("oidc_groups_prefix", Text(), None, "Put before each group.")

section("Node security", Scope.CLUSTER, Change.NODES)
BLOCK_METADATA = add("block_metadata_service", SWITCH, "true",
    "Keep pods from the metadata service, which shows the control plane's pods the CA keys.")

section("Secrets", Scope.CREATION, Change.NEVER)
SECRETS_ENCRYPTION = add("secrets_encryption_enabled", SWITCH, "true", "Encrypt Secrets in etcd.")

section("Snapshots", Scope.CLUSTER, Change.NODES)
BACKUP_INTERVAL = add("etcd_backup_interval", Interval(10 * MINUTE, 7 * DAY), "never",
    "Put an encrypted snapshot of etcd into the project's object store this often, such as 6h.")
BACKUP_KEEP = add("etcd_backup_keep", Duration(HOUR, 366 * DAY), "14d",
    "A snapshot that is older than this is removed, once a new one is stored.")

section("Service load balancers", Scope.CLUSTER, Change.ADDONS)
OCTAVIA_PROVIDER = add("octavia_provider", PROVIDER, None,
    "Unset, Services get amphora if the cloud has it, and the API gets the cloud's default.")
OCTAVIA_ALGORITHM = add("octavia_lb_algorithm",
    Choice("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"), None,
    "Unset, it is ROUND_ROBIN, or SOURCE_IP_PORT with ovn.")
OCTAVIA_MONITOR = add("octavia_lb_healthcheck", SWITCH, "true", "Give each pool a health monitor.")

section("Storage", Scope.CLUSTER, Change.ADDONS)
CINDER_CSI = add("cinder_csi_enabled", SWITCH, None,
    "Install Cinder CSI, with a StorageClass per volume type. Unset, on where Cinder exists.")
CSI_DEFAULT_TYPE = add("csi_cinder_default_volume_type", REFERENCE, None,
    "The default StorageClass's volume type. Unset, it is the cloud's default.")
CSI_ZONE = add("csi_cinder_availability_zone", ZONE, None,
    "The Cinder zone of new volumes. Unset, it is the pod's node's, if Cinder has Nova's zones.")
CSI_RECLAIM = add("csi_cinder_reclaim_policy", Choice("Delete", "Retain"), "Delete",
    "What becomes of a volume when its claim is deleted.")
CSI_BINDING = add("csi_cinder_volume_binding_mode", Choice("WaitForFirstConsumer", "Immediate"),
    "WaitForFirstConsumer", "When a claim gets its volume.")
CSI_FILESYSTEM = add("csi_cinder_fstype", Choice("ext4", "xfs"), "ext4", "The volumes' filesystem.")
CSI_EXPANSION = add("csi_cinder_allow_volume_expansion", SWITCH, "true", "Let claims grow.")
SHARE_NETWORK = add("manila_csi_share_network_id", REFERENCE, None,
    "The share network for those of Manila's share types that need one.")
CEPHFS_TYPES = add("manila_csi_cephfs_share_types", OrNone(ListOf(Text("a share type's name"))),
    None, "The share types that serve native CephFS. The others are taken to serve NFS.")
SHARE_CLIENTS = add("manila_csi_share_client_cidr", Cidr(8, 32), None,
    "The addresses that may mount a share, as Manila sees them. Unset, it is the nodes' subnet.")

section("Add-ons", Scope.CLUSTER, Change.ADDONS)
NONE = "none"
ADDON_SWITCHES: dict[declaration.Switch, Label[Any]] = {
    each: add(each.label, kind, None, each.help,
        change=Change.NODES if each.replaces_nodes else None)
    for each in SWITCHES
    for kind in [Choice(each.word, NONE, *each.words_without_effect) if each.word else SWITCH]
}
ADDONS = add("addons", ListOf(Text("a release's name", "[A-Za-z0-9-]+")), None,
    "The operator's optional add-ons to install, or none.")

# What a template restricts or secures with these holds for a cluster that does not mention them.
# Each has the one value that does so, or None if any value does.
SECURING: dict[Label[Any], object] = {
    API_FLOATING_IP: False, BLOCK_METADATA: True, AUDIT_LOG: True, CSI_RECLAIM: "Retain",
    SECRETS_ENCRYPTION: True,
    **dict.fromkeys((
        API_ALLOWED, API_CIPHERS, KUBELET_CIPHERS, ADMISSION, AUDIT_AGE, AUDIT_BACKUPS, AUDIT_SIZE,
        OIDC_ISSUER, OIDC_CLIENT, OIDC_USER_CLAIM, OIDC_USER_PREFIX, OIDC_GROUPS_CLAIM,
        OIDC_GROUPS_PREFIX, TABLE.by_name["keystone_auth_enabled"], IMAGE_REGISTRY, SHARE_CLIENTS,
        MAX_TOTAL, MAX_CORES, MAX_MEMORY, BACKUP_INTERVAL, BACKUP_KEEP,
    )),
}
# fmt: on

_OPERATOR = "the operator chooses what runs on the management cluster"
_BY_MINOR = "add-on versions follow the Kubernetes version"
_NOT_INSTALLED = "this driver does not install that"

# Labels of other drivers, by shell pattern, with why each has no effect here.
WITHOUT_EFFECT = {
    "autoscaler_tag": _OPERATOR,
    "capi_helm_chart_version": _OPERATOR,
    "*_tag": _BY_MINOR,
    "cilium_hubble_ui_enabled": _NOT_INSTALLED,
    "kube_dashboard_enabled": _NOT_INSTALLED,
    "cloud_provider_enabled": "the cloud controller is always installed",
    "container_runtime": "the image decides the container runtime",
}
