"""The simulated controllers against what the real ones were seen to do, on a real API server.

It checks what they write against the schemas, and the autoscaler's rights. tests/unit has more.
"""

import contextlib

import pytest
import requests

from magnum_capi.kinds import (
    CLUSTER,
    MACHINE,
    MACHINE_DEPLOYMENT,
    OPENSTACK_SERVER,
    ROLE,
)
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import name
from magnum_capi.sandbox.controllers.simulator import Simulator
from tests.support import recorded_servers
from tests.support.plain_cluster import AUTOSCALER
from tests.support.stepped_cluster import KINDS, RECORDED, SteppedCluster, states
from tests.support.waiting import eventually

STOCK_RIGHTS = ["machines", "machinesets", "machinepools", "machinedeployments", "*/scale"]
QUOTA = "Quota exceeded for instances: Requested 1, but already used 2 of 2 instances"


@pytest.fixture(scope="module")
def shared(kube, tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulators")
    with contextlib.closing(Simulator(kube.admin_kubeconfig, folder)) as simulator:
        yield SteppedCluster(kube.client(), simulator, folder)


@pytest.fixture
def rig(shared):
    """One cluster serves all, and loses the group that a test has added."""
    yield shared
    if group := shared.get(MACHINE_DEPLOYMENT, "b"):
        shared.client.delete(group)
        eventually(lambda: shared.settle() or not shared.get(MACHINE_DEPLOYMENT, "b"))


def test_a_settled_cluster_looks_as_recorded(rig):
    for kind in KINDS:
        [obj] = rig.workers() if kind == MACHINE else rig.all(kind)
        recorded = RECORDED["settled"][kind.name]
        # The recorded cluster had an external etcd.
        assert all("Etcd" in each for each in {*states(obj)} ^ {*recorded["conditions"]})
        assert {key: obj["status"].get(key) for key in recorded["status"]} == recorded["status"]
        assert obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
        assert obj["metadata"]["finalizers"] == recorded["finalizers"]
        assert [o["kind"] for o in obj["metadata"].get("ownerReferences", [])] == recorded["owners"]


def refused(rig, knob, text):
    """A cluster with a new group ``b``, whose only machine meets the fault."""
    rig.patch(CLUSTER, "c1", metadata={"annotations": {knob.narrowed("b"): text}})
    rig.add_group("b", 1)
    rig.settle()
    [machine] = rig.workers("b")
    assert machine["status"]["phase"] == "Provisioning"
    return machine, rig.get(OPENSTACK_SERVER, name(machine))


def lift(rig):
    rig.patch(CLUSTER, "c1", metadata={"annotations": None})
    rig.settle()


@pytest.mark.parametrize(
    ("knob", "case"), [(Knob.SERVER_ERROR, "quota"), (Knob.SERVER_FAULT, "no_valid_host")]
)
def test_a_failed_server_looks_as_recorded_and_is_tried_once(rig, knob, case):
    machine, server = refused(rig, knob, QUOTA)
    assert recorded_servers.shape(rig.client, server) == recorded_servers.RECORDED[case]
    assert not any(QUOTA in str(obj["status"]) for kind in KINDS for obj in rig.all(kind))
    lift(rig)
    assert rig.get(OPENSTACK_SERVER, name(machine)) == server
    rig.client.delete(machine)
    rig.settle()
    assert not rig.get(OPENSTACK_SERVER, name(machine))
    assert rig.condition(CLUSTER, "c1", "Available").holds


def test_a_refused_port_looks_as_recorded_and_is_retried(rig):
    machine, server = refused(rig, Knob.PORT_ERROR, "Quota exceeded for resources: ['port'].")
    assert recorded_servers.shape(rig.client, server) == recorded_servers.RECORDED["port"]
    lift(rig)
    assert rig.condition(MACHINE, name(machine), "Ready").holds


def test_a_server_and_its_delete_look_as_recorded(rig):
    [machine] = rig.workers()

    def shape():
        return recorded_servers.shape(rig.client, rig.get(OPENSTACK_SERVER, name(machine)))

    assert shape() == recorded_servers.RECORDED["active"]
    rig.turn(Knob.HOLD, "delete", MACHINE, name(machine))
    rig.client.delete(machine)
    rig.settle()
    assert shape() == recorded_servers.RECORDED["delete"]
    assert "deletionTimestamp" in rig.get(OPENSTACK_SERVER, name(machine))["metadata"]
    rig.turn(Knob.HOLD, None, MACHINE, name(machine))
    rig.settle()


def test_the_autoscaler_reports_as_recorded(rig):
    """The last in this file, since it leaves the cluster changed."""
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
