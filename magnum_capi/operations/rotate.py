"""Credential rotation: make one for the caller, prove it and swap it in. No node is replaced."""

import dataclasses
from typing import Any

from magnum_capi import kinds, rows
from magnum_capi.cloud import credentials
from magnum_capi.engine import loop, observe
from magnum_capi.errors import Conflict, DriverError, InvalidInput
from magnum_capi.kube.client import management
from magnum_capi.manifests import credential as manifests
from magnum_capi.operations import common
from magnum_capi.plan import guard, reconcile
from magnum_capi.plan.actions import RevokeUnused, SaveRecord, SwapCredential
from magnum_capi.plan.view import View
from magnum_capi.spec import names, record
from magnum_capi.spec.record import CredentialRef

_OBSERVER = observe.record_and(kinds.CLUSTER, kinds.SECRET)


def rotate(context: Any, uuid: str) -> None:
    loop.attempt(uuid, lambda view: _admit_caller(context, view), _OBSERVER)
    loop.attempt(uuid, lambda view: _swap(context, view), _OBSERVER)
    loop.follow_up(uuid, lambda view: _take_up(context, view), _OBSERVER)


def _admit_caller(context: Any, view: View) -> None:
    """Notes the new owner first, so that a delete finds a credential that a crash has lost."""
    common.check_ours(view)
    if view.paused:
        raise InvalidInput(guard.PAUSED)
    if context.project_id != view.row.project_id:
        raise InvalidInput(
            f"The new credential would be for another project. "
            f"Log in to project {view.row.project_id}."
        )
    if not view.has_record and view.cluster:
        return  # The Secret names the new owner, and the row the old one.
    if context.user_id not in view.record.credential_owners:
        owners = (*view.record.credential_owners, context.user_id)
        loop.commit(
            context, view, SaveRecord(dataclasses.replace(view.record, credential_owners=owners))
        )


def _swap(context: Any, view: View) -> None:
    view = _take_up(context, view)
    earlier = [view.secret.asked_at if view.secret else 0]
    earlier += [view.record.credential.asked_at] if view.has_record else []
    new = credentials.create(context, view.names.cloud_prefix, common.region(view))
    take_back = RevokeUnused(CredentialRef(new.id, new.user_id))
    try:
        credentials.verify(new)
        # A delete takes the Secret away, and then looks for credentials one last time.
        ending = not view.secret and rows.deletion_begun(view.row.uuid)
        if ending and not management().get(kinds.CLUSTER, view.names.namespace, view.names.cluster):
            raise InvalidInput("The cluster is being deleted.")
        secret = manifests.secret(view.bare_renderer, new, record.stamp(view.now, *earlier))
    except DriverError:
        loop.commit(context, view, take_back)
        raise
    try:
        loop.commit(context, view, SwapCredential(secret))
    except (Conflict, InvalidInput):
        # A retried write conflicts with its own first try.
        stored = management().get(kinds.SECRET, view.names.namespace, names.CLOUD_SECRET)
        if not stored or manifests.from_secret(stored).id != new.id:
            loop.commit(context, view, take_back)
            raise


def _take_up(context: Any, view: View) -> View:
    return loop.converge(context, view, reconcile.of_rotation)[0] if view.has_record else view
