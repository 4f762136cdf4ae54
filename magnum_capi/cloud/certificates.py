"""A cluster's entries in Magnum's certificate store."""

import contextlib
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from magnum.common import cert_manager
from magnum.common.context import make_admin_context
from magnum.common.x509 import operations
from oslo_utils.encodeutils import safe_decode, safe_encode

from magnum_capi import logs
from magnum_capi.cloud import authorities
from magnum_capi.errors import DriverError, Unavailable
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.fields import AUTHORITY_REFS, CERTIFICATE_REFS, ClusterRow

LOG = logs.logger(__name__)


def forgotten(row: ClusterRow) -> set[str]:
    """The entries that Magnum's own clean-up leaves behind."""
    return {each for each in (row.etcd_ca_cert_ref, row.front_proxy_ca_cert_ref) if each}


def whole_set(row: ClusterRow, pairs: Mapping[str, KeyPair], now: float) -> dict[str, KeyPair]:
    """All that Magnum's create stores. A CA that ``pairs`` lack is one that nothing trusts."""
    client = operations.generate_client_certificate(
        row.issuer, "admin", "system:masters", pairs["ca"].private_key.encode()
    )
    return {
        **{p: pairs.get(p) or authorities.new(row.issuer, now) for p in AUTHORITY_REFS},
        "client": KeyPair(safe_decode(client["certificate"]), safe_decode(client["private_key"])),
    }


@contextlib.contextmanager
def stored(row: ClusterRow, pairs: Mapping[str, KeyPair]) -> Iterator[dict[str, Any]]:
    """Gives the columns that name the new entries. Those go again if they are surely not saved."""
    columns: dict[str, Any] = {}
    try:
        for purpose, pair in pairs.items():
            columns[CERTIFICATE_REFS[purpose]] = _store(row, pair)
        yield columns
    except DriverError:
        try:
            delete(row, columns.values())
        except Unavailable as error:
            LOG.error("Cluster %s: %s", row.uuid, error.operator_text)
        raise


def delete(row: ClusterRow, references: Iterable[str]) -> None:
    failures = []
    for reference in sorted(references):
        try:
            store = cert_manager.get_backend().CertManager
            store.delete_cert(reference, resource_ref=row.uuid, context=_context(row))
        except Exception as error:  # each store and release has errors of its own
            if not _is_not_found(error):
                failures.append((reference, _store_failure("delete", error)))
    if failures:
        left = " ".join(
            f"{reference} remains. {each.operator_text}" for reference, each in failures
        )
        raise Unavailable(failures[0][1].tenant_text, left)


def signer(row: ClusterRow) -> KeyPair | None:
    """What Magnum shows as the cluster's CA, and the key that it signs with. None: it is gone."""
    if not row.ca_cert_ref:
        return None
    try:
        store = cert_manager.get_backend().CertManager
        found = store.get_cert(row.ca_cert_ref, resource_ref=row.uuid, context=_context(row))
        # With Barbican, each of these is a request.
        certificate, key = found.get_certificate(), found.get_private_key()
        passphrase = found.get_private_key_passphrase()
    except Exception as error:
        if _is_not_found(error):
            return None
        raise _store_failure("read", error) from error
    with contextlib.suppress(TypeError, ValueError):  # A part of it is gone, or damaged.
        key = authorities.encoded(key, old=safe_encode(passphrase) if passphrase else None)
        return KeyPair(safe_decode(certificate, "ascii"), key)
    return None


def _store(row: ClusterRow, pair: KeyPair) -> str:
    passphrase = secrets.token_urlsafe(24)
    try:
        reference = cert_manager.get_backend().CertManager.store_cert(
            certificate=pair.certificate.encode(),
            private_key=authorities.encoded(pair.private_key, new=passphrase.encode()).encode(),
            private_key_passphrase=passphrase,
            name=row.issuer,
            context=_context(row),
        )
    except Exception as error:
        raise _store_failure("take", error) from error
    return str(reference)


def _context(row: ClusterRow) -> Any:
    """Magnum's database shows a tenant only the entries that were stored for their project."""
    context = make_admin_context(all_tenants=True)
    context.project_id, context.user_id = row.project_id, row.user_id
    return context


def _is_not_found(error: Exception) -> bool:
    """Barbican's clients say it in one attribute, and Magnum's database in the other."""
    return 404 in (getattr(error, "status_code", None), getattr(error, "code", None))


def _store_failure(action: str, error: Exception) -> Unavailable:
    text = f"Magnum's certificate store did not {action} a certificate of the cluster."
    return Unavailable(text, f"{text} {type(error).__name__}: {error}")
