"""What Terraform, billing and a certificate store see of a cluster's life."""

import itertools

import pytest
from magnum.common import cert_manager

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.driver import ENTRY_POINT
from magnum_capi.engine import observe
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import names
from tests.support.rig.cluster import VERSIONS, WORKER, column, create_template
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    done,
    health,
    nodes,
    refusal,
    releases,
    run_for,
    turn,
)
from tests.support.rig.scenes import CREATED, GROUPS, NOTHING

OLD = {"max_pods": "50", "audit_log_enabled": "true", "fixed_subnet_cidr": "10.1.0.0/24"}
NEW = {"max_pods": "60", "node_drain_timeout": "3m", "fixed_subnet_cidr": "10.2.0.0/24"}
OWN = {"Auto-Healing-Timeout": "9m", "kube_tag": "v1.33.5"}


def read_back(row, source, sent, merged):
    """The columns for a change of which Terraform's provider replaces the resource."""
    labels = column(row, "labels")
    if merged:
        differing = {k: labels.get(k, source.get(k)) for k in {*labels, *source}}
        labels = sent | {k: v for k, v in differing.items() if labels.get(k) != source.get(k)}
    forcing = ("flavor_id", "master_flavor_id", "docker_volume_size", "image_id")
    return labels, [row.get(name) for name in forcing]


@pytest.mark.parametrize("merged", [True, False])
def test_an_upgrade_changes_nothing_that_terraform_reads_back(rig, merged):
    cluster = rig.start(*NOTHING)
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    done(
        cluster.create(
            1, create_template("old", VERSIONS[0], labels=OLD), **(OLD if merged else {}) | OWN
        )
    )
    done(cluster.create_group("batch", gpu_count="0"))

    def terraform(template):
        group = read_back(
            cluster.groups["batch"], column(cluster.row, "labels"), {"gpu_count": "0"}, True
        )
        return read_back(cluster.row, template, OWN, merged), group

    before = terraform(OLD)
    assert (before[0][0], before[1][0]) == (OWN, {"gpu_count": "0"})
    fields = {"labels": NEW, "flavor_id": "m1.large", "docker_volume_size": 30}
    done(cluster.upgrade(create_template("new", VERSIONS[1], **fields)))
    assert terraform(NEW) == before

    # What is in force outlasts further requests, and reaches a new group too.
    old_nodes = nodes(cluster)
    done(
        cluster.update_group(
            "batch", labels=column(cluster.groups["batch"], "labels") | {"autoscaler_priority": "3"}
        )
    )
    done(cluster.upgrade("new"))
    assert nodes(cluster) == old_nodes
    done(cluster.create_group("later"))
    assert_healthy(cluster)
    record = observe.everything(cluster.uuid).record
    assert record.cluster.api_server.audit_log
    for group in record.workers:
        assert (group.node.image.version, group.node.container_volume.size_gib) == (VERSIONS[1], 30)
        assert (group.care.unhealthy_timeout, group.care.drain_timeout) == (540, 180)
        assert dict(group.node.kubelet_arguments) == ({"max-pods": "60"} if merged else {})
    assert record.workers[0].node.flavor.id == identifier(cluster.groups[WORKER]["flavor_id"])
    assert cluster.groups[WORKER]["flavor_id"] == "m1.large"


def test_an_edit_replaces_no_node_for_what_the_cloud_says_by_now(rig, monkeypatch):
    cluster = rig.start(*NOTHING)
    done(cluster.create(1, availability_zone="nova", boot_volume_size="20"))
    before, labels = nodes(cluster), column(cluster.groups[WORKER], "labels")
    monkeypatch.setattr(CloudCatalog, "volume_zones", lambda self: ("ceph",))
    done(cluster.update_group(labels=labels | {"auto_healing_timeout": "7m"}))
    assert nodes(cluster) == before


