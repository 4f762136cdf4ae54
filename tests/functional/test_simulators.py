"""The simulated controllers, stepped by hand, against what the real ones were seen to do."""

import base64
from pathlib import Path

import pytest
import requests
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
    OPENSTACK_SERVER,
    RESOURCE_SET,
    ROLE,
    SECRET,
)
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.sandbox.controllers.simulator import Simulator
from tests.support import recorded_servers
from tests.support.plain_cluster import ADDONS, AUTOSCALER, PlainCluster
from tests.support.waiting import eventually

RECORDED = yaml.safe_load((Path(__file__).parents[1] / "data/recorded-shapes.yaml").read_text())
KINDS = (CLUSTER, CONTROL_PLANE, MACHINE_DEPLOYMENT, MACHINE_SET, MACHINE)
STOCK_RIGHTS = ["machines", "machinesets", "machinepools", "machinedeployments", "*/scale"]
QUOTA = "Quota exceeded for instances: Requested 1, but already used 2 of 2 instances"


class Rig(PlainCluster):
    def __init__(self, kube, directory, **options):
        super().__init__(kube.client(), **options)
        self.directory = directory
        self.simulator = Simulator(kube.admin_kubeconfig, directory)

    def settle(self):
        self.simulator.settle(self.namespace)

    def steps(self):
        while self.simulator.step(self.namespace):
            yield

    def read(self, config_map, with_certificate=True):
        config = self.kubeconfig()
        ca, client = self.directory / "ca.pem", self.directory / "client.pem"
        ca.write_bytes(self.ca.certificate)
        client.write_bytes(b"".join(map(base64.b64decode, config["users"][0]["user"].values())))
        server = config["clusters"][0]["cluster"]["server"]
        with loopback.session() as session:
            url = f"{server}/api/v1/namespaces/kube-system/configmaps/{config_map}"
            return session.get(url, verify=str(ca), cert=str(client) if with_certificate else None)

    def autoscaler_status(self):
        status = self.read("cluster-autoscaler-status").json()["data"]["status"]
        return without_times(yaml.safe_load(status))


@pytest.fixture
def make(kube, tmp_path):
    rigs = []

    def rig(**options):
        rigs.append(Rig(kube, tmp_path, **options))
        rigs[-1].settle()
        return rigs[-1]

    yield rig
    for each in rigs:
        each.simulator.close()


def states(obj):
    found = obj.get("status", {}).get("conditions", [])
    return sorted(f"{each['type']}={each['status']} {each['reason']}" for each in found)


def without_times(value):
    if isinstance(value, list):
        return list(map(without_times, value))
    if not isinstance(value, dict):
        return value
    return {
        key: "*" if each and key.lower().endswith(("time", "name")) else without_times(each)
        for key, each in value.items()
    }


def test_a_settled_cluster_looks_as_recorded(make):
    rig = make()
    for kind in KINDS:
        [obj] = rig.workers() if kind == MACHINE else rig.all(kind)
        recorded = RECORDED["settled"][kind.name]
        # The recorded cluster had an external etcd.
        assert all("Etcd" in each for each in {*states(obj)} ^ {*recorded["conditions"]})
        assert {key: obj["status"].get(key) for key in recorded["status"]} == recorded["status"]
        assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
        assert obj["metadata"]["finalizers"] == recorded["finalizers"]
        assert [o["kind"] for o in obj["metadata"].get("ownerReferences", [])] == recorded["owners"]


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


def refused(make, knob, text):
    """A cluster with a new group ``b``, whose only machine meets the fault."""
    rig = make()
    rig.patch(CLUSTER, "c1", metadata={"annotations": {knob.narrowed("b"): text}})
    rig.add_group("b", 1)
    rig.settle()
    [machine] = rig.workers("b")
    assert machine["status"]["phase"] == "Provisioning"
    return rig, machine, rig.get(OPENSTACK_SERVER, name(machine))


def lift(rig):
    rig.patch(CLUSTER, "c1", metadata={"annotations": None})
    rig.settle()


@pytest.mark.parametrize(
    ("knob", "case"), [(Knob.SERVER_ERROR, "quota"), (Knob.SERVER_FAULT, "no_valid_host")]
)
def test_a_failed_server_looks_as_recorded_and_is_tried_once(make, knob, case):
    rig, machine, server = refused(make, knob, QUOTA)
    assert recorded_servers.shape(rig.client, server) == recorded_servers.RECORDED[case]
    assert not any(QUOTA in str(obj["status"]) for kind in KINDS for obj in rig.all(kind))
    lift(rig)
    assert rig.get(OPENSTACK_SERVER, name(machine)) == server
    rig.client.delete(machine)
    rig.settle()
    assert not rig.get(OPENSTACK_SERVER, name(machine))
    assert rig.condition(CLUSTER, "c1", "Available").holds


def test_a_refused_port_looks_as_recorded_and_is_retried(make):
    rig, machine, server = refused(make, Knob.PORT_ERROR, "Quota exceeded for resources: ['port'].")
    assert recorded_servers.shape(rig.client, server) == recorded_servers.RECORDED["port"]
    lift(rig)
    assert rig.condition(MACHINE, name(machine), "Ready").holds


def test_a_server_and_its_delete_look_as_recorded(make):
    rig = make()
    [machine] = rig.workers()

    def shape():
        return recorded_servers.shape(rig.client, rig.get(OPENSTACK_SERVER, name(machine)))

    assert shape() == recorded_servers.RECORDED["active"]
    rig.turn(Knob.HOLD, "delete", MACHINE, name(machine))
    rig.client.delete(machine)
    rig.settle()
    assert shape() == recorded_servers.RECORDED["delete"]
    assert "deletionTimestamp" in rig.get(OPENSTACK_SERVER, name(machine))["metadata"]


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


def test_the_autoscaler_reports_as_recorded(make):
    rig = make()
    rig.bound("w", 1, 4)
    rig.turn(Knob.DEMAND, "9", MACHINE_DEPLOYMENT, "w")
    rig.add_autoscaler(STOCK_RIGHTS)
    rig.settle()
    assert rig.autoscaler_status() == RECORDED["autoscaler"]["initializing"]
    with pytest.raises(requests.ConnectionError):
        rig.read("cluster-autoscaler-status", with_certificate=False)

    rights = rig.rules([*STOCK_RIGHTS, "openstackmachinetemplates"])
    rig.patch(ROLE, AUTOSCALER, rules=rights)
    eventually(lambda: rig.settle() or len(rig.workers()) == 4)
    assert rig.autoscaler_status() == RECORDED["autoscaler"]["at-max"]

    rig.turn(Knob.DEMAND, "0", MACHINE_DEPLOYMENT, "w")
    rig.settle()
    rig.add_group("z", 0)
    rig.bound("z", 3, 2)
    rig.settle()
    assert rig.autoscaler_status() == RECORDED["autoscaler"]["bad-bounds"]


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
    eventually(lambda: rig.settle() or not rig.get(HELM_RELEASE, "flannel"))
    assert not any(rig.all(kind) for kind in KINDS)
