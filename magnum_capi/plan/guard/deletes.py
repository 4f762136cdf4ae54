"""Which objects may be deleted."""

from magnum_capi import kinds
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.manifests import autoscaler_pod
from magnum_capi.objects import removal
from magnum_capi.objects.observed import Machine, Observed, Release, ResourceSetPart, Scalable
from magnum_capi.plan import actions, autoscaler, backups, retirement
from magnum_capi.plan.actions import RECORD, Delete, Grounds, Ref
from magnum_capi.plan.guard import adoption
from magnum_capi.plan.guard.objections import Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import names
from magnum_capi.spec.features import Features

_AUTOSCALER = (*autoscaler_manifests.RUNNING_COMPONENTS, autoscaler_manifests.STATUS_COMPONENT)


def delete(view: View, action: Delete) -> Objection | None:
    ref, because = action.ref, action.because
    found = view.objects.find(ref.kind, ref.name)
    if cluster_ends(view, because):
        return _with_cluster(view, ref) or _keeps_key(view, ref, because)
    match because:
        case Grounds.ASKED:
            return _asked(view, ref, found)
        case Grounds.ABANDONED:
            return Objection.CLUSTER_DELETE
        case Grounds.REFUSED:
            refused = isinstance(found, Machine) and found.refused_at and not found.node
            return unless(refused, Objection.MACHINE_DELETE)
        case Grounds.SUPERSEDED:
            return _superseded(view, ref, found) if found else Objection.UNKNOWN
        case Grounds.RESTORED:
            left_out = found and found in backups.left_out(view)
            return unless(view.committing and left_out, Objection.MACHINE_DELETE)
        case Grounds.GIVEN_BACK:
            return adoption.delete(view, ref, found)
        case Grounds.OVERTAKEN:
            own = _was_made_here(view, ref) and view.deletion_begun(ref.group)
            return unless(own, Objection.NOT_ITS_OWN)
    return unknown(because)


def cluster_ends(view: View, because: Grounds) -> bool:
    if because is Grounds.ABANDONED:
        return not view.made and not view.in_cloud
    return because is Grounds.ASKED and view.deleting


def _with_cluster(view: View, ref: Ref) -> Objection | None:
    is_namespace = ref.kind == kinds.NAMESPACE
    # CAPO needs the credential until the last server has gone.
    copies = (each.name for each in view.credential_copies if ref.kind == kinds.SECRET)
    last = is_namespace or ref.name in (names.CLOUD_SECRET, *copies)
    return unless(not (last and view.in_cloud), Objection.STILL_IN_CLOUD) or unless(
        not (is_namespace and view.neighbours), Objection.SHARED_NAMESPACE
    )


def _keeps_key(view: View, ref: Ref, because: Grounds) -> Objection | None:
    takes_it = ref.kind == kinds.NAMESPACE or ref == Ref(kinds.SECRET, names.BACKUP_KEY)
    return unless(not (takes_it and backups.keep_key(view, because)), Objection.KEY_LOSS)


def _asked(view: View, ref: Ref, found: Observed | None) -> Objection | None:
    if isinstance(found, Machine):
        owner = view.record.group(found.group or "")
        whole = view.scalable(owner) if owner else None
        return unless(whole and found.name in removal.named(whole), Objection.MACHINE_DELETE)
    if group := found.group if found else ref.group:
        return unless(view.group_is_deleted(group), Objection.GROUP_DELETE)
    if isinstance(found, Release):
        known = view.record.releases
        off = found.name in known.removed and known.asked_at > found.asked_at
        return unless(off, Objection.UNINSTALL)
    return Objection.CLUSTER_DELETE


def _superseded(view: View, ref: Ref, found: Observed) -> Objection | None:
    # What Flux leaves behind of a suspended autoscaler has no label of ours.
    if found.component in _AUTOSCALER or ref == Ref(kinds.DEPLOYMENT, names.AUTOSCALER):
        return unless(_autoscaler_needs_no(view, found), Objection.AUTOSCALER_DELETE)
    if ref.kind in (kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE):
        return unless(found.name not in view.templates_in_use, Objection.IN_USE)
    group = view.record.group(found.group or "")
    if ref.kind == kinds.MACHINE_DEPLOYMENT:
        return unless(group and found in retirement.spent(view, group), Objection.IN_USE)
    if ref.kind == kinds.HEALTH_CHECK:
        return unless(group and not group.care.auto_healing, Objection.IN_USE)
    empty = isinstance(found, Scalable) and not (found.desired or found.replicas)
    return unless(ref.kind == kinds.MACHINE_POOL and empty, Objection.IN_USE)


def _autoscaler_needs_no(view: View, part: Observed) -> bool:
    if not autoscaler.autoscaled_groups(view):
        return True
    if part.name == view.names.own(names.AUTOSCALER_PRIORITIES):
        return not autoscaler_pod.uses_priorities(view.record)
    # The operator has chosen another way to deliver it.
    target = Features.configured(view.settings).management_cluster
    if view.names.adopted:
        return False
    if isinstance(part, ResourceSetPart) or (
        part.component == autoscaler_manifests.DEPLOYMENT_COMPONENT
    ):
        return not target or target != view.record.management_cluster
    return isinstance(part, Release) and bool(target)


def _was_made_here(view: View, ref: Ref) -> bool:
    last = view.tried[-1] if view.tried else None
    if isinstance(last, actions.SaveRecord):
        return ref == RECORD
    return isinstance(last, actions.Create) and last.ref == ref
