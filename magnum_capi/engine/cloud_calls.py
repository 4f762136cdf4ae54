"""Applies a plan's calls to the cloud. What cannot be cleaned up for good holds up no delete."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

from magnum_capi import logs, rows
from magnum_capi.cloud import certificates, credentials, load_balancers, server_groups
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.engine import probes, signer
from magnum_capi.errors import CredentialRejected, InvalidInput, Misconfigured, Unavailable
from magnum_capi.plan import actions
from magnum_capi.plan.view import View

LOG = logs.logger(__name__)

_FOR_GOOD = (CredentialRejected, InvalidInput, Misconfigured)


def apply(context: Any, view: View, call: actions.CloudCall) -> View:
    row, prefix = view.row, view.names.cloud_prefix
    match call:
        case actions.Revoke():
            for each in call.credentials:
                credentials.revoke(context, each.user_id, each.id)
            _revoke_spares(context, view)
        case actions.RevokeUnused():
            credentials.revoke(context, call.credential.user_id, call.credential.id)
        case actions.DeleteCertificates():
            _delete_certificates(view, call.references, call.last_try)
        case actions.ReplaceSigner():
            with certificates.stored(row, signer.entries(view, call.authority)) as columns:
                return dataclasses.replace(view, row=rows.save(row, **columns))
        case actions.OrderRestore():
            probes.container(view.names).place(call.order, probes.backup_key(view.names))
        case actions.RevokeAll():
            _revoke_all(context, view, call)
        case actions.SweepServerGroups():
            prefix += f"{call.group}-" if call.group else ""
            groups = view.record.groups if view.has_record else ()
            origins = (each.origin for each in groups if call.group in (None, each.uuid))
            theirs = [each.server_group for each in origins if each and each.server_group]
            try:
                server_groups.sweep(call.using or probes.credential(view.names), prefix, theirs)
            except _FOR_GOOD as error:
                LOG.warning("Server groups named %s* may remain: %s", prefix, error.operator_text)
        case actions.SweepSecurityGroups():
            try:
                held = probes.credential(view.names)
                load_balancers.sweep_security_groups(
                    ClusterLogin(held), view.names.in_services, row.project_id
                )
            except _FOR_GOOD as error:
                LOG.warning(
                    "Cluster %s: security groups may remain: %s", row.uuid, error.operator_text
                )
        case actions.SweepLoadBalancers():
            return _sweep_load_balancers(view)
        case actions.SweepLeftovers():
            left = probes.leftovers(view).sweep(view.releasing)
            return probes.learned(view, leftovers=left, load_balancers=left)
        case actions.DeleteAuthorities():
            _delete_certificates(view, certificates.forgotten(row), call.last_try)
    return view


def _delete_certificates(view: View, references: Iterable[str], last_try: bool) -> None:
    try:
        certificates.delete(view.row, references)
    except Unavailable as error:
        if not last_try:
            raise
        LOG.error("Cluster %s: %s", view.row.uuid, error.operator_text)


def _revoke_all(context: Any, view: View, call: actions.RevokeAll) -> None:
    for owner in call.owners:
        try:
            credentials.sweep(context, owner, view.names.cloud_prefix)
            if view.names.adopted:  # magnum-cluster-api names it after the UUID alone.
                credentials.sweep(context, owner, view.row.uuid)
        except Misconfigured as error:
            if view.orphan:
                raise  # The operator is there to hear it.
            LOG.error("Cluster %s: %s", view.row.uuid, error.operator_text)


def _revoke_spares(context: Any, view: View) -> None:
    """Those of rotations that died or lost. Each was made to replace a Secret that has changed
    since, so its write would fail. A rotation that has read the present Secret keeps its own."""
    held, own = view.record.credential, view.names
    present = own.successor_prefix(held.asked_at)

    def is_spare(each: dict[str, Any]) -> bool:
        # The names of a create's and of earlier releases' hold no stamp, and are shorter.
        older = len(each["name"]) < len(present) or each["name"] < present
        return bool(older and each["id"] != held.id)

    for owner in view.record.credential_owners:
        with contextlib.suppress(Misconfigured):  # The delete tries again, and says so.
            credentials.sweep(context, owner, own.cloud_prefix, is_spare)


def _sweep_load_balancers(view: View) -> View:
    row = view.row
    try:
        held = probes.credential(view.names)
        left = load_balancers.sweep(
            ClusterLogin(held), view.names.in_services, row.project_id, view.releasing
        )
    except _FOR_GOOD as error:
        # A credential that Octavia refuses cannot have made a load balancer either.
        LOG.warning("Cluster %s: load balancers not swept: %s", row.uuid, error.operator_text)
        dead = {"credential": ("", False)} if isinstance(error, CredentialRejected) else {}
        return probes.learned(view, load_balancers=(), **dead)
    return probes.learned(view, load_balancers=left)
