"""What the autoscaler's own report says of it: the answer to "why is it not scaling?"."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from magnum_capi.status.autoscaler_report import GroupReport, Report
from magnum_capi.status.findings import AUTOSCALER, Findings, group_subject
from magnum_capi.status.reasons import counted


@dataclass(frozen=True, slots=True)
class Expectation:
    """A group that the autoscaler should manage."""

    name: str
    since: float
    placement: str | None = None  # its title, if the group has several


def check_report(
    findings: Findings,
    report: Report | None,
    expected: Mapping[str, Expectation],
    *,
    read_at: float,
    installed_at: float,
    grace: float,
    shrinks: bool = True,
) -> None:
    """A hung autoscaler passes its own health check, so only its report gives it away."""
    settled = read_at > installed_at + grace
    if not report:
        findings.note(AUTOSCALER, "It has written no readable status", fault=settled)
        return
    overdue = settled and read_at > report.written_at + grace
    if report.state != "Running":
        text = "It is stuck in Initializing. Ask the operator to check its Role and its log"
        findings.note(AUTOSCALER, text if overdue else "It is starting", fault=overdue)
        return
    if overdue:
        findings.fault(AUTOSCALER, "Its status is stale, so it has stopped. Ask the operator")
        return
    findings.note(AUTOSCALER, "Running")
    if not report.healthy:
        findings.fault(AUTOSCALER, "It has paused, because too many nodes are not ready")
    for object_name, group in expected.items():
        subject, lead = group_subject(group.name), f"In {group.placement}: " * bool(group.placement)
        if own := report.groups.get(object_name):
            for text in _activity(own, shrinks):
                findings.note(subject, lead + text)
        else:
            late = report.written_at > max(group.since, installed_at) + grace
            text = "The autoscaler does not manage it" + ("" if late else " yet")
            findings.note(subject, lead + text, fault=late)


def _activity(group: GroupReport, shrinks: bool) -> Iterator[str]:
    if group.scale_up == "Backoff":
        yield f"The autoscaler is backing off: {group.backoff or 'a scale-up failed'}"
    elif group.scale_up == "InProgress":
        yield f"Scaling up to {group.target}"
    if not group.healthy:
        yield f"The autoscaler leaves it alone while only {group.ready} are ready"
    if group.removal_candidates and shrinks:
        yield f"{counted(group.removal_candidates, 'unneeded node')} may be removed"
