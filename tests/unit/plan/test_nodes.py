"""The planners that decide where a group's nodes are, and which of them go when."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.objects.observed import MachineSet
from magnum_capi.objects.state import Removal, Split
from magnum_capi.plan import (
    batches,
    certificates,
    disruption,
    drains,
    failover,
    healing,
    move,
    placements,
    removals,
    replacements,
    spares,
)
from magnum_capi.plan.disruption import Reason
from magnum_capi.spec import names
from magnum_capi.spec.annotations import MANAGED_BY, MAX_SIZE
from magnum_capi.spec.model import Limits
from magnum_capi.status.clock import Clock
from tests.support.views import FIXED, MASTER, NOW, WORKER, proposed, settled

BASE, SPREAD = settled(), settled("az1 DC2")
FIRST, SECOND = (each.name for each in SPREAD.spec(FIXED).placements)
DEAD = {"silent": True, "dead_since": 1, "ready": False}
REFUSED = {"node": None, "ready": False, "refused_at": NOW, "refusal": "No valid host"}


def placement(case, name, state=(), **fields):
    found = case.view.objects.find(kinds.MACHINE_DEPLOYMENT, name)
    return case.object(
        kinds.MACHINE_DEPLOYMENT, name, state=found.state.but(**dict(state)), **fields
    )


def machine(case, name, **fields):
    """Another one is made after the placement's first."""
    objects = case.view.objects
    first = objects.find(kinds.MACHINE, name) or objects.find(kinds.MACHINE, f"{name[:-1]}0")
    changed = dataclasses.replace(first, name=name, **fields)
    return case.but(objects=objects.changed(changed.kind, name, changed))


def rolling(case, name, **state):
    old = MachineSet("MachineSet", f"{name}-old", "", "", False, None, None, name, True, (), None)
    case = case.but(objects=case.view.objects.changed(old.kind, old.name, old))
    return machine(placement(case, name, state), f"{name}-0", outdated=True)


def care(case, group, **fields):
    return case.group(group, care=dataclasses.replace(case.spec(group).care, **fields))


SHRUNK = placement(SPREAD, FIRST, {"split": Split(5, {SECOND: (1, 0)})})
BOTH_WAIT = rolling(rolling(SPREAD, FIRST, waiting=True), SECOND, waiting=True)
STUCK = machine(rolling(SPREAD, FIRST), f"{FIRST}-1", **REFUSED, outdated=False)
MOVING = placement(
    placement(STUCK, FIRST, {"split": Split(5, {}, True, {FIRST: 1})}), SECOND, desired=2
)
GROWN = machine(
    BASE.scalable(WORKER, desired=3), f"{BASE.spec(WORKER).placement.name}-2", **REFUSED
)
MARKED = BASE.machine(FIXED, marked=True, marked_at=1000 * (NOW - 30))
DRAINING = {"deleting": True, "draining": True}
SHRINKS = f"SetCount {FIXED} 0"


def of_group(steps, with_clock=True):
    def planner(case, group):
        spec = case.spec(group)
        return steps(case.view, spec, case.view.scalable(spec), *[Clock(NOW)][:with_clock])

    return planner


