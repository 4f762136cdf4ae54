"""Turns the management cluster's refusals into the driver's errors."""

import json
from dataclasses import dataclass

from magnum_capi.errors import Conflict, DriverError, Misconfigured, Unavailable
from magnum_capi.kinds import Kind, Object
from magnum_capi.retries import Transient

MESSAGE_LIMIT = 1000
_READS = ("get", "list", "watch")


class Missing(Conflict):
    """The object, or the namespace for a new one, does not exist."""


class NotServed(Misconfigured):
    """The API server knows no such path."""


class Expired(Unavailable):
    """The server no longer has the version at which a list or watch was to go on."""


@dataclass(frozen=True, slots=True)
class Call:
    """What was asked, in the words of RBAC."""

    verb: str
    path: str
    kind: Kind | None = None
    name: str = ""

    @property
    def resource(self) -> str:
        return f"{self.kind.plural}.{self.kind.group}".rstrip(".") if self.kind else self.path

    @property
    def subject(self) -> str:
        return f"{self.kind.name} {self.name}".strip() if self.kind else "the request"

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} {self.name}".strip()


_DOWN = "The management cluster is not answering. This is no fault of the cluster or the request."
_WRONG = (
    "The management cluster is not set up for this driver. "
    "Ask the operator to read the conductor's log."
)


def unreachable(call: Call, cause: str, retry_after: str = "") -> Transient:
    detail = f"The management cluster did not answer '{call}': {cause}"
    return Transient(_DOWN, detail, retry_after)


def error_for(call: Call, code: int, body: bytes, retry_after: str = "") -> DriverError:
    status = _status(body)
    details = status.get("details") or {}
    causes = details.get("causes") or ()
    said = str(status.get("message") or "")
    message = said[:MESSAGE_LIMIT] or "no message"
    if call.verb in ("create", "update", "patch") and "/secrets" in call.path:
        # A validator or a webhook may quote what it was sent.
        fields = (cause.get("field") for cause in causes)
        message = " ".join(filter(None, [status.get("reason") or "refused", *fields]))
    answer = f"{code}, {message}"
    detail = f"The management cluster answered '{call}' with {answer}"
    changed = f"{call.subject} changed on the management cluster meanwhile. Try again."

    # A read cannot lose a race, so a 409 to one comes from something that stands in the way.
    if code in (408, 429) or code >= 500 or (code == 409 and call.verb in _READS):
        return unreachable(call, answer, retry_after)
    if code == 410:
        return Expired(_DOWN, detail)
    if code == 404 and details.get("name"):
        return Missing(changed, detail)
    if code == 404 and call.kind:
        return NotServed(
            _WRONG,
            f"The management cluster does not serve {call.kind.name} at {call.kind.api_version}. "
            f"Install the CRD {call.resource}, in a release that has this version.",
        )
    if code == 404:
        return NotServed(_WRONG, detail)
    if code == 409 or any(cause.get("reason") == "NamespaceTerminating" for cause in causes):
        return Conflict(changed, detail)
    if code == 401:
        return Misconfigured(
            _WRONG, f"{detail}. It does not accept the credentials in [magnum_capi] kubeconfig."
        )
    if code == 403 and "denied the request" not in said and "denied request" not in said:
        return Misconfigured(
            _WRONG,
            f"The driver may not {call.verb} {call.resource} (see management.yaml): {answer}",
        )
    if code < 400:
        return Misconfigured(
            _WRONG, f"{detail}. [magnum_capi] kubeconfig must name the API server, not a redirect."
        )
    return DriverError(f"The management cluster refused {call.subject}: {message}", detail)


def _status(body: bytes) -> Object:
    try:
        status = json.loads(body)
    except ValueError:
        return {}
    return status if isinstance(status, dict) else {}
