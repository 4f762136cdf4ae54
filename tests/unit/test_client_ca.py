from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from magnum_capi.cli import example
from magnum_capi.cloud import authorities
from magnum_capi.manifests import client_ca
from magnum_capi.manifests.render import Renderer
from magnum_capi.spec.catalog import KeyPair
from tests.support.planning import plan

NOW = 1_800_000_000


def test_the_key_is_derived_as_running_clusters_have_it(monkeypatch):
    key = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32)).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    monkeypatch.setattr(x509, "random_serial_number", lambda: 7)
    made = authorities.client_ca(KeyPair("", key.decode()), "n" * 64, NOW)
    public = x509.load_pem_x509_certificate(made.encode()).public_key().public_numbers()
    assert f"{public.x:x}"[:16] == "d832a1936d4e6917"
    assert len(made) <= len(example.CLIENT_CA.certificate)


def test_an_operators_own_client_cas_stay_trusted():
    theirs = {"name": "client-ca-file", "value": "/etc/kubernetes/pki/site.crt"}
    given = {"clusterConfiguration": {"apiServer": {"extraArgs": [theirs]}}}
    renderer = Renderer(plan().with_client_ca().record.cluster)
    config = client_ca.trusted(renderer, {"spec": {"kubeadmConfigSpec": given}})["spec"]
    [argument] = config["kubeadmConfigSpec"]["clusterConfiguration"]["apiServer"]["extraArgs"]
    join = config["kubeadmConfigSpec"]["preKubeadmCommands"][0]
    assert join == f"cat {client_ca.OWN} {theirs['value']} > {argument['value']} || exit 1"
