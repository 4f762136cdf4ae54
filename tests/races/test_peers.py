"""The rig keeps the other drivers' recorded clusters running, as the real controllers did."""

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import conditions
from magnum_capi.sandbox.controllers.objects import name
from tests.support.rig import peers
from tests.support.rig.api import Refused

each_peer = pytest.mark.parametrize("peer", peers.PEERS)


@each_peer
def test_a_recorded_cluster_stays_as_it_is(rig, peer):
    cluster = rig.start(*peers.PEERS[peer])
    rig.wait(3600)
    rig.settle()

    recorded = peers.recording(peer).read_text()
    machines = cluster.objects(kinds.MACHINE)
    assert len(machines) == 4
    assert all(conditions.is_true(each, "Available") for each in machines)
    assert len(peers.nodes(rig)) == 6
    assert all(each in recorded for each in peers.nodes(rig))


@each_peer
def test_a_recorded_cluster_scales_rolls_and_goes(rig, peer):
    cluster = rig.start(*peers.PEERS[peer])
    rig.scale(peers.deployment(rig), 3)
    rig.settle()
    before = set(map(name, cluster.objects(kinds.MACHINE)))
    assert len(before) == 6

    moved = {"spec": {"template": {"spec": {"failureDomain": "nova"}}}}
    rig.kube.patch(peers.deployment(rig), moved)
    rig.settle()
    after = set(map(name, cluster.objects(kinds.MACHINE)))
    assert (len(after), len(after - before)) == (6, 3)

    rig.kube.delete(*cluster.objects(kinds.CLUSTER))
    rig.settle()
    assert not [each for each in peers.remains(rig) if each.startswith(("Machine", "OpenStack"))]


def test_a_topology_goes_only_with_an_exemption(rig):
    [cluster] = rig.start(peers.with_topology).objects(kinds.CLUSTER)
    with pytest.raises(Refused, match="cannot be removed"):
        rig.kube.patch(cluster, {"spec": {"topology": None}})

    peers.exempted(rig)
    assert "topology" not in rig.kube.patch(cluster, {"spec": {"topology": None}})["spec"]
