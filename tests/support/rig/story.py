"""What the referee keeps of each task, and what it may excuse."""

import enum
import math
import time
from dataclasses import dataclass, field


class Limit(enum.Enum):
    UNSAVED_CERTIFICATES = "A create that dies before the driver is called leaves certificates."
    OVERTAKEN_CRASH = "A request that a delete overtakes, and that then dies, cannot clean up."
    UNSEEN_RESIZE = (
        "A resize to a count that the row held just before, if it dies, looks like none."
    )
    OVERWRITTEN_RESIZE = "A resize that died is dropped if the group's next request is refused."
    LOST_SHRINK = "A shrink that dies before its write looks like a restored row, and is dropped."
    UNMARKED_UPDATE = "So does a `cluster update` that dies, since it leaves no status behind."
    CROSSED_RESIZES = "While two resizes cross, a poll may add the nodes of the one that has ended."
    REFUSED_GROWTH = "A poll that saw a resize in the row may add its nodes, though it is refused."
    LATE_RESTORE = "The count put back after a refused request may look like a restored row."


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

    def overlaps(self, other):
        return self is not other and self.began < other.ended and other.began < self.ended

    def clamps(self, group, count):
        """What the count becomes under each pair of bounds that the group has had."""
        return {max(low, min(count, high)) for low, high, _ in self.rows.get(group, ()) if high}
