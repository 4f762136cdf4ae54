"""An API's allow-list. The operator and the tenant each change their own entries."""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.objects.observed import Infrastructure
from magnum_capi.plan.actions import Patch, Ref
from magnum_capi.plan.edits import SetAllowList
from magnum_capi.plan.view import View
from magnum_capi.spec import endpoint, in_force, labels
from magnum_capi.spec.catalog import Catalog
from magnum_capi.spec.model import ClusterSpec


def tenants_entries(view: View, found: Infrastructure) -> tuple[str, ...]:
    """With any that somebody has added to the object by hand."""
    operators = found.egress_cidrs
    if operators is None:
        asked = in_force.cluster_labels(view.record, view.settings).get(labels.API_ALLOWED) or ()
        operators = tuple(set(view.record.cluster.endpoint.allowed_cidrs).difference(asked))
    return tuple(each for each in found.allowed_cidrs if each not in operators)


def asked(view: View, cluster: ClusterSpec, catalog: Catalog) -> tuple[ClusterSpec, tuple[Patch]]:
    """For a cluster whose label the tenant has just changed. Entries added by hand stay."""
    found, access, label = view.infrastructure, cluster.endpoint, labels.API_ALLOWED
    old, new = (
        endpoint.allow_list(in_force.cluster_labels(each, view.settings))
        for each in (view.record, dataclasses.replace(view.record, cluster=cluster))
    )
    if not (found and access.load_balancer):
        raise InvalidInput(
            f"Label {label.name} needs an API load balancer. {endpoint.how_to_balance(cluster)}"
        )
    if access.private and (public := endpoint.public_ranges(new)):
        raise InvalidInput(
            f"Label {label.name} cannot name {', '.join(public)}, since the API is private."
        )
    edit = SetAllowList((), (), by_tenant=True)
    if new or access.private:
        if not (egress := endpoint.egress_cidrs(view.settings)):
            raise InvalidInput(endpoint.LOCKED_OUT.format(label.name))
        # With no provider named, it has the cloud's default, which may be any.
        possible = [access.provider] if access.provider else catalog.load_balancer_providers()
        if not found.allowed_cidrs and "ovn" in possible:
            raise InvalidInput(
                f"Label {label.name} cannot be honoured, since the API's load balancer may be of "
                "the provider ovn. Create a new cluster with the label."
            )
        by_hand = (each for each in tenants_entries(view, found) if each not in old)
        own = tuple(dict.fromkeys((*new, *by_hand)))
        edit = SetAllowList(own, tuple(each for each in egress if each not in own), by_tenant=True)
    access = dataclasses.replace(access, allowed_cidrs=tuple(edit.cidrs))
    return dataclasses.replace(cluster, endpoint=access), (Patch(Ref.to(found), (edit,)),)


def wanted(view: View, found: Infrastructure) -> SetAllowList | None:
    """An empty list lets everybody in. So none is emptied, and no open API gets one."""
    if not (found.allowed_cidrs and (egress := endpoint.egress_cidrs(view.settings))):
        return None
    own = tenants_entries(view, found)
    edit = SetAllowList(own, tuple(each for each in egress if each not in own))
    return None if set(edit.cidrs) == set(found.allowed_cidrs) else edit
