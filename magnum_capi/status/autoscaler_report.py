"""What the autoscaler's status ConfigMap says. Tenants can write it, so none of it is trusted."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import yaml

from magnum_capi.status.findings import AUTOSCALER, Findings, group_subject
from magnum_capi.status.reasons import counted

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_MAX_DEPTH = 12
_TIMES = re.compile(r"(?:\Atime|\ntime|lastProbeTime): .*")
_WRITTEN = re.compile(r"^time: [\"']?(.{0,80})", re.M)
_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? ([-+]\d{4})\b.*")


@dataclass(frozen=True, slots=True)
class Reading:
    text: str | None  # None if there is no status, or the read failed
    error: str | None  # why it failed, for tenants
    at: float
    fresh: bool  # made by the call that returned it


@dataclass(frozen=True, slots=True)
class GroupReport:
    minimum: int
    maximum: int
    target: int
    ready: int
    healthy: bool
    scale_up: str
    backoff: str
    removal_candidates: int


@dataclass(frozen=True, slots=True)
class Report:
    state: str
    written_at: float
    healthy: bool
    groups: dict[str, GroupReport]  # by the name of the group's object

    def meaning(self) -> str:
        """The report without its timestamps, which change at every scan."""
        data = dataclasses.asdict(self)
        del data["written_at"]
        return yaml.dump(data, Dumper=_DUMPER)


@dataclass(frozen=True, slots=True)
class Repetition:
    """Tells, without parsing it, that a later status says the same and is as recent."""

    gist: int
    grace: float

    @classmethod
    def of(cls, text: str, grace: float) -> "Repetition":
        return cls(hash(_TIMES.sub("", text)), grace)

    def fits(self, reading: Reading) -> bool:
        if not reading.text or self != self.of(reading.text, self.grace):
            return False
        line = _WRITTEN.search(reading.text)
        with contextlib.suppress(ValueError):
            return reading.at <= _time(line[1] if line else "") + self.grace
        return False


def parse(text: str, known_groups: Collection[str]) -> Report | None:
    """None if the text is no status."""
    try:
        data = _plain(text)
        written_at = _time(_word(data, "time"))
    except (yaml.YAMLError, TypeError, ValueError):
        return None
    listed = _dig(data, "nodeGroups")
    return Report(
        state=_word(data, "autoscalerStatus")[:30],
        written_at=written_at,
        healthy=_word(data, "clusterWide", "health", "status") != "Unhealthy",
        groups={
            name: _group(entry)
            for entry in (listed if isinstance(listed, list) else ())
            if (name := _word(entry, "name").rpartition("/")[2]) in known_groups
        },
    )


def _time(text: str) -> float:
    time = _GO_TIME.fullmatch(text)
    return datetime.fromisoformat("".join(time.groups() if time else ())).timestamp()


def _plain(text: str) -> Any:
    """One document as strings, lists and dicts. PyYAML's own loader overflows on deep nesting."""
    items: list[Any] = []
    outer: list[list[Any]] = []
    for event in yaml.parse(text, _PARSER):
        if isinstance(event, yaml.ScalarEvent):
            items.append(event.value)
        elif isinstance(event, yaml.CollectionStartEvent) and len(outer) < _MAX_DEPTH:
            outer.append(items)
            items = []
        elif isinstance(event, yaml.CollectionEndEvent):
            inner, items = items, outer.pop()
            is_mapping = isinstance(event, yaml.MappingEndEvent)
            items.append(dict(zip(inner[::2], inner[1::2], strict=True)) if is_mapping else inner)
        elif isinstance(event, yaml.NodeEvent):
            raise ValueError("an alias, or nested too deeply")
    [document] = items
    return document


def _group(entry: Any) -> GroupReport:
    why = (_word(entry, "scaleUp", "backoffInfo", key) for key in ("errorCode", "errorMessage"))
    return GroupReport(
        minimum=_number(entry, "health", "minSize"),
        maximum=_number(entry, "health", "maxSize"),
        target=_number(entry, "health", "cloudProviderTarget"),
        ready=_number(entry, "health", "nodeCounts", "registered", "ready"),
        healthy=_word(entry, "health", "status") != "Unhealthy",
        scale_up=_word(entry, "scaleUp", "status")[:30],
        backoff=": ".join(filter(None, why)),
        removal_candidates=_number(entry, "scaleDown", "candidates"),
    )


def _dig(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _word(data: Any, *path: str) -> str:
    value = _dig(data, *path)
    text = value[:300] if isinstance(value, str) else ""
    return "".join(each if each.isprintable() else " " for each in text)


def _number(data: Any, *path: str) -> int:
    text = _word(data, *path)
    return int(text) if re.fullmatch("[0-9]{1,6}", text) else 0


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
