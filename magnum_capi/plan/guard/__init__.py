"""The one check that every action passes: destroy only on evidence of a request.

A request counts only if it is recorded, and newer than what it destroys. Absence is no evidence.
The guard trusts no planner: it sees for itself what an action destroys, and looks up the evidence.
It lists what may happen, and refuses all else.
"""

from magnum_capi import kinds
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.manifests import spares
from magnum_capi.objects import ownership
from magnum_capi.plan import actions, agreement
from magnum_capi.plan.actions import Action
from magnum_capi.plan.guard import adoption, cloud, deletes, objects, patches, stores
from magnum_capi.plan.guard.objections import FOREIGN, PAUSED, Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import etcd

__all__ = ["FOREIGN", "PAUSED", "Objection", "objection"]

_FROM_RECORD = (*autoscaler_manifests.RUNNING_COMPONENTS, spares.COMPONENT)


def objection(view: View, action: Action) -> Objection | None:
    """None if the action may be applied."""
    match action:
        case actions.Confirm():
            return None
        case actions.SaveRow():
            return stores.save_row(view, action)
        case actions.RevokeUnused() | actions.DeleteCertificates() if view.committing:
            return cloud.call(view, action)
    return (
        unless(not view.foreign, Objection.FOREIGN)
        or unless(not view.paused, Objection.PAUSED)
        or _of_change(view, action)
    )


def _of_change(
    view: View,
    action: actions.Write
    | actions.CloudCall
    | actions.RemoveFinalizers
    | actions.SaveRecord
    | actions.SwapCredential
    | actions.OfAdoption
    | actions.OfKeys
    | actions.CreateRow
    | actions.CreateClusterRows
    | actions.DestroyRow,
) -> Objection | None:
    if isinstance(action, actions.Write):
        return (
            unless(_is_owned(view, action.ref), Objection.NOT_OWNED)
            or unless(not _is_ahead_of_record(view, action.ref), Objection.RECORD_IS_BEHIND)
            or unless(not _is_unreadable(view, action.ref), Objection.UNREADABLE_STATE)
            or _of_write(view, action)
        )
    if isinstance(action, actions.CloudCall):
        return cloud.call(view, action)
    if isinstance(action, actions.OfAdoption):
        return adoption.change(view, action)
    match action:
        case actions.MakeKey():
            used = view.has_record and action.name in etcd.keys(view.record.cluster.etcd)
            return unless(view.committing and not used, Objection.SECOND_KEY)
        case actions.KeepKey():
            return unless(view.deleting, Objection.CLUSTER_DELETE)
        case actions.RemoveFinalizers():
            return cloud.remove_finalizers(view)
        case actions.SaveRecord():
            return stores.save_record(view, action.record)
        case actions.SwapCredential():
            return unless(view.committing, Objection.CREDENTIAL_SWAP)
        case actions.CreateRow():
            return unless(view.committing, Objection.NEW_ROW)
        case actions.CreateClusterRows():
            return stores.create_cluster_rows(view, action)
        case actions.DestroyRow():
            return stores.destroy_row(view, action.uuid)
    return unknown(action)


def _of_write(view: View, action: actions.Write) -> Objection | None:
    match action:
        case actions.Create():
            return objects.create(view, action)
        case actions.Replace():
            return objects.replace(view, action)
        case actions.Label():
            return objects.label(action)
        case actions.Patch():
            return patches.patch(view, action)
        case actions.Delete():
            return deletes.delete(view, action)
    return unknown(action)


def _is_owned(view: View, ref: actions.Ref) -> bool:
    if ref.kind == kinds.NAMESPACE:
        return ref.name == view.names.home
    found = view.objects.find(ref.kind, ref.name)
    if found and ownership.is_foreign(found, view.names):
        return False
    return not any((each.kind, each.name) == (ref.kind.name, ref.name) for each in view.neighbours)


def _is_unreadable(view: View, ref: actions.Ref) -> bool:
    group = view.record.group(ref.group or "") if view.has_record and not view.deleting else None
    living = group and not view.group_is_deleted(group.uuid)
    return bool(group and living and agreement.state_is_unreadable(view, group))


def _is_ahead_of_record(view: View, ref: actions.Ref) -> bool:
    """Whatever an outdated record says of an object would take it back in time."""
    if not view.has_record or view.deleting or view.group_is_deleted(ref.group):
        return False
    if ref.group:
        group = view.record.group(ref.group)
        return not group or agreement.record_is_behind(view, group)
    found = view.objects.find(ref.kind, ref.name)
    if ref.kind == kinds.HELM_RELEASE and ref.name != view.names.autoscaler:
        # One that is missing may have been removed by the same request.
        return any(agreement.release_is_ahead(view, each) for each in view.addons)
    from_record = found and found.component in _FROM_RECORD
    return bool(from_record) and not agreement.record_is_current(view)
