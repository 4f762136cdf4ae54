"""Parses the autoscaler's status ConfigMap. Tenants can write it, so nothing in it is trusted."""

import dataclasses
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import yaml

# Leaves every scalar a string, so no tag, number or date is ever evaluated.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_MAX_DEPTH = 12
_GO_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? ([-+]\d{4})\b.*")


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


def parse(text: str, known_groups: Collection[str]) -> Report | None:
    """None if the text is no status."""
    try:
        _check_shape(text)
        data = yaml.load(text, _LOADER)
        time = _GO_TIME.fullmatch(_word(data, "time"))
        written_at = datetime.strptime(
            " ".join(time.groups() if time else ()), "%Y-%m-%d %H:%M:%S %z"
        )
    except (yaml.YAMLError, ValueError):
        return None
    listed = _dig(data, "nodeGroups")
    return Report(
        state=_word(data, "autoscalerStatus")[:30],
        written_at=written_at.timestamp(),
        healthy=_word(data, "clusterWide", "health", "status") != "Unhealthy",
        groups={
            name: _group(entry)
            for entry in (listed if isinstance(listed, list) else ())
            if (name := _word(entry, "name").rpartition("/")[2]) in known_groups
        },
    )


def _check_shape(text: str) -> None:
    """The loader recurses, and deep nesting would overflow the C stack."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            raise ValueError("not the shape of a status")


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
