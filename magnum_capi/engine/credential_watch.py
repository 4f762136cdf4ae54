"""Tests each cluster's credential now and then, and at once when it is said to be dead."""

import random
from collections.abc import Hashable

from magnum_capi.engine import probes
from magnum_capi.engine.memory import CredentialTest
from magnum_capi.engine.runtime import current
from magnum_capi.errors import Code, DriverError
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Infrastructure, Machine
from magnum_capi.plan.view import View
from magnum_capi.status.findings import UNHEALTHY, reported
from magnum_capi.status.reasons import decoded

_RETRY_AFTER_FAILURE = 300


def check(view: View) -> tuple[bool, float]:
    """Whether the credential is dead, and when it is to be tested again."""
    memory, now = current().memory(view.row.uuid), current().clock.monotonic()
    held, last = view.secret.credential if view.secret else None, memory.credential
    if not last or last.credential != held:
        # Spread out, so that a restarted conductor does not log in for every cluster at once.
        spread = view.settings.credential_check_interval * random.uniform(0.5, 1)
        last = CredentialTest(held, now + (0 if view.row.health_status == UNHEALTHY else spread))
    suspected = _suspicions(view)
    if last.due <= now or suspected != last.suspected:
        last = _test(view, last, suspected, now)
    memory.credential = last
    return last.dead, view.now + last.due - now


def _suspicions(view: View) -> Hashable:
    """What CAPO, a failed request or another conductor has said. Any change brings a test."""
    found = (each for each in view.objects if isinstance(each, Machine | Infrastructure))
    rows = (view.row, *(row for row in view.groups.values() if row.failed))
    said = (
        not view.secret or any(each.error_kind is CloudError.LOGIN for each in found),
        any(Code.CREDENTIAL in decoded(row.status_reason)[1] for row in rows),
        any(each.code is Code.CREDENTIAL for each in reported(view.row.health_status_reason)),
    )
    return any(said) and said


def _test(view: View, last: CredentialTest, suspected: Hashable, now: float) -> CredentialTest:
    interval = view.settings.credential_check_interval
    try:
        _, works = probes.test_credential(view.names)
        dead = not works
    except DriverError:
        works, dead = False, last.dead
    # A Keystone in trouble can answer 401 too, and an owner can get the role back.
    pause = interval if works else min(interval, _RETRY_AFTER_FAILURE)
    return CredentialTest(last.credential, now + pause, dead, suspected)
