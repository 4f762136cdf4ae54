"""Magnum's driver interface. Magnum builds a new object for every call, in magnum-api too."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from magnum.common import exception
from magnum.drivers.common import driver
from oslo_messaging import ExpectedException
from stevedore import named

from magnum_capi import conf, logs, rows
from magnum_capi.engine import observe, polls, runtime
from magnum_capi.errors import DriverError, InvalidInput
from magnum_capi.monitor import Monitor
from magnum_capi.operations import client_ca, common, create, delete, groups, resize, rotate
from magnum_capi.plan.commits.groups import EDITABLE
from magnum_capi.spec.bounds import MAX_CONTROL_PLANE
from magnum_capi.spec.fields import CERTIFICATE_REFS, DELETE_COMPLETE, ClusterRow, stack_id
from magnum_capi.spec.labels.values import DOT
from magnum_capi.status import reasons

LOG = logs.logger(__name__)

ENTRY_POINT = "k8s_magnum_capi_v1"
OWN_DISTRO = "ubuntu-magnum-capi"
OWN_DISTROS = (OWN_DISTRO, "debian-magnum-capi", "rockylinux-magnum-capi")


class Driver(driver.Driver):
    @property
    def provides(self) -> list[dict[str, str]]:
        distros = conf.CONF[conf.GROUP].os_distros
        if distros is None:
            # Of two drivers with one distro, Magnum picks either, for existing clusters too.
            distros = OWN_DISTROS if other_drivers() else [*OWN_DISTROS, "ubuntu"]
        return [{"server_type": "vm", "os": distro, "coe": "kubernetes"} for distro in distros]

    def create_cluster(self, context: Any, cluster: Any, cluster_create_timeout: int) -> None:
        cluster.stack_id = stack_id(cluster.uuid)
        cluster.create_timeout = cluster_create_timeout
        rows.pin_driver(cluster.cluster_template_id, ENTRY_POINT)
        with _reported(context, cluster):
            create.create(context, cluster)

    def update_cluster(
        self, context: Any, cluster: Any, scale_manager: Any = None, rollback: bool = False
    ) -> None:
        workers = cluster.default_ng_worker
        with _reported(context, cluster):
            resize.resize(context, cluster.uuid, workers.uuid, workers.node_count)

    def resize_cluster(
        self,
        context: Any,
        cluster: Any,
        resize_manager: Any,
        node_count: int,
        nodes_to_remove: Sequence[str] | None,
        nodegroup: Any = None,
    ) -> None:
        group = nodegroup or cluster.default_ng_worker
        with _reported(context, cluster):
            resize.resize(context, cluster.uuid, group.uuid, node_count, nodes_to_remove or ())

    def validate_master_resize(self, node_count: int) -> None:
        self.validate_master_size(node_count)
        if node_count > MAX_CONTROL_PLANE:
            raise _refusal(
                f"master_count cannot be {node_count}. Use an odd number up to {MAX_CONTROL_PLANE}."
            )

    def upgrade_cluster(
        self,
        context: Any,
        cluster: Any,
        cluster_template: Any,
        max_batch_size: int | None,
        nodegroup: Any,
        scale_manager: Any = None,
        rollback: bool = False,
    ) -> None:
        group = nodegroup or cluster.default_ng_worker
        batch_size = max_batch_size if isinstance(max_batch_size, int) else 1
        with _as_not_supported(context, cluster):
            if not self.serves(cluster_template):
                raise InvalidInput(
                    f"Template {cluster_template.name!r} is another driver's. "
                    f"Use one whose driver is {ENTRY_POINT}."
                )
            groups.upgrade(context, cluster.uuid, group.uuid, cluster_template.uuid, batch_size)

    def delete_cluster(self, context: Any, cluster: Any) -> None:
        with _reported(context, cluster):
            delete.begin(context, cluster.uuid)

    def create_nodegroup(self, context: Any, cluster: Any, nodegroup: Any) -> None:
        with _reported(context, cluster):
            groups.add(context, cluster.uuid, nodegroup.uuid)

    def update_nodegroup(self, context: Any, cluster: Any, nodegroup: Any) -> None:
        changes = {
            field: _plain(nodegroup[field], field)
            for field in nodegroup.obj_what_changed() & EDITABLE
        }
        # Magnum would save these afterwards, even if they are refused.
        nodegroup.obj_reset_changes()
        with _reported(context, cluster):
            groups.edit(context, cluster.uuid, nodegroup.uuid, changes)

    def delete_nodegroup(self, context: Any, cluster: Any, nodegroup: Any) -> None:
        with _reported(context, cluster):
            groups.remove(context, cluster.uuid, nodegroup.uuid)

    def update_cluster_status(
        self, context: Any, cluster: Any, use_admin_ctx: bool = False
    ) -> None:
        """Runs only while the cluster is in progress. The monitor does the same once it is not."""
        logs.tag(context, cluster.uuid)
        if ending := polls.poll_status(context, cluster.uuid, cluster.stack_id):
            # Magnum notifies by this object, and purges the cluster at DELETE_COMPLETE.
            cluster.status, cluster.status_reason = ending
            if cluster.status == DELETE_COMPLETE and (stored := rows.cluster(cluster.uuid)):
                _take_certificates(cluster, stored)
            cluster.obj_reset_changes()

    def update_node_group_status(self, context: Any, cluster: Any, nodegroup: Any) -> None:
        """Magnum has no such hook. Both polls do this for every group: see ``plan/group.py``."""
        logs.tag(context, cluster.uuid)
        polls.poll_now(context, cluster.uuid)
        with contextlib.suppress(exception.NodeGroupNotFound):
            nodegroup.refresh()
            nodegroup.obj_reset_changes()

    def get_monitor(self, context: Any, cluster: Any) -> Monitor:
        # For the templates that upgrades have brought, and those of earlier releases' clusters.
        memory = runtime.current().memory(cluster.uuid)
        if memory.pinned_template != cluster.cluster_template_id:
            rows.pin_driver(cluster.cluster_template_id, ENTRY_POINT)
            memory.pinned_template = cluster.cluster_template_id
        return Monitor(context, cluster)

    def rotate_credential(self, context: Any, cluster: Any) -> None:
        with _as_not_supported(context, cluster):
            rotate.rotate(context, cluster.uuid)

    def rotate_ca_certificate(self, context: Any, cluster: Any) -> None:
        # Magnum has already made new CAs, and would save them even if the request is refused.
        cluster.obj_reset_changes(CERTIFICATE_REFS.values())
        try:
            common.discard_authorities(context, observe.rows_or_purged(cluster.uuid), cluster)
        except DriverError as error:  # Nothing trusts them, and a revocation must not wait.
            LOG.error("Cluster %s: %s", cluster.uuid, error.operator_text)
        with _as_not_supported(context, cluster):
            client_ca.rotate(context, cluster.uuid)

    def create_federation(self, context: Any, federation: Any) -> NoReturn:
        raise exception.NotSupported(operation="Federation")

    update_federation = delete_federation = create_federation

    def serves(self, template: Any) -> bool:
        if template.driver:
            return bool(template.driver == ENTRY_POINT)
        wanted = (template.server_type, template.cluster_distro, template.coe)
        return bool(self.get_drivers().get(wanted, {}).get("entry_point_name") == ENTRY_POINT)


@functools.cache
def other_drivers() -> list[str]:
    """The names of the other installed drivers, none of which is loaded for this."""
    manager: named.NamedExtensionManager[Any] = named.NamedExtensionManager("magnum.drivers", [])
    return sorted(set(manager.entry_points_names()) - {ENTRY_POINT})


def _take_certificates(cluster: Any, stored: ClusterRow) -> None:
    for field in CERTIFICATE_REFS.values():
        cluster[field] = getattr(stored, field)


def _plain(value: Any, field: str) -> Any:
    """A field of Magnum's object as the row would hold it."""
    if field == "node_taints":
        return [dict(taint) for taint in value or ()]
    return dict(value or {}) if field.endswith("labels") else value


