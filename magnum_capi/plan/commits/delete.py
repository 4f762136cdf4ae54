"""The ends of a cluster: its delete, and the operator's forget and delete of an orphan."""

from magnum_capi import kinds
from magnum_capi.errors import InvalidInput
from magnum_capi.objects.observed import Machine
from magnum_capi.plan import guard, teardown
from magnum_capi.plan.commits import Commit, Facts
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.fields import Teardown
from magnum_capi.spec.labels.values import duration
from magnum_capi.status.clock import Clock, epoch


def commit(view: View, _: Facts) -> Commit:
    """It needs only the rows, and so outlasts an outage."""
    return teardown.mark_rows(view)


def forget(view: View, _: Facts) -> Commit:
    """Has the next poll finish the delete as it stands."""
    return (*teardown.reached(view, Teardown.FORGOTTEN), *teardown.mark_rows(view))


def check_orphan(view: View) -> None:
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if view.names.adopted and view.in_cloud:
        raise InvalidInput(
            "It was adopted, so its names in the cloud are not distinct enough to delete by. "
            f"Run kubectl -n {view.names.namespace} delete cluster {view.names.cluster} first."
        )
    if not view.row.project_id:
        raise InvalidInput("Nothing names its project, so its servers cannot be found.")


def check_hopeless(view: View, facts: Facts) -> None:
    """Refuses a cluster that an ordinary delete would remove, or is removing."""
    if view.teardown is Teardown.FORGOTTEN or teardown.obstacle(view):
        return
    if view.paused:
        raise InvalidInput(f"{guard.PAUSED} Resume it, and an ordinary delete removes it.")
    if view.in_cloud and not facts.credential_works():
        if view.cluster and facts.project_takes_logins():
            raise InvalidInput(
                "Its credential is dead, but a delete by a member of its project makes a new one. "
                f"Run openstack coe cluster delete as a member of project {view.row.project_id}."
            )
    elif view.row.status == fields.DELETE_IN_PROGRESS:
        # The row is saved whenever the delete moves. An outage of the cloud never fails one.
        limit = view.settings.progress_timeout
        if not Clock(view.now).elapsed(limit, epoch(view.row.updated_at)):
            raise InvalidInput(
                f"Its delete is under way. Wait until that has ended, or has stood still for "
                f"{duration(limit)}. {view.row.status_reason or ''}".strip()
            )
    elif not (view.row.status == fields.DELETE_FAILED and view.teardown):
        raise InvalidInput(
            "Nothing stands in the way of deleting this cluster. Run openstack coe cluster delete."
        )


def left_on_management_cluster(view: View) -> list[str]:
    machines = view.objects.all(kinds.MACHINE, Machine)
    servers = [f"Server {m.server_id} of Machine {m.name}" for m in machines if m.server_id]
    own = view.names
    found = [f"Namespace {own.home} on the management cluster, with all in it"]
    found += [f"Cluster {own.cluster} in namespace {own.namespace}"] if own.adopted else []
    return [*found, *servers] if view.namespace else servers


def left_in_cloud(view: View) -> list[str]:
    own, project = view.names, f"In project {view.row.project_id}"
    return [
        f"{project}, the servers, ports, networks, routers, security groups, floating IPs and load "
        f"balancer with the tag {own.home}",
        f"{project}, the volumes named {own.cluster}-* or *-{own.machine_mark}-*",
        f"{project}, the load balancers named kube_service_{own.in_services}_*, with their "
        "floating IPs",
        f"{project}, the server groups named {own.cloud_prefix}*",
        f"The application credentials named {own.cloud_prefix}*, which magnum-capi orphans lists",
    ]
