"""Which nodes an upgrade replaces, and what a restart with other options leaves alone."""

from importlib import resources

from magnum.conf import CONF

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name, uid
from magnum_capi.spec import annotations, names
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER, column, create_template
from tests.support.rig.conductor import Conductor
from tests.support.rig.looks import (
    annotate,
    done,
    marks,
    nodes,
    refusal,
    releases,
    replicas,
    run_for,
    run_until_count,
    run_until_row,
    turn,
)
from tests.support.rig.scenes import AUTOSCALED, BARE, CREATED, NOTHING

UNNEEDED_TIME = f"{annotations.OPTIONS_PREFIX}scaledownunneededtime"
OLD, NEW = VERSIONS[:2]


def test_the_whole_cluster_moves_to_the_next_minor(rig, autoscaler):
    cluster = autoscaler.start(*NOTHING)
    done(cluster.create(1, **AUTOSCALED, max_pods="77"))
    cluster.create_group("fixed", 1).finish()
    rig.scale(cluster.deployment(), 3)
    rig.settle()
    old_nodes, old_chart = nodes(cluster), releases(cluster)["cloud-controller"]["chart"]
    [infrastructure] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    slow = cluster.objects(kinds.MACHINE, WORKER)[0]
    turn(cluster, Knob.HOLD, "drain", slow)

    cluster.upgrade(NEW, batch=2).finish()
    deployment = cluster.deployment()
    assert deployment["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxSurge"] == 2
    assert marks(cluster)[UNNEEDED_TIME] == "8760h"
    turn(cluster, Knob.DEMAND, "1", deployment)
    run_until_row(cluster, reason=f"Machine {name(slow)}: Drain not completed")
    run_for(rig, 20, 10)
    assert (cluster.row["status"], replicas(cluster)) == ("UPDATE_IN_PROGRESS", 3)
    turn(cluster, Knob.DEMAND, None, deployment)
    turn(cluster, Knob.HOLD, None, slow)

    rig.settle()
    row, groups = cluster.row, cluster.groups
    assert row["status"] == "UPDATE_COMPLETE"
    assert not old_nodes & nodes(cluster)
    assert {machine["spec"]["version"] for machine in cluster.objects(kinds.MACHINE)} == {NEW}
    assert (row["coe_version"], row["cluster_template_id"]) == (NEW, identifier(NEW))
    assert column(row, "labels")["max_pods"] == "77"
    assert (groups[WORKER]["node_count"], groups["fixed"]["node_count"]) == (3, 1)
    assert groups[WORKER]["image_id"] == NEW != groups["fixed"]["image_id"]
    assert releases(cluster)[names.AUTOSCALER]["values"]["image"]["tag"].startswith("v1.34.")
    assert releases(cluster)["cloud-controller"]["chart"] != old_chart
    assert cluster.objects(kinds.OPENSTACK_CLUSTER)[0]["spec"] == infrastructure["spec"]
    assert UNNEEDED_TIME not in marks(cluster)
    assert len(cluster.objects(kinds.MACHINE_TEMPLATE)) == 3
    turn(cluster, Knob.DEMAND, "1", deployment)
    run_until_count(cluster, 1)


def test_a_new_image_or_flavor_at_the_same_version_rolls_what_it_touches(rig):
    cluster = rig.start(*CREATED)
    before, workers = nodes(cluster), nodes(cluster, WORKER)
    done(cluster.upgrade(OLD))
    assert (cluster.row["status"], nodes(cluster)) == ("UPDATE_COMPLETE", before)

    done(cluster.upgrade(create_template("large", OLD, flavor_id="m1.large")))
    assert (cluster.row["status"], cluster.row["flavor_id"]) == ("UPDATE_COMPLETE", "m1.medium")
    assert cluster.groups[WORKER]["flavor_id"] == "m1.large"
    assert before - nodes(cluster) == workers

    before, rig.referee.damaged = nodes(cluster), True  # It takes an image's name for its version.
    done(cluster.upgrade(create_template("patched", f"{OLD} patched")))
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert cluster.row["cluster_template_id"] == identifier("patched")
    assert not before & nodes(cluster)


