"""This driver on what commit 390d0af stored. See tests/data/README.rst."""

import pytest

from magnum_capi import kinds
from magnum_capi.engine import observe
from magnum_capi.sandbox.controllers.objects import dig
from magnum_capi.spec import names
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER
from tests.support.rig.looks import assert_healthy, done, last_operation, nodes, placed, releases
from tests.support.rig.releases import copy_templates, frozen, opened

SECOND = "0.2.0"


def drain_timeouts(cluster):
    def of(group):
        machines = cluster.objects(kinds.MACHINE, group)
        return {dig(each, "spec", "deletion", "nodeDrainTimeoutSeconds") for each in machines}

    return {group: of(group) for group in cluster.groups}


def most_unhealthy(cluster):
    [check] = cluster.objects(kinds.HEALTH_CHECK, WORKER)
    return check["spec"]["remediation"]["triggerIf"]["unhealthyLessThanOrEqualTo"]


@pytest.mark.parametrize(("state", "bounds"), [("settled", (0, 1, 4)), ("holding", (0, 1, 1))])
def test_it_gets_the_safe_defaults_and_no_node_or_add_on_changes(rig, state, bounds):
    cluster = opened(rig, SECOND, state)
    before = frozen(cluster)
    rig.poll("health")
    assert placed(cluster, "a") == [bounds]
    rig.wait(600)
    rig.settle()
    assert frozen(cluster) == before
    assert drain_timeouts(cluster) == {MASTER: {0}, WORKER: {0}, "a": {900}, "b": {0}}
    assert most_unhealthy(cluster) == 1
    assert not rig.poll("health")


def test_an_upgrade_that_was_running_ends_with_the_nodes_that_it_had_begun(rig):
    cluster = opened(rig, SECOND, "upgrading")
    rig.referee.losses.asked_elsewhere = set(releases(cluster))
    # That release has started every zone at once.
    rig.referee.damaged = True
    machines = cluster.objects(kinds.MACHINE)
    new = {m["metadata"]["name"] for m in machines if m["spec"]["version"] == VERSIONS[1]}
    before = releases(cluster)["cloud-controller"]["chart"]
    rig.poll("status")
    assert {m["spec"]["version"] for m in cluster.objects(kinds.MACHINE, MASTER)} == {VERSIONS[1]}
    assert last_operation(cluster) == ("upgrade", "add-ons")
    rig.settle()
    assert last_operation(cluster) == ("upgrade", "done")
    assert releases(cluster)["cloud-controller"]["chart"] != before
    assert {each["spec"]["version"] for each in cluster.objects(kinds.MACHINE)} == {VERSIONS[1]}
    assert (cluster.row["status"], new <= nodes(cluster)) == ("UPDATE_COMPLETE", True)
    assert_healthy(cluster)


def test_a_record_that_is_rebuilt_from_its_copies_is_migrated_too(rig):
    cluster = opened(rig, SECOND, "settled")
    before = frozen(cluster)
    rig.poll("health")
    whole = observe.everything(cluster.uuid).record
    rig.referee.damaged = True
    rig.kube.delete(rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.RECORD))
    done(cluster.repair())
    found = observe.everything(cluster.uuid).record
    assert (set(found.groups), found.cluster, found.lacks) == (set(whole.groups), whole.cluster, ())
    assert frozen(cluster) == before


def test_its_templates_in_template_dir_get_the_safe_defaults_too(rig, tmp_path):
    copy_templates(SECOND, tmp_path)
    cluster = opened(rig, SECOND, "settled")
    rig.configure(template_dir=tmp_path)
    done(cluster.upgrade(VERSIONS[1]))
    assert (drain_timeouts(cluster)[WORKER], most_unhealthy(cluster)) == ({0}, 1)
    done(cluster.delete())
    assert not cluster.remains()
