"""A running cluster's labels, changed together with all else that happens to it."""

import pytest

from magnum_capi import kinds
from magnum_capi.spec import names
from tests.support.rig.backups import Store
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER, column, create_template
from tests.support.rig.looks import assert_healthy, bounds, done, nodes, refusal, releases
from tests.support.rig.scenes import AUTOSCALED, CREATED, NOTHING, SPREAD

OIDC = {"oidc_issuer_url": "https://id.example.org", "oidc_client_id": "k8s"}


def flags(cluster):
    return releases(cluster)[names.AUTOSCALER]["values"]["extraArgs"]


def api_arguments(cluster):
    config = cluster.objects(kinds.CONTROL_PLANE)[0]["spec"]["kubeadmConfigSpec"]
    return [
        each["name"]
        for each in config["clusterConfiguration"].get("apiServer", {}).get("extraArgs", ())
    ]


def allowed(cluster):
    [found] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    return found["spec"]["apiServerLoadBalancer"].get("allowedCIDRs")


def test_a_change_in_place_outlasts_an_upgrade_and_leaves_what_terraform_reads(rig):
    cluster = rig.start(*SPREAD)
    before, row = nodes(cluster), cluster.row
    done(cluster.relabel(**{"Autoscaler-Scan-Interval": "30 s"}, auto_healing_enabled="off"))
    assert (flags(cluster)["scan-interval"], nodes(cluster)) == ("30s", before)
    assert cluster.objects(kinds.HEALTH_CHECK) == []
    assert (cluster.row["labels"], cluster.row["status"]) == (row["labels"], "UPDATE_COMPLETE")
    shown = column(cluster.groups[MASTER], "labels")
    assert shown["autoscaler_scan_interval"] == "30 s"
    assert not [key for key in shown if key.startswith("cluster--")]

    other = create_template(
        VERSIONS[1] + "0", VERSIONS[1], labels={"autoscaler_scan_interval": "1m"}
    )
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    done(cluster.upgrade(other))
    done(cluster.create_group("later"))
    assert flags(cluster)["scan-interval"] == "30s"
    assert cluster.objects(kinds.HEALTH_CHECK) == []
    assert_healthy(cluster)


def test_labels_given_at_creation_are_turned_off(rig):
    cluster = rig.start(*NOTHING)
    template = create_template("secured", VERSIONS[0], labels=OIDC)
    rig.referee.damaged, rig.referee.losses.asked_elsewhere = True, {"monitoring"}
    done(cluster.create(2, template, **AUTOSCALED, **OIDC, monitoring_enabled="true"))
    workers, masters = nodes(cluster, WORKER), nodes(cluster, MASTER)

    done(cluster.relabel(unset="monitoring_enabled auto_scaling_enabled"))
    assert not {"monitoring", names.AUTOSCALER} & releases(cluster).keys()
    assert (bounds(cluster), nodes(cluster)) == ((None, None), workers | masters)

    assert "nodes of default-master. Add --yes" in refusal(cluster.relabel(unset=" ".join(OIDC)))
    assert "oidc-issuer-url" in api_arguments(cluster)
    done(cluster.relabel(unset=" ".join(OIDC), yes="true"))
    assert (nodes(cluster, WORKER), nodes(cluster, MASTER) & masters) == (workers, set())
    done(cluster.upgrade(template))
    assert "oidc-issuer-url" not in api_arguments(cluster)
    assert not {"monitoring", names.AUTOSCALER} & releases(cluster).keys()


def test_a_groups_own_label_wins(rig):
    cluster = rig.start(*CREATED)
    done(cluster.create_group("own", 1, max_pods="50"))
    own, others = nodes(cluster, "own"), nodes(cluster, WORKER)
    done(cluster.relabel(max_pods="64", yes="true"))
    assert (nodes(cluster, "own"), nodes(cluster, WORKER) & others) == (own, set())


def test_the_allow_list_is_set_changed_and_lifted(rig):
    cluster = rig.start(*NOTHING)
    rig.configure(management_egress_cidrs="192.0.2.0/28")
    rig.referee.damaged = True
    done(cluster.create(0, api_server_lb_provider="amphora"))
    done(cluster.relabel(api_master_lb_allowed_cidrs="198.51.100.0/24"))
    assert allowed(cluster) == ["198.51.100.0/24", "192.0.2.0/28"]
    [found] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    by_hand = {"allowedCIDRs": [*allowed(cluster), "203.0.113.7/32"]}
    rig.kube.patch(found, {"spec": {"apiServerLoadBalancer": by_hand}})
    done(cluster.relabel(master_lb_allowed_cidrs="198.51.100.8/29"))
    done(cluster.upgrade(VERSIONS[1]))
    assert allowed(cluster) == ["198.51.100.8/29", "203.0.113.7/32", "192.0.2.0/28"]
    done(cluster.relabel(unset="api_master_lb_allowed_cidrs"))
    assert not allowed(cluster)


def test_a_private_api_stays_private_without_the_tenants_list(rig):
    cluster = rig.start(*NOTHING)
    rig.configure(management_egress_cidrs="192.0.2.0/28")
    rig.referee.damaged = True
    done(
        cluster.create(
            0, master_lb_floating_ip_enabled="false", api_master_lb_allowed_cidrs="10.1.0.0/16"
        )
    )
    done(cluster.relabel(unset="api_master_lb_allowed_cidrs"))
    assert allowed(cluster) == ["192.0.2.0/28"]
    assert "is private" in refusal(cluster.relabel(api_master_lb_allowed_cidrs="198.51.100.0/24"))


@pytest.mark.parametrize("store", [Store.RECORD, Store.ROWS])
def test_a_restore_takes_no_change_back(rig, store):
    cluster = rig.start(*CREATED)
    backup = rig.backups.take()
    done(cluster.relabel(autoscaler_scan_interval="30s"))
    rig.backups.restore(backup, store)
    rig.settle()
    assert flags(cluster)["scan-interval"] == "30s"
    assert "repair" in refusal(cluster.relabel(spare_nodes="1"))
    done(cluster.repair())
    done(cluster.upgrade(VERSIONS[0]))
    assert flags(cluster)["scan-interval"] == "30s"


def test_it_waits_for_an_upgrade(rig):
    cluster = rig.start(*CREATED)
    cluster.upgrade(VERSIONS[1]).finish()
    assert "once it is done" in refusal(cluster.relabel(spare_nodes="1"))
