"""Makes a cluster's certificate authorities.

Magnum signs for every member of the project, so it gets none of the CAs that kubeadm uses. It gets
the key of a client CA, which only the API server trusts, and which can therefore be replaced.
"""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from magnum_capi.errors import Misconfigured
from magnum_capi.spec.catalog import KeyPair

# Cluster API cannot replace the cluster's CA, so its end would be the cluster's.
LIFETIME = timedelta(days=30 * 365.25)
# By the suffix of Cluster API's Secret for each, the name that kubeadm would give it.
_NAMES = {"ca": "kubernetes", "etcd": "etcd-ca", "proxy": "front-proxy-ca"}
_SIGNS_CERTIFICATES = x509.KeyUsage(True, False, False, False, False, True, True, False, False)


def of_cluster(now: float) -> dict[str, KeyPair]:
    return {purpose: new(name, now) for purpose, name in _NAMES.items()}


def new(name: str, now: float) -> KeyPair:
    """P-256 is stronger than RSA with 2,048 bits, and takes less of a node's user data."""
    return _authority(name, ec.generate_private_key(ec.SECP256R1()), now)


def client_ca(cluster_ca: KeyPair, name: str, now: float) -> str:
    """A new one's certificate. Magnum names the cluster as the issuer of all that it signs."""
    serial = x509.random_serial_number()
    return _authority(name, _client_key(cluster_ca, serial), now, serial).certificate


def signer(cluster_ca: KeyPair, client_certificate: str) -> KeyPair:
    """Magnum hands out the certificate as the server's CA, and signs with the key.

    It never compares the two.
    """
    serial = x509.load_pem_x509_certificate(client_certificate.encode()).serial_number
    key = _pem(_client_key(cluster_ca, serial))
    if not is_pair(KeyPair(client_certificate, key)):
        raise Misconfigured(
            "The management cluster holds another CA than the cluster was made with. Ask the "
            "operator to restore its Secret."
        )
    return KeyPair(cluster_ca.certificate, key)


def is_pair(pair: KeyPair) -> bool:
    with contextlib.suppress(TypeError, UnsupportedAlgorithm, ValueError):
        certificate = x509.load_pem_x509_certificate(pair.certificate.encode())
        return certificate.public_key() == _loaded(pair.private_key).public_key()
    return False


def first_end(certificates: Iterable[bytes]) -> int:
    """When the first of them ends. 0 if none can be read."""
    ends = []
    for pem in certificates:
        with contextlib.suppress(ValueError):
            ends.append(int(x509.load_pem_x509_certificate(pem).not_valid_after_utc.timestamp()))
    return min(ends, default=0)


def encoded(key: str | bytes, old: bytes | None = None, new: bytes | None = None) -> str:
    """The key with a new passphrase in place of the old, or with none."""
    return _pem(_loaded(key, old), new)


def _client_key(cluster_ca: KeyPair, serial: int) -> ec.EllipticCurvePrivateKey:
    """Derived, so that no store can lose it, or be restored to another time than the record.

    Whoever has the cluster CA's key is an admin anyway. Running clusters depend on every byte here.
    """
    secret = _loaded(cluster_ca.private_key).private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    derived = HKDF(hashes.SHA256(), 32, serial.to_bytes(20), b"magnum-capi client CA").derive(
        secret
    )
    # Without its last bit, the number is below the curve's order.
    return ec.derive_private_key(1 + (int.from_bytes(derived) >> 1), ec.SECP256R1())


def _authority(name: str, key: ec.EllipticCurvePrivateKey, now: float, serial: int = 0) -> KeyPair:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    moment, public = datetime.fromtimestamp(now, UTC), key.public_key()
    certificate = (
        x509.CertificateBuilder(subject, subject, public, serial or x509.random_serial_number())
        .not_valid_before(moment - timedelta(days=1))
        .not_valid_after(moment + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
        .sign(key, hashes.SHA256())
    )
    return KeyPair(certificate.public_bytes(serialization.Encoding.PEM).decode(), _pem(key))


def _loaded(key: str | bytes, passphrase: bytes | None = None) -> PrivateKeyTypes:
    # No tenant supplies these keys, and checking the primes would be nearly all of the work.
    data = key.encode() if isinstance(key, str) else key
    return serialization.load_pem_private_key(data, passphrase, unsafe_skip_rsa_key_validation=True)


def _pem(key: PrivateKeyTypes, passphrase: bytes | None = None) -> str:
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if passphrase:
        encryption = serialization.BestAvailableEncryption(passphrase)
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, encryption).decode()
