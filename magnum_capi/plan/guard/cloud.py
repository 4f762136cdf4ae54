"""Which credentials, certificates and resources in the cloud may go."""

from magnum_capi.plan import actions, credential, signer
from magnum_capi.plan.actions import Grounds
from magnum_capi.plan.guard.deletes import cluster_ends
from magnum_capi.plan.guard.objections import Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec.fields import Teardown
from magnum_capi.spec.record import CredentialRef


def call(view: View, action: actions.CloudCall) -> Objection | None:
    match action:
        case actions.MakeServerGroup():
            return unless(view.committing, Objection.UNKNOWN)
        case actions.OrderRestore():
            return unless(view.committing and not view.deleting, Objection.RESTORE)
        case actions.Revoke():
            replaced = all(_is_replaced(view, each) for each in action.credentials)
            return unless(replaced, Objection.REVOCATION)
        case actions.RevokeUnused():
            unused = action.credential.id not in _stored_credentials(view)
            return unless(view.committing and unused, Objection.NOT_ITS_OWN)
        case actions.DeleteCertificates():
            return unless(_are_unused(view, set(action.references)), Objection.NOT_ITS_OWN)
        case actions.ReplaceSigner():
            outdated = view.committing if action.authority else signer.is_right(view) is False
            return unless(outdated and signer.may_change(view), Objection.SIGNER)
        case actions.SweepServerGroups(because=Grounds.OVERTAKEN):
            overtaken = view.committing and view.deletion_begun(action.group)
            return unless(overtaken, Objection.NOT_ITS_OWN)
        case actions.SweepServerGroups(group=str(group)):
            return unless(view.group_is_deleted(group), Objection.GROUP_DELETE)
        case actions.DeleteAuthorities() if view.teardown is Teardown.FORGOTTEN:
            return None
        case actions.SweepLeftovers():
            return _orphan_ends(view)
        case actions.SweepLoadBalancers():
            return unless(cluster_ends(view, action.because), Objection.CLUSTER_DELETE)
        case (
            actions.RevokeAll()
            | actions.SweepServerGroups()
            | actions.SweepSecurityGroups()
            | actions.DeleteAuthorities()
        ):
            return unless(cluster_ends(view, action.because), Objection.CLUSTER_DELETE) or unless(
                not view.in_cloud, Objection.STILL_IN_CLOUD
            )
    return unknown(action)


def remove_finalizers(view: View) -> Objection | None:
    """They are all that remembers the servers, until a sweep has found none."""
    dead = view.probes.credential and not view.probes.credential[1]
    return _orphan_ends(view) or unless(
        dead and view.probes.leftovers == (), Objection.STILL_IN_CLOUD
    )


def _orphan_ends(view: View) -> Objection | None:
    """While the Cluster lives, Cluster API would make its servers again."""
    ends = view.orphan and not (view.cluster and not view.cluster.deleting)
    return unless(ends, Objection.CLUSTER_DELETE)


def _are_unused(view: View, references: set[str]) -> bool:
    if view.committing:
        return view.deleting or not references & view.row.certificates
    return references <= set(signer.unused(view))


def _is_replaced(view: View, old: CredentialRef) -> bool:
    held, secret = view.record.credential, view.secret
    in_use = bool(secret and secret.credential == f"{held.id}/{held.user_id}")
    tested = view.probes.credential == (held.id, True)
    if view.names.adopted and (credential.copies(view) or view.probes.credential_users != ""):
        return False
    return in_use and tested and old.id != held.id and old.asked_at <= held.asked_at


def _stored_credentials(view: View) -> set[str]:
    recorded = (view.record.credential, *view.record.retired_credentials) if view.has_record else ()
    return {each.id for each in (credential.in_secret(view), *recorded) if each}
