"""When to try a request again, to the management cluster or the cloud, and how long to wait."""

import random
from collections.abc import Callable
from typing import TypeVar

import tenacity
import urllib3

from magnum_capi.errors import Unavailable

ATTEMPTS = 3

_FIRST_PAUSE = 0.2

T = TypeVar("T")


class Transient(Unavailable):
    """A failure that the very next attempt may not meet."""

    def __init__(self, tenant_text: str, operator_text: str = "", retry_after: str = "") -> None:
        super().__init__(tenant_text, operator_text)
        self.retry_after = _seconds(retry_after)


def retried(action: Callable[[], T], *, within: float) -> T:
    """Runs an idempotent action. No attempt starts more than ``within`` seconds after the first."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient),
        wait=_pause,
        stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(within),
        reraise=True,
    )(action)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, Transient) else 0
    return asked + random.uniform(0.5, 1) * _FIRST_PAUSE * state.attempt_number**2


def _seconds(retry_after: str) -> float:
    """The header holds either seconds or a date."""
    try:
        return urllib3.Retry().parse_retry_after(retry_after)
    except urllib3.exceptions.InvalidHeader:
        return 0
