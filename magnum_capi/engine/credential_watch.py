"""Tests each cluster's credential now and then, and at once when CAPO says that it was refused."""

import random
from dataclasses import dataclass

from magnum_capi.engine import probes
from magnum_capi.errors import DriverError
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Infrastructure, Machine
from magnum_capi.plan.view import View
from magnum_capi.status.findings import UNHEALTHY

_RETRY_AFTER_FAILURE = 300


@dataclass(frozen=True, slots=True)
class Verdict:
    credential: str | None
    due: float
    dead: bool = False
    suspected: bool = False


_verdicts: dict[str, Verdict] = {}


def check(view: View) -> Verdict:
    held = view.secret.credential if view.secret else None
    verdict = _verdicts.get(view.row.uuid)
    if not verdict or verdict.credential != held:
        # Spread out, so that a restarted conductor does not log in for every cluster at once.
        spread = view.settings.credential_check_interval * random.uniform(0.5, 1)
        verdict = Verdict(held, view.now + (0 if view.row.health_status == UNHEALTHY else spread))
    suspected = _is_suspected(view)
    if verdict.due <= view.now or suspected != verdict.suspected:
        verdict = _test(view, verdict, suspected)
    _remember(view, verdict)
    return verdict


def _is_suspected(view: View) -> bool:
    """The cloud's words merely bring the next test forward."""
    found = (each for each in view.objects if isinstance(each, Machine | Infrastructure))
    return not view.secret or any(each.error_kind is CloudError.LOGIN for each in found)


def _test(view: View, last: Verdict, suspected: bool) -> Verdict:
    interval = view.settings.credential_check_interval
    try:
        _, works = probes.test_credential(view.names)
        dead = not works
    except DriverError:
        works, dead = False, last.dead
    # A Keystone in trouble can answer 401 too, and an owner can get the role back.
    pause = interval if works else min(interval, _RETRY_AFTER_FAILURE)
    return Verdict(last.credential, view.now + pause, dead, suspected)


def _remember(view: View, verdict: Verdict) -> None:
    if view.row.uuid not in _verdicts:
        # A verdict long overdue is that of a deleted cluster.
        horizon = view.now - 3600
        for uuid in [uuid for uuid, each in list(_verdicts.items()) if each.due < horizon]:
            _verdicts.pop(uuid, None)
    _verdicts[view.row.uuid] = verdict
