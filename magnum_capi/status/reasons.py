"""Fits reasons into Magnum's columns, which hold 65,535 bytes and truncate nothing."""

import json
import re
from collections.abc import Mapping

REASON_LIMIT = 4000
HEALTH_LIMIT = 60_000
# Magnum's MySQL tables are three-byte UTF-8.
_UNSTORABLE = re.compile("[^\x20-\ud7ff\ue000-\uffff]")


def fit(text: str, limit: int = REASON_LIMIT) -> str:
    text = _UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], text[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def fit_health(reasons: Mapping[str, str]) -> dict[str, str]:
    """Shortens every entry alike until the whole fits."""
    for limit in (REASON_LIMIT, 1000, 300, 100, 30, 15):
        fitted = {fit(key, limit): fit(text, limit) for key, text in reasons.items()}
        if len(json.dumps(fitted)) <= HEALTH_LIMIT:
            break
    return fitted


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
