"""What the referee keeps of each task."""

import math
import time
from dataclasses import dataclass, field

from magnum_capi.objects import state
from magnum_capi.plan.count import HANDOVER
from magnum_capi.sandbox.controllers.objects import annotations


def state_of(obj):
    return state.decode(annotations(obj))


def is_asleep(obj):
    return bool(obj) and state_of(obj).asleep is not None


@dataclass(eq=False)
class Story:
    """What the referee knows of one task."""

    task: object
    began: int
    ended: float = math.inf
    began_at: float = field(default_factory=lambda: time.time())
    seconds: float = 0
    # Each group's (minimum, maximum, count) as its row has had them since the task began.
    rows: dict = field(default_factory=dict)
    revived: list = field(default_factory=list)  # UIDs of what it made after a deletion
    saved: bool = False  # Magnum has put the request into a group's row
    applied: bool = False  # the driver has written the count
    reached: bool = False  # the object has had the count
    passed: bool = False  # the object has had more
    refused: bool = False  # it has failed its group's row during a pause
    unseen: bool = False  # the count was among the agreed ones

    @property
    def group(self):
        return self.task.facts.get("group")

    @property
    def succeeded(self):
        return self.task.done and not self.task.crashed and not self.task.error

    @property
    def is_slow(self):
        return (self.seconds if self.task.done else time.time() - self.began_at) >= HANDOVER

    def overlaps(self, other):
        return self is not other and self.began < other.ended and other.began < self.ended

    def clamps(self, group, count):
        """What the count becomes under each pair of bounds that the group has had."""
        return {max(low, min(count, high)) for low, high, _ in self.rows.get(group, ()) if high}
