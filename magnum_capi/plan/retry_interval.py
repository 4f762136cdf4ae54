"""Makes Flux retry a stuck release less often.

Each try of a release whose pods never start holds one of helm-controller's few workers until its
timeout. At the usual pace, five such releases would keep every other cluster's waiting.
"""

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.objects.observed import Release
from magnum_capi.plan.view import View
from magnum_capi.status.clock import Clock

# The interval, by the seconds for which the release has been failing.
INTERVALS = {6 * 3600: "4h", 3600: "1h", 600: "20m"}


def paced(view: View, obj: Object, clock: Clock) -> Object:
    found = view.objects.get(kinds.HELM_RELEASE, obj["metadata"]["name"], Release)
    if not found or found.ready or found.deleting:
        return obj
    for age, interval in INTERVALS.items():
        # Flux may reword the failure, which restarts its clock. The interval then stays.
        old_enough = found.failing_since and clock.passed(found.failing_since + age)
        if old_enough or found.retry_interval == interval:
            slowed = {
                key: _slowed(obj["spec"][key], interval)
                for key in ("install", "upgrade")
                if key in obj["spec"]
            }
            return {**obj, "spec": obj["spec"] | slowed}
    return obj


def _slowed(policy: Object, interval: str) -> Object:
    strategy = policy.get("strategy", {})
    if strategy.get("name") != "RetryOnFailure":
        return policy
    return policy | {"strategy": strategy | {"retryInterval": interval}}
