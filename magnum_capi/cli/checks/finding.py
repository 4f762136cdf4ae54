"""What a check has to say."""

import enum
from dataclasses import dataclass


class Code(enum.IntEnum):
    """As in oslo.upgradecheck, and also the exit code."""

    SUCCESS = 0
    WARNING = 1
    FAILURE = 2


@dataclass(frozen=True, slots=True)
class Finding:
    code: Code
    text: str
    cure: str | None = None


def fine(text: str) -> Finding:
    return Finding(Code.SUCCESS, text)


def warning(text: str, cure: str) -> Finding:
    return Finding(Code.WARNING, text, cure)


def failure(text: str, cure: str) -> Finding:
    return Finding(Code.FAILURE, text, cure)
