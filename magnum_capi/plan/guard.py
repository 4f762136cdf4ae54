"""The one check that every action passes: destroy only on evidence of a request.

A request counts only if it is recorded, and newer than what it destroys. Absence is no evidence.
The guard trusts no planner: it sees for itself what an action destroys, and looks up the evidence.
"""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.manifests import autoscaler as autoscaler_manifests
from magnum_capi.manifests import group as group_manifests
from magnum_capi.manifests import spares
from magnum_capi.plan import actions, agreement
from magnum_capi.plan.actions import Action, Cause, Ref
from magnum_capi.plan.view import Resize, View
from magnum_capi.spec import annotations, names
from magnum_capi.spec.fields import Teardown
from magnum_capi.spec.model import GroupSpec
from magnum_capi.spec.record import CredentialRef
from magnum_capi.status import holds, progress
from magnum_capi.status.observed import Machine, MachineSet, Observed, Release, Scalable, Spread
from magnum_capi.status.raw import stamp_of
from magnum_capi.status.spread import Split

PAUSED = (
    "The cluster is paused on the management cluster, as for a backup or a move. Nothing changes "
    "until the operator resumes it."
)
FOREIGN = (
    "Another driver made this cluster, and an upgrade gave it a template of this one. Ask the "
    "operator to restore its cluster_template_id."
)
UNASKED = f"No request asks to remove or replace what runs. {agreement.REPAIR}"

_TEMPLATES = (kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE)
_AUTOSCALER = (*autoscaler_manifests.RUNNING_COMPONENTS, autoscaler_manifests.STATUS_COMPONENT)
_FROM_RECORD = (*autoscaler_manifests.RUNNING_COMPONENTS, spares.COMPONENT)


def objection(view: View, action: Action) -> str | None:
    """None if the action may be applied."""
    if isinstance(action, actions.SaveRow | actions.Confirm):
        return None
    if view.foreign:
        return FOREIGN
    if view.paused:
        return PAUSED
    if isinstance(action, actions.Write) and _is_ahead_of_record(view, action):
        return agreement.RECORD_IS_BEHIND
    return None if _has_evidence(view, action) else UNASKED


def templates_in_use(view: View) -> set[str]:
    """A template stays while machines may come of it."""
    alive = (group for group in view.record.groups if not view.group_is_deleted(group.uuid))
    parts = (part for group in alive for part in group.parts)
    used = {name for part in parts for name in group_manifests.template_names(part).values()}
    for each in view.objects:
        if isinstance(each, Scalable) or (isinstance(each, MachineSet) and each.populated):
            used.update(each.template)
    return used


def _is_ahead_of_record(view: View, action: actions.Write) -> bool:
    """Whatever an outdated record says of an object would take it back in time."""
    if not view.has_record or view.deleting or view.group_is_deleted(action.ref.group):
        return False
    if action.ref.group:
        group = view.record.group(action.ref.group)
        return not group or agreement.record_is_behind(view, group)
    found = view.objects.find(action.ref.kind, action.ref.name)
    if action.ref.kind == kinds.HELM_RELEASE and action.ref.name != names.AUTOSCALER:
        # One that is missing may have been removed by the same request.
        return any(agreement.release_is_ahead(view, each) for each in view.addons)
    from_record = found and found.component in _FROM_RECORD
    return bool(from_record) and not agreement.record_is_current(view)


def _has_evidence(view: View, action: Action) -> bool:
    match action:
        case actions.Create():
            return _may_create(view, action.ref)
        case actions.Replace():
            return _may_replace(view, action.ref, action.obj)
        case actions.SetCount():
            return _may_scale(view, action.ref, action.replicas)
        case actions.Patch() if split := Split.of(action.annotations):
            return _may_split(view, action.ref, split)
        case actions.SetRenewal():
            # The one replacement of nodes that needs no request.
            return (
                action.ref.kind == kinds.CONTROL_PLANE
                and view.record.cluster.endpoint.load_balancer
            )
        case actions.Delete():
            return _may_delete(view, action.ref, action.because)
        case actions.DestroyRow():
            return not any(
                o.group == action.uuid and isinstance(o, Scalable | Machine) for o in view.objects
            ) and (view.group_is_deleted(action.uuid) or not view.record.group(action.uuid))
        case actions.Revoke():
            return all(_may_revoke(view, each) for each in action.credentials)
        case actions.SweepServerGroups(group=str(group)):
            return view.group_is_deleted(group)
        case actions.DeleteAuthorities() if view.teardown is Teardown.FORGOTTEN:
            return True
        case actions.SweepLoadBalancers():
            return _cluster_ends(view, action.because)
        case (
            actions.RevokeAll()
            | actions.SweepServerGroups()
            | actions.SweepSecurityGroups()
            | actions.DeleteAuthorities()
        ):
            return _cluster_ends(view, action.because) and not view.in_cloud
    return True


