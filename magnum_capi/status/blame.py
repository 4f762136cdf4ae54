"""Whose trouble a fault is, so that an alert can go to whoever is able to mend it.

The cloud gives its reasons only as text. Nothing but a metric's labels depends on this reading.
"""

import enum
import re
from collections.abc import Collection
from dataclasses import dataclass

from magnum_capi.status.findings import Fault


class Owner(enum.StrEnum):
    TENANT = "tenant"
    OPERATOR = "operator"


@dataclass(frozen=True, slots=True, order=True)
class Trouble:
    owner: Owner
    cause: str


# The first that matches counts. What none matches is the operator's to look at.
_BY_TEXT = (
    (r"quota|VolumeLimitExceeded|Maximum number of \w+ (allowed|exceeded)", Owner.TENANT, "quota"),
    (r"No valid host", Owner.OPERATOR, "capacity"),
    (r"magnum-capi repair", Owner.OPERATOR, "disagreement"),
    (r"credential rotate|must repeat the delete", Owner.TENANT, "credential"),
    (r"Drain not completed|PodDisruptionBudget|disruption budget", Owner.TENANT, "drain"),
    (r"Move your workloads", Owner.TENANT, "certificates"),
    (r"above its maximum", Owner.TENANT, "request"),
)
_CAUSES = {"nodegroup": "nodes", "addon": "addon", "addons": "addon", "cluster": "disagreement"}
# A request that failed in any other way was refused for what it asked.
_NOT_THE_REQUEST = re.compile(
    r"Timed out|operator|conductor|cannot be reached|did not answer|answered 5\d\d|management"
)


def of_fault(fault: Fault, optional_addons: Collection[str]) -> Trouble:
    kind, _, name = fault.subject.partition("/")
    if kind == "addon" and name in optional_addons:
        # These fail for want of room, or on what the tenant has installed.
        return Trouble(Owner.TENANT, "addon")
    return _by_text(fault.text) or Trouble(Owner.OPERATOR, _CAUSES.get(kind, kind))


def of_failure(reason: str) -> Trouble:
    """For the reason of a failed operation."""
    if found := _by_text(reason):
        return found
    if not reason or _NOT_THE_REQUEST.search(reason):
        return Trouble(Owner.OPERATOR, "operation")
    return Trouble(Owner.TENANT, "request")


def _by_text(text: str) -> Trouble | None:
    found = (each for pattern, *each in _BY_TEXT if re.search(pattern, text, re.IGNORECASE))
    return next((Trouble(Owner(owner), cause) for owner, cause in found), None)
