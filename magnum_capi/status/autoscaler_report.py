"""Parses the autoscaler's status ConfigMap. Tenants can write it, so nothing in it is trusted."""

import contextlib
import dataclasses
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import yaml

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
