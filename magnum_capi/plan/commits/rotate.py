"""Credential rotation. It commits in the Secret, and the record follows."""

import dataclasses

from magnum_capi.errors import InvalidInput
from magnum_capi.manifests import credential as manifests
from magnum_capi.plan import guard
from magnum_capi.plan.actions import SaveRecord, SwapCredential
from magnum_capi.plan.commits import Commit, Facts
from magnum_capi.plan.view import View
from magnum_capi.spec import record
from magnum_capi.spec.catalog import Credential


def admission(view: View, facts: Facts) -> Commit:
    """Notes the new owner first, so that a delete finds a credential that a crash has lost."""
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if facts.project_id != view.row.project_id:
        raise InvalidInput(
            f"The new credential would be for another project. "
            f"Log in to project {view.row.project_id}."
        )
    if not view.has_record and view.cluster:
        return ()  # The Secret names the new owner, and the row the old one.
    if facts.user_id in (owners := view.record.credential_owners):
        return ()
    return (
        SaveRecord(dataclasses.replace(view.record, credential_owners=(*owners, facts.user_id))),
    )


def replaced(view: View) -> int:
    """The stamp of the credential that a rotation from this view replaces."""
    recorded = view.record.credential.asked_at if view.has_record else 0
    return max(recorded, view.secret.asked_at if view.secret else 0)


def swap(view: View, new: Credential) -> SwapCredential:
    stamp = record.stamp(view.now, replaced(view))
    return SwapCredential(manifests.secret(view.bare_renderer, new, stamp))
