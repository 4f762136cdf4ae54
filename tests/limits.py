"""What Magnum leaves no driver a way to get right. The referee excuses these, and no others."""

import enum


class Limit(enum.Enum):
    UNSAVED_CERTIFICATES = "Whoever dies between storing a certificate and naming it leaves it."
    OVERTAKEN_CRASH = "A request that a delete overtakes, and that then dies, cannot clean up."
    UNSEEN_RESIZE = (
        "A resize to a count that the row held just before, if it dies, looks like none."
    )
    OVERWRITTEN_RESIZE = "A resize that died is dropped if the group's next request is refused."
    LOST_SHRINK = "A shrink that dies before its write looks like a restored row, and is dropped."
    UNMARKED_UPDATE = "So does a `cluster update` that dies, since it leaves no status behind."
    SLOW_RESIZE = "A resize that outlasts the handover looks dead, so a poll may add its nodes."
    LATE_RESTORE = "The count put back after a refusal may pass for a restored row, or an update."
