"""Which of a group's machines are to go.

Cluster API removes a marked Machine first when its owner shrinks. The marks and the count cannot be
written at once, so a mark means nothing until a shrink covers it.
"""

import contextlib
from datetime import datetime

from magnum_capi import kinds
from magnum_capi.objects.observed import Machine, Scalable, Snapshot
from magnum_capi.objects.state import Removal

OWNER = "magnum-capi/"
# What release 0.2.0 wrote.
_UNSTAMPED = "yes"
# Seconds by which the autoscaler's clock may be behind a conductor's.
_SKEW = 300


def stamp_of(mark: str) -> int | None:
    """When the driver or the autoscaler set it. None: somebody else did."""
    with contextlib.suppress(ValueError):
        if mark == _UNSTAMPED:
            return 0
        if mark.startswith(OWNER):
            return int(mark.removeprefix(OWNER)[:19])
        day, time, zone, *_ = mark.split()
        return int(1000 * (datetime.fromisoformat(f"{day}T{time}{zone}").timestamp() + _SKEW))
    return None


def living(snapshot: Snapshot, owner: str) -> list[Machine]:
    return [each for each in snapshot.machines_of(owner) if not each.deleting]


def last(whole: Scalable) -> Removal:
    return whole.state.removal or Removal()


def named(whole: Scalable) -> frozenset[str]:
    """Those that go even if the shrink passes them over. A control plane could lose etcd so."""
    replaceable = whole.kind == kinds.MACHINE_DEPLOYMENT.name
    return last(whole).machines if replaceable else frozenset()


def covered(snapshot: Snapshot, whole: Scalable, *, rolling: bool) -> set[str]:
    """Those that are on their way out. While ``rolling``, a surplus is no sign of a shrink."""
    asked, found = last(whole).machines, set(named(whole))

    def is_chosen(machine: Machine) -> bool:
        return bool(machine.name in asked or machine.refused_at or machine.dead_since)

    for owner, size in whole.sizes.items():
        machines = living(snapshot, owner)
        marked = [m for m in machines if m.marked and (is_chosen(m) or not rolling)]
        marked.sort(key=lambda each: (each.name not in asked, not is_chosen(each)))
        found.update(each.name for each in marked[: max(0, len(machines) - size)])
        found.update(each.name for each in marked if each.refused_at)
    return found
