"""Scheduled minimums: the label's form, and the minimum at a given moment."""

import functools
import math
import re
import zoneinfo
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta

from magnum_capi.spec.labels.values import Value
from magnum_capi.spec.model import Window

MAX_WINDOWS = 16
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_DAY = 24 * 60
_WINDOW = re.compile(
    r"(?P<days>[-a-z ]*?) ?(?P<start>[0-9]{1,2}(?::[0-9]{2})?)-(?P<end>[0-9]{1,2}(?::[0-9]{2})?)"
    r"(?: (?!min)(?P<zone>[-+/\w]+))? min(?:imum)?[ =:]?(?P<minimum>[0-9]{1,4})(?: |$)",
    re.A,
)


class Schedule(Value[tuple[Window, ...]]):
    """Spaces alone separate all its parts, since the client splits labels at commas."""

    allowed = "one or more windows such as mon-fri 08:00-18:00 Europe/Berlin min 5"
    is_list = True

    def parse(self, text: str) -> tuple[Window, ...]:
        # A plus also occurs in the names of time zones, before a digit.
        words = re.sub(r"[,;|&]|\+(?![0-9])|\band\b", " ", text.lower()).split()
        rest = re.sub(" ?[-\u2013\u2014] ?", "-", " ".join(words))
        windows: list[Window] = []
        while rest or not windows:
            if not (match := _WINDOW.match(rest)):
                raise ValueError
            windows.append(_window(match))
            rest = rest[match.end() :]
        if len(windows) > MAX_WINDOWS:
            raise ValueError(f"it has more than {MAX_WINDOWS} windows")
        return tuple(dict.fromkeys(windows))


def minimum(windows: Iterable[Window], now: float) -> tuple[int, float]:
    """The highest minimum of the windows that are open, and when the next one opens or closes."""
    highest, change = 0, math.inf
    for window in windows:
        today = datetime.fromtimestamp(now, zoneinfo.ZoneInfo(window.time_zone)).date()
        for start, end in _occurrences(window, today):
            if start <= now < end:
                highest = max(highest, window.minimum)
            if now < end:
                change = min(change, start if now < start else end)
    return highest, change


@functools.lru_cache(maxsize=512)
def _occurrences(window: Window, today: date) -> list[tuple[float, float]]:
    """A time that a change of clocks skips or repeats is read so that the window is longer."""
    midnight = datetime.combine(today, time(), zoneinfo.ZoneInfo(window.time_zone))

    def readings(day: datetime, minutes: int) -> tuple[float, float]:
        wall = day + timedelta(minutes=minutes)
        return wall.timestamp(), wall.replace(fold=1).timestamp()

    return [
        (min(readings(day, window.start)), max(readings(day, window.end)))
        for day in (midnight + timedelta(days=offset) for offset in range(-1, 8))
        if day.weekday() in window.days
    ]


def _window(match: re.Match[str]) -> Window:
    start, end = _minutes(match["start"]), _minutes(match["end"])
    if end < start < 13 * 60 and re.fullmatch("[1-9](:..)?", match["end"]):
        end += 12 * 60  # 9-5 is a working day, and 9-05 ends the next morning.
    if start in (end, _DAY):
        raise ValueError("a window is empty; the whole day is 00:00-24:00")
    zone = _time_zones().get(match["zone"] or "utc")
    if not zone:
        raise ValueError(f"{match['zone'][:40]} is no IANA time zone")
    days = sorted({day for word in (match["days"] or "daily").split() for day in _days(word)})
    end += _DAY if end < start else 0
    return Window(tuple(days), start, end, zone, int(match["minimum"]))


def _minutes(text: str) -> int:
    hours, _, minutes = text.partition(":")
    total = 60 * int(hours) + int(minutes or 0)
    if total > _DAY or int(minutes or 0) > 59:
        raise ValueError(f"{text} is no time of day")
    return total


def _days(word: str) -> list[int]:
    first, dash, last = _NAMED.get(word, word).partition("-")
    start, end = _day(first), _day(last if dash else first)
    return [(start + offset) % 7 for offset in range((end - start) % 7 + 1)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) > 1 and name.startswith(word):
            return number
    raise ValueError(f"{word[:20]!r} is no day of the week")


@functools.cache
def _time_zones() -> dict[str, str]:
    """Without ``localtime``, which would be that of whichever conductor reads it."""
    return {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime"}}
