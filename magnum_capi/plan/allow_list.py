"""The operator's part of an API's allow-list. All other entries are the tenant's, and stay."""

from magnum_capi.objects.observed import Infrastructure
from magnum_capi.plan.edits import SetAllowList
from magnum_capi.plan.view import View
from magnum_capi.spec import endpoint, in_force, labels


def tenants_entries(view: View, found: Infrastructure) -> tuple[str, ...]:
    """With any that somebody has added to the object by hand."""
    operators = found.egress_cidrs
    if operators is None:
        asked = in_force.cluster_labels(view.record, view.settings).get(labels.API_ALLOWED) or ()
        operators = tuple(set(view.record.cluster.endpoint.allowed_cidrs).difference(asked))
    return tuple(each for each in found.allowed_cidrs if each not in operators)


def wanted(view: View, found: Infrastructure) -> SetAllowList | None:
    """An empty list lets everybody in. So none is emptied, and no open API gets one."""
    if not (found.allowed_cidrs and (egress := endpoint.egress_cidrs(view.settings))):
        return None
    own = tenants_entries(view, found)
    edit = SetAllowList(own, tuple(each for each in egress if each not in own))
    return None if set(edit.cidrs) == set(found.allowed_cidrs) else edit
