"""Keeps Magnum signing kubeconfigs with the record's client CA.

Magnum's store is a copy that any pass can make again, after a create, a rotation or a restore. The
record lists each entry before the row lets go of it, so that no crash keeps a key from its delete.
"""

import dataclasses
from collections.abc import Iterator

from magnum_capi.plan import agreement
from magnum_capi.plan.actions import (
    RECORD,
    Confirm,
    DeleteCertificates,
    Need,
    ReplaceSigner,
    SaveRecord,
    Step,
)
from magnum_capi.plan.view import View
from magnum_capi.spec import annotations, names
from magnum_capi.status.findings import CERTIFICATES

_PENDING = "Magnum does not sign with the cluster's new client CA yet"


def steps(view: View) -> Iterator[Step | Need]:
    record, named = view.record, view.row.certificates
    if not may_change(view):
        return
    if record.signer == identity(view):
        if stale := unused(view):
            done = dataclasses.replace(record, certificates=tuple(sorted(named)))
            yield Step(CERTIFICATES, (DeleteCertificates(stale), SaveRecord(done)))
    elif _no_node_trusts_it(view) or CERTIFICATES in view.failures:
        return
    elif (right := is_right(view)) is None:
        yield Need.SIGNER
    else:
        noted = dataclasses.replace(
            record,
            certificates=tuple(sorted({*record.certificates, *named})),
            signer=identity(view) if right else "",
        )
        first = Confirm(RECORD) if noted == record else SaveRecord(noted)
        yield Step(CERTIFICATES, (first,) if right else (first, ReplaceSigner()))


def pending(view: View) -> str | None:
    """A kubeconfig that is fetched once the cluster is complete must work."""
    if not view.record.cluster.client_ca or view.record.signer == identity(view):
        return None
    error = view.failures.get(CERTIFICATES)
    return error.tenant_text if error else _PENDING


def may_change(view: View) -> bool:
    """A restored record may name a client CA that the API server no longer trusts."""
    if view.deleting or not (view.has_record and view.record.cluster.client_ca):
        return False
    return not agreement.record_is_behind(view, view.record.control_plane)


def identity(view: View) -> str:
    """Of the row's entry together with the record's client CA, so that a change of either shows."""
    client_ca = view.record.cluster.client_ca
    return names.digest([view.row.ca_cert_ref, client_ca and client_ca.certificate])


def is_right(view: View) -> bool | None:
    """Whether the row's entry has the client CA's key. None if this pass has not read it."""
    read, right = view.probes.signer or (None, None)
    return right if read == identity(view) else None


def unused(view: View) -> tuple[str, ...]:
    known = view.record.certificates if view.has_record else ()
    return tuple(each for each in known if each not in view.row.certificates)


def _no_node_trusts_it(view: View) -> bool:
    """Until one does, the old key signs on. So a rotation that gets no server locks nobody out."""
    client_ca, found = view.record.cluster.client_ca, view.scalable(view.record.control_plane)
    if not (client_ca and client_ca.asked_at and found):
        return False
    if found.stamp(annotations.ASKED_AT) < client_ca.asked_at:
        return True
    old = found.state.awaited.replaces if found.state.awaited else ()
    return bool(old) and all(m.name in old for m in view.objects.members(found) if m.ready)
