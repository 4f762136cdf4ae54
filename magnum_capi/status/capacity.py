"""What health says of a group's placements, holds, schedule, spares and last change."""

import math
from dataclasses import dataclass

from magnum_capi.errors import Code
from magnum_capi.objects import history, size
from magnum_capi.objects.cloud_errors import CloudError
from magnum_capi.objects.observed import Scalable
from magnum_capi.objects.state import Hold
from magnum_capi.spec import annotations
from magnum_capi.spec.autoscaler import NO_SCALE_DOWN
from magnum_capi.spec.model import GroupSpec
from magnum_capi.status.autoscaler_report import Expectation
from magnum_capi.status.clock import Clock
from magnum_capi.status.findings import Findings, group_subject
from magnum_capi.status.reasons import counted


@dataclass(frozen=True, slots=True)
class Held:
    """A zone and flavor in which the cloud has refused a server."""

    zone: str | None
    flavor: str
    code: Code
    cause: str

    def __str__(self) -> str:
        return f"No {self.flavor} in {self.zone or 'any zone'}: {self.cause}"


def held(group: GroupSpec, scalable: Scalable, now: float) -> list[Held]:
    return [
        Held(each.zone, each.flavor.name, hold.kind.code or Code.NODES, hold.cause)
        for each in group.placements
        if (hold := scalable.state.holds.get(each.name)) and now < hold.until
    ]


def check(findings: Findings, group: GroupSpec, scalable: Scalable, clock: Clock) -> None:
    subject = group_subject(group.name)
    if group.scaling.flavors:
        _note_mix(findings, group, scalable)
    elif sizes := placed(group, scalable):
        findings.note(subject, ", ".join(f"{nodes} in {title}" for title, nodes in sizes.items()))
    _check_holds(findings, group, scalable, clock)
    in_force = size.in_force(group, scalable, clock.now)
    clock.expire_at(in_force.until)
    if scalable.state.asleep is None:
        _note_schedule(findings, group, in_force)
    off = {annotations.OPTIONS_PREFIX + key: value for key, value in NO_SCALE_DOWN.items()}
    if frozen := [part.name for part in scalable.parts if off.items() <= part.annotations.items()]:
        titles = ", ".join(each.title for each in group.placements if each.name in frozen)
        where = f" in {titles}" if len(frozen) < len(scalable.parts) else ""
        findings.note(subject, f"Scale-down is off{where} while nodes are being replaced")
    if changes := scalable.state.history:
        findings.note(subject, f"Last change: {changes[-1]}")


def placed(group: GroupSpec, scalable: Scalable) -> dict[str, int]:
    """The size of each zone, and of each other placement that has nodes. Empty if it has one."""
    sizes = scalable.sizes if group.placements[1:] else {}
    return {
        f"{each.title}{' (retired)' if each.retired else ''}": sizes[each.name]
        for each in group.placements
        if each.name in sizes and (sizes[each.name] or not (each.rank or each.retired))
    }


def _note_mix(findings: Findings, group: GroupSpec, scalable: Scalable) -> None:
    found = [(each, size) for each in group.placements if (size := scalable.sizes.get(each.name))]
    mix = ", ".join(
        f"{size} {each.flavor.name}{f' in {each.zone}' if each.zone else ''}"
        + (" (retired)" if each.retired else "")
        for each, size in found
    )
    cores = sum(size * each.flavor.cpus for each, size in found)
    memory = sum(size * each.flavor.memory_mib for each, size in found) / 1024
    subject = group_subject(group.name)
    if found:
        findings.note(subject, f"It has {mix}: {counted(cores, 'core')} and {memory:.0f} GiB")
    offered = dict.fromkeys(each.flavor.name for each in group.placements if not each.retired)
    findings.note(subject, f"Its flavors are {', '.join(offered)}")


def expectations(
    group: GroupSpec, scalable: Scalable | None, since: float, now: float
) -> dict[str, Expectation]:
    """The placements that the autoscaler should manage. It ignores one whose maximum is 0."""
    if not scalable:
        return {group.placement.name: Expectation(group.name, since)}
    # Shares move with the count, and when a hold ends.
    ended = (hold.until for hold in scalable.state.holds.values() if hold.until <= now)
    since = max([since, *ended, *(change.at for change in scalable.state.history[-1:])])
    titles = {each.name: each.title for each in group.placements if group.placements[1:]}
    return {
        part.name: Expectation(group.name, since, titles.get(part.name))
        for part in scalable.parts
        if part.annotations.get(annotations.MAX_SIZE) != "0"
    }


def _note_schedule(findings: Findings, group: GroupSpec, in_force: size.Size) -> None:
    subject = group_subject(group.name)
    if in_force.minimum > group.limits.low:
        findings.note(subject, f"The schedule keeps its minimum at {in_force.minimum} now")
    elif in_force.until < math.inf:
        when = history.moment(in_force.until)
        findings.note(subject, f"The schedule leaves its minimum as it is, at least until {when}")
    if in_force.spares:
        findings.note(subject, f"It keeps {counted(in_force.spares, 'spare node')}")


def _check_holds(findings: Findings, group: GroupSpec, scalable: Scalable, clock: Clock) -> None:
    """A hold is a fault only if the group has nowhere else to grow."""
    held = {name: h for name, h in scalable.state.holds.items() if not clock.passed(h.until)}
    stuck = all(each.name in held or each.retired for each in group.placements)
    # A quota is the project's, so every zone and flavor meets the same one.
    by_cause: dict[str, list[tuple[str, Hold]]] = {}
    for each in group.placements:
        if hold := held.get(each.name):
            cause = "" if hold.kind is CloudError.QUOTA else hold.cause
            by_cause.setdefault(cause, []).append((each.title, hold))
    for alike in by_cause.values():
        titles = ", ".join(title for title, _ in alike)
        where = f" in {titles}" if group.placements[1:] else ""
        hold = min((hold for _, hold in alike), key=lambda each: each.until)
        findings.note(
            group_subject(group.name),
            f"The cloud refused new servers{where}: {hold.cause}. The next try is after "
            f"{history.moment(hold.until + 59)}, or at a resize or a change of bounds",
            hold.kind.code,
            fault=stuck,
        )
