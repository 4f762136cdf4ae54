"""Magnum's rows as plain data, each field named after its column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

CREATE_IN_PROGRESS = "CREATE_IN_PROGRESS"
CREATE_COMPLETE = "CREATE_COMPLETE"
CREATE_FAILED = "CREATE_FAILED"
UPDATE_IN_PROGRESS = "UPDATE_IN_PROGRESS"
UPDATE_COMPLETE = "UPDATE_COMPLETE"
UPDATE_FAILED = "UPDATE_FAILED"
DELETE_IN_PROGRESS = "DELETE_IN_PROGRESS"
DELETE_COMPLETE = "DELETE_COMPLETE"
DELETE_FAILED = "DELETE_FAILED"

UPDATE_BEGUN: Mapping[str, Any] = {"status": UPDATE_IN_PROGRESS, "status_reason": None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    uuid: str
    name: str
    labels: Mapping[str, str] = field(default_factory=dict)
    flavor_id: str | None = None
    docker_volume_size: int | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class StatusRow(Row):
    status: str = CREATE_IN_PROGRESS
    status_reason: str | None = None

    @property
    def operation(self) -> str:
        """CREATE, UPDATE or DELETE."""
        return self.status.partition("_")[0]

    @property
    def in_progress(self) -> bool:
        return self.status.endswith("_IN_PROGRESS")

    @property
    def failed(self) -> bool:
        return self.status.endswith("_FAILED")


@dataclass(frozen=True, slots=True, kw_only=True)
class TemplateRow(Row):
    image_id: str
    master_flavor_id: str | None = None
    external_network_id: str | None = None
    fixed_network: str | None = None
    fixed_subnet: str | None = None
    network_driver: str | None = None
    volume_driver: str | None = None
    dns_nameserver: str | None = None
    apiserver_port: int | None = None
    docker_storage_driver: str | None = None
    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: str | None = None
    insecure_registry: str | None = None
    registry_enabled: bool = False
    tls_disabled: bool = False
    floating_ip_enabled: bool = True
    server_type: str = "vm"


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterRow(StatusRow):
    project_id: str
    user_id: str
    cluster_template_id: str
    keypair: str | None = None
    master_flavor_id: str | None = None
    fixed_network: str | None = None
    fixed_subnet: str | None = None
    floating_ip_enabled: bool = True
    master_lb_enabled: bool = False
    create_timeout: int | None = None
    api_address: str | None = None
    coe_version: str | None = None
    health_status: str | None = None
    ca_cert_ref: str | None = None
    magnum_cert_ref: str | None = None
    etcd_ca_cert_ref: str | None = None
    front_proxy_ca_cert_ref: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupRow(StatusRow):
    role: str = "worker"
    is_default: bool = False
    image_id: str | None = None
    node_count: int = 1
    min_node_count: int = 0
    max_node_count: int | None = None
    node_addresses: Sequence[str] = ()
    version: str | None = None
    node_labels: Mapping[str, str] = field(default_factory=dict)
    node_taints: Sequence[Mapping[str, str]] = ()

    @property
    def is_control_plane(self) -> bool:
        return self.role == "master"
