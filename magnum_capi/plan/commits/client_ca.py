"""CA rotation. Only the API server trusts the client CA, so only the control plane is replaced."""

import dataclasses
from collections.abc import Callable

from magnum_capi.errors import InvalidInput
from magnum_capi.plan import commits, outbox
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits import Commit, Facts, node_templates
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.model import ClientCA


def commit(make: Callable[[View], str], view: View, facts: Facts) -> Commit:
    """``make`` gives the certificate of a new client CA."""
    if not commits.is_open(view):
        raise InvalidInput("The cluster is being deleted.")
    record, before = view.record, commits.recorded_group(view, view.record.control_plane.uuid)
    if not record.cluster.endpoint.load_balancer:
        raise InvalidInput(
            "Nothing is revoked. That takes a new control plane node, and the API's address would "
            "go with the old one, since the cluster has no load balancer. Move to a cluster that "
            "has one."
        )
    group, old = node_templates.stamped(before, before, view.now), record.cluster.client_ca
    new = ClientCA(make(view), group.asked_at, retrofitted=not old or old.retrofitted)
    cluster = dataclasses.replace(record.cluster, client_ca=new)
    group = node_templates.rerendered(view, facts, cluster, group)
    node_templates.check_quota(view, [group], facts.catalog())
    record = dataclasses.replace(record.with_group(group), cluster=cluster)
    for row in (view.group_row(group.uuid), view.row):
        record = outbox.with_changes(record, row, dataclasses.replace(row, **fields.UPDATE_BEGUN))
    return (SaveRecord(record),)
