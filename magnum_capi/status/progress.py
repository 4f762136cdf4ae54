"""How far a group has come with what an operation changed, and what it waits for."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.errors import Code
from magnum_capi.objects import removal
from magnum_capi.objects.observed import (
    Cluster,
    Infrastructure,
    Machine,
    MachineSet,
    Pool,
    Scalable,
    Snapshot,
)
from magnum_capi.objects.state import Awaited


class State(enum.Enum):
    SETTLED = "settled"
    UNSEEN = "not yet seen by Cluster API"
    ROLLING = "replacing nodes"
    GROWING = "adding nodes"
    SHRINKING = "removing nodes"
    DELETING = "being deleted"


@dataclass(frozen=True, slots=True)
class Progress:
    state: State
    reason: str = ""
    moved_at: float = 0.0
    code: Code = Code.OPERATION  # of the failure, should the wait time out


def running_version(snapshot: Snapshot, scalable: Scalable) -> str:
    """The version of the group's oldest machine, which is the lowest."""
    machines = [each for each in snapshot.members(scalable) if each.version]
    return (
        min(machines, key=lambda each: each.created).version if machines else scalable.template[0]
    )


def is_rolling(snapshot: Snapshot, scalable: Scalable) -> bool:
    if isinstance(scalable, Pool):
        return False  # It is made anew instead.
    # Just after a change, the object's own status can claim that all is up to date.
    return any(
        part.rolling
        or has_old_sets(snapshot, part)
        or any(
            m.outdated or m.version not in ("", part.template[0]) for m in snapshot.members(part)
        )
        for part in scalable.parts
    )


def has_old_sets(snapshot: Snapshot, deployment: Scalable) -> bool:
    return any(
        s.populated and s.template != deployment.template for s in _sets(snapshot, deployment)
    )


def progress(snapshot: Snapshot, scalable: Scalable, awaited: Awaited, *, shared: bool) -> Progress:
    """With ``shared``, what the autoscaler has added or removed since is not waited for."""
    machines = snapshot.members(scalable)
    counts = (awaited.count, scalable.desired) if shared else (scalable.desired,)
    ready = sum(machine.ready and not machine.deleting for machine in machines)
    if isinstance(scalable, Pool) and not machines:
        ready = scalable.ready or 0
    if scalable.deleting:
        state = State.DELETING
    elif not scalable.reconciled or scalable.replicas is None or scalable.ready is None:
        state = State.UNSEEN
    elif is_rolling(snapshot, scalable) or any(m.name in awaited.replaces for m in machines):
        state = State.ROLLING
    elif min(scalable.ready, ready) < min(counts):
        state = State.GROWING
    elif max(scalable.replicas, len(machines)) > max(counts) or (
        removal.named(scalable) & {machine.name for machine in machines}
    ):
        state = State.SHRINKING
    else:
        return Progress(State.SETTLED)
    reason = (
        f"{scalable.kind} {scalable.name} is {state.value}, {ready} of {scalable.desired} ready"
    )
    if obstacle := _obstacle(snapshot, scalable, machines):
        reason = f"{reason}. {obstacle}"
    # Workers wait their turn behind the control plane, so its progress is theirs too.
    leaders = {e.name for e in (*scalable.parts, *snapshot.all(kinds.CONTROL_PLANE, Scalable))}
    moves = [
        m.since for m in snapshot.all(kinds.MACHINE, Machine) if m.ready and m.owner in leaders
    ]
    code = cause([*snapshot.all(kinds.OPENSTACK_CLUSTER, Infrastructure), *machines])
    return Progress(state, reason, max([awaited.since, *moves]), code)


def cause(waited_for: Iterable[Machine | Infrastructure]) -> Code:
    """Why a wait for these has timed out."""
    return next((each.code for each in waited_for if each.code), Code.OPERATION)


def infrastructure_error(snapshot: Snapshot) -> str | None:
    failing = [each for each in snapshot.all(kinds.OPENSTACK_CLUSTER, Infrastructure) if each.error]
    return f"{failing[0].kind} {failing[0].name}: {failing[0].error}" if failing else None


def machine_obstacle(machines: list[Machine]) -> str | None:
    """The machine that most needs looking at, and why."""
    waiting = [machine for machine in machines if machine.deleting or not machine.ready]
    if not waiting:
        return None
    worst = min(waiting, key=lambda each: (not each.cloud_error, not each.deleting, each.created))
    why = worst.cloud_error or worst.detail or ("deleting" if worst.deleting else "starting")
    return f"Machine {worst.name}: {why}"


def _sets(snapshot: Snapshot, scalable: Scalable) -> list[MachineSet]:
    owners = {part.name for part in scalable.parts}
    return [s for s in snapshot.all(kinds.MACHINE_SET, MachineSet) if s.owner in owners]


def _obstacle(snapshot: Snapshot, scalable: Scalable, machines: list[Machine]) -> str | None:
    blocked = (scalable.blocked, *(each.blocked for each in _sets(snapshot, scalable)))
    waiting = (c.name for c in snapshot.all(kinds.CLUSTER, Cluster) if not c.infrastructure_ready)
    return (
        infrastructure_error(snapshot)
        or next((f"OpenStackCluster {name} is making the network" for name in waiting), None)
        or machine_obstacle(machines)
        or next(filter(None, blocked), None)
    )
