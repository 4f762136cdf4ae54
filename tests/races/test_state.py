"""The driver's state on a group's object, when it cannot be read or cannot be written."""

import pytest

from magnum_capi.spec.annotations import STATE
from tests.support.rig.cluster import WORKER
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    done,
    nodes,
    outage,
    placed,
    refusal,
)
from tests.support.rig.scenes import CREATED, GROUPS

UNREADABLE = ["", "{", '{"version":2}', '{"version":1,"new":1}', '{"version":1,"agreed":[-1]}']


def annotate(cluster, group, text):
    cluster.rig.kube.patch(cluster.deployment(group), {"metadata": {"annotations": {STATE: text}}})


@pytest.mark.parametrize("text", UNREADABLE)
def test_an_unreadable_state_is_a_fault_and_is_not_written_over(rig, text):
    cluster = rig.start(*CREATED)
    annotate(cluster, WORKER, text)
    before, running = cluster.deployment(), nodes(cluster)
    assert_fault(cluster, f"nodegroup/{WORKER}", STATE)
    assert STATE in refusal(cluster.resize(1))
    assert (cluster.deployment(), nodes(cluster)) == (before, running)
    annotate(cluster, WORKER, None)
    rig.settle()
    assert_healthy(cluster)
    assert nodes(cluster) == running


def test_it_holds_up_neither_other_groups_nor_a_delete(rig):
    cluster = rig.start(*GROUPS)
    annotate(cluster, "a", "{")
    assert not cluster.resize(2, "b").finish().error
    done(cluster.delete_group("a"))
    assert {name: row["node_count"] for name, row in cluster.groups.items() if name < "c"} == {
        "b": 2
    }
    annotate(cluster, "b", "{")
    done(cluster.delete())
    assert not cluster.remains()


@pytest.mark.parametrize("maximum", [4, 9])
def test_an_edit_in_an_outage_is_refused_and_changes_nothing(rig, monkeypatch, maximum):
    cluster = rig.start(*CREATED)
    with monkeypatch.context() as patch:
        outage(patch)
        assert "does not answer" in refusal(cluster.update_group(max_node_count=maximum))
    rig.settle()
    assert (placed(cluster), cluster.groups[WORKER]["max_node_count"]) == ([(1, 2, 5)], 5)
    done(cluster.update_group(max_node_count=maximum))
    assert placed(cluster) == [(1, 2, maximum)]
