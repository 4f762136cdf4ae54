"""Picks values out of an object as the API server sent it."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from magnum_capi.kinds import Object

MESSAGE_LIMIT = 400
# How CAPO's client library reports a refusal. Its URL may be one that tenants are not to see.
_UNEXPECTED = re.compile(r"Expected HTTP response code .*? but got (\d+) instead:?(.*)", re.S)

# The fields of ``observed.Observed``, with which every reduced object begins.
Base = tuple[str, str, str, str, bool, str | None, str | None]


def dig(data: Any, *path: str) -> Any:
    for key in path:
        if not data:
            return None
        data = data.get(key)
    return data


def conditions_of(obj: Object) -> dict[str, Object]:
    return {each["type"]: each for each in dig(obj, "status", "conditions") or ()}


def one_line(message: str) -> str:
    lines = message.replace(":\n", ": ").replace("\n", "; ")
    return " ".join(lines.replace("* ", "").split())[:MESSAGE_LIMIT]


def error_message(error: object) -> str | None:
    """Octavia and Glance put it at the top of their answer. The others wrap it, each in its way."""
    if isinstance(error, list):  # Magnum's
        return next(filter(None, map(error_message, error)), None)
    if not isinstance(error, dict):
        return None
    own = error.get("message") or error.get("faultstring") or error.get("detail")
    return str(own) if own else next(filter(None, map(error_message, error.values())), None)


def cloud_words(message: str) -> str:
    """The cloud's own words in one of CAPO's messages."""
    if not (match := _UNEXPECTED.search(message)):
        return one_line(message)
    try:
        words = error_message(json.loads(match[2]))
    except ValueError:
        words = None
    return one_line(words or f"The cloud answered {match[1]}")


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
