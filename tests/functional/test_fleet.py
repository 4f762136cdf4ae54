"""refresh and rollout on a fleet in the sandbox. They run with ``--fleet-size N``.

The tests share the fleet, and build on each other.
"""

import signal

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.fleet import Fleet, read_until, stored_record
from tests.support.logs import MagnumLog
from tests.support.steps import machines, release, turn
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("fleet")

NEW_CALICO, PATCHED = "v3.31.99", "ubuntu-k8s-1.34-patched"


@pytest.fixture(scope="module")
def fleet(request, pytestconfig, tmp_path_factory):
    size = pytestconfig.getoption("--fleet-size")
    if size < 2:
        pytest.skip("needs --fleet-size N, as in ./run fleet")
    return Fleet(request.getfixturevalue("module_tenant"), tmp_path_factory.mktemp("fleet"), size)


def stages(done):
    return [each["stage"] for each in done.json["clusters"]]


def test_a_failing_canary_stops_a_refresh_and_a_killed_one_is_finished(fleet):
    canary, *others = fleet.clusters
    nodes, before = fleet.machines(), fleet.versions("calico")
    fleet.offer({"calico": {"version": NEW_CALICO}})
    command = ("refresh", "--all", "--canary", canary.uuid)
    planned = fleet.run(*command)
    assert f'spec.chart.spec.version: "{before[0]}" -> "{NEW_CALICO}"' in planned.out
    assert (planned.code, planned.out.splitlines()[-1][:19]) == (0, "Nothing was written")
    assert not stored_record(canary).trials

    turn(canary, Knob.HOLD.narrowed("tigera-operator"), "install")
    failed = fleet.run(*command, "--yes")
    assert (failed.code, "context deadline exceeded" in failed.out) == (1, True), failed
    # The next run must not take the failed canary for done, or look for another.
    again = fleet.run("refresh", "--all", "--yes", "--format=json")
    assert (again.code, sorted(stages(again))) == (1, [*["due"] * len(others), "failed"])
    assert fleet.versions("calico") == [NEW_CALICO, *before[1:]]

    turn(canary, Knob.HOLD.narrowed("tigera-operator"), None)
    canary.wait_for_health("HEALTHY")
    with fleet.start("refresh", "--all", "--yes") as killed:
        read_until(killed, "begins, as the canary")
        killed.kill()
    assert [bool(stored_record(each).trials) for each in fleet.clusters].count(True) == 1
    finished = fleet.run("refresh", "--all", "--yes")
    assert (finished.code, f"Clusters: {len(others)} done." in finished.out) == (0, True), finished
    for cluster in fleet.clusters:
        assert release(cluster, "calico")["status"]["history"][0]["chartVersion"] == NEW_CALICO
        assert not stored_record(cluster).trials
    assert fleet.machines() == nodes
    assert fleet.run("refresh", "--all", "--yes").out.endswith("There is nothing to do.\n")


def test_a_failing_canary_stops_a_rollout_and_an_interrupted_one_is_finished(fleet):
    canary, *others = fleet.clusters
    nodes, new = fleet.machines(), fleet.tenant.create_template(PATCHED)
    log, command = MagnumLog(fleet.tenant.sandbox), ("rollout", "--from", fleet.template, "--to")
    too_far = fleet.run(*command, "k8s-1.36", "--yes", "--format=json")
    assert (too_far.code, set(stages(too_far))) == (3, {"skipped"})
    assert "skips a minor version" in too_far.json["clusters"][0]["reason"]
    assert "upgrade: replaces 2 nodes" in fleet.run(*command, new).out

    turn(canary, Knob.HOLD, "boot")
    failed = fleet.run(*command, new, "--yes", "--canary", canary.uuid, "--timeout=2")
    assert (failed.code, f"1 failed, {len(others)} not begun" in failed.out) == (1, True), failed
    assert fleet.templates() == [new, *[fleet.template] * len(others)]

    turn(canary, Knob.HOLD, None)
    with fleet.start(*command, new, "--yes") as interrupted:
        read_until(interrupted, "begins, as the canary")
        interrupted.send_signal(signal.SIGINT)
        assert "Interrupted. Run the same command again" in interrupted.stdout.read()
    assert interrupted.returncode == 130
    if len(others) > 2:
        with fleet.start(*command, new, "--yes") as killed:
            read_until(killed, "begins\n")
            killed.kill()
    finished = fleet.run(*command, new, "--yes")
    assert finished.code == 0, finished

    image = fleet.run("status", "--format=json").json[0]["groups"][0]["image_id"]
    for cluster, old in zip(fleet.clusters, nodes, strict=True):
        assert (cluster.show()["status"], stored_record(cluster).trials) == ("UPDATE_COMPLETE", ())
        assert (
            sum(f"Handled cluster_upgrade for cluster {cluster.uuid}" in x for x in log.lines())
            == 1
        )
        eventually(lambda c=cluster: len(machines(c)) == 2)
        assert old.isdisjoint(each["metadata"]["name"] for each in machines(cluster))
        servers = cluster.objects(kinds.OPENSTACK_SERVER)
        assert {each["spec"]["image"]["id"] for each in servers} == {image}
    on_new = fleet.run("status", f"--image={PATCHED}", f"--template={new}", "--format=json").json
    assert len(on_new) == len(fleet.clusters)
