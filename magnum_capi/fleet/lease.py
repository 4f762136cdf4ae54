"""One run of ``refresh`` or ``rollout`` at a time, wherever each runs."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from magnum_capi import kinds
from magnum_capi.engine.runtime import management
from magnum_capi.errors import Conflict, DriverError, Misconfigured
from magnum_capi.kinds import Object
from magnum_capi.objects.raw import dig
from magnum_capi.spec.names import SYSTEM_NAMESPACE

NAME = "magnum-capi-fleet"
_OVERTAKEN = "Another run has taken over, so this one stops."


@contextlib.contextmanager
def held(lease: Object, command: str, seconds: int) -> Iterator[Callable[[], None]]:
    """Gives what renews the Lease. Call that more often than ``seconds``, and before each change.

    ``lease`` was read before the survey, so a run that has come and gone since is noticed too.
    No clocks are compared: a holder counts as dead if its Lease stays as it is for that long. If it
    was only slow, its next renewal fails, and it begins nothing more.
    """
    if holder := dig(lease, "spec", "holderIdentity"):
        time.sleep(lease["spec"].get("leaseDurationSeconds", seconds))
    own = f"{command} on {socket.gethostname()}, process {os.getpid()}"
    lease = _write(
        lease, own, seconds, f"Another run is going on: {holder or 'it began after this one'}."
    )

    renewed_at = time.monotonic()

    def renew() -> None:
        nonlocal lease, renewed_at
        if time.monotonic() - renewed_at < seconds / 5:
            return
        if dig(found := read(), "spec", "holderIdentity") != own:
            raise Conflict(_OVERTAKEN)
        lease, renewed_at = _write(found, own, seconds, _OVERTAKEN), time.monotonic()

    try:
        yield renew
    finally:
        with contextlib.suppress(DriverError):
            _write(lease, None, seconds, "")


def read() -> Object:
    if not (lease := management().get(kinds.LEASE, SYSTEM_NAMESPACE, NAME)):
        raise Misconfigured(f"The Lease {NAME} is missing. Apply magnum-capi manifests again.")
    return lease


def _write(lease: Object, holder: str | None, seconds: int, if_changed: str) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}
    try:
        return management().replace({**lease, "spec": spec})
    except Conflict:
        raise Conflict(if_changed) from None
