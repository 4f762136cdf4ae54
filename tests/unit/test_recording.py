"""The status code at every prefix of a recording of the real controllers."""

import functools
import gzip
import json
from pathlib import Path

import pytest

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.objects.decode import decode
from magnum_capi.objects.observed import Cluster, Machine, Scalable, Snapshot
from magnum_capi.objects.state import Awaited
from magnum_capi.spec.fields import GroupRow
from magnum_capi.status import health, progress
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Findings
from magnum_capi.status.progress import State
from tests.support.planning import plan

RECORDING = Path(__file__).parents[1] / "data" / "lifecycle.jsonl.gz"
QUOTA = "Quota exceeded for instances"


@functools.cache
def prefixes():
    """For each line: its number, its step, the raw objects and the snapshot."""
    raw, snapshot, found = {}, Snapshot(), []
    with gzip.open(RECORDING) as lines:
        for number, event in enumerate(map(json.loads, lines), 1):
            obj, gone = event["object"], event["type"] == "DELETED"
            key = obj["kind"], obj["metadata"]["name"]
            raw = {k: v for k, v in {**raw, key: obj}.items() if not (gone and k == key)}
            snapshot = snapshot.changed(*key, None if gone else decode(Kind.of(obj), obj))
            found.append((number, event["step"], raw, snapshot))
    return found


def scalables(snapshot):
    return [seen for seen in snapshot if isinstance(seen, Scalable)]


def state(snapshot, name, count=None):
    """With a count, as for an autoscaled group whose operation asked for that many."""
    [scalable] = [each for each in scalables(snapshot) if each.name == name]
    awaited = Awaited(scalable.desired if count is None else count, 0)
    return progress.progress(snapshot, scalable, awaited, shared=count is not None)


def truly_done(raw, kind, name):
    """The truth, from the machines alone and not from what their owner reports."""
    owner = raw[kind, name]
    machines = [
        obj
        for (each, machine_name), obj in raw.items()
        if each == "Machine" and machine_name.startswith(f"{name}-")
    ]

    def is_current(machine):
        made_by = machine["metadata"]["labels"].get("cluster.x-k8s.io/set-name")
        return kind != "MachineDeployment" or (
            raw["MachineSet", made_by]["spec"]["template"]["spec"]["infrastructureRef"]
            == owner["spec"]["template"]["spec"]["infrastructureRef"]
        )

    def is_ready(machine):
        conditions = machine.get("status", {}).get("conditions", ())
        return any((c["type"], c["status"]) == ("Ready", "True") for c in conditions)

    return (
        not any("deletionTimestamp" in obj["metadata"] for obj in [owner, *machines])
        and len(machines) == owner["spec"]["replicas"]
        and all(is_ready(machine) and is_current(machine) for machine in machines)
    )


def test_no_group_is_ever_settled_early_or_waits_without_naming_itself():
    assert len(prefixes()) == 626
    for number, _, raw, snapshot in prefixes():
        for scalable in scalables(snapshot):
            found = state(snapshot, scalable.name)
            if found.state is State.SETTLED:
                assert truly_done(raw, scalable.kind, scalable.name), f"line {number}"
            else:
                assert f"{scalable.kind} {scalable.name}" in found.reason, f"line {number}"


def test_a_finished_group_settles_as_soon_as_its_owner_has_counted_its_machines():
    for number, _, raw, snapshot in prefixes():
        for scalable in scalables(snapshot):
            obj = raw[scalable.kind, scalable.name]
            status = obj.get("status", {})
            sets = [o for (kind, _), o in raw.items() if kind == "MachineSet"]
            counted = (
                status.get("observedGeneration") == obj["metadata"]["generation"]
                and status.get("replicas") == status.get("availableReplicas") == scalable.desired
                and not scalable.rolling
                and len([s for s in sets if s["metadata"]["name"].startswith(scalable.name)]) <= 1
            )
            if counted and truly_done(raw, scalable.kind, scalable.name):
                assert state(snapshot, scalable.name).state is State.SETTLED, f"line {number}"


def test_every_step_ends_settled_but_for_the_failed_group():
    ends = {step: snapshot for _, step, _, snapshot in prefixes()}
    waiting = {
        (step, each.name)
        for step, snapshot in ends.items()
        for each in scalables(snapshot)
        if state(snapshot, each.name).state is not State.SETTLED
    }
    assert waiting == {("server-error", "b")}
    assert list(ends["delete"]) == []


def test_line_385_looks_finished_and_is_not():
    _, _, raw, snapshot = prefixes()[384]
    status = raw["MachineDeployment", "w"]["status"]
    assert (status["observedGeneration"], status["upToDateReplicas"]) == (8, 1)
    assert state(snapshot, "w").state is State.ROLLING
    # The MachineSet alone gives it away, should the Machine not have been marked yet.
    for machine in snapshot.machines_of("w"):
        unmarked = decode(kinds.MACHINE, raw["Machine", machine.name])
        unmarked.outdated = False
        snapshot = snapshot.changed("Machine", machine.name, unmarked)
    assert state(snapshot, "w").state is State.ROLLING


def test_an_operation_does_not_wait_for_what_the_autoscaler_adds():
    growing = [
        snapshot
        for _, step, _, snapshot in prefixes()
        if step == "autoscale-up" and state(snapshot, "w").state is State.GROWING
    ]
    assert growing
    assert {state(snapshot, "w", count=1).state for snapshot in growing} == {State.SETTLED}


def test_the_clouds_error_is_the_reason_from_the_line_on_which_it_appears():
    shown = 0
    for number, step, raw, snapshot in prefixes():
        if step == "server-error":
            machines = [obj for (kind, _), obj in raw.items() if kind == "Machine"]
            if QUOTA in json.dumps(machines):
                assert QUOTA in state(snapshot, "b").reason, f"line {number}"
                shown += 1
    assert shown


@pytest.mark.parametrize("name", ["c1", "w", "z", "b"])
def test_only_the_failed_server_is_ever_a_fault(name):
    [group] = plan().record.workers
    row = GroupRow(uuid="u", name=name, status="CREATE_COMPLETE")
    for number, step, _, snapshot in prefixes():
        cluster = snapshot.get(kinds.CLUSTER, "c1", Cluster)
        own = [each for each in scalables(snapshot) if each.name == name and not each.deleting]
        if step == "delete" or not own or not cluster.initialized:
            continue
        machines = snapshot.all(kinds.MACHINE, Machine)
        findings, clock = Findings(), Clock(max(each.since for each in machines))
        health.check_api(findings, snapshot, cluster)
        api_is_down = bool(findings.faults)
        findings = Findings()
        health.check_group(findings, snapshot, group, row, own[0], clock)
        failed = name == "b" and any(QUOTA in each.detail for each in machines)
        assert bool(findings.faults) == failed, f"line {number}: {findings}"
        assert step == "create" or not api_is_down, f"line {number}"
