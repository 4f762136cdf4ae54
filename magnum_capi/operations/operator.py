"""What an operator asks for where the driver will not guess: to repair, and to forget."""

import dataclasses
from typing import Any

from magnum_capi import kinds, rows
from magnum_capi.cloud import projects
from magnum_capi.engine import loop, observe, preview, probes
from magnum_capi.engine.preview import Preview
from magnum_capi.errors import InvalidInput, Misconfigured, Unavailable
from magnum_capi.kube.client import management
from magnum_capi.objects.observed import Machine, Scalable
from magnum_capi.operations import common
from magnum_capi.plan import guard, reconcile, teardown
from magnum_capi.plan import repair as repairs
from magnum_capi.plan.actions import Plan, SaveRecord, Step
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, fields, record
from magnum_capi.spec.fields import Teardown
from magnum_capi.spec.labels.values import duration
from magnum_capi.spec.record import Copy
from magnum_capi.status.clock import epoch


def repair(context: Any, uuid: str, *, write: bool) -> Preview:
    """Gives the plan, with the disagreements that are left after it."""

    def work(view: View) -> Preview:
        _check_repairable(view)
        whole = preview.settled(view, reconcile.preparation)[0] if view.has_record else view
        evidence = repairs.Evidence(
            _copies(view), probes.releases(view.names), rows.template_uuids()
        )
        stored = repairs.record_of(whole, evidence)
        saved = () if stored == view.stored else (SaveRecord(stored),)
        rest = tuple(repairs.rows_of(dataclasses.replace(view, stored=stored)))
        _, left = preview.settled(preview.as_if_saved(view, (*saved, *rest)))
        shown = preview.of(view, view, Plan((Step(None, (*saved, *rest)),), faults=left.faults))
        if write:
            loop.commit(context, view, *saved, *rest)
        return shown

    return loop.attempt(uuid, work)


def forget(context: Any, uuid: str, *, write: bool) -> list[str]:
    """Has the next poll finish the delete as it stands. Gives what may be left."""
    known = observe.rows_alone(uuid)
    common.check_ours(known)
    try:
        view = observe.everything(uuid)
    except (Unavailable, Misconfigured) as error:
        if known.row.operation != "DELETE":
            raise
        left = [f"Namespace {known.names.namespace}, which cannot be read: {error.operator_text}"]
    else:
        _check_hopeless(view)
        left = _on_management_cluster(view)

    def commit(now: View) -> None:
        loop.commit(
            context, now, *teardown.reached(now, Teardown.FORGOTTEN), *teardown.mark_rows(now)
        )

    if write:
        loop.attempt(uuid, commit, observe.rows_alone)
    return [*left, *_in_cloud(known)]


def _check_repairable(view: View) -> None:
    common.check_ours(view)
    if view.deleting:
        raise InvalidInput("The cluster is being deleted, so there is nothing to repair.")
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if not view.cluster or view.cluster.deleting:
        raise InvalidInput(
            "The management cluster has no Cluster for it, so there are no objects to go by. "
            "Check [magnum_capi] kubeconfig, or restore the cluster's namespace."
        )


def _copies(view: View) -> dict[str, Copy]:
    found = []
    for each in view.objects:
        if isinstance(each, Scalable) and each.group and not each.deleting:
            live = management().get(kinds.BY_NAME[each.kind], view.names.namespace, each.name)
            held = live["metadata"].get("annotations", {}) if live else {}
            if annotations.RECORD_COPY in held:
                found.append((each.group, record.load_copy(held[annotations.RECORD_COPY])))
    # Of a group's several objects, the one with the newest copy wins.
    found.sort(key=lambda each: (each[1].group.asked_at, each[1].group.limits.asked_at))
    # A copy of another group's object, made by hand, brings that group's copy along.
    return {uuid: copy for uuid, copy in found if copy.group.uuid == uuid}


def _check_hopeless(view: View) -> None:
    """Refuses a cluster that an ordinary delete would remove, or is removing."""
    if view.teardown is Teardown.FORGOTTEN or teardown.obstacle(view):
        return
    if view.paused:
        raise InvalidInput(f"{guard.PAUSED} Resume it, and an ordinary delete removes it.")
    if view.in_cloud and not probes.test_credential(view.names)[1]:
        if view.cluster and projects.takes_logins(project := view.row.project_id):
            raise InvalidInput(
                "Its credential is dead, but a delete by a member of its project makes a new one. "
                f"Run openstack coe cluster delete as a member of project {project}."
            )
    elif view.row.status == fields.DELETE_IN_PROGRESS:
        # The row is saved whenever the delete moves. An outage of the cloud never fails one.
        if view.now < epoch(view.row.updated_at) + (limit := view.settings.progress_timeout):
            raise InvalidInput(
                f"Its delete is under way. Wait until that has ended, or has stood still for "
                f"{duration(limit)}. {view.row.status_reason or ''}".strip()
            )
    elif not (view.row.status == fields.DELETE_FAILED and view.teardown):
        raise InvalidInput(
            "Nothing stands in the way of deleting this cluster. Run openstack coe cluster delete."
        )


def _on_management_cluster(view: View) -> list[str]:
    machines = view.objects.all(kinds.MACHINE, Machine)
    servers = [f"Server {m.server_id} of Machine {m.name}" for m in machines if m.server_id]
    namespace = f"Namespace {view.names.namespace} on the management cluster, with all in it"
    return [namespace, *servers] if view.namespace else servers


def _in_cloud(view: View) -> list[str]:
    own, project = view.names, f"In project {view.row.project_id}"
    return [
        f"{project}, the servers, ports, networks, routers, security groups, floating IPs and load "
        f"balancer with the tag {own.namespace}",
        f"{project}, the volumes named {own.cluster}-* or *-{own.machine_mark}-*",
        f"{project}, the load balancers named kube_service_{own.uuid}_*, with their floating IPs",
        f"{project}, the server groups named {own.cloud_prefix}*",
        f"The application credentials named {own.cloud_prefix}*, which magnum-capi orphans lists",
    ]
