"""One sandbox with the controllers of docs/contributors/sandbox.rst, and one cluster."""

import os
from pathlib import Path

import pytest

from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.stack import Sandbox
from tests.support.projects import new_tenant
from tests.support.real_cluster import PATIENCE, QUICK, Workload, supplied


@pytest.fixture(scope="session")
def sandbox(pytestconfig, tmp_path_factory, crds_dir, real_cloud):
    if directory := os.environ.get("MAGNUM_CAPI_SANDBOX"):
        yield Sandbox(Path(directory))
        return
    upstream = supplied(pytestconfig, crds_dir)
    started = Sandbox(tmp_path_factory.mktemp("real"))
    started.up(Options(crds=crds_dir, real_cloud=real_cloud, upstream=upstream))
    yield started
    started.down()


@pytest.fixture(scope="module")
def cluster(sandbox):
    """The tests of a module share it, and each leaves it with one default worker."""
    with new_tenant(sandbox) as tenant:
        labels = {**QUICK, "min_node_count": "1", "max_node_count": "4"}
        created = tenant.create_cluster("k8s-1.33", node_count=1, labels=labels)
        created.wait_for("CREATE_COMPLETE", timeout=PATIENCE)
        yield created


@pytest.fixture
def workload(cluster, tmp_path):
    api = Workload(cluster, tmp_path)
    yield api
    api.stop_all()