# By planner: the view, the group, and what is proposed.
TABLES = {
    "placements": (of_group(placements.steps, with_clock=False), {
        "settled": (SPREAD, FIXED, []),
        "a committed split": (SHRUNK, FIXED, ["SetCount MachineDeployment 0"]),
        "carried out already": (placement(SHRUNK, SECOND, {"split_applied": 5}), FIXED, []),
        "grown since": (placement(SHRUNK, SECOND, desired=2), FIXED, ["Patch MachineDeployment"]),
        "damaged bounds": (BASE.scalable(WORKER, {MAX_SIZE: "x"}), WORKER, [f"Patch {WORKER}"]),
        "bounds that do not fit yet": (BASE.group(WORKER, limits=Limits(0, 1, 5)), WORKER, []),
    }),
    "failover": (of_group(failover.steps), {
        "nothing refused": (BASE, WORKER, []),
        "the autoscaler's": (GROWN, WORKER, [
            "Patch Machine", f"SetCount {WORKER} 2",
        ]),
        "another owner's": (GROWN.scalable(WORKER, {MANAGED_BY: "keda"}), WORKER, []),
        "a fixed group's, with nowhere to go": (BASE.machine(FIXED, **REFUSED), FIXED, []),
        "a fixed group's, with a zone to go to": (
            machine(SPREAD, f"{FIRST}-0", **REFUSED), FIXED, ["Patch Machine", SHRINKS],
        ),
    }),
    "replacements": (of_group(replacements.steps), {
        "no refusal": (rolling(SPREAD, FIRST), FIXED, []),
        "refused": (STUCK, FIXED, ["Need VOLUMES"]),
        "with volumes": (STUCK.probed(volume_holders={FIRST}), FIXED, []),
        "without": (STUCK.probed(volume_holders=set()), FIXED, [f"Patch {FIXED}"]),
        "while a node drains": (machine(STUCK, f"{SECOND}-1", **DRAINING), FIXED, []),
        "the new node starts": (machine(MOVING, f"{SECOND}-1", ready=False), FIXED, []),
        "it is ready": (machine(MOVING, f"{SECOND}-1"), FIXED, [SHRINKS]),
    }),
    "batches": (of_group(batches.steps), {
        "both wait": (BOTH_WAIT, FIXED, [f"StartRollout {FIXED}"]),
        "one has its turn": (placement(BOTH_WAIT, FIRST, {"waiting": False}), FIXED, []),
        "one lacks the new settings": (BOTH_WAIT.group(FIXED, machine_hash="new"), FIXED, []),
    }),
    "removals": (of_group(removals.steps), {
        "a new mark": (MARKED.machine(FIXED, marked_at=1000 * (NOW - 29)), FIXED, []),
        "an old one": (MARKED, FIXED, [f"Patch {FIXED}", "Patch Machine"]),
        "a person's": (MARKED.machine(FIXED, marked_at=None), FIXED, []),
        "one that a shrink covers": (MARKED.scalable(FIXED, desired=1), FIXED, []),
        "a named node": (
            BASE.state(FIXED, removal=Removal(1, frozenset([f"{FIRST}-1"]))),
            FIXED, ["Delete Machine"],
        ),
    }),
    "healing": (of_group(healing.steps), {
        "one dead node": (BASE.machine(FIXED, **DEAD), FIXED, []),
        "two": (machine(BASE.machine(FIXED, **DEAD), f"{FIRST}-1", **DEAD), FIXED, [
            f"Fault nodegroup/{FIXED}",
        ]),
        "a larger group": (BASE.scalable(FIXED, desired=5), FIXED, ["Replace MachineHealthCheck"]),
        "turned off": (care(BASE, FIXED, auto_healing=False), FIXED, ["Delete MachineHealthCheck"]),
    }),
    "drains": (lambda case, _: drains.steps(case.view, Clock(NOW)), {
        "a sound node's": (BASE.machine(FIXED, **DRAINING, since=1), None, []),
        "a dead node's": (BASE.machine(FIXED, **DRAINING, **DEAD, since=NOW - 899), None, []),
        "at its end": (
            BASE.machine(FIXED, **DRAINING, **DEAD, since=NOW - 900), None, ["Patch Machine"],
        ),
    }),
    "timeouts": (lambda case, group: drains.timeouts(case.view, case.spec(group)), {
        "an earlier release's": (
            BASE.scalable(FIXED, drain_timeout=900), FIXED, [f"SetDrainTimeout {FIXED}"],
        ),
        "an operator's own": (BASE.scalable(FIXED, drain_timeout=77), FIXED, []),
    }),
    "certificates": (lambda case, _: certificates.steps(case.view), {
        "renewed": (BASE, None, []),
        "not yet": (BASE.scalable(MASTER, renews=False), None, [f"SetRenewal {MASTER}"]),
    }),
    "move": (lambda case, _: move.steps(case.view), {
        "labelled": (BASE, None, []),
        "a namespace made anew": (
            BASE.object(kinds.NAMESPACE, BASE.view.names.namespace, labelled=False),
            None, ["Label Namespace"],
        ),
        "an old Secret": (
            BASE.object(kinds.SECRET, names.CLOUD_SECRET, moves=False),
            None, [f"Label {names.CLOUD_SECRET}"],
        ),
    }),
    "spares": (lambda case, _: spares.steps(case.view), {
        "never any": (BASE, None, []),
        "none any more": (
            BASE.record(had_spares=(WORKER,)),
            None, ["Create ConfigMap", "Create ClusterResourceSet"],
        ),
    }),
}  # fmt: skip
CASES = {
    f"{name}: {title}": (planner, *case)
    for name, (planner, table) in TABLES.items()
    for title, case in table.items()
}


@pytest.mark.parametrize("title", CASES)
def test_what_is_proposed(title):
    planner, case, group, expected = CASES[title]
    assert proposed(case, planner(case, group)) == expected


ALL_DEAD = BASE
for each in BASE.view.objects.machines_of(FIRST, BASE.spec(WORKER).placement.name)[1:]:
    ALL_DEAD = machine(ALL_DEAD, each.name, **DEAD)


@pytest.mark.parametrize(
    ("case", "reason", "nodes", "stopped"),
    [
        (SPREAD, Reason.REPLACEMENT, 1, False),
        (BOTH_WAIT, Reason.REPLACEMENT, 1, False),
        (rolling(SPREAD, SECOND), Reason.REPLACEMENT, 0, False),
        (care(rolling(SPREAD, SECOND), FIXED, max_surge=3), Reason.REPLACEMENT, 2, False),
        (BASE.scalable(FIXED, desired=9), Reason.HEALING, 3, False),
        (ALL_DEAD, Reason.HEALING, 0, True),
    ],
)
def test_how_many_nodes_may_be_disrupted(case, reason, nodes, stopped):
    group = case.spec(FIXED)
    found = disruption.allowance(case.view, group, case.view.scalable(group), reason, Clock(NOW))
    assert (found.nodes, bool(found.stopped)) == (nodes, stopped)
