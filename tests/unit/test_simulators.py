"""The simulated controllers, stepped by hand in memory, against what the real ones did."""

import contextlib
from collections import defaultdict
from importlib import resources

import pytest
import yaml

from magnum_capi.kinds import (
    CLUSTER,
    CONFIG_MAP,
    CONTROL_PLANE,
    HEALTH_CHECK,
    HELM_RELEASE,
    MACHINE,
    MACHINE_DEPLOYMENT,
    MACHINE_SET,
    NAMESPACE,
    RESOURCE_SET,
    SECRET,
)
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.sandbox.controllers.scope import Memory
from magnum_capi.sandbox.controllers.simulator import Cast, Stepper
from tests.support.plain_cluster import ADDONS
from tests.support.rig.api import Api, MemoryClient
from tests.support.stepped_cluster import KINDS, RECORDED, SteppedCluster, states


class InMemory(Stepper):
    def __init__(self):
        self.api = Api()
        client = MemoryClient(self.api)
        super().__init__(client, lambda token: client, Cast(), defaultdict(Memory))

    def step(self, namespace):
        return super().step(namespace) | self.api.collect()


@pytest.fixture
def make(tmp_path):
    with contextlib.closing(InMemory()) as simulator:
        client = MemoryClient(simulator.api)
        text = resources.files("magnum_capi.etc").joinpath("management.yaml").read_text()
        for obj in filter(None, yaml.safe_load_all(text)):
            client.create(obj)
        yield lambda **options: SteppedCluster(client, simulator, tmp_path, **options)


def test_a_rollout_first_looks_finished_and_then_surges_by_one(make):
    rig = make()
    [old] = rig.workers()
    rig.add_template("large")
    change = {"template": {"spec": {"infrastructureRef": {"name": "large"}}}}
    rig.patch(MACHINE_DEPLOYMENT, "w", spec=change)
    history, seen = [], set()
    for _ in rig.steps():
        group = rig.get(MACHINE_DEPLOYMENT, "w")
        seen.update(states(group))
        history.append(group["status"])
        assert 1 <= len(rig.workers()) <= 2
    assert history[0]["observedGeneration"] == 2
    assert history[0]["upToDateReplicas"] == 1
    assert "RollingOut=False NotRollingOut" in states({"status": history[0]})
    assert "RollingOut=True RollingOut" in seen
    assert seen <= set(RECORDED["ever"][MACHINE_DEPLOYMENT.name])
    assert all(status["availableReplicas"] >= 1 for status in history)
    assert name(old) not in map(name, rig.workers())
    assert len(rig.all(MACHINE_SET)) == 1


def test_workers_wait_for_the_control_plane_to_be_upgraded(make):
    rig = make()
    rig.patch(CONTROL_PLANE, "c1", spec={"version": "v1.35.0"})
    rig.patch(MACHINE_DEPLOYMENT, "w", spec={"template": {"spec": {"version": "v1.35.0"}}})
    for _ in rig.steps():
        if rig.get(CONTROL_PLANE, "c1")["status"]["version"] != "v1.35.0":
            assert [worker["spec"]["version"] for worker in rig.workers()] == ["v1.34.2"]
    assert [machine["spec"]["version"] for machine in rig.all(MACHINE)] == ["v1.35.0"] * 2


def add_stuck_release(rig, chart, timeout):
    namespace = rig.client.get(NAMESPACE, None, rig.namespace)
    rig.client.patch(
        namespace, {"metadata": {"annotations": {Knob.HOLD.narrowed(chart): "install"}}}
    )
    retry = {"strategy": {"name": "RetryOnFailure"}}
    rig.add_release(chart, timeout=timeout, install=retry, upgrade=retry)


def unstick(rig, chart):
    namespace = rig.client.get(NAMESPACE, None, rig.namespace)
    rig.client.patch(namespace, {"metadata": {"annotations": {Knob.HOLD.narrowed(chart): None}}})


def test_four_waiting_installs_keep_every_other_release_from_a_worker(make):
    rig = make()
    for number in range(4):
        add_stuck_release(rig, f"stuck-{number}", "100h")
    rig.settle()
    rig.add_release("fifth")
    rig.client.delete(rig.get(HELM_RELEASE, "stuck-0"))
    rig.settle()
    assert states(rig.get(HELM_RELEASE, "fifth")) == []
    assert rig.get(HELM_RELEASE, "stuck-0"), "a delete does not end the install"
    unstick(rig, "stuck-0")
    rig.settle()
    assert rig.condition(HELM_RELEASE, "fifth", "Ready").holds
    assert not rig.get(HELM_RELEASE, "stuck-0")


