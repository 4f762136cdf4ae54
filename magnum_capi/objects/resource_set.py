"""Reduces the objects through which a ClusterResourceSet delivers the autoscaler."""

from sys import intern

from magnum_capi.kinds import Object
from magnum_capi.objects.observed import Release, ResourceSetPart
from magnum_capi.objects.raw import Base, conditions_of, dig, message_of, time_of
from magnum_capi.spec import annotations


def part(base: Base, obj: Object, fingerprint: int) -> ResourceSetPart:
    metadata = obj["metadata"]
    requested_at = metadata["annotations"].get(annotations.REQUESTED_AT, "")
    applied = conditions_of(obj).get("ResourcesApplied")
    return ResourceSetPart(
        *base,
        fingerprint,
        namespace=intern(metadata["namespace"]),
        created=time_of(metadata.get("creationTimestamp")),
        requested_at=int(requested_at) if requested_at.isdecimal() else 0,
        applied=applied["status"] == "True" if applied else None,
    )


def deployment(base: Base, obj: Object, fingerprint: int) -> Release:
    conditions = conditions_of(obj)
    ready = bool(dig(obj, "status", "availableReplicas"))
    failure = message_of(conditions.get("ReplicaFailure"), "True")
    failure = failure or message_of(conditions.get("Progressing"), "False")
    message = "" if ready else failure or "it has no running pod"
    # A rollout leaves it available, and yet its new pod needs time to report.
    changes = (
        obj["metadata"].get("creationTimestamp"),
        dig(conditions.get("Available"), "lastTransitionTime"),
        dig(conditions.get("Progressing"), "lastUpdateTime"),
    )
    failed = bool(failure) and not ready
    return Release(*base, fingerprint, ready, failed, message, max(map(time_of, changes)))
