"""The ``[magnum_capi]`` options. One table gives both oslo.config's view and a typed one."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from oslo_config import cfg

from magnum_capi.errors import Misconfigured

CONF = cfg.CONF
GROUP = "magnum_capi"


def _option(kind: type[cfg.Opt], default: Any, help: str, **limits: Any) -> Any:
    return dataclasses.field(
        default_factory=lambda: default,
        metadata={"kind": kind, "arguments": {"default": default, "help": help, **limits}},
    )


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    # The management cluster
    kubeconfig: str | None = _option(
        cfg.StrOpt,
        None,
        "Path of the management cluster's kubeconfig. Unset, the driver uses the service account "
        "of the pod that it runs in.",
    )
    kube_timeout: int = _option(
        cfg.IntOpt, 10, "Seconds to wait for one answer from the management cluster.", min=1
    )
    watch_cache: bool = _option(
        cfg.BoolOpt,
        True,
        "Serve polls from one list-and-watch cache per process. Off, each poll lists its "
        "cluster's objects.",
    )
    watch_workers: int = _option(
        cfg.IntOpt,
        4,
        "Threads in each conductor that act on a change as soon as the watch cache sees it. With "
        "0, or with watch_cache off, a change waits for Magnum's next poll.",
        min=0,
        max=32,
    )
    template_dir: str | None = _option(
        cfg.StrOpt, None, "Folder whose files replace the driver's templates of the same name."
    )
    addons_file: str | None = _option(
        cfg.StrOpt,
        None,
        "YAML file that overrides the add-ons' sources, versions and values, and adds releases "
        "of the operator's own. A cluster takes it up when it is created, upgraded or refreshed.",
    )

    # What tenants may ask for
    machine_pool_template: str | None = _option(
        cfg.StrOpt,
        None,
        "Jinja2 file that renders an infrastructure provider's pool. With it, a node group with "
        "the label machine_pool=true is a MachinePool. It needs the rights in machine-pools.yaml.",
    )
    os_distros: Sequence[str] | None = _option(
        cfg.ListOpt,
        None,
        "The image os_distro values that this driver serves. Unset means ubuntu-magnum-capi, "
        "debian-magnum-capi and rockylinux-magnum-capi, and ubuntu as well while no other Magnum "
        "driver is installed.",
    )
    default_labels: Sequence[str] = _option(
        cfg.MultiStrOpt,
        [],
        "A site default for one label, as name=value. Repeat the option for more. A cluster "
        "keeps the defaults that it was created with.",
    )
    label_limits: Sequence[str] = _option(
        cfg.MultiStrOpt,
        [],
        "The allowed range of one numeric label, as name=low..high, in place of the built-in "
        "range. Repeat the option for more. Example: autoscaler_scan_interval=30s..10m",
    )
    template_successors: Sequence[str] = _option(
        cfg.MultiStrOpt,
        [],
        "A cluster template and the one that follows it, as old=new, by name or UUID. magnum-capi "
        "maintain upgrades the clusters with auto_upgrade=patch by these. Repeat the option for "
        "more. Example: k8s-1.34=k8s-1.34-patched",
    )
    max_node_groups: int = _option(cfg.IntOpt, 100, "Worker groups per cluster.", min=1, max=200)
    max_group_size: int = _option(cfg.IntOpt, 1000, "Nodes per node group.", min=1, max=3000)
    always_load_balance_api: bool = _option(
        cfg.BoolOpt,
        True,
        "Give every new cluster an API load balancer where the cloud has Octavia, whatever "
        "master_lb_enabled says. A cluster without one can never replace a control plane node.",
    )
    allow_private_api: bool = _option(
        cfg.BoolOpt,
        False,
        "Allow clusters whose API has no floating IP. Turn this on only if the management "
        "cluster has a route to tenant networks.",
    )
    management_egress_cidrs: Sequence[str] = _option(
        cfg.ListOpt,
        [],
        "The addresses from which the management cluster and the conductors reach workload APIs. "
        "They are added to every API allow-list, and magnum-capi refresh delivers a change. While "
        "this is empty, allow-lists are refused, and so are the private APIs that Horizon's and "
        "Terraform's defaults ask for.",
    )
    allow_keystone_auth: bool = _option(
        cfg.BoolOpt,
        False,
        "Allow the label keystone_auth_enabled. Whoever can name a Keystone group system:masters "
        "is an admin of every such cluster, so turn this on only if you control all groups.",
    )
    registry_mirrors: Sequence[str] = _option(
        cfg.MultiStrOpt,
        [],
        "The mirror from which nodes pull one registry's images, as registry=URL. Repeat the "
        "option for more. A cluster takes it up when it is created or upgraded. Example: "
        "docker.io=https://mirror.example/v2/docker",
    )
    ssh_user: str = _option(cfg.StrOpt, "ubuntu", "The account on nodes that gets the SSH key.")

    # Deadlines
    request_timeout: int = _option(
        cfg.IntOpt,
        300,
        "Seconds after which a create that its conductor never recorded is failed.",
        min=1,
    )
    progress_timeout: int = _option(
        cfg.IntOpt, 3600, "Seconds without progress after which an update or delete fails.", min=1
    )

    # The cloud
    cloud_timeout: int = _option(
        cfg.IntOpt, 15, "Seconds to wait for one answer from an OpenStack service.", min=1
    )
    region_name: str | None = _option(
        cfg.StrOpt, None, "The region of new clusters. Unset means that of Magnum's own clients."
    )
    cloud_ca_file: str | None = _option(
        cfg.StrOpt,
        None,
        "CA bundle with which clusters verify OpenStack's public endpoints. Unset means "
        "[drivers] openstack_ca_file, under [drivers] verify_ca. It replaces the public CAs.",
    )
    credential_roles: Sequence[str] = _option(
        cfg.ListOpt,
        ["member", "load-balancer_member", "reader"],
        "The caller's roles that a cluster's application credential may hold. Never admin. "
        "Keystones up to 2023.1 do not add the implied role reader by themselves.",
    )
    credential_check_interval: int = _option(
        cfg.IntOpt, 3600, "Seconds between tests of each cluster's credential.", min=1
    )

    # The autoscaler
    autoscaler_delivery: str = _option(
        cfg.StrOpt,
        "helm_release",
        "What installs each cluster's autoscaler: a Flux HelmRelease, or a ClusterResourceSet. "
        "The latter needs management_cluster, and the rights in resource-set.yaml. A change moves "
        "existing clusters over.",
        choices=["helm_release", "resource_set"],
    )
    management_cluster: str | None = _option(
        cfg.StrOpt,
        None,
        "The self-managed management cluster's own Cluster, as <namespace>/<name>. Only "
        "autoscaler_delivery = resource_set reads it.",
    )
    source_namespace: str = _option(
        cfg.StrOpt, "magnum-capi-system", "The namespace of Flux's chart sources."
    )
    autoscaler_chart_source: str = _option(
        cfg.StrOpt, "cluster-autoscaler", "The HelmRepository that holds the autoscaler's chart."
    )
    autoscaler_chart_version: str = _option(cfg.StrOpt, "9.59.0", "The autoscaler chart's version.")
    autoscaler_image: str = _option(
        cfg.StrOpt,
        "registry.k8s.io/autoscaling/cluster-autoscaler",
        "The autoscaler's image, without a tag.",
    )
    autoscaler_tags: Mapping[str, str] = _option(
        cfg.DictOpt,
        {},
        "Image tags by the workload's Kubernetes minor, over the built-in ones. "
        "Example: 1.34:v1.34.6,1.37:v1.37.0",
    )
    autoscaler_node_selector: Mapping[str, str] = _option(
        cfg.DictOpt, {}, "Node labels that place autoscalers on the management cluster."
    )
    autoscaler_tolerations: Sequence[str] = _option(
        cfg.ListOpt, [], "Taints that autoscalers tolerate, each as key[=value][:effect]."
    )
    autoscaler_priority_class: str = _option(cfg.StrOpt, "", "The autoscalers' PriorityClass.")
    autoscaler_requests: Mapping[str, str] = _option(
        cfg.DictOpt, {"cpu": "20m", "memory": "128Mi"}, "Each autoscaler's resource requests."
    )
    autoscaler_limits: Mapping[str, str] = _option(
        cfg.DictOpt, {"memory": "1Gi"}, "Each autoscaler's resource limits."
    )
    autoscaler_api_qps: int = _option(
        cfg.IntOpt,
        200,
        "Requests a second that one autoscaler may send. A lower limit makes its scans slower, "
        "and pods wait for them.",
        min=1,
    )
    read_autoscaler_status: bool = _option(
        cfg.BoolOpt,
        True,
        "Read the autoscaler's status from each workload API, and whether the core add-ons' pods "
        "are ready, for the cluster's health.",
    )
    autoscaler_status_interval: int = _option(
        cfg.IntOpt,
        180,
        "Seconds between reads of an idle cluster's autoscaler status. A cluster whose node "
        "counts or releases have changed is read at its next health poll.",
        min=0,
    )
    autoscaler_status_timeout: int = _option(
        cfg.IntOpt, 5, "Seconds that one read from a workload API may take in all.", min=1
    )
    autoscaler_grace: int = _option(
        cfg.IntOpt,
        120,
        "Seconds that an autoscaler may be silent or starting before its cluster is UNHEALTHY.",
        min=1,
    )


OPTIONS = [
    field.metadata["kind"](field.name, **field.metadata["arguments"])
    for field in dataclasses.fields(Settings)
]
CONF.register_opts(OPTIONS, GROUP)


_last: tuple[object, Settings] | None = None


def settings() -> Settings:
    """oslo.config gives the same object for a group until any value may have changed."""
    global _last
    group, last = CONF[GROUP], _last
    if not last or last[0] is not group:
        try:
            last = _last = group, Settings(**{each.dest: group[each.dest] for each in OPTIONS})
        except cfg.ConfigFileValueError as error:
            raise misconfigured(str(error)) from error
    return last[1]


def entries(lines: Sequence[str]) -> list[str]:
    """Splits a repeatable option whose entries hold no comma, since people join them on a line."""
    return [entry for line in lines for each in line.split(",") if (entry := each.strip())]


def misconfigured(detail: str) -> Misconfigured:
    return Misconfigured(
        "The cloud's Magnum driver is misconfigured. Ask the operator to read the conductor's log.",
        f"[{GROUP}] {detail}",
    )


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTIONS)]


def authority_key_bits() -> int:
    return int(CONF.x509.rsa_key_size)


def magnum_label_defaults() -> dict[str, str]:
    """The label defaults that Magnum has options of its own for."""
    names = ("boot_volume_size", "boot_volume_type", "etcd_volume_type", "docker_volume_type")
    return {name: str(value) for name in names if (value := CONF.cinder[f"default_{name}"])}
