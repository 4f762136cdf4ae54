"""Authorities that Magnum's own code made, and keeps in its database."""

import uuid
from functools import partial

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from magnum import objects
from magnum.common import cert_manager
from magnum.common.cert_manager import x509keypair_cert_manager
from magnum.common.context import RequestContext
from magnum.conductor.handlers.common import cert_manager as magnum_certificates
from magnum.db.sqlalchemy import api as magnum_database
from magnum.db.sqlalchemy import models
from oslo_db.sqlalchemy import enginefacade

from magnum_capi.cloud import certificates
from magnum_capi.errors import Misconfigured, Unavailable
from tests.support.cloud import poll_context

pytest_plugins = ["tests.support.cloud"]


@pytest.fixture
def database(tmp_path, monkeypatch):
    """One of this test's own, in place of the process's."""
    facade = enginefacade.transaction_context()
    facade.configure(connection=f"sqlite:///{tmp_path}/magnum.db")
    monkeypatch.setattr(magnum_database, "enginefacade", facade)
    monkeypatch.setattr(cert_manager, "get_backend", lambda: x509keypair_cert_manager)
    engine = facade.writer.get_engine()
    models.X509KeyPair.__table__.create(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def cluster(database):
    made = objects.Cluster(uuid=str(uuid.uuid4()), name="c")
    owner = RequestContext(project_id="p", user_id="u", is_admin=False)
    magnum_certificates.generate_certificates_to_cluster(made, owner)
    return made


def stored_references():
    return {pair.uuid for pair in objects.X509KeyPair.list(poll_context())}


def test_each_authority_comes_with_its_own_key_decrypted(cluster):
    found = certificates.authorities(poll_context(), cluster)
    magnum_types = {"ca": None, "etcd": "etcd", "proxy": "front_proxy"}
    assert found.keys() == magnum_types.keys()
    for purpose, pair in found.items():
        stored = magnum_certificates.get_cluster_ca_certificate(
            cluster, poll_context(), magnum_types[purpose]
        )
        assert pair.certificate == stored.get_certificate()
        certificate = x509.load_pem_x509_certificate(pair.certificate.encode())
        key = load_pem_private_key(pair.private_key.encode(), password=None)
        assert key.public_key() == certificate.public_key()


def test_ours_and_magnums_clean_up_leave_nothing(cluster):
    for _ in range(2):
        certificates.delete(poll_context(), cluster, certificates.FORGOTTEN)
    assert stored_references() == {cluster.ca_cert_ref, cluster.magnum_cert_ref}
    with pytest.raises(Misconfigured, match="'etcd' authority is gone"):
        certificates.authorities(poll_context(), cluster)
    magnum_certificates.delete_certificates_from_cluster(cluster, poll_context())
    assert stored_references() == set()


def test_a_failing_store_is_not_done(cluster, database):
    models.X509KeyPair.__table__.drop(database)
    delete = partial(certificates.delete, purposes=certificates.FORGOTTEN)
    for call in certificates.authorities, delete:
        with pytest.raises(Unavailable, match="certificate store did not"):
            call(poll_context(), cluster)


def test_a_cluster_whose_references_were_never_saved():
    cluster = objects.Cluster(ca_cert_ref=None, etcd_ca_cert_ref=None, front_proxy_ca_cert_ref=None)
    certificates.delete(poll_context(), cluster, certificates.FORGOTTEN)
    with pytest.raises(Unavailable, match="has not saved"):
        certificates.authorities(poll_context(), cluster)
