"""Warns before the control plane's certificates or the cluster's CAs end."""

from datetime import UTC, datetime

from magnum_capi.errors import Code
from magnum_capi.objects.observed import Snapshot
from magnum_capi.spec.record import Record
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import CERTIFICATES, Findings

DAY = 86400
# Days before an end, from which health names it, and from which it is a fault.
NOTICE_DAYS, FAULT_DAYS = 365, 30
_MOVE = "Move your workloads to a new cluster before then"


def check(findings: Findings, record: Record, objects: Snapshot, clock: Clock) -> None:
    def warn(end: float, days: int, subject: str, cure: str, code: Code = Code.EXPIRY) -> None:
        if end and clock.passed(end - days * DAY):
            text = f"{subject} on {datetime.fromtimestamp(end, UTC):%Y-%m-%d}. {cure}"
            findings.note(CERTIFICATES, text, code, fault=clock.passed(end - FAULT_DAYS * DAY))

    machines = objects.machines_of(record.control_plane.placement.name)
    end = min((m.certificates_end for m in machines if m.certificates_end), default=0)
    subject = "The control plane's certificates end"
    if record.cluster.endpoint.load_balancer:
        cure = "Their renewal is overdue. See to it that a new control plane node can be made"
        warn(end, FAULT_DAYS, subject, cure, Code.CERTIFICATES)
    else:
        warn(end, NOTICE_DAYS, subject, f"Without a load balancer they are not renewed. {_MOVE}")
    warn(record.authorities_end, NOTICE_DAYS, "A CA of the cluster ends", _MOVE)
