"""This driver on what commit 9274942 stored. See tests/data/README.rst."""

import json
import time

import pytest
from magnum.common.context import make_admin_context

from magnum_capi import kinds
from magnum_capi.cli import shipped
from magnum_capi.engine import loop, observe, preview
from magnum_capi.operations.operator import refresh_of
from magnum_capi.sandbox.controllers.objects import annotations, name
from magnum_capi.spec import names, record
from magnum_capi.spec.addons.refresh import Overrides
from tests.support.rig.backups import Store
from tests.support.rig.cluster import MASTER, OWNER, VERSIONS, WORKER, create_template
from tests.support.rig.looks import (
    assert_fault,
    credentials,
    done,
    last_operation,
    nodes,
    releases,
    replicas,
)
from tests.support.rig.releases import copy_templates, frozen, opened
from tests.support.rig.scenes import NOTHING

FIRST = "0.1.0"


def blocked(cluster):
    """By group, whether its new nodes keep pods from the metadata service."""

    def bootstrap(spec):
        if "kubeadmConfigSpec" in spec:
            return spec["kubeadmConfigSpec"]
        title = spec["template"]["spec"]["bootstrap"]["configRef"]["name"]
        return cluster.rig.kube.get(kinds.BOOTSTRAP_TEMPLATE, cluster.names.namespace, title)

    return {
        group: "block-metadata" in json.dumps(bootstrap(cluster.deployment(group)["spec"]))
        for group in cluster.groups
    }


def test_nodes_block_the_metadata_service_from_the_first_upgrade_on(rig):
    cluster = opened(rig, FIRST, "settled")
    before = nodes(cluster)
    done(cluster.update_group(MASTER, labels={"node_drain_timeout": "3m"}))
    assert (nodes(cluster), any(blocked(cluster).values())) == (before, False)

    done(cluster.upgrade(VERSIONS[0]))
    upgraded = nodes(cluster)
    assert (upgraded & before, all(blocked(cluster).values())) == (set(), True)
    done(cluster.upgrade(VERSIONS[0]))
    assert nodes(cluster) == upgraded


def test_a_control_plane_that_cannot_be_replaced_is_open_until_a_refresh(rig):
    def without_load_balancer(obj):
        if name(obj) == names.RECORD:
            stored = json.loads(obj["data"][record.KEY])
            stored["cluster"]["endpoint"]["load_balancer"] = False
            obj["data"][record.KEY] = json.dumps(stored)

    cluster = opened(rig, FIRST, "settled", without_load_balancer)
    before = cluster.objects(kinds.CONTROL_PLANE)[0]["spec"]["kubeadmConfigSpec"]
    for _ in range(2):
        done(cluster.upgrade(VERSIONS[0]))
        assert cluster.objects(kinds.CONTROL_PLANE)[0]["spec"]["kubeadmConfigSpec"] == before
        assert blocked(cluster) == {MASTER: False, WORKER: True, "a": True, "b": True}
        assert "can still read the cluster's CA keys" in cluster.row["status_reason"]

    def lacks_block():
        view = observe.everything(cluster.uuid)
        plan = refresh_of(view, Overrides())
        return view, plan, "metadata-block" in [lag.name for lag in plan.lags]

    running, (view, plan, lacking) = nodes(cluster), lacks_block()
    assert (lacking, cluster.objects(kinds.RESOURCE_SET)) == (True, [])
    context, begun = make_admin_context(), record.Trial("refresh")
    done(
        rig.task(
            cluster, "refresh", {}, lambda: loop.commit(context, view, *plan.commit(view, begun))
        )
    )
    done(cluster.upgrade(VERSIONS[0]))
    [delivery] = cluster.objects(kinds.RESOURCE_SET)
    [applied] = [c for c in delivery["status"]["conditions"] if c["type"] == "ResourcesApplied"]
    payload = rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.METADATA_BLOCK)
    assert (applied["status"], "kube-proxy:v1.33.5" in str(payload["data"])) == ("True", True)
    assert (nodes(cluster), lacks_block()[2]) == (running, False)
    assert "CA keys" not in cluster.row["status_reason"]


def test_it_gets_no_add_on_until_it_asks(rig):
    cluster = opened(rig, FIRST, "settled")
    before = releases(cluster).keys()
    done(cluster.upgrade(VERSIONS[1]))
    assert releases(cluster).keys() == before

    # The operator applies the new management.yaml.
    sources = shipped.objects(kinds.HELM_REPOSITORY.name)
    rig.kube.create(next(each for each in sources if name(each) == "metrics-server"))
    asking = create_template("asking", VERSIONS[1], labels={"metrics_server_enabled": "true"})
    done(cluster.upgrade(asking))
    assert releases(cluster).keys() - before == {"metrics-server"}


