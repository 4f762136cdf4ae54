"""The certificate authorities that Magnum makes for a cluster."""

import contextlib
import copy
import dataclasses
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from magnum import objects
from magnum.common import cert_manager
from magnum.common.context import RequestContext
from magnum.common.x509 import operations
from oslo_utils.encodeutils import safe_decode, safe_encode

from magnum_capi import logs
from magnum_capi.errors import DriverError, Misconfigured, Unavailable
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.fields import AUTHORITY_REFS, CERTIFICATE_REFS, ClusterRow

LOG = logs.logger(__name__)

# The authorities that Magnum's own clean-up leaves behind.
FORGOTTEN = ("etcd", "proxy")


def authorities(context: RequestContext, cluster: objects.Cluster) -> dict[str, KeyPair]:
    """By the suffix of Cluster API's Secret for each, with the keys decrypted."""
    return {purpose: authority(context, cluster, purpose) for purpose in AUTHORITY_REFS}


@contextlib.contextmanager
def stored(context: Any, row: ClusterRow, pairs: Mapping[str, KeyPair]) -> Iterator[ClusterRow]:
    """Stores these CAs and a client certificate, as Magnum's create does, for the row to name.

    They are deleted again if that row is surely not saved.
    """
    # Magnum's database shows a certificate only to the project that has stored it.
    owner = copy.copy(context)
    owner.project_id, owner.user_id = row.project_id, row.user_id
    client = operations.generate_client_certificate(
        row.name, "admin", "system:masters", pairs["ca"].private_key.encode()
    )
    own = KeyPair(safe_decode(client["certificate"]), safe_decode(client["private_key"]))
    try:
        for purpose, pair in {**pairs, "client": own}.items():
            column: dict[str, Any] = {CERTIFICATE_REFS[purpose]: _store(owner, row, purpose, pair)}
            row = dataclasses.replace(row, **column)
        yield row
    except DriverError:
        try:
            delete(owner, row)
        except Unavailable as error:
            LOG.error("Cluster %s: %s", row.uuid, error.operator_text)
        raise


def key_pair(certificate: bytes, key: bytes) -> KeyPair:
    """Raises ValueError unless the key is the certificate's."""
    with contextlib.suppress(TypeError, UnsupportedAlgorithm):
        public = serialization.load_pem_private_key(key, None).public_key()
        if x509.load_pem_x509_certificate(certificate).public_key() == public:
            return KeyPair(certificate.decode(), key.decode())
    raise ValueError("not a certificate with its key")


def first_end(certificates: Iterable[bytes]) -> int:
    """When the first of them ends. 0 if none can be read."""
    ends = []
    for pem in certificates:
        with contextlib.suppress(ValueError):
            ends.append(int(x509.load_pem_x509_certificate(pem).not_valid_after_utc.timestamp()))
    return min(ends, default=0)


def delete(context: RequestContext, cluster: objects.Cluster, purposes: Iterable[str] = ()) -> None:
    failures = []
    for purpose in purposes or CERTIFICATE_REFS:
        if not (reference := getattr(cluster, CERTIFICATE_REFS[purpose])):
            continue
        try:
            store = cert_manager.get_backend().CertManager
            store.delete_cert(reference, resource_ref=cluster.uuid, context=context)
        except Exception as error:  # each store and release has errors of its own
            if not _is_not_found(error):
                failures.append((reference, _store_failure("delete", purpose, error)))
    if failures:
        left = " ".join(
            f"{reference} remains. {each.operator_text}" for reference, each in failures
        )
        raise Unavailable(failures[0][1].tenant_text, left)


def _store(context: Any, row: ClusterRow, purpose: str, pair: KeyPair) -> str:
    passphrase = secrets.token_urlsafe(24)
    key = serialization.load_pem_private_key(pair.private_key.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(passphrase.encode()),
    )
    try:
        reference = cert_manager.get_backend().CertManager.store_cert(
            certificate=pair.certificate.encode(),
            private_key=key,
            private_key_passphrase=passphrase,
            name=row.name,
            context=context,
        )
    except Exception as error:
        raise _store_failure("take", purpose, error) from error
    return str(reference)


def authority(context: RequestContext, cluster: objects.Cluster, purpose: str) -> KeyPair:
    if not (reference := getattr(cluster, AUTHORITY_REFS[purpose])):
        raise Unavailable(f"Magnum has not saved the cluster's {purpose!r} authority.")
    try:
        store = cert_manager.get_backend().CertManager
        stored = store.get_cert(reference, resource_ref=cluster.uuid, context=context)
        # With Barbican, each of these is a request.
        certificate, key = stored.get_certificate(), stored.get_private_key()
        passphrase = stored.get_private_key_passphrase()
    except Exception as error:
        if _is_not_found(error):
            raise Misconfigured(f"The cluster's {purpose!r} authority is gone.") from error
        raise _store_failure("read", purpose, error) from error
    return KeyPair(safe_decode(certificate, "ascii"), _decrypted(key, passphrase))


def _decrypted(key: str | bytes, passphrase: str | bytes | None) -> str:
    # Magnum generated this key, and checking its primes again would be nearly all of the work.
    loaded = serialization.load_pem_private_key(
        safe_encode(key),
        safe_encode(passphrase) if passphrase else None,
        unsafe_skip_rsa_key_validation=True,
    )
    return loaded.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def _is_not_found(error: Exception) -> bool:
    """Barbican's clients say it in one attribute, and Magnum's database in the other."""
    return 404 in (getattr(error, "status_code", None), getattr(error, "code", None))


def _store_failure(action: str, purpose: str, error: Exception) -> Unavailable:
    text = f"Magnum's certificate store did not {action} the cluster's {purpose!r} authority."
    return Unavailable(text, f"{text} {type(error).__name__}: {error}")
