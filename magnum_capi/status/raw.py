"""Picks values out of an object as the API server sent it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from magnum_capi.kinds import Object

MESSAGE_LIMIT = 400

# The fields of ``observed.Observed``, with which every reduced object begins.
Base = tuple[str, str, str, str, bool, str | None, str | None]


def dig(data: Any, *path: str) -> Any:
    for key in path:
        data = data.get(key) if data else None
    return data


def conditions_of(obj: Object) -> dict[str, Object]:
    return {each["type"]: each for each in dig(obj, "status", "conditions") or ()}


def one_line(message: str) -> str:
    lines = message.replace(":\n", ": ").replace("\n", "; ")
    return " ".join(lines.replace("* ", "").split())[:MESSAGE_LIMIT]


def message_of(condition: Object | None, *statuses: str) -> str | None:
    """The condition's text, if it has one of these statuses."""
    if not condition or condition["status"] not in statuses:
        return None
    return one_line(condition.get("message") or condition.get("reason") or condition["type"])


def stamp_of(annotations: Mapping[str, str] | None, key: str) -> int:
    text = (annotations or {}).get(key, "")
    return int(text) if text.isdecimal() and len(text) < 20 else 0


def time_of(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0
