"""For each of the other drivers, a sandbox with the real controllers and two of its clusters."""

import pytest

from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.options import Options
from tests.support import guide, peers, peers_recording
from tests.support.magnum import User
from tests.support.real_cluster import Workload, supplied


@pytest.fixture(scope="module", params=peers.PEERS, ids=lambda peer: peer.name)
def peer(request):
    return request.param


@pytest.fixture(scope="module")
def tenant(peer, pytestconfig, tmp_path_factory, crds_dir):
    upstream, charts = supplied(pytestconfig, crds_dir), pytestconfig.getoption("--helm-charts")
    if not (charts and (charts / "openstack-cluster" / "Chart.yaml").is_file()):
        text = "Give --helm-charts, which is the folder charts of capi-helm-charts."
        pytest.exit(text, pytest.ExitCode.USAGE_ERROR)
    sandbox = peers.PeerSandbox(tmp_path_factory.mktemp(peer.name))
    # The peers' polls are slow, and magnum-cluster-api's hold a lock that its requests need.
    options = Options(crds=crds_dir, upstream=upstream, status_interval=10, health_interval=10)
    try:
        sandbox.up_with_peers(options, charts)
        yield User(sandbox, accounts.TENANT)
    finally:
        sandbox.down()


@pytest.fixture(scope="module")
def clusters(peer, tenant, pytestconfig):
    made = peers.create_clusters(tenant, peer)
    if pytestconfig.getoption("--record"):
        peers_recording.record(peer, *made)
    return made


@pytest.fixture(scope="module")
def shop(clusters):
    return clusters[0]


@pytest.fixture(scope="module")
def neighbour(clusters):
    return clusters[1]


@pytest.fixture(scope="module")
def workload(shop, tmp_path_factory):
    """Through a kubeconfig from before the adoption."""
    return Workload(shop, tmp_path_factory.mktemp("tenant"))


@pytest.fixture(scope="module")
def terminal(tenant, tmp_path_factory):
    with guide.Terminal(tenant, tmp_path_factory.mktemp("operator")) as opened:
        opened.replacements |= {
            "adopt --all --yes": "adopt --all --yes --skip neighbour",
            "--yes": "--yes --settle 10",
        }
        yield opened
