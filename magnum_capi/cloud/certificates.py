"""The certificate authorities that Magnum makes for a cluster."""

import contextlib
from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from magnum import objects
from magnum.common import cert_manager
from magnum.common.context import RequestContext
from oslo_utils.encodeutils import safe_decode, safe_encode

from magnum_capi.errors import Misconfigured, Unavailable
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.fields import AUTHORITY_REFS, CERTIFICATE_REFS

# The authorities that Magnum's own clean-up leaves behind.
FORGOTTEN = ("etcd", "proxy")


def authorities(context: RequestContext, cluster: objects.Cluster) -> dict[str, KeyPair]:
    """By the suffix of Cluster API's Secret for each, with the keys decrypted."""
    return {purpose: authority(context, cluster, purpose) for purpose in AUTHORITY_REFS}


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
