"""A dry run of the real code. Within one, whatever would be written is kept here instead.

The three ways out each ask ``current()``: the management client, Magnum's rows and the cloud.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Rehearsal:
    client: Any  # stands in for the management cluster's
    rows: dict[str, Any] = field(default_factory=dict)  # by UUID; None once destroyed
    cloud: list[str] = field(default_factory=list)


_current: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def current() -> Rehearsal | None:
    return _current.get()


@contextlib.contextmanager
def begun(client: Any) -> Iterator[Rehearsal]:
    rehearsal = Rehearsal(client)
    token = _current.set(rehearsal)
    try:
        yield rehearsal
    finally:
        _current.reset(token)


def skips(cloud_change: str) -> bool:
    """True in a rehearsal, which then has the change noted."""
    if rehearsal := current():
        rehearsal.cloud.append(cloud_change)
    return rehearsal is not None