def test_nothing_changes_and_every_operation_works(rig):
    cluster = opened(rig, FIRST, "settled")
    before, bounds = frozen(cluster), annotations(cluster.deployment())
    assert releases(cluster)["calico"]["values"]["podLabels"] == {"site": "own-template"}
    view = observe.everything(cluster.uuid)
    shown = preview.of(view, *preview.settled(view))
    assert (shown.replacements, shown.removals, shown.disagreements) == ((), (), ())

    rig.settle()
    assert frozen(cluster) == before
    assert bounds.items() <= annotations(cluster.deployment()).items()
    assert not rig.poll("health")
    [plane] = cluster.objects(kinds.CONTROL_PLANE)
    assert plane["spec"]["rollout"] == {"before": {"certificatesExpiryDays": 60}}
    assert observe.everything(cluster.uuid).record.authorities_end > time.time()

    # Neither the template nor the file that made these exists any more.
    delivered = releases(cluster)
    for title in ("calico", "storage"):
        rig.kube.delete(rig.kube.get(kinds.HELM_RELEASE, cluster.names.namespace, title))
    rig.settle()
    assert releases(cluster) == delivered

    old = nodes(cluster)
    done(cluster.resize(5))
    done(cluster.resize(3, MASTER))
    done(cluster.update_group("a", max_node_count=3))
    held = credentials(cluster)
    done(cluster.rotate_credential(OWNER))
    assert (old < nodes(cluster), credentials(cluster) & held) == (True, set())
    done(cluster.resize(1))
    done(cluster.upgrade(VERSIONS[1]))
    repaired = {"driftDetection": {"mode": "enabled"}}
    repaired["chart"] = {"spec": delivered["storage"]["chart"]["spec"] | {"interval": "24h"}}
    assert (replicas(cluster), releases(cluster)["storage"]) == (1, delivered["storage"] | repaired)
    done(cluster.delete_group("a"))
    done(cluster.delete())
    assert not cluster.remains()


@pytest.mark.parametrize("first", ["resize", "upgrade", "rotate_credential", "delete"])
def test_a_request_may_come_before_the_first_poll(rig, first):
    cluster = opened(rig, FIRST, "settled")
    arguments = {"resize": [3], "upgrade": [VERSIONS[1]]}.get(first, [])
    done(getattr(cluster, first)(*arguments))
    assert cluster.row["health_status"] == "HEALTHY" if cluster.row else not cluster.remains()


def test_an_upgrade_that_was_running_ends_with_its_add_ons(rig):
    cluster = opened(rig, FIRST, "upgrading")
    rig.referee.losses.asked_elsewhere = set(releases(cluster))
    before = releases(cluster)["cloud-controller"]["chart"]
    rig.poll("status")
    assert last_operation(cluster) == ("upgrade", "control plane")
    rig.settle()
    assert last_operation(cluster) == ("upgrade", "done")
    assert (cluster.row["status"], cluster.row["coe_version"]) == ("UPDATE_COMPLETE", VERSIONS[1])
    assert releases(cluster)["cloud-controller"]["chart"] != before


def test_its_record_restored_later_takes_nothing_back(rig):
    cluster = opened(rig, FIRST, "settled")
    backup = rig.backups.take()
    done(cluster.upgrade(VERSIONS[1]))
    before = frozen(cluster)
    rig.backups.restore(backup, Store.RECORD)
    rig.settle()
    assert_fault(cluster, f"nodegroup/{WORKER}", "older than what runs")
    done(cluster.repair())
    assert (frozen(cluster), cluster.row["health_status"]) == (before, "HEALTHY")


def test_its_templates_still_render_in_template_dir(rig, tmp_path):
    copy_templates(FIRST, tmp_path)
    cluster = opened(rig, FIRST, "settled")
    rig.configure(template_dir=tmp_path)
    done(cluster.upgrade(VERSIONS[0]))
    assert blocked(cluster) == {MASTER: True, WORKER: True, "a": True, "b": True}

    cluster = rig.start(*NOTHING)
    labels = {
        "auto_scaling_enabled": "true",
        "autoscaler_priority": "1",
        "audit_log_enabled": "true",
    }
    done(cluster.create(1, etcd_volume_size="10", **labels))
    assert cluster.row["status"] == "CREATE_COMPLETE"
