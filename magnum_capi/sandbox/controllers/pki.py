"""Certificates that a workload cluster's CA signs."""

import base64
import datetime
import ipaddress
from typing import NamedTuple

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from magnum_capi.sandbox.loopback import HOST

PEM = serialization.Encoding.PEM
SIGNING_ONLY = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class Pair(NamedTuple):
    certificate: bytes
    key: bytes

    def as_secret_data(self) -> dict[str, str]:
        return {"tls.crt": encode(self.certificate), "tls.key": encode(self.key)}


def encode(content: bytes) -> str:
    return base64.b64encode(content).decode()


def authority() -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _name("kubernetes")
    builder = (
        _builder(subject, key, subject)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(SIGNING_ONLY, critical=True)
    )
    return _pair(builder.sign(key, hashes.SHA256()), key)


def server(ca: Pair, address: str = HOST) -> Pair:
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    return _issue(ca, _name("kube-apiserver"), names, usage)


def admin(ca: Pair) -> Pair:
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    return _issue(ca, _name("kubernetes-admin", "system:masters"), usage)


def kubeconfig(cluster: str, url: str, ca: Pair) -> bytes:
    client, user = admin(ca), f"{cluster}-admin"
    endpoint = {"server": url, "certificate-authority-data": encode(ca.certificate)}
    identity = {
        "client-certificate-data": encode(client.certificate),
        "client-key-data": encode(client.key),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": endpoint}],
        "users": [{"name": user, "user": identity}],
        "contexts": [{"name": f"{user}@{cluster}", "context": {"cluster": cluster, "user": user}}],
        "current-context": f"{user}@{cluster}",
    }
    return yaml.safe_dump(config).encode()


def _issue(ca: Pair, subject: x509.Name, *extensions: x509.ExtensionType) -> Pair:
    issuer = x509.load_pem_x509_certificate(ca.certificate)
    try:
        signer = serialization.load_pem_private_key(
            ca.key, None, unsafe_skip_rsa_key_validation=True
        )
    except TypeError as error:
        raise ValueError("the CA's key is encrypted") from error
    if not isinstance(signer, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise ValueError("the CA's key is neither RSA nor EC")
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(subject, key, issuer.subject)
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    for extension in (*extensions, identifier):
        builder = builder.add_extension(extension, critical=False)
    return _pair(builder.sign(signer, hashes.SHA256()), key)


def _name(common_name: str, *groups: str) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return Pair(
        certificate.public_bytes(PEM), key.private_bytes(PEM, form, serialization.NoEncryption())
    )
