"""How long a placement is held after the cloud has refused a server, and at which size."""

from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Scalable, Snapshot
from magnum_capi.objects.state import Hold

# Seconds. A refusal that comes within the longest after a hold's end gets the next.
LENGTHS = (300, 600, 1200, 1800)


def after_refusal(last: Hold | None, cause: str, kind: CloudError, now: float) -> Hold:
    """Servers that were asked for together are refused one by one, and get one hold."""
    if last and now < last.until:
        return last
    attempt = last.attempt + 1 if last and now < last.until + LENGTHS[-1] else 0
    return Hold(int(now) + LENGTHS[min(attempt, len(LENGTHS) - 1)], attempt, cause, kind)


def unrefused(snapshot: Snapshot, deployment: Scalable) -> int:
    """The lowest count at which Cluster API removes no machines but the refused, once marked.

    One that is not made yet would be a surplus with no mark. One that somebody else has marked
    could go in a refused one's place. So would an old one, while the strategy is OnDelete.
    """
    machines = snapshot.members(deployment)
    others = [each for each in machines if not (each.deleting or each.refused_at)]
    in_the_way = any(m.marked or (m.outdated and deployment.state.waiting) for m in others)
    if len(machines) < deployment.desired or in_the_way:
        return deployment.desired
    return min(len(others), deployment.desired)
