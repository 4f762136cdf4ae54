"""The state of a MachinePool, whose provider may make no Machine objects to go by."""

import dataclasses

from magnum_capi.kinds import Object
from magnum_capi.objects.observed import Pool, Scalable
from magnum_capi.objects.raw import dig, message_of, one_line, time_of


def reduced(common: Scalable, obj: Object) -> Pool:
    """A pool's own conditions say next to nothing. What it knows is in its deprecated status."""
    old = dig(obj, "status", "deprecated", "v1beta1") or {}
    unmet = [each for each in old.get("conditions") or () if each["status"] == "False"]
    errors = [message_of(each, "False") for each in unmet if each.get("severity") == "Error"]
    error = next(filter(None, [one_line(old.get("failureMessage") or ""), *errors]), None)
    ready = common.ready or 0
    fields = {field.name: getattr(common, field.name) for field in dataclasses.fields(common)}
    fields |= {
        "replicas": common.replicas or 0,
        # Without Machines, the newer counter calls every server ready, even one with no Node.
        "ready": min(ready, old.get("readyReplicas", 0)) if old else ready,
        "blocked": error or common.blocked,
    }
    short_since = max((time_of(each.get("lastTransitionTime")) for each in unmet), default=0.0)
    return Pool(**fields, failed=bool(error), short_since=short_since)
