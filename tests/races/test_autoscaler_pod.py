"""When the autoscaler restarts, and so forgets the nodes that it has seen."""

from magnum_capi import kinds
from magnum_capi.spec import names
from tests.support.markers import needs_node_labels
from tests.support.rig.cluster import WORKER
from tests.support.rig.looks import done
from tests.support.rig.scenes import CREATED, ZONED

pytestmark = needs_node_labels


def pod(cluster):
    release = cluster.rig.kube.get(kinds.HELM_RELEASE, cluster.names.namespace, names.AUTOSCALER)
    return release["spec"]["values"]["podAnnotations"]


def test_it_restarts_when_an_empty_groups_nodes_change_and_not_for_other_requests(rig):
    cluster = rig.start(*ZONED, *CREATED)
    seen = [pod(cluster)]
    done(cluster.create_group("batch", 0, 0, 3, availability_zones="az1 az2"))
    assert pod(cluster) == seen[-1]
    for change in ({"node_labels": {"disk": "ssd"}}, {"node_labels": {"disk": "hdd"}}):
        done(cluster.update_group("batch", **change))
        assert pod(cluster) not in seen
        seen.append(pod(cluster))
    done(cluster.update_group("batch", max_node_count=5))
    done(cluster.label("batch", autoscaler_scale_down_unneeded_time="5m"))
    done(cluster.resize(2, "batch"))
    assert pod(cluster) == seen[-1]


def test_it_restarts_again_once_a_rollout_has_taken_the_last_old_node(rig):
    cluster = rig.start(*CREATED)
    before = pod(cluster)
    cluster.update_group(WORKER, node_labels={"disk": "ssd"}).finish()
    rig.poll("status")
    rolling = pod(cluster)
    rig.step_controllers(4)
    rig.poll("status")
    assert pod(cluster) == rolling
    rig.settle()
    assert pod(cluster) not in (before, rolling)
