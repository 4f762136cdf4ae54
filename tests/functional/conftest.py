"""Real servers for the functional tests.

All workers share one sandbox, and each test gets a project of its own in it. A test that
disturbs others, by restarting Magnum or the API server, is marked ``private_sandbox``.
"""

import os
from pathlib import Path

import pytest

from magnum_capi.sandbox import accounts, cache, crds
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.options import Options
from magnum_capi.sandbox.stack import Sandbox
from tests.support.api_server import write_lean_crds
from tests.support.keystone import KeystoneAdmin
from tests.support.logs import AuditLog
from tests.support.magnum import User
from tests.support.private_sandbox import PrivateSandbox
from tests.support.projects import new_tenant

# Magnum makes four keys for each cluster, which nothing trusts.
QUICK_KEYS = {"x509.rsa_key_size": "1024"}


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """The same for all workers."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def crds_dir(crds_dir, common_folder):
    """What the servers enforce of the given folder. With all of it, they start half as fast."""
    if not crds_dir:
        return None
    with cache.locked(common_folder / "crds.lock"):
        if not (common_folder / "crds").exists():
            write_lean_crds(crds_dir, common_folder / "crds")
    return common_folder / "crds"


@pytest.fixture(scope="package")
def kube(tmp_path_factory, crds_dir):
    """A management cluster alone: no Magnum and no controller acts on what a test writes."""
    cluster = ManagementCluster(tmp_path_factory.mktemp("kube"))
    try:
        cluster.start(crds.load(crds_dir) if crds_dir else crds.permissive())
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="package")
def shared_sandbox(common_folder, crds_dir, real_cloud, worker_id):
    """The first worker to ask starts it, and the last to leave ends it."""
    if directory := os.environ.get("MAGNUM_CAPI_SANDBOX"):
        running = Sandbox(Path(directory))
        if "magnum" not in running.processes.running():
            pytest.fail(f"MAGNUM_CAPI_SANDBOX: no sandbox runs in {directory}", pytrace=False)
        yield running
        return
    shared, failure = Sandbox(common_folder / "sandbox"), common_folder / "sandbox.failure"
    with cache.locked(common_folder / "sandbox.lock"):
        if not any(common_folder.glob("*.user")) and not failure.exists():
            try:
                shared.up(Options(crds=crds_dir, real_cloud=real_cloud, config=QUICK_KEYS))
            except Exception as error:
                failure.write_text(f"The sandbox did not start: {error}")
        (common_folder / f"{worker_id}.user").touch()
    if failure.exists():
        pytest.fail(failure.read_text(), pytrace=False)
    yield shared
    with cache.locked(common_folder / "sandbox.lock"):
        (common_folder / f"{worker_id}.user").unlink()
        if not any(common_folder.glob("*.user")):
            shared.down()


@pytest.fixture(scope="package")
def private(tmp_path_factory, crds_dir):
    """The sandbox of the tests of ``magnum-capi sandbox``, and of those that disturb others."""
    with PrivateSandbox(tmp_path_factory.mktemp("private") / "with space", crds_dir) as started:
        yield started


@pytest.fixture
def sandbox(request):
    """The shared one, unless the test is marked ``private_sandbox(config={...})``.

    Marked tests take turns on the private one. Each finds Magnum running with its ``config``.
    """
    marker = request.node.get_closest_marker("private_sandbox")
    if not marker:
        return request.getfixturevalue("shared_sandbox")
    private = request.getfixturevalue("private")
    private.configure(marker.kwargs.get("config", {}))
    return private


@pytest.fixture
def tenant(sandbox):
    """A member of a project that only this test uses."""
    with new_tenant(sandbox) as user:
        yield user


@pytest.fixture(scope="module")
def module_tenant(shared_sandbox):
    """For a cluster that the tests of a module share. They all run on one worker."""
    with new_tenant(shared_sandbox) as user:
        yield user


@pytest.fixture
def colleague(sandbox, keystone, tenant):
    """Another member of the tenant's project."""
    return User(sandbox, keystone.create_account(tenant.account.project))


@pytest.fixture
def outsider(sandbox):
    """A member of another project."""
    with new_tenant(sandbox) as user:
        yield user


@pytest.fixture
def admin(sandbox):
    return User(sandbox, accounts.ADMIN)


@pytest.fixture
def keystone(sandbox):
    return KeystoneAdmin(sandbox)


@pytest.fixture
def management(sandbox):
    """The management cluster, as its admin."""
    return sandbox.management.client()


@pytest.fixture
def audit(sandbox):
    """``audit()`` gives the API server's audit log from that moment on."""
    return lambda **options: AuditLog(sandbox.management, **options)