def test_on_its_own_a_group_gives_up_its_image_for_the_clusters(rig):
    cluster = rig.start(*BARE)
    done(cluster.create_group("own", 0, fields={"image_id": f"{OLD} patched"}))
    assert "nodegroup_images=own:" in refusal(cluster.upgrade(NEW))
    done(cluster.upgrade(OLD, group="own"))
    done(cluster.upgrade(NEW))
    assert (cluster.row["status"], cluster.row["coe_version"]) == ("UPDATE_COMPLETE", NEW)


def test_without_a_load_balancer_the_control_plane_is_never_replaced(rig):
    cluster = rig.start(*NOTHING)
    rig.configure(always_load_balance_api=False)
    done(cluster.create(0, fields={"master_lb_enabled": False}))
    assert "apiServerLoadBalancer" not in cluster.objects(kinds.OPENSTACK_CLUSTER)[0]["spec"]
    assert len(cluster.objects(kinds.HEALTH_CHECK)) == 1
    assert "has no load balancer" in refusal(cluster.upgrade(NEW))
    cluster.resize(3, MASTER).finish()
    run_until_row(cluster, reason="master_count cannot be 3")
    assert cluster.groups[MASTER]["node_count"] == 1


def test_a_restart_with_other_defaults_and_templates_replaces_no_node(rig, tmp_path, request):
    """A rollout that the restart interrupts ends, and scale-down resumes."""
    cluster = rig.start(*CREATED)
    slow = cluster.objects(kinds.MACHINE, WORKER)[0]
    turn(cluster, Knob.HOLD, "drain", slow)
    cluster.upgrade(create_template("large", OLD, flavor_id="m1.large")).finish()
    run_for(rig, 10, 10)
    assert UNNEEDED_TIME in marks(cluster)

    setup = resources.files("magnum_capi.templates").joinpath("node-setup.yaml.j2").read_text()
    (tmp_path / "node-setup.yaml.j2").write_text(setup.replace("{{ commands }}", "[echo new]"))
    rig.configure(
        default_labels="max_pods=33", template_dir=tmp_path, autoscaler_chart_version="9.60.0"
    )
    CONF.set_override("default_boot_volume_size", 50, "cinder")
    request.addfinalizer(lambda: CONF.clear_override("default_boot_volume_size", "cinder"))
    rig.conductors = [Conductor(rig.api), Conductor(rig.api)]
    turn(cluster, Knob.HOLD, None, slow)
    rig.settle()
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert UNNEEDED_TIME not in marks(cluster)

    def frozen():
        found = (kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE, kinds.OPENSTACK_CLUSTER)
        [control_plane] = cluster.objects(kinds.CONTROL_PLANE)
        specs = [(uid(each), each["spec"]) for kind in found for each in cluster.objects(kind)]
        template = cluster.deployment()["spec"]["template"]
        return specs, template, control_plane["spec"]["kubeadmConfigSpec"]

    assert len(cluster.objects(kinds.MACHINE_TEMPLATE)) == 2
    before, old_nodes = frozen(), nodes(cluster)
    assert not any(text in str(before) for text in ("echo new", "max-pods", "rootVolume"))
    annotate(cluster, cluster.objects(kinds.CONTROL_PLANE)[0], {annotations.REVISION: None})
    cluster.resize(3).finish()
    cluster.update_group(max_node_count=4).finish()
    done(cluster.resize(3, MASTER))
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert frozen() == before
    assert old_nodes < nodes(cluster)
    # What runs on the management cluster does follow the operator.
    assert releases(cluster)[names.AUTOSCALER]["chart"]["spec"]["version"] == "9.60.0"