def _cluster_ends(view: View, because: Cause) -> bool:
    if because is Cause.ABANDONED:
        return not view.made and not view.in_cloud
    return because is Cause.ASKED and view.deleting


def _may_create(view: View, ref: Ref) -> bool:
    """A second one would come up empty, beside or in place of the one that holds the data."""
    if ref.kind == kinds.CONTROL_PLANE:
        return not view.has_run
    return ref.kind not in (kinds.CLUSTER, kinds.OPENSTACK_CLUSTER) or not view.made


def _may_replace(view: View, ref: Ref, obj: Object) -> bool:
    found = view.objects.find(ref.kind, ref.name)
    asked_at = stamp_of(obj["metadata"].get("annotations"), annotations.ASKED_AT)
    if isinstance(found, Scalable):
        newer = asked_at > found.stamp(annotations.ASKED_AT)
        return newer and obj["spec"]["replicas"] >= found.desired
    return not isinstance(found, Release) or asked_at >= found.asked_at


def _may_scale(view: View, ref: Ref, replicas: int) -> bool:
    found, group = (
        view.objects.get(ref.kind, ref.name, Scalable),
        view.record.group(ref.group or ""),
    )
    if not (found and group):
        return False
    if replicas >= found.desired:
        return True
    if isinstance(whole := view.scalable(group), Spread):
        return replicas == whole.sizes.get(ref.name)
    refused = any(machine.refused_at for machine in progress.members(view.objects, found))
    withdraws = refused and replicas >= max(holds.unrefused(view.objects, found), group.limits.low)
    return withdraws or _asks_for(view, group, found, replicas)


def _may_split(view: View, ref: Ref, split: Split) -> bool:
    """A split is carried out later with no further request, so it is judged like the shrink."""
    group = view.record.group(ref.group or "")
    if not (group and (whole := view.scalable(group))):
        return False
    changes = [new - old for old, new in split.moves.values()]
    # One that withdraws stops at the machines that were not refused: see ``status/spread.py``.
    harmless = split.refused or min(changes, default=0) >= 0
    return harmless or _asks_for(view, group, whole, whole.desired + sum(changes))


def _asks_for(view: View, group: GroupSpec, found: Scalable, total: int) -> bool:
    new_bounds = group.limits.asked_at > found.stamp(annotations.BOUNDS_ASKED_AT)
    return view.resize == Resize(group.uuid, total) or (new_bounds and total == group.limits.high)


def _may_delete(view: View, ref: Ref, because: Cause) -> bool:
    found = view.objects.find(ref.kind, ref.name)
    if _cluster_ends(view, because):
        # CAPO needs the credential until the last server has gone.
        last = ref.kind == kinds.NAMESPACE or ref.name == names.CLOUD_SECRET
        return not (last and view.in_cloud)
    if because is Cause.ASKED and ref.group:
        return view.group_is_deleted(ref.group)
    if because is Cause.ASKED and isinstance(found, Release):
        known = filter(None, (view.record.releases, view.record.next_releases))
        return any(found.name in r.removed and r.asked_at > found.asked_at for r in known)
    if because is Cause.REFUSED:
        return isinstance(found, Machine) and bool(found.refused_at) and not found.node
    return because is Cause.SUPERSEDED and bool(found and _is_superseded(view, ref, found))


def _is_superseded(view: View, ref: Ref, found: Observed) -> bool:
    if ref.kind in _TEMPLATES:
        return found.name not in templates_in_use(view)
    if isinstance(found, Scalable):
        return ref.kind == kinds.MACHINE_POOL and not (found.desired or found.replicas)
    if ref.kind == kinds.HEALTH_CHECK or found.component in _AUTOSCALER:
        return True
    # What Flux leaves behind of a suspended autoscaler has no label of ours.
    return ref == Ref(kinds.DEPLOYMENT, names.AUTOSCALER)


def _may_revoke(view: View, old: CredentialRef) -> bool:
    held, secret = view.record.credential, view.secret
    in_use = bool(secret and secret.credential == f"{held.id}/{held.user_id}")
    tested = view.probes.credential == (held.id, True)
    return in_use and tested and old.id != held.id and old.asked_at <= held.asked_at
