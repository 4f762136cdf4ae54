"""The driver's Kubernetes clients in the test's own process."""

import uuid

import pytest
import yaml

from magnum_capi import conf
from magnum_capi.engine import runtime
from magnum_capi.kube.client import Client
from magnum_capi.spec.names import Location
from tests.support import fake_api
from tests.support.objects import namespace


@pytest.fixture
def client(kube):
    return Client(str(kube.driver_kubeconfig), timeout=60)


@pytest.fixture
def configure():
    """Sets ``[magnum_capi]`` options for one test."""
    changed = set()

    def override(**options):
        for name, value in options.items():
            conf.CONF.set_override(name, value, conf.GROUP)
        changed.update(options)

    yield override
    runtime.install(runtime.Runtime()).stop()
    for name in changed:
        conf.CONF.clear_override(name, conf.GROUP)


@pytest.fixture
def new_names(kube):
    """Makes a cluster's namespace."""

    def make():
        names = Location.usual(str(uuid.uuid4()))
        kube.client().create(namespace(names))
        return names

    return make


@pytest.fixture
def names(new_names):
    return new_names()


@pytest.fixture
def fake(tmp_path):
    with fake_api.FakeAPI(tmp_path / "pki") as server:
        yield server


@pytest.fixture
def write_kubeconfig(tmp_path):
    def write(cluster, user):
        path = tmp_path / "kubeconfig"
        path.write_text(yaml.safe_dump(fake_api.kubeconfig(cluster, user)))
        return str(path)

    return write