def test_an_install_that_timed_out_is_retried_as_an_upgrade(make):
    rig = make()
    add_stuck_release(rig, "slow", "0s")
    rig.settle()
    assert "Ready=False InstallFailed" in states(rig.get(HELM_RELEASE, "slow"))
    unstick(rig, "slow")
    seen = [states(rig.get(HELM_RELEASE, "slow")) for _ in rig.steps()]
    assert {"Ready=Unknown Progressing", "Released=False InstallFailed"} <= set(seen[0])
    assert seen[-1] == ["Ready=True UpgradeSucceeded", "Released=True UpgradeSucceeded"]


def test_no_node_is_ready_without_the_cni_and_the_cloud_controller(make):
    rig = make(addons=False)
    assert rig.condition(CLUSTER, "c1", "ControlPlaneInitialized").holds
    for chart in ADDONS:
        assert rig.get(MACHINE_DEPLOYMENT, "w")["status"]["readyReplicas"] == 0
        rig.add_addon(chart)
        rig.settle()
    assert rig.get(MACHINE_DEPLOYMENT, "w")["status"]["readyReplicas"] == 1


@pytest.mark.parametrize(("threshold", "repaired"), [(1, True), ("40%", False)])
def test_a_dead_node_is_repaired_within_the_threshold(make, threshold, repaired):
    rig = make()
    rule = {"type": "Ready", "status": "Unknown", "timeoutSeconds": 300}
    check = {
        "clusterName": "c1",
        "selector": {"matchLabels": {"magnum.openstack.org/nodegroup": "w"}},
        "checks": {"unhealthyNodeConditions": [rule]},
        "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": threshold}},
    }
    rig.add(HEALTH_CHECK, "w", spec=check)
    [dead] = rig.workers()
    rig.turn(Knob.DEAD_NODE, "", MACHINE, name(dead))
    rig.settle()
    [now] = rig.workers()
    assert (name(now) != name(dead)) == repaired
    assert rig.condition(MACHINE_DEPLOYMENT, "w", "Available").holds == repaired


def test_a_resource_set_follows_its_payload(make):
    rig = make()

    def payload(text):
        metadata = {"name": "order", "namespace": "kube-system"}
        order = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": text}}
        return {"order.yaml": yaml.safe_dump(order)}

    rig.add(CONFIG_MAP, "payload", data=payload("first"))
    spec = {
        "strategy": "Reconcile",
        "clusterSelector": {"matchLabels": {"is": "c1"}},
        "resources": [{"kind": "ConfigMap", "name": "payload"}],
    }
    resource_set = rig.add(RESOURCE_SET, "order", spec=spec)
    rig.settle()
    assert rig.read("order").json()["data"] == {"a": "first"}
    rig.patch(CONFIG_MAP, "payload", data=payload("second"))
    rig.settle()
    rig.client.delete(resource_set)
    rig.settle()
    assert rig.read("order").json()["data"] == {"a": "second"}


def test_deletion_goes_in_order_and_needs_the_credential(make):
    rig = make()
    rig.turn(Knob.WORKLOAD_API, "down")
    rig.client.delete(rig.get(SECRET, "cloud"))
    rig.client.delete(rig.get(HELM_RELEASE, "flannel"))
    rig.client.delete(rig.get(CLUSTER, "c1"))
    rig.settle()
    assert len(rig.all(MACHINE)) == 2
    assert rig.get(HELM_RELEASE, "flannel")

    stages = [rig.condition(CLUSTER, "c1", "Deleting").reason]
    rig.add_credential()
    stages += [rig.condition(CLUSTER, "c1", "Deleting").reason for _ in rig.steps()]
    assert [stage for stage in dict.fromkeys(stages) if stage.startswith("Waiting")] == [
        f"WaitingFor{part}Deletion" for part in ("Workers", "ControlPlane", "Infrastructure")
    ]
    rig.settle()
    assert not rig.get(HELM_RELEASE, "flannel")
    assert not any(rig.all(kind) for kind in KINDS)
