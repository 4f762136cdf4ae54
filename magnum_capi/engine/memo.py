"""Remembers each cluster's empty plan.

A plan is a function of the objects, Magnum's rows, the options and the time. While the first three
are the same and ``recheck_at`` has not come, planning again could only give the same.
"""

import time
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from datetime import datetime

from magnum_capi import conf
from magnum_capi.conf import Settings
from magnum_capi.objects.observed import Snapshot
from magnum_capi.plan.actions import Plan
from magnum_capi.plan.view import View
from magnum_capi.status.autoscaler_report import Repetition
from magnum_capi.status.clock import epoch
from magnum_capi.status.findings import Fault, Health


@dataclass(frozen=True, slots=True)
class Memo:
    rows_version: Hashable
    settings: Settings
    faults: tuple[Fault, ...]
    recheck_at: float
    # The health verdict also rests on probes, which expire sooner.
    health: Health | None = None
    health_until: float = 0
    repetition: Repetition | None = None


# The cache drops a Snapshot when anything in it changes, and its memo goes with it.
_memos: weakref.WeakKeyDictionary[Snapshot, Memo] = weakref.WeakKeyDictionary()


def recall(objects: Snapshot, rows_version: Hashable) -> Memo | None:
    memo = _memos.get(objects)
    if memo and memo.rows_version == rows_version and time.time() < memo.recheck_at:
        return memo if memo.settings == conf.settings() else None
    return None


def version(uuid: str, status: str, updated_at: datetime | None, groups: Hashable) -> Hashable:
    """Of the rows. It must be read before them, so that it is never the newer."""
    return uuid, status, epoch(updated_at), groups


def of(rows_version: Hashable, view: View, plan: Plan) -> Memo:
    return Memo(rows_version, view.settings, plan.faults, plan.recheck_at)


def remember(cached: Snapshot, view: View, memo: Memo) -> None:
    """A plan that rests on objects which were read again says nothing of the cached ones."""
    if not (view.deleting or view.paused or view.reread):
        _memos[cached] = memo
