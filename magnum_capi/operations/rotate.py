"""Credential rotation: make one for the caller, prove it and swap it in. No node is replaced."""

from typing import Any

from magnum_capi import kinds, rows
from magnum_capi.cloud import credentials
from magnum_capi.engine import loop, observe, probes
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Conflict, DriverError, InvalidInput
from magnum_capi.manifests import credential as manifests
from magnum_capi.operations import common
from magnum_capi.plan import reconcile
from magnum_capi.plan.actions import RevokeUnused
from magnum_capi.plan.commits import rotate as decide
from magnum_capi.plan.view import View
from magnum_capi.spec import names
from magnum_capi.spec.record import CredentialRef

_OBSERVER = observe.record_and(kinds.CLUSTER, kinds.SECRET)


def rotate(context: Any, uuid: str) -> None:
    common.commit(context, uuid, decide.admission, _OBSERVER)
    loop.attempt(uuid, lambda view: _swap(context, view), _OBSERVER)
    common.follow_up(context, uuid, reconcile.of_rotation, _OBSERVER)


def _swap(context: Any, view: View) -> None:
    view, _ = loop.converge(context, view, reconcile.of_rotation)
    prefix = view.names.successor_prefix(decide.replaced(view))
    new = credentials.create(context, prefix, probes.region(view))
    take_back = RevokeUnused(CredentialRef(new.id, new.user_id))
    try:
        credentials.verify(new)
        # A delete takes the Secret away, and then looks for credentials one last time.
        ending = not view.secret and rows.deletion_begun(view.row.uuid)
        if ending and not management().get(kinds.CLUSTER, view.names.namespace, view.names.cluster):
            raise InvalidInput("The cluster is being deleted.")
        swap = decide.swap(view, new)
    except DriverError:
        loop.commit(context, view, take_back)
        raise
    try:
        loop.commit(context, view, swap)
    except (Conflict, InvalidInput):
        # A retried write conflicts with its own first try.
        stored = management().get(kinds.SECRET, view.names.home, names.CLOUD_SECRET)
        if not stored or manifests.from_secret(stored).id != new.id:
            loop.commit(context, view, take_back)
            raise
