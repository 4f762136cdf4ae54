"""Tests each cluster's credential now and then, and at once when CAPO says that it was refused."""

import random
import re
from dataclasses import dataclass

from magnum_capi import kinds
from magnum_capi.cloud import credentials
from magnum_capi.errors import CredentialRejected, DriverError
from magnum_capi.reconcile import credential
from magnum_capi.reconcile.run import Run
from magnum_capi.spec import names
from magnum_capi.status import progress
from magnum_capi.status.findings import UNHEALTHY, Findings
from magnum_capi.status.observed import Machine

_AUTHENTICATION = re.compile(r"\b40[13]\b|authenticat|unauthori[sz]ed|credential", re.I)
_RETRY_AFTER_FAILURE = 300


@dataclass(frozen=True, slots=True)
class _Verdict:
    credential_id: str
    due: float
    dead: bool = False
    suspected: bool = False


_verdicts: dict[str, _Verdict] = {}


def check(run: Run, findings: Findings) -> None:
    held, interval = run.record.credential, run.settings.credential_check_interval
    verdict = _verdicts.get(run.names.uuid)
    if not verdict or verdict.credential_id != held.id:
        # Spread out, so that a restarted conductor does not log in for every cluster at once.
        delay = 0 if run.row.health_status == UNHEALTHY else interval * random.uniform(0.5, 1)
        verdict = _Verdict(held.id, run.clock.now + delay)
    suspected = _is_suspected(run)
    if run.clock.passed(verdict.due) or suspected != verdict.suspected:
        verdict = _test(run, verdict, suspected)
        run.clock.expire_at(verdict.due)
    _remember(run, verdict)
    if verdict.dead:
        findings.fault(
            "credential",
            f"Application credential {held.id} of user {held.user_id} no longer works. "
            + credential.CURE,
        )


def _is_suspected(run: Run) -> bool:
    errors = [machine.cloud_error for machine in run.snapshot.all(kinds.MACHINE, Machine)]
    errors.append(progress.infrastructure_error(run.snapshot))
    missing = not run.snapshot.find(kinds.SECRET, names.CLOUD_SECRET)
    return missing or any(_AUTHENTICATION.search(error) for error in errors if error)


def _test(run: Run, last: _Verdict, suspected: bool) -> _Verdict:
    interval, dead = run.settings.credential_check_interval, False
    try:
        credentials.verify(credential.current(run.objects))
    except CredentialRejected:
        # A Keystone in trouble can answer 401 too, and an owner can get the role back.
        interval, dead = min(interval, _RETRY_AFTER_FAILURE), True
    except DriverError:
        interval, dead = min(interval, _RETRY_AFTER_FAILURE), last.dead
    return _Verdict(last.credential_id, run.clock.now + interval, dead, suspected)


def _remember(run: Run, verdict: _Verdict) -> None:
    if run.names.uuid not in _verdicts:
        # A verdict long overdue is that of a deleted cluster.
        horizon = run.clock.now - 3600
        for uuid in [uuid for uuid, each in list(_verdicts.items()) if each.due < horizon]:
            _verdicts.pop(uuid, None)
    _verdicts[run.names.uuid] = verdict
