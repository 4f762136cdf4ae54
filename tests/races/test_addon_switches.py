"""Optional add-ons on a living cluster."""

import json

import pytest

from magnum_capi import kinds
from magnum_capi.addons.cloud import MANILA_CEPHFS
from magnum_capi.addons.table import SWITCHES
from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.rig.backups import Store
from tests.support.rig.cluster import MASTER, VERSIONS, create_template
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    nodes,
    refusal,
    releases,
    run_for,
)
from tests.support.rig.scenes import CREATED, NOTHING


def fail(cluster, chart, error):
    namespace = cluster.rig.kube.get(kinds.NAMESPACE, None, cluster.names.namespace)
    marks = {Knob.RELEASE_ERROR.narrowed(chart): error}
    cluster.rig.kube.patch(namespace, {"metadata": {"annotations": marks}})


def edit(cluster, **changes):
    labels = json.loads(cluster.groups[MASTER]["labels"]) | changes
    return cluster.update_group(MASTER, labels={k: v for k, v in labels.items() if v})


def test_one_that_fails_holds_up_no_create_and_shows_in_health(rig):
    cluster = rig.start(*NOTHING)
    rig.referee.damaged = True
    cluster.create(0).finish()
    fail(cluster, "metrics-server", "it broke")
    fail(cluster, "tigera-operator", "not yet")
    run_for(rig, 100, 10)
    assert {"calico", "metrics-server"} & releases(cluster).keys() == {"calico"}

    fail(cluster, "tigera-operator", None)
    rig.settle()
    assert cluster.row["status"] == "CREATE_COMPLETE"
    assert_fault(cluster, "addon/metrics-server", "it broke")


def test_a_template_switches_them_and_replaces_no_node(rig):
    cluster = rig.start(*CREATED)
    before = nodes(cluster), releases(cluster).keys()
    rig.referee.losses.asked_elsewhere = {"metrics-server"}
    labels = {"metrics_server_enabled": "false", "ingress_controller": "traefik"}
    done(cluster.upgrade(create_template("switched", VERSIONS[0], labels=labels)))
    assert nodes(cluster) == before[0]
    assert releases(cluster).keys() ^ before[1] == {"metrics-server", "traefik"}


def test_an_edit_of_the_control_planes_labels_switches_only_those(rig, tmp_path):
    cluster = rig.start(*NOTHING)
    done(cluster.create(1, monitoring_enabled="true"))
    before, running = releases(cluster), nodes(cluster)
    (file := tmp_path / "addons.yaml").write_text("calico: {values: {later: 1}}")
    rig.configure(addons_file=file)
    rig.referee.losses.asked_elsewhere = {"monitoring"}
    done(edit(cluster, monitoring_enabled="false", ingress_controller="traefik"))
    after = releases(cluster)
    assert (after.keys() ^ before.keys(), nodes(cluster)) == ({"monitoring", "traefik"}, running)
    assert all(after[name] == before[name] for name in after.keys() & before.keys())
    assert_healthy(cluster)

    # It outlasts an upgrade, though the cluster's own label still says true.
    done(cluster.upgrade(VERSIONS[1]))
    assert releases(cluster).keys() == after.keys()
    done(edit(cluster, monitoring_enabled="true"))
    assert "monitoring" in releases(cluster)
    done(edit(cluster, ingress_controller=None))
    assert "traefik" in releases(cluster)
    assert "cluster label set" in refusal(edit(cluster, gpu_operator_enabled="true"))


def test_a_rotation_waits_only_for_those_that_hold_the_credential(rig):
    cluster = rig.start(*NOTHING)
    rig.referee.damaged = True
    done(cluster.create(0, manila_csi_enabled="true"))
    [old] = credentials(cluster)
    for chart in ("raw", "metrics-server"):
        fail(cluster, chart, "it broke")
    cluster.rotate_credential().finish()
    run_for(rig, 100, 10)
    assert old in credentials(cluster)

    fail(cluster, "raw", None)
    run_for(rig, 100, 10)
    [new] = credentials(cluster)
    assert new != old and new in json.dumps(releases(cluster)["manila-classes"])


def test_a_choice_outlasts_a_template_that_agrees_with_it_until_it_is_removed(rig):
    cluster, labels = rig.start(*NOTHING), {"monitoring_enabled": "true"}
    rig.referee.losses.asked_elsewhere = {"monitoring"}
    done(cluster.create(0, create_template("on", VERSIONS[0], labels=labels), **labels))
    for text in ("false", "true"):
        done(edit(cluster, monitoring_enabled=text))
    off = create_template("off", VERSIONS[0], labels={"monitoring_enabled": "false"})
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    done(cluster.upgrade(off))
    assert "monitoring" in releases(cluster)
    done(cluster.update_group(MASTER, labels={}))
    done(cluster.upgrade(off))
    assert "monitoring" not in releases(cluster)


@pytest.mark.parametrize("text", ["true", "false"])
def test_a_restored_record_takes_no_switch_back(rig, text):
    cluster = rig.start(*NOTHING)
    done(cluster.create(0, monitoring_enabled=str(text == "false")))
    backup = rig.backups.take()
    rig.referee.losses.asked_elsewhere = {"monitoring"}
    done(edit(cluster, monitoring_enabled=text))
    before = releases(cluster)
    rig.backups.restore(backup, Store.RECORD)
    rig.settle()
    assert "older than what runs" in refusal(edit(cluster, ingress_controller="traefik"))
    assert releases(cluster) == before
    done(cluster.repair())
    done(cluster.upgrade(VERSIONS[0]))
    assert releases(cluster).keys() == before.keys()


def test_cephfs_comes_and_goes_with_manila(rig):
    cluster = rig.start(*NOTHING)
    done(cluster.create(0, manila_csi_cephfs_share_types="default"))
    rig.referee.losses.asked_elsewhere = set(SWITCHES[MANILA_CEPHFS.switch])
    for enabled in (True, False):
        done(edit(cluster, manila_csi_enabled=str(enabled)))
        assert ("manila-cephfs" in releases(cluster)) is enabled
        assert "has no effect" not in (cluster.groups[MASTER]["status_reason"] or "")
