"""Weekly windows and ranges of dates: their form in labels, and what they say of a moment."""

import functools
import math
import re
import zoneinfo
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta

from magnum_capi.spec.labels.values import Value
from magnum_capi.spec.model import Maintenance, Window

MAX_WINDOWS = 16
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_DAY = 24 * 60
_SHORTEST_WINDOW, _LONGEST_EXCLUSION = 60, 90  # in minutes, and in days
_TIMES = (
    r"(?P<days>[-a-z ]*?) ?(?P<start>[0-9]{1,2}(?::[0-9]{2})?)-(?P<end>[0-9]{1,2}(?::[0-9]{2})?)"
)


class Schedule(Value[tuple[Window, ...]]):
    """Spaces alone separate all its parts, since the client splits labels at commas."""

    allowed = "one or more windows such as mon-fri 08:00-18:00 Europe/Berlin min 5"
    is_list = True
    _form = _TIMES + r"(?: (?!min)(?P<zone>[-+/\w]+))? min(?:imum)?[ =:]?(?P<minimum>[0-9]{1,4})"

    def parse(self, text: str) -> tuple[Window, ...]:
        # A plus also occurs in the names of time zones, before a digit.
        words = re.sub(r"[,;|&]|\+(?![0-9])|\band\b", " ", text.lower()).split()
        rest = re.sub(" ?[-\u2013\u2014] ?", "-", " ".join(words))
        windows: list[Window] = []
        while rest or not windows:
            if not (match := re.match(f"{self._form}(?: |$)", rest, re.A)):
                raise ValueError
            windows.append(_window(match))
            rest = rest[match.end() :]
        if len(windows) > MAX_WINDOWS:
            raise ValueError(f"it has more than {MAX_WINDOWS} windows")
        return tuple(dict.fromkeys(windows))


class Windows(Schedule):
    allowed = "one or more windows such as sat 02:00-06:00 Europe/Berlin"
    # With no minimum after it, only its slash tells a time zone from the next window's days.
    _form = _TIMES + r"(?: (?P<zone>[-+\w]+/[-+/\w]+|utc|gmt|[cew]et))?"

    def parse(self, text: str) -> tuple[Window, ...]:
        windows = super().parse(text)
        if any(each.end - each.start < _SHORTEST_WINDOW for each in windows):
            raise ValueError("a window is shorter than an hour")
        return windows


class Dates(Value[tuple[str, str]]):
    allowed = "a date, or the first and the last such as 2027-11-20/2027-12-05"

    def parse(self, text: str) -> tuple[str, str]:
        if not (match := re.fullmatch(r"([-0-9]{10})(?:(?:/|\.\.)([-0-9]{10}))?", text)):
            raise ValueError
        first, last = date.fromisoformat(match[1]), date.fromisoformat(match[2] or match[1])
        if last < first:
            raise ValueError("it ends before it begins")
        if (last - first).days >= _LONGEST_EXCLUSION or last.year > 9000:
            raise ValueError(f"it covers more than {_LONGEST_EXCLUSION} days")
        return first.isoformat(), last.isoformat()


def opening(maintenance: Maintenance, now: float) -> tuple[float, float]:
    """The span in which maintenance may start, from ``now`` if that is in one, or else the next."""
    windows = maintenance.windows
    zone = zoneinfo.ZoneInfo(windows[0].time_zone if windows else "UTC")
    excluded = [
        (_midnight(first, zone, 0), _midnight(last, zone, 1))
        for first, last in maintenance.exclusions
    ]
    while True:
        spans = (each for window in windows for each in _spans(window, now, inner=True))
        start, end = min(
            (each for each in spans if max(now, each[0]) < each[1]), default=(now, math.inf)
        )
        start = max(start, now)
        if not (over := [last for first, last in excluded if first <= start < last]):
            return start, min([end, *(first for first, _ in excluded if first > start)])
        now = max(over)


def _midnight(day: str, zone: zoneinfo.ZoneInfo, later: int) -> float:
    return datetime.combine(date.fromisoformat(day) + timedelta(later), time(), zone).timestamp()


def minimum(windows: Iterable[Window], now: float) -> tuple[int, float]:
    """The highest minimum of the windows that are open, and when the next one opens or closes."""
    highest, change = 0, math.inf
    for window in windows:
        for start, end in _spans(window, now, inner=False):
            if start <= now < end:
                highest = max(highest, window.minimum)
            if now < end:
                change = min(change, start if now < start else end)
    return highest, change


def _spans(window: Window, now: float, *, inner: bool) -> list[tuple[float, float]]:
    today = datetime.fromtimestamp(now, zoneinfo.ZoneInfo(window.time_zone)).date()
    return _occurrences(window, today, inner)


@functools.lru_cache(maxsize=512)
def _occurrences(window: Window, today: date, inner: bool) -> list[tuple[float, float]]:
    """A time that a change of clocks skips or repeats has two readings. ``inner``: the shorter."""
    first, last = (max, min) if inner else (min, max)
    midnight = datetime.combine(today, time(), zoneinfo.ZoneInfo(window.time_zone))

    def readings(day: datetime, minutes: int) -> tuple[float, float]:
        wall = day + timedelta(minutes=minutes)
        return wall.timestamp(), wall.replace(fold=1).timestamp()

    return [
        (first(readings(day, window.start)), last(readings(day, window.end)))
        for day in (midnight + timedelta(days=offset) for offset in range(-1, 15))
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
    return Window(tuple(days), start, end, zone, int(match.groupdict().get("minimum", 0)))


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
