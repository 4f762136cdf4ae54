"""Magnum's rows as plain data, each field named after its column."""

import enum
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from magnum_capi.spec.names import Location

CREATE_IN_PROGRESS = "CREATE_IN_PROGRESS"
CREATE_COMPLETE = "CREATE_COMPLETE"
CREATE_FAILED = "CREATE_FAILED"
UPDATE_IN_PROGRESS = "UPDATE_IN_PROGRESS"
UPDATE_COMPLETE = "UPDATE_COMPLETE"
UPDATE_FAILED = "UPDATE_FAILED"
DELETE_IN_PROGRESS = "DELETE_IN_PROGRESS"
DELETE_COMPLETE = "DELETE_COMPLETE"
DELETE_FAILED = "DELETE_FAILED"

# The column of each certificate. A CA goes by the suffix of Cluster API's Secret for it.
AUTHORITY_REFS = {
    "ca": "ca_cert_ref",
    "etcd": "etcd_ca_cert_ref",
    "proxy": "front_proxy_ca_cert_ref",
}
CERTIFICATE_REFS = {**AUTHORITY_REFS, "client": "magnum_cert_ref"}
UPDATE_BEGUN: Mapping[str, Any] = {"status": UPDATE_IN_PROGRESS, "status_reason": None}


def stack_id(cluster_uuid: str, stage: "Teardown | None" = None) -> str:
    """Marks a row as this driver's. It needs no record, so it holds in an outage too."""
    return ":".join(filter(None, (Location.usual(cluster_uuid).cluster, stage)))


class Teardown(enum.StrEnum):
    """How far a delete has come. It ends ``stack_id``, which Magnum never overwrites."""

    BEGUN = "deleting"  # Of a cluster: the delete has found it on this management cluster.
    DONE = "deleted"  # Only the namespace is left to go.
    FORGOTTEN = "forgotten"  # The operator has given up cleaning it up.

    @classmethod
    def of(cls, stack_id: str | None) -> "Teardown | None":
        if not stack_id or ":" not in stack_id:
            return None
        return next((each for each in cls if stack_id.endswith(f":{each}")), None)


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
    # The columns that specs are resolved from, and that an upgrade or an edit can change.
    SETTINGS: ClassVar[tuple[str, ...]] = ("labels", "flavor_id", "docker_volume_size")

    status: str = CREATE_IN_PROGRESS
    status_reason: str | None = None
    stack_id: str | None = None

    @property
    def columns(self) -> str:
        """Those columns, as the record keeps them."""
        return json.dumps({name: getattr(self, name) for name in self.SETTINGS}, sort_keys=True)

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
    driver: str | None = None
    project_id: str = ""
    public: bool = False
    hidden: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterRow(StatusRow):
    SETTINGS = (*StatusRow.SETTINGS, "cluster_template_id", "master_flavor_id")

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
    health_status_reason: Mapping[str, str] = field(default_factory=dict)
    ca_cert_ref: str | None = None
    magnum_cert_ref: str | None = None
    etcd_ca_cert_ref: str | None = None
    front_proxy_ca_cert_ref: str | None = None

    @property
    def foreign(self) -> bool:
        """Another driver made it."""
        return (self.stack_id or "").partition(":")[0] not in ("", stack_id(self.uuid))

    @property
    def issuer(self) -> str:
        """The name that Magnum puts into what it signs."""
        return self.name or self.uuid

    @property
    def certificates(self) -> set[str]:
        return {ref for column in CERTIFICATE_REFS.values() if (ref := getattr(self, column))}


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupRow(StatusRow):
    SETTINGS = (*StatusRow.SETTINGS, "image_id", "node_labels", "node_taints")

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

    @property
    def deleting(self) -> bool:
        """Magnum overwrites the status for any later request, even one that is refused."""
        return self.operation == "DELETE" or Teardown.of(self.stack_id) is not None


def is_being_deleted(row: ClusterRow, groups: Iterable[GroupRow]) -> bool:
    """Magnum's handlers can overwrite the cluster's status, so the default groups hold it too."""
    return (
        row.status == DELETE_IN_PROGRESS
        or Teardown.of(row.stack_id) is not None
        or any(each.is_default and each.deleting for each in groups)
    )


def deletion_begun(row: ClusterRow, groups: Collection[GroupRow], group: str | None) -> bool:
    """Whether a request is too late to make something for this cluster, or this group of it."""
    living = (each.uuid for each in groups if not each.deleting)
    return is_being_deleted(row, groups) or bool(group and group not in living)
