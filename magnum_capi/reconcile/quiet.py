"""Remembers the answer of a poll that changed nothing.

A poll is a function of the cached objects, Magnum's rows, the options and the time. While the first
three are the same and no deadline has passed, running it again could only give the same answer.
"""

import time
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from magnum_capi import conf
from magnum_capi.conf import Settings
from magnum_capi.status.observed import Snapshot


@dataclass(frozen=True, slots=True)
class _Answer:
    facts: Hashable
    settings: Settings
    until: float
    value: Any


# The cache drops a Snapshot when anything in it changes, and its answers go with it.
_answers: weakref.WeakKeyDictionary[Snapshot, dict[object, _Answer]] = weakref.WeakKeyDictionary()


def recall(snapshot: Snapshot, poll: Callable[..., object], facts: Hashable) -> Any:
    answer = _answers.get(snapshot, {}).get(poll)
    if answer and answer.facts == facts and time.time() < answer.until:
        return answer.value if answer.settings == conf.settings() else None
    return None


def remember(
    snapshot: Snapshot, poll: Callable[..., object], facts: Hashable, value: object, *, until: float
) -> None:
    _answers.setdefault(snapshot, {})[poll] = _Answer(facts, conf.settings(), until, value)
