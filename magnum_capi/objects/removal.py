"""Which of a group's machines are to go.

Cluster API removes a marked Machine first when its owner shrinks. The marks and the count cannot be
written at once, so a mark means nothing until a shrink covers it.
"""

import contextlib
from dataclasses import dataclass
from datetime import datetime

import msgspec

from magnum_capi import kinds
from magnum_capi.objects.observed import Machine, Scalable, Snapshot, Spread
from magnum_capi.spec import annotations

OWNER = "magnum-capi/"
# What release 0.2.0 wrote.
_UNSTAMPED = "yes"
# Seconds by which the autoscaler's clock may be behind a conductor's.
_SKEW = 300


@dataclass(frozen=True, slots=True)
class Removal:
    """The machines that resizes have named. It is written together with the lower count."""

    stamp: int = 0
    machines: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    @classmethod
    def of(cls, scalable: Scalable) -> "Removal":
        try:
            return msgspec.json.decode(scalable.annotations[annotations.REMOVAL], type=cls)
        except (KeyError, msgspec.DecodeError):
            return cls()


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


def sizes(whole: Scalable) -> dict[str, int]:
    return dict(whole.sizes) if isinstance(whole, Spread) else {whole.name: whole.desired}


def living(snapshot: Snapshot, owner: str) -> list[Machine]:
    return [each for each in snapshot.machines_of(owner) if not each.deleting]


def named(whole: Scalable) -> frozenset[str]:
    """Those that go even if the shrink passes them over. A control plane could lose etcd so."""
    replaceable = whole.kind == kinds.MACHINE_DEPLOYMENT.name
    return Removal.of(whole).machines if replaceable else frozenset()


def covered(snapshot: Snapshot, whole: Scalable, *, rolling: bool) -> set[str]:
    """Those that are on their way out. While ``rolling``, a surplus is no sign of a shrink."""
    asked, found = Removal.of(whole).machines, set(named(whole))

    def is_chosen(machine: Machine) -> bool:
        return bool(machine.name in asked or machine.refused_at or machine.dead_since)

    for owner, size in sizes(whole).items():
        machines = living(snapshot, owner)
        marked = [m for m in machines if m.marked and (is_chosen(m) or not rolling)]
        marked.sort(key=lambda each: (each.name not in asked, not is_chosen(each)))
        found.update(each.name for each in marked[: max(0, len(machines) - size)])
        found.update(each.name for each in marked if each.refused_at)
    return found
