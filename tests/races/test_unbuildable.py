"""What the controllers or Nova could not build is refused before anything is written."""

import pytest

from magnum_capi.conf import CONF
from magnum_capi.engine import controllers
from tests.support.rig.cluster import VERSIONS, create_template
from tests.support.rig.looks import done, nodes, refusal
from tests.support.rig.scenes import CREATED, NOTHING

DOMAIN = ".".join(["d" * 62] * 4)
NODE_LABELS = {f"{DOMAIN}/{'k' * 60}{index}": "v" * 63 for index in range(64)}
NODE_TAINTS = [{"key": key, "value": "v" * 63, "effect": "NoSchedule"} for key in NODE_LABELS]


def run_cluster_api(monkeypatch, *release):
    monkeypatch.setattr(controllers, "control_plane_release", lambda: release)


def assert_not_made(cluster, cause):
    assert cause in cluster.row["status_reason"]
    assert all(each.startswith("row ") for each in cluster.remains())


def test_a_create_of_a_version_that_cluster_api_cannot_build(rig, monkeypatch):
    cluster = rig.start(*NOTHING)
    create_template("new", "v1.36.1")
    run_cluster_api(monkeypatch, 1, 11, 11)
    cluster.create(template="new").finish()
    assert_not_made(cluster, "Cluster API 1.11.11 cannot build Kubernetes v1.36.1")


def test_an_upgrade_that_would_cut_the_api_server_off_from_the_kubelets(rig, monkeypatch):
    cluster = rig.start(*CREATED)
    before = nodes(cluster)
    create_template("v1.34.8", "v1.34.8")
    run_cluster_api(monkeypatch, 1, 13, 1)
    assert "cannot upgrade this cluster" in refusal(cluster.upgrade("v1.34.8"))
    rig.settle()
    assert nodes(cluster) == before
    done(cluster.upgrade(VERSIONS[1]))


def test_a_create_whose_user_data_nova_would_refuse(rig):
    cluster = rig.start(*NOTHING)
    mirrors = [f"r{n}.example=https://{'m' * 200}.example" for n in range(40)]
    CONF.set_override("registry_mirrors", mirrors, "magnum_capi")
    rig.overridden.add("registry_mirrors")
    cluster.create().finish()
    assert_not_made(cluster, "of user data, and Nova takes 49149")


def test_an_edit_whose_user_data_nova_would_refuse(rig):
    cluster = rig.start(*CREATED)
    if "node_taints" not in cluster.groups["default-worker"]:
        pytest.skip("needs Magnum 23")
    before = nodes(cluster)
    edit = cluster.update_group("default-worker", node_labels=NODE_LABELS, node_taints=NODE_TAINTS)
    assert "of user data" in refusal(edit)
    rig.settle()
    assert nodes(cluster) == before
    done(cluster.update_group("default-worker", node_labels=NODE_LABELS))
