"""What depends on the conductor's config, or on its restart."""

from importlib import resources

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec import annotations
from tests.support.steps import (
    AUTOSCALED,
    annotate,
    created,
    machine_names,
    machines,
    marks,
    release,
    turn,
    wait_for_health_reason,
    wait_for_reason,
)
from tests.support.waiting import eventually

IMPATIENT = {
    "magnum_capi.autoscaler_grace": "6",
    "magnum_capi.autoscaler_status_interval": "0",
    "magnum_capi.credential_check_interval": "2",
    "magnum_capi.progress_timeout": "12",
    "magnum_capi.always_load_balance_api": "false",
}
UNNEEDED_TIME = f"{annotations.OPTIONS_PREFIX}scaledownunneededtime"


@pytest.mark.private_sandbox(config=IMPATIENT)
@pytest.mark.slow
def test_silent_faults_come_to_light(tenant, keystone):
    cluster = created(tenant, labels=AUTOSCALED)
    for knob, value, text in (
        (Knob.AUTOSCALER, "stale", "Its status is stale"),
        (Knob.AUTOSCALER_STATUS, "not: [a, status", "no readable status"),
        (Knob.AUTOSCALER, "initializing", "stuck in Initializing"),
    ):
        turn(cluster, knob, value)
        wait_for_health_reason(cluster, "autoscaler", text)
        cluster.wait_for_health("UNHEALTHY")
        turn(cluster, knob, None)

    # A stranger's bad bounds make the autoscaler drop every group of the cluster.
    stranger = cluster.machine_deployment()
    marked = {annotations.MIN_SIZE: "3", annotations.MAX_SIZE: "2"}
    stranger["metadata"] = {
        "name": "stranger",
        "namespace": cluster.namespace,
        "annotations": marked,
    }
    stranger["spec"] |= {"replicas": 0, "paused": True}
    stranger = cluster.kube.create(stranger)
    wait_for_health_reason(cluster, "nodegroup/default-worker", "does not manage it.")
    cluster.kube.delete(stranger)

    turn(cluster, Knob.SERVER_ERROR, "No valid host")
    cluster.resize(2)
    reason = cluster.wait_for("UPDATE_FAILED")["status_reason"]
    assert "12s without progress" in reason
    assert "No valid host" in reason
    turn(cluster, Knob.SERVER_ERROR, None)
    assert "No valid host" not in cluster.wait_for("UPDATE_COMPLETE")["status_reason"]

    [credential] = keystone.credentials(tenant)
    keystone.delete_credential(tenant, credential["id"])
    wait_for_health_reason(cluster, "credential", credential["id"])


@pytest.mark.private_sandbox(config=IMPATIENT)
def test_without_a_load_balancer_the_control_plane_is_never_replaced(tenant):
    cluster = created(tenant, node_count=0)
    assert "apiServerLoadBalancer" not in cluster.objects(kinds.OPENSTACK_CLUSTER)[0]["spec"]
    assert len(cluster.objects(kinds.HEALTH_CHECK)) == 1
    with pytest.raises(HttpError, match="has no load balancer"):
        cluster.upgrade(tenant.create_template("ubuntu-k8s-1.35"), max_batch_size=1)
    cluster.resize(3, nodegroup="default-master")
    assert wait_for_reason(cluster, "master_count cannot be 3")["master_count"] == 1


@pytest.mark.private_sandbox(config=IMPATIENT)
def test_a_restart_with_other_defaults_and_templates_replaces_no_node(tenant, sandbox, tmp_path):
    """A rollout that the restart interrupts ends, and scale-down resumes."""
    cluster = created(tenant, labels=AUTOSCALED, master_lb_enabled=True)
    [slow] = machines(cluster, "default-worker")
    turn(cluster, Knob.HOLD, "drain", slow)
    cluster.upgrade(tenant.create_template(flavor_id="m1.large"), max_batch_size=1)
    assert UNNEEDED_TIME in marks(cluster)

    setup = resources.files("magnum_capi.templates").joinpath("node-setup.yaml.j2").read_text()
    (tmp_path / "node-setup.yaml.j2").write_text(setup.replace("{{ commands }}", "[echo new]"))
    sandbox.restart_magnum(
        {
            "magnum_capi.default_labels": "max_pods=33",
            "magnum_capi.template_dir": str(tmp_path),
            "magnum_capi.autoscaler_chart_version": "9.60.0",
            "magnum_capi.read_autoscaler_status": "false",
            "cinder.default_boot_volume_size": "50",
        }
    )
    turn(cluster, Knob.HOLD, None, slow)
    cluster.wait_for("UPDATE_COMPLETE")
    assert UNNEEDED_TIME not in marks(cluster)

    def frozen():
        found = (kinds.MACHINE_TEMPLATE, kinds.BOOTSTRAP_TEMPLATE, kinds.OPENSTACK_CLUSTER)
        [control_plane] = cluster.objects(kinds.CONTROL_PLANE)
        specs = [(o["metadata"]["uid"], o["spec"]) for kind in found for o in cluster.objects(kind)]
        template = cluster.machine_deployment()["spec"]["template"]
        return specs, template, control_plane["spec"]["kubeadmConfigSpec"]

    eventually(lambda: len(cluster.objects(kinds.MACHINE_TEMPLATE)) == 2)
    before, nodes = frozen(), machine_names(cluster)
    assert not any(text in str(before) for text in ("echo new", "max-pods", "rootVolume"))
    annotate(cluster, cluster.objects(kinds.CONTROL_PLANE)[0], {annotations.REVISION: None})
    cluster.resize(2)
    cluster.update_nodegroup(max_node_count=4)
    cluster.resize(3, nodegroup="default-master")
    cluster.wait_for("UPDATE_COMPLETE")
    cluster.wait_for_polls()
    assert frozen() == before
    assert nodes < machine_names(cluster)
    # What runs on the management cluster does follow the operator.
    assert release(cluster)["spec"]["chart"]["spec"]["version"] == "9.60.0"
    assert cluster.show()["health_status_reason"]["autoscaler"] == "Installed."