@pytest.mark.parametrize("polls", list(itertools.permutations(["status", "health"])))
@pytest.mark.parametrize("ending", ["success", "failure"])
def test_each_ending_is_announced_once_whichever_poll_comes_first(rig, polls, ending):
    cluster = rig.start(*NOTHING)
    rig.referee.damaged = True
    cluster.create(1).finish()
    if ending == "failure":
        turn(cluster, Knob.SERVER_ERROR, "No valid host")
    for _ in range(8):
        rig.step_controllers()
        for which in polls:
            rig.poll(which)
        rig.wait(600)
    assert rig.notifications == ["create pending", f"create {ending}"]

    turn(cluster, Knob.SERVER_ERROR, None)
    run_for(rig, 6000, 600)
    assert (cluster.row["status"], rig.notifications.count("create success")) == (
        "CREATE_COMPLETE",
        1,
    )


def test_a_refused_request_is_not_announced_as_a_success_later(rig):
    cluster = rig.start(*CREATED)
    assert "nodes_to_remove" in refusal(cluster.resize(1, remove=["nobody"]))
    rig.settle()
    assert (cluster.row["status"], rig.notifications) == (
        "UPDATE_COMPLETE",
        ["update pending", "update failure"],
    )


def test_a_certificate_store_that_keeps_failing_holds_a_delete_only_for_a_while(
    rig, monkeypatch, caplog
):
    def forbidden(*_, **__):
        raise PermissionError("403")

    cluster = rig.start(*CREATED)
    rig.referee.damaged = True
    reference = cluster.row["etcd_ca_cert_ref"]
    monkeypatch.setattr(cert_manager.get_backend().CertManager, "delete_cert", forbidden)
    monkeypatch.setattr(rig.referee, "check", lambda: None)  # It allows no certificate to stay.
    cluster.delete().finish()
    run_for(rig, 480, 60)
    assert "certificate store did not delete" in cluster.row["status_reason"]
    run_for(rig, 600, 60)
    assert (cluster.row, f"{reference} remains" in caplog.text) == (None, True)


def test_a_bad_option_leaves_the_running_autoscaler_alone(rig):
    cluster = rig.start(*CREATED)
    before = releases(cluster)[names.AUTOSCALER]
    rig.configure(autoscaler_image="mirror.example/ca:v1.34.5")
    assert_fault(cluster, "autoscaler", "misconfigured")
    assert releases(cluster)[names.AUTOSCALER] == before


def test_a_notice_is_given_once_and_a_single_sign_on_user_is_warned(rig):
    cluster = rig.start(*NOTHING)
    rig.cloud.federated = True
    done(cluster.create(1))
    assert "single sign-on" in cluster.row["status_reason"]
    assert "notices" not in health(cluster)[1]
    cluster.resize(2).finish()
    assert "single sign-on" in health(cluster)[1]["notices"]
    rig.settle()
    assert cluster.resize(1, remove=["nobody"]).finish().error
    rig.settle()
    assert cluster.row["status_reason"].startswith("The last request failed")
    assert "single sign-on" not in cluster.row["status_reason"]
    assert "single sign-on" in health(cluster)[1]["notices"]


def test_growth_past_the_address_ranges_is_refused(rig):
    cluster = rig.start(*GROUPS)
    assert "10.0.0.0/24 holds 253" in refusal(cluster.resize(250, "b"))
    assert "10.0.0.0/24 holds 253" in refusal(cluster.create_group("c", 250))
    assert len(cluster.objects(kinds.MACHINE_DEPLOYMENT)) == 3


def test_a_template_in_use_is_pinned_to_the_driver_that_made_its_clusters(rig):
    def driver_of(name):
        return rig.database.select("cluster_template", name=name)[0]["driver"]

    cluster = rig.start(*NOTHING)
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    for name in ("first", "second", "unused"):
        create_template(name, VERSIONS[0], driver=None)
    cluster.create(1, "first").finish()
    assert driver_of("first") == ENTRY_POINT
    rig.settle()
    done(cluster.upgrade("second"))
    assert (driver_of("second"), driver_of("unused")) == (ENTRY_POINT, None)

    # As an earlier release left it, and with a cluster that another driver has made.
    rig.database.execute("UPDATE cluster_template SET driver = NULL WHERE name = 'second'")
    theirs = "UPDATE cluster SET cluster_template_id = ?, stack_id = 'theirs' WHERE name = ?"
    rig.database.execute(theirs, identifier("second"), rig.bystander.name)
    cluster.poll("health").finish()
    assert driver_of("second") is None
