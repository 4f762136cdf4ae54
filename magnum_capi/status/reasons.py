"""Fits reasons into Magnum's columns, which hold 65,535 bytes and truncate nothing.

Magnum stores only text. So the reason of a failure or a fault ends in its codes, as ``[quota]``,
and that is how they reach other processes. Every other reason ends as a sentence does.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from magnum_capi.errors import Code
from magnum_capi.spec.names import digest

REASON_LIMIT = 4000
HEALTH_LIMIT = 60_000
# The lengths to try, of a key or a plain entry and of a fault's.
_HEALTH_STEPS = ((4000, 4000), (1000, 1000), (300, 1000), (100, 400), (30, 200), (15, 60), (4, 15))
# Magnum's MySQL tables are three-byte UTF-8.
_UNSTORABLE = re.compile("[^\x20-\x7e\xa0-\ud7ff\ue000-\uffff]")
_CODE = "|".join(Code)
_CODES = re.compile(rf" \[((?:{_CODE})(?:, (?:{_CODE}))*)\]\Z")


def fit(text: str, limit: int = REASON_LIMIT) -> str:
    text = _UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], text[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def coded(text: str, codes: Iterable[Code], limit: int = REASON_LIMIT) -> str:
    """Only the text is cut."""
    ending = ", ".join(sorted(set(codes)))
    if not ending:
        return fit(text, limit)
    return f"{fit(text, min(limit, REASON_LIMIT - len(ending) - 3))} [{ending}]"


def decoded(reason: str | None) -> tuple[str, list[Code]]:
    if not (reason and (match := _CODES.search(reason))):
        return reason or "", []
    return reason[: match.start()], [Code(each) for each in match[1].split(", ")]


def failure_codes(reason: str | None) -> list[Code]:
    """A failure of Magnum's own has none, and counts as the operation's."""
    return decoded(reason)[1] or [Code.OPERATION]


# So many IPv6 addresses fit a TEXT column.
_MAX_ADDRESSES = 1500
_FITTERS: dict[str, Callable[[Any], Any]] = {
    "status_reason": fit,
    "version": lambda text: fit(text, 20),
    "coe_version": lambda text: fit(text, 255),
    "node_addresses": lambda addresses: addresses[:_MAX_ADDRESSES],
}


def fit_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    """The values as their columns can hold them. MySQL refuses the whole save for one too long."""
    return {
        name: _FITTERS[name](value) if value and name in _FITTERS else value
        for name, value in columns.items()
    }


def fit_health(
    reasons: Mapping[str, str], faults: Mapping[str, Mapping[str, Code]]
) -> dict[str, str]:
    """Shortens the entries until the whole fits. Of one in ``faults``, that cause goes last."""
    for limit, for_faults in _HEALTH_STEPS:
        fitted = {
            _key(key, limit): coded(" ".join(faults[key]), faults[key].values(), for_faults)
            if key in faults and len(text) > limit
            else coded(text, faults.get(key, {}).values(), limit)
            for key, text in reasons.items()
        }
        if len(json.dumps(fitted)) <= HEALTH_LIMIT:
            break
    return fitted


def _key(key: str, limit: int) -> str:
    """Two keys never become one."""
    return key if fit(key, limit) == key else f"{fit(key, max(limit, 20))}{digest(key, 8)}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
