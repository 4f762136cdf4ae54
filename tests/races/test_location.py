"""Once a cluster has a record, its names come from there, and never from its UUID."""

import dataclasses
from types import SimpleNamespace

from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.spec import cluster as cluster_spec
from tests.support.rig.cluster import VERSIONS
from tests.support.rig.looks import assert_healthy, credentials, done, nodes
from tests.support.rig.scenes import AUTOSCALED, NOTHING, SERVER_GROUP


def test_a_cluster_with_other_names_lives_a_whole_life(rig, monkeypatch):
    cluster = rig.start(*NOTHING)
    usual = cluster.names
    own = dataclasses.replace(
        usual, cluster="kube-a", control_plane="kube-a-plane", cloud_prefix="a-"
    )
    cluster.names = own
    with monkeypatch.context() as patch:
        patch.setattr(cluster_spec, "Location", SimpleNamespace(usual=lambda uuid: own))
        done(cluster.create(2, **AUTOSCALED))
    done(cluster.create_group("a", 1, 0, 4, **SERVER_GROUP))
    done(cluster.resize(3))
    done(cluster.upgrade(VERSIONS[1]))
    done(cluster.rotate_credential())
    assert_healthy(cluster)
    assert (len(nodes(cluster)), len(credentials(cluster))) == (5, 1)

    made = [name(each) for each in rig.api.everything(own.namespace)]
    assert (
        [each for each in made if usual.cluster in each]
        == rig.cloud.named(usual.cloud_prefix)
        == []
    )
    done(cluster.delete())
    assert not cluster.remains()
