"""What a process remembers of one cluster. All of it can be learned again.

Its times are by the monotonic clock, but for those of a memo.
"""

import math
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field

from magnum_capi.kube.workload import Workload
from magnum_capi.objects.observed import Snapshot
from magnum_capi.plan import health
from magnum_capi.plan.actions import Plan
from magnum_capi.plan.backups import Listing
from magnum_capi.plan.view import Trigger


@dataclass(frozen=True, slots=True)
class Result:
    """What a pass has come to."""

    plan: Plan
    verdict: health.Verdict | None = None
    # The status in which it left the cluster, and the reason, if it ended an operation.
    ending: tuple[str, str | None] | None = None


@dataclass(frozen=True, slots=True)
class Memo:
    """While the objects, the rows and the options stay, a plan holds until its ``recheck_at``."""

    objects: weakref.ref[Snapshot]  # The cache replaces it when anything in it changes.
    rest: Hashable
    made_at: float
    result: Result


@dataclass(frozen=True, slots=True)
class CredentialTest:
    credential: str | None
    due: float
    dead: bool = False
    suspected: Hashable = False


@dataclass(frozen=True, slots=True)
class ServerCause:
    words: str | None
    due: float


@dataclass(slots=True)
class Memory:
    # The span in which passes have got through without a break.
    first_seen: float = 0
    last_seen: float = -math.inf
    rows: dict[int, float] = field(default_factory=dict)  # as in ``View.rows_seen``
    pinned_template: str | None = None
    memo: Memo | None = None
    joined: tuple[Snapshot, Snapshot, Snapshot] | None = None  # an adopted one's two, and both
    credential: CredentialTest | None = None
    backups: tuple[float, Listing] | None = None  # with the time of the next look
    servers: dict[str, ServerCause] = field(default_factory=dict)  # by UID
    workload: Workload | None = None
    polls: dict[Trigger, list[float]] = field(default_factory=dict)  # when each running one began
