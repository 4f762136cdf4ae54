"""What only a conductor can find out reaches the cluster's health, and so a canary."""

import pytest

from magnum_capi.fleet.waves import Stage
from magnum_capi.kube import workload_api
from magnum_capi.plan.health import POD_INTERVAL, URGENT_POD_INTERVAL
from tests.support.rig.looks import assert_fault, assert_healthy, credentials, health
from tests.support.rig.scenes import CREATED

CONTROLLER = {"cloud-controller": "DaemonSet kube-system/controller"}


class Pods:
    def __init__(self):
        self.stopped, self.reads = {}, 0

    def read(self, access, releases, timeout):
        self.reads += 1
        return {name: title for name, title in self.stopped.items() if name in releases}


@pytest.fixture
def pods(rig, operator, monkeypatch):
    operator.start(*CREATED)
    rig.configure(read_autoscaler_status=True)
    monkeypatch.setattr(workload_api, "stopped", (found := Pods()).read)

    def unreachable(*request):
        raise workload_api.ReadFailed("no route")

    monkeypatch.setattr(workload_api, "config_map", unreachable)
    return found


def other_conductors_verdict(cluster):
    cluster.rig.conductors[1].catch_up()
    cluster.poll("health", on=1).finish()
    return cluster.row["health_status"]


def test_an_add_on_that_has_stopped_is_found_by_a_rare_read(rig, pods):
    for _ in range(3):
        assert_healthy(rig.cluster)
        rig.wait(POD_INTERVAL / 4)
    assert other_conductors_verdict(rig.cluster) == "HEALTHY"
    assert pods.reads == 2
    pods.stopped = CONTROLLER | {"metrics-server": "Deployment kube-system/metrics"}
    rig.wait(POD_INTERVAL / 4)
    assert_fault(rig.cluster, "addon/cloud-controller", "controller has no ready pod. [addon]")
    assert health(rig.cluster)[1]["addon/metrics-server"] == "Installed."
    assert other_conductors_verdict(rig.cluster) == "UNHEALTHY"
    pods.stopped = {}
    rig.wait(URGENT_POD_INTERVAL)
    assert_healthy(rig.cluster)


@pytest.mark.parametrize("had_a_fault", [False, True])
def test_a_canary_whose_add_on_stops_does_not_pass(rig, operator, pods, had_a_fault):
    pods.stopped = {"cinder-csi": "Deployment kube-system/csi"} if had_a_fault else {}
    operator.wait(POD_INTERVAL)
    operator.offer({"cloud-controller": {"values": {"logVerbosityLevel": 9}}})
    operator.meanwhile = lambda: pods.stopped.update(CONTROLLER)
    run = operator.plan(settle=40, timeout=100, include_unhealthy=True)
    run.carry_out()
    [member] = run.members
    assert (member.stage, "controller has no ready pod" in member.reason) == (Stage.FAILED, True)


def test_a_credential_that_a_request_finds_dead_is_dead_for_every_conductor(rig):
    cluster = rig.start(*CREATED)
    rig.referee.damaged = True
    assert_healthy(cluster)
    assert other_conductors_verdict(cluster) == "HEALTHY"
    for each in credentials(cluster):
        del rig.cloud.credentials[each]
    assert cluster.create_group("a", server_group_policies="soft-affinity").finish().error
    assert "no longer accepts" in cluster.row["status_reason"]
    assert_fault(cluster, "credential", "no longer works")
    assert other_conductors_verdict(cluster) == "UNHEALTHY"
