"""What the driver notes on a group's object, in one annotation, along with the change it is for."""

import contextlib
import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec

from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.history import CountChange
from magnum_capi.spec.annotations import STATE

Number = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]  # a count, or a time in seconds


@dataclass(frozen=True, slots=True)
class Awaited:
    """What an operation changed, and so waits for."""

    count: Number
    since: Number
    rollout: bool = False
    # A control plane has no MachineSets to tell old machines by.
    replaces: tuple[str, ...] = ()
    # The wait has timed out. So the row's failure is no refused request, and ends with the wait.
    stalled: bool = False


@dataclass(frozen=True, slots=True)
class Hold:
    """A placement in which the cloud has refused a server stays at its size for a while."""

    until: Number
    attempt: Number  # counts the holds in a row, from 0
    cause: str
    kind: CloudError = CloudError.OTHER


@dataclass(frozen=True, slots=True)
class Split:
    """A change of a group's sizes. Once it is on the first object, any pass carries it out."""

    stamp: int = 0
    # The old and the new replicas, by the placement's name.
    moves: Mapping[str, tuple[Number, Number]] = field(default_factory=dict)
    refused: bool = False  # It withdraws machines that the cloud refused, and no others.
    # Of the replicas, those that no longer count. See ``plan/replacements.py``.
    outgoing: Mapping[str, Number] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Removal:
    """The machines that resizes have named. It is written together with the lower count."""

    stamp: int = 0
    machines: frozenset[str] = frozenset()


class State(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    version: Annotated[int, msgspec.Meta(ge=1, le=1)]
    # Of the whole group, and so on its first object alone:
    agreed: frozenset[Number] = frozenset()  # the counts that a lagging row may hold
    awaited: Awaited | None = None
    holds: Mapping[str, Hold] = {}  # by placement, also for a while after they have ended
    history: tuple[CountChange, ...] = ()  # the oldest first
    split: Split | None = None
    removal: Removal | None = None
    asleep: Mapping[str, Number] | None = None  # the sizes that it wakes with, by placement
    turned_at: Number = 0  # when it last went to sleep, or woke
    # Of one placement:
    split_applied: int = 0  # the stamp of the last split that it has carried out
    lowered: Number = 0  # when it last gave up room to another flavor
    waiting: bool = False  # It has new templates, and waits for its turn.
    # How often in a row its refused servers were asked for again, and when last.
    retries: tuple[Number, Number] | None = None

    def but(self, **changes: Any) -> "State":
        return msgspec.structs.replace(self, **changes)

    def __str__(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()


EMPTY = State(1)
UNREADABLE = State(0)  # stands for one that is damaged, or that a later release wrote


def _numbers(text: str) -> list[int]:
    return list(map(int, text.split(",")))


def _holds(text: str) -> dict[str, Any]:
    found = msgspec.json.decode(text, type=dict[str, Hold])
    return {name: replace(each, kind=CloudError.of(each.cause)) for name, each in found.items()}


def _history(text: str) -> list[dict[str, Any]]:
    return [dict(zip(CountChange.__match_args__, each, strict=True)) for each in json.loads(text)]


# Up to release 0.2.0 each field had an annotation of its own. The next write removes those.
SEPARATE: dict[str, tuple[str, Callable[[str], Any]]] = {
    "magnum.openstack.org/agreed-count": ("agreed", _numbers),
    "magnum.openstack.org/awaited": ("awaited", json.loads),
    "magnum.openstack.org/holds": ("holds", _holds),
    "magnum.openstack.org/history": ("history", _history),
    "magnum.openstack.org/split": ("split", json.loads),
    "magnum.openstack.org/split-applied": ("split_applied", int),
    "magnum.openstack.org/server-retries": ("retries", _numbers),
}


# Most objects of a fleet have one of a few states, so the cache holds each of those once.
@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> State:
    return msgspec.json.decode(text, type=State)


def decode(annotations: Mapping[str, str]) -> State:
    try:
        text = annotations.get(STATE)
        state = EMPTY if text is None else _parsed(text)
    except msgspec.DecodeError:
        return UNREADABLE
    for key in SEPARATE.keys() & annotations.keys():
        name, parse = SEPARATE[key]
        # Those releases took a damaged one for none, and emptied one to clear it.
        with contextlib.suppress(ValueError, TypeError):
            found = msgspec.convert({"version": 1, name: parse(annotations[key])}, State)
            state = state.but(**{name: getattr(found, name)})
    return state