@contextlib.contextmanager
def _reported(context: Any, cluster: Any) -> Iterator[None]:
    """Magnum shows the error's text to the tenant, so the operator's goes to the log."""
    logs.tag(context, cluster.uuid)
    try:
        yield
    except DriverError as error:
        LOG.warning("Cluster %s: %s", cluster.uuid, error.operator_text)
        # Magnum's node group handlers fail the cluster without saying why.
        cluster.status_reason = reasons.coded(error.tenant_text, [error.code])
        kind = _Refused if isinstance(error, InvalidInput) else type(error)
        raise kind(cluster.status_reason) from None


@contextlib.contextmanager
def _as_not_supported(context: Any, cluster: Any) -> Iterator[None]:
    """Any other error becomes a 500, and in an upgrade an UPDATE_FAILED that blocks the next."""
    try:
        with _reported(context, cluster):
            yield
    except DriverError as error:
        raise _refusal(reasons.decoded(error.tenant_text)[0]) from None


def _refusal(text: str) -> Exception:
    """The client prints what precedes the first full stop, so those become a look-alike."""
    return _NotSupported(text.rstrip(".").replace(".", DOT))


# oslo.messaging logs a traceback for any but an ExpectedException, whose exc_info it sends back.


class _Refused(ExpectedException, InvalidInput):
    def __init__(self, text: str) -> None:
        InvalidInput.__init__(self, text)
        self.exc_info = (InvalidInput, InvalidInput(text), None)


class _NotSupported(ExpectedException, exception.NotSupported):
    def __init__(self, text: str) -> None:
        exception.NotSupported.__init__(self, "%(why)s", why=text)
        self.exc_info = (exception.NotSupported, exception.NotSupported("%(why)s", why=text), None)
