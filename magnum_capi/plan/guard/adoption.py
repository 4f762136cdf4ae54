"""What may be done to the objects that another driver has made."""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.objects.observed import Observed
from magnum_capi.plan import actions, credential
from magnum_capi.plan.actions import Ref
from magnum_capi.plan.guard.objections import Objection, unknown, unless
from magnum_capi.plan.view import View
from magnum_capi.spec import names
from magnum_capi.spec.record import Move

# Besides any object's metadata. None of these replaces or removes a node.
_HARMLESS: dict[kinds.Kind, Object] = {
    kinds.CLUSTER: {"spec": {"topology": ...}},
    kinds.CONTROL_PLANE: {
        "spec": {"machineTemplate": {"metadata": ...}, "rollout": {"before": None}}
    },
    kinds.MACHINE_DEPLOYMENT: {"spec": {"template": {"metadata": ...}}},
    kinds.HEALTH_CHECK: {"spec": ...},
    kinds.DEPLOYMENT: {"spec": {"replicas": ...}},
}


def change(view: View, action: actions.OfAdoption) -> Objection | None:
    moving = view.committing and view.site and view.has_record and view.record.adoption
    match action:
        case actions.CopyCredential():
            return unless(action in credential.copies(view), Objection.CREDENTIAL_SWAP)
        case actions.CopyTemplate():
            return unless(moving, Objection.HANDOVER)
        case actions.Amend(ref=ref):
            owned = view.site and view.site.find(ref.kind, ref.name)
            harmless = _is_within(action.patch, {"metadata": ..., **_HARMLESS.get(ref.kind, {})})
            return unless(owned, Objection.NOT_OWNED) or unless(
                moving and harmless, Objection.HANDOVER
            )
    return unknown(action)


def delete(view: View, ref: Ref, found: Observed | None) -> Objection | None:
    """Only what this driver has added, and its record only once the other has the cluster."""
    adoption = view.record.adoption if view.site and view.has_record else None
    added = found and found.component not in (None, names.CREDENTIAL_COPY)
    ours = view.row.foreign if ref.kind == kinds.NAMESPACE else added
    return unless(adoption and adoption.move is Move.BACK and ours, Objection.HANDOVER)


def _is_within(patch: object, allowed: object) -> bool:
    """An ellipsis allows any value."""
    if isinstance(patch, dict) and isinstance(allowed, dict):
        return all(key in allowed and _is_within(patch[key], allowed[key]) for key in patch)
    return allowed is ... or patch == allowed
