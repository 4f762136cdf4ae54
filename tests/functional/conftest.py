"""Real servers for the functional tests."""

import pytest

from magnum_capi.sandbox import crds
from magnum_capi.sandbox.management import ManagementCluster


@pytest.fixture(scope="session")
def kube(tmp_path_factory, crds_dir):
    """A management cluster alone: no Magnum and no controller acts on what a test writes."""
    cluster = ManagementCluster(tmp_path_factory.mktemp("kube"))
    try:
        cluster.start(crds.load(crds_dir) if crds_dir else crds.permissive())
        yield cluster
    finally:
        cluster.stop()
