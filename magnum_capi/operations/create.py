"""Cluster create, and how it is taken back if it fails or a delete overtakes it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from magnum.common import exception

from magnum_capi import rows
from magnum_capi.cloud import authorities, credentials, logins
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.engine import loop, observe
from magnum_capi.errors import Conflict, DriverError
from magnum_capi.operations import common
from magnum_capi.plan import reconcile, teardown
from magnum_capi.plan.actions import DestroyRow, Grounds, ReplaceSigner
from magnum_capi.plan.commits import create as decide
from magnum_capi.plan.view import View
from magnum_capi.spec import fields
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.cluster import Resolved
from magnum_capi.spec.model import ClientCA


def create(context: Any, magnum_cluster: Any) -> None:
    with undone_if_overtaken(context, magnum_cluster.uuid):
        # The certificates' references are not saved yet, and would be lost in a crash.
        magnum_cluster.save()
        _make(context, magnum_cluster.uuid)
    if (view := observe.rows_or_purged(magnum_cluster.uuid)).deleting:
        common.discard_authorities(context, view, magnum_cluster)


@contextlib.contextmanager
def undone_if_overtaken(context: Any, uuid: str, group_uuid: str | None = None) -> Iterator[None]:
    """Magnum makes the rows of a new group without looking for a delete.

    It would also put the request's failure over the delete's status, so none is reported.
    """
    try:
        yield
    except (DriverError, exception.ClusterNotFound):
        if not rows.deletion_begun(uuid, group_uuid):
            raise
    if (view := observe.rows_or_purged(uuid)).row.status == fields.DELETE_COMPLETE:
        loop.commit(context, view, *map(DestroyRow, view.groups))


def _make(context: Any, uuid: str) -> None:
    try:
        view, found, own = loop.attempt(uuid, partial(_resolve, context), observe.rows_alone)
        view = _commit(context, view, found, own)
    except DriverError as error:
        with loop.left_to_polls(uuid):
            common.commit(context, uuid, partial(decide.failure, error), observe.rows_alone)
        raise
    with loop.left_to_polls(uuid):
        loop.commit(context, view, ReplaceSigner(own["ca"]))
    with loop.left_to_polls(uuid):
        loop.converge(context, observe.of(uuid, view.objects), reconcile.of_creation)


def _resolve(context: Any, view: View) -> tuple[View, Resolved, dict[str, KeyPair]]:
    catalog = CloudCatalog(logins.of(context))  # There is no record or Secret to name a region.
    facts = dataclasses.replace(common.facts(context, view), catalog=lambda: catalog)
    own = authorities.of_cluster(view.now)
    client_ca = ClientCA(authorities.client_ca(own["ca"], view.row.issuer, view.now))
    found = decide.resolved(view, facts, client_ca)
    starts = (action for _, row in found.groups for action in decide.start_of(view, row))
    located = dataclasses.replace(view, location=found.cluster.location)
    return loop.commit(context, located, *starts), found, own


def _commit(context: Any, view: View, found: Resolved, own: Mapping[str, KeyPair]) -> View:
    """It makes a credential, so it is never tried again, and takes back all if it fails."""
    try:
        end = authorities.first_end(each.certificate.encode() for each in own.values())
        held = credentials.create(context, view.names.cloud_prefix)
        for action in decide.commit(view, found, held, own, end):
            view = loop.commit(context, view, action)  # One by one, to know how far it came.
        row = rows.cluster(view.row.uuid)
        if not row or row.status == fields.CREATE_FAILED:
            raise Conflict("The create took too long, and was given up. Create the cluster again.")
    except Exception:
        _abandon(context, view)
        raise
    return view


def _abandon(context: Any, known: View) -> None:
    """Magnum may have purged the rows by now, so this goes by those that the create has read."""
    with loop.left_to_polls(known.row.uuid):
        try:
            view = observe.objects_again(known)
        except DriverError:
            # A stored one is how a later poll gets at the server groups.
            if not known.secret:
                loop.commit(context, known, teardown.revoke_all(known, Grounds.ABANDONED))
            raise
        loop.converge(context, view, reconcile.of_failed_create)
