"""Why the guard refuses an action."""

import enum
from typing import Never

from magnum_capi.errors import Code, InvalidInput
from magnum_capi.plan import agreement

PAUSED = (
    "The cluster is paused on the management cluster, as for a backup or a move. Nothing changes "
    "until the operator resumes it."
)
FOREIGN = (
    "Another driver made this cluster, and an upgrade gave it a template of this one. Ask the "
    "operator to restore its cluster_template_id."
)


class Objection(enum.Enum):
    """But for those that are whole sentences, each value completes "No request asks to"."""

    FOREIGN = FOREIGN
    PAUSED = PAUSED
    RECORD_IS_BEHIND = agreement.RECORD_IS_BEHIND

    UNREADABLE_STATE = agreement.UNREADABLE_STATE
    UNKNOWN = "make a change of this kind"
    NOT_OWNED = "change an object of another cluster"

    SECOND_CLUSTER = "make the cluster's network or its Cluster a second time"
    SECOND_CONTROL_PLANE = "make a second control plane"
    FOUNDATION = "make the cluster's namespace or one of its Secrets"
    ROLLOUT = "replace these nodes"
    BATCH = "replace more nodes at once than the group's batch"
    ADDON_CHANGE = "take this add-on back to older settings"
    ALLOW_LIST = "change who may reach the API in this way"
    LABEL = "change these labels"

    HANDOVER = "pass this from one driver to another"

    ANNOTATION = "change these annotations"
    SHRINK = "remove nodes"
    SLEEP = "put this group to sleep, or to wake it"
    BOUNDS = "give the autoscaler these bounds"
    STAMP = "change the stamp of a request"
    MARK = "change which node goes first"
    FORCED_DRAIN = "cut a drain short"
    RENEWAL = "replace the control plane's nodes for their certificates"

    CLUSTER_DELETE = "delete the cluster"
    STILL_IN_CLOUD = "remove what the cluster's servers still need"
    SHARED_NAMESPACE = "delete a namespace that holds another cluster's objects"
    GROUP_DELETE = "delete this node group"
    MACHINE_DELETE = "delete this node"
    UNINSTALL = "uninstall this add-on"
    AUTOSCALER_DELETE = "remove the autoscaler"
    IN_USE = "delete an object that is in use"
    NOT_ITS_OWN = "take back what another request has made"

    SECOND_KEY = "make a key anew that data is encrypted with"
    KEY_LOSS = "delete the only key of the cluster's snapshots"
    RESTORE = "restore etcd"
    CREDENTIAL_SWAP = "replace the cloud credential"
    REVOCATION = "revoke this credential"
    SIGNER = "change the key that Magnum signs with"
    EVIDENCE = "record a request"
    NEW_CLUSTER = "add this cluster to Magnum"
    NEW_ROW = "add a node group to Magnum"
    ROW_DELETE = "remove this node group from Magnum"

    @property
    def error(self) -> InvalidInput:
        if self is Objection.PAUSED:
            return InvalidInput(self.value, code=Code.OPERATION)
        if self in (Objection.FOREIGN, Objection.RECORD_IS_BEHIND, Objection.UNREADABLE_STATE):
            return agreement.refusal(self.value)
        return agreement.refusal(f"No request asks to {self.value}. {agreement.REPAIR}")


def unless(evidence: object, objection: Objection) -> Objection | None:
    return None if evidence else objection


def unknown(_: Never) -> Objection:
    """The type checker fails at the call if a case is missing before it."""
    return Objection.UNKNOWN
