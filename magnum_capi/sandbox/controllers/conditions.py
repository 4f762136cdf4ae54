"""Conditions, and the ways in which Cluster API sums them up."""

import textwrap
from collections import defaultdict
from typing import NamedTuple

from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers.objects import dig, name, now


class Condition(NamedTuple):
    type: str
    holds: bool | None
    reason: str
    message: str = ""


NOT_PAUSED = Condition("Paused", False, "NotPaused")
NOT_DELETING = Condition("Deleting", False, "NotDeleting")
STATUS = {True: "True", False: "False", None: "Unknown"}
MAX_MESSAGE = 32768


def plain(type: str, holds: bool | None, message: str = "", word: str = "") -> Condition:
    """The reason is the word, NotWord or WordUnknown. The word is the type, unless given."""
    word = word or type
    reason = {True: word, False: f"Not{word}", None: f"{word}Unknown"}[holds]
    return Condition(type, holds, reason, message)


def active(type: str, message: str) -> Condition:
    """For ScalingUp and its like, which hold while there is something to tell."""
    return plain(type, bool(message), message)


def get(obj: Object | None, type: str) -> Condition:
    if found := raw(obj, type):
        holds = {"True": True, "False": False}.get(found["status"])
        return Condition(type, holds, found.get("reason", ""), found.get("message", ""))
    return Condition(type, None, "NotYetReported", f"Condition {type} not yet reported")


def raw(obj: Object | None, type: str) -> Object | None:
    return next(
        (c for c in dig(obj, "status", "conditions", default=[]) if c["type"] == type), None
    )


def is_true(obj: Object | None, type: str) -> bool:
    return get(obj, type).holds is True


def summary(type: str, parts: list[Condition], veto: Condition | None = None) -> Condition:
    """True if all its parts are, unless the veto holds."""
    faults = [part for part in parts if not part.holds]
    if veto and veto.holds:
        faults.insert(0, veto._replace(holds=False))
    message = "\n".join(_bullet(fault.type, fault.message or fault.reason) for fault in faults)
    return plain(type, _worst(faults, False), message)


def aggregate(type: str, objects: list[Object], source: str, good: bool = True) -> Condition:
    """One condition of many objects, naming those on which it is not at its good value."""
    faults: dict[tuple[str, Condition], list[str]] = defaultdict(list)
    for obj in objects:
        if (found := get(obj, source)).holds is not good:
            faults[obj["kind"], found].append(name(obj))
    message = "\n".join(
        _bullet(f"{kind}{'s' * (len(names) > 1)} {_some(names)}", fault.message)
        for (kind, fault), names in faults.items()
    )
    return plain(type, _worst([fault for _, fault in faults], not good), message, source)


def of_machines(machines: list[Object], prefix: str = "") -> list[Condition]:
    return [
        aggregate(f"{prefix}Machines{source}", machines, source)
        if machines
        else Condition(f"{prefix}Machines{source}", True, "NoReplicas")
        for source in ("Ready", "UpToDate")
    ]


def of_scaling(machines: list[Object], desired: int, blocker: str = "") -> list[Condition]:
    """These count Machine objects, not nodes."""
    span = f"from {len(machines)} to {desired} replicas"
    because = f" is blocked because:\n* {blocker}" if blocker else ""
    repairs = [machine for machine in machines if raw(machine, "OwnerRemediated")]
    return [
        active("ScalingUp", f"Scaling up {span}{because}" if len(machines) < desired else ""),
        active("ScalingDown", f"Scaling down {span}" if len(machines) > desired else ""),
        active("Remediating", aggregate("Remediating", repairs, "OwnerRemediated").message),
    ]


def of_rollout(machines: list[Object]) -> Condition:
    old = [found for m in machines if (found := get(m, "UpToDate")).holds is False]
    causes = "\n".join(sorted({line for found in old for line in found.message.splitlines()}))
    message = f"Rolling out {len(old)} not up-to-date replicas\n{causes}"
    return active("RollingOut", message if old else "")


def counters(machines: list[Object]) -> dict[str, int]:
    return {
        "replicas": len(machines),
        "readyReplicas": sum(is_true(machine, "Ready") for machine in machines),
        "availableReplicas": sum(is_true(machine, "Available") for machine in machines),
        "upToDateReplicas": sum(is_true(machine, "UpToDate") for machine in machines),
    }


def deleting_machines(machines: list[Object]) -> str:
    return f"Deleting {len(machines)} Machine{'s' * (len(machines) > 1)}"


def stamp(obj: Object, found: list[Condition]) -> list[Object]:
    """The conditions as the object's API has them, each keeping the time of its last transition."""
    stamped = []
    for condition in found:
        status, before = STATUS[condition.holds], raw(obj, condition.type) or {}
        since = before["lastTransitionTime"] if before.get("status") == status else now()
        entry = {
            "type": condition.type,
            "status": status,
            "reason": condition.reason,
            "message": condition.message[:MAX_MESSAGE],
            "lastTransitionTime": since,
        }
        if obj["apiVersion"].endswith(("x-k8s.io/v1beta1", "x-k8s.io/v1alpha1")):
            entry = {key: value for key, value in entry.items() if value}
            if obj["kind"] == "OpenStackServer" and condition.holds is False:
                entry["severity"] = "Error"
        elif obj["kind"] != "Deployment":
            entry["observedGeneration"] = obj["metadata"]["generation"]
        stamped.append(entry)
    return stamped


def _worst(faults: list[Condition], bad: bool) -> bool | None:
    if any(fault.holds is bad for fault in faults):
        return bad
    return None if faults else not bad


def _bullet(subject: str, message: str) -> str:
    if message.startswith("* ") or "\n" in message:
        nested = message if message.startswith("* ") else "* " + message.replace("\n", "\n  ")
        return f"* {subject}:\n{textwrap.indent(nested, '  ')}"
    return f"* {subject}: {message}"


def _some(names: list[str]) -> str:
    names = sorted(names)
    return ", ".join([*names[:3], f"... ({len(names) - 3} more)"] if len(names) > 3 else names)
