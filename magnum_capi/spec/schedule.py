"""The one syntax of all schedules, and what their windows say of a moment.

A window is weekdays with a time, or dates with or without one. A time zone may follow.
"""

import dataclasses
import functools
import math
import re
import zoneinfo
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta

from magnum_capi.spec.labels.values import Value
from magnum_capi.spec.model import Maintenance, Window

MAX_WINDOWS = 16
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMED = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_DAY = 24 * 60
_SHORTEST_WINDOW, _LONGEST_EXCLUSION = 60, 90  # in minutes, and in days
_MOST_SPARES = 100
_LONGEST_CHAIN = 100  # So many windows with no gap count as endless.
_DATE, _TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[0-9]{1,2}(?::[0-9]{2})?"
_WHEN = (
    rf"(?:(?P<first>{_DATE})(?:(?: ?(?:/|\.\.) ?|-| to )(?P<last>{_DATE}))?|(?P<days>[-a-z ]*?))"
    rf"(?: ?(?P<start>{_TIME})-(?P<end>{_TIME})|(?(first)|(?!)))"
)
_AMOUNT = "(min|spare)(?:imum|s)?[ =:]?([0-9]{1,4})"


class Windows(Value[tuple[Window, ...]]):
    """Spaces alone separate all its parts, since the client splits labels at commas."""

    allowed = "one or more windows such as mon-fri 20:00-07:00 2027-12-20/2028-01-06 Europe/Berlin"
    is_list = True
    # With no amount after it, only its slash tells a time zone from the next window's days.
    _form = _WHEN + r"(?: (?![0-9])(?P<zone>[-+\w]+/[-+/\w]+|utc|gmt|[cew]et))?"
    _usual_zone = "UTC"

    def parse(self, text: str) -> tuple[Window, ...]:
        # A plus also occurs in the names of time zones, before a digit.
        words = re.sub(r"[,;|&]|\+(?![0-9])|\+(?=[0-9]{4}-)|\band\b", " ", text.lower()).split()
        rest = re.sub(" ?[-\u2013\u2014] ?", "-", " ".join(words))
        windows: list[Window] = []
        while rest or not windows:
            if not (match := re.match(f"{self._form}(?: |$)", rest, re.A)):
                raise ValueError
            windows.append(_window(match))
            rest = rest[match.end() :]
        if len(windows) > MAX_WINDOWS:
            raise ValueError(f"it has more than {MAX_WINDOWS} windows")
        self.check(windows)
        return _in_zone(windows, self._usual_zone)

    def check(self, windows: list[Window]) -> None:
        if any(each.end - each.start < _SHORTEST_WINDOW for each in windows):
            raise ValueError("a window is shorter than an hour")


class Schedule(Windows):
    allowed = "one or more windows such as mon-fri 08:00-18:00 Europe/Berlin min 5 spares 1"
    _form = (
        _WHEN + rf"(?: (?!min|spare|[0-9])(?P<zone>[-+/\w]+))?(?P<amounts>(?: {_AMOUNT}){{1,2}})"
    )

    def check(self, windows: list[Window]) -> None:
        if any(each.spares > _MOST_SPARES for each in windows):
            raise ValueError(f"a window has more than {_MOST_SPARES} spares")


class Openings(Windows):
    allowed = "one or more windows such as sat 02:00-06:00 Europe/Berlin"

    def check(self, windows: list[Window]) -> None:
        super().check(windows)
        if all(each.dates for each in windows):
            raise ValueError("it has no weekly window, and so would end")


class Exclusions(Windows):
    allowed = "dates such as 2027-12-24, or ranges such as 2027-11-20/2027-12-05"
    _usual_zone = ""  # that of the maintenance window

    def check(self, windows: list[Window]) -> None:
        for each in windows:
            if not each.dates:
                raise ValueError("it would return every week")
            if (each.dates[1] - each.dates[0]).days >= _LONGEST_EXCLUSION:
                raise ValueError(f"it covers more than {_LONGEST_EXCLUSION} days")


def opening(maintenance: Maintenance, now: float) -> tuple[float, float]:
    """The span in which maintenance may start, from ``now`` if that is in one, or else the next."""
    windows = maintenance.windows
    exclusions = _in_zone(maintenance.exclusions, windows[0].time_zone if windows else "UTC")
    while True:
        start, end = min(_spans(windows, now, inner=True), default=(now, math.inf))
        start = max(start, now)
        excluded = list(_spans(exclusions, start))
        if not (over := [last for first, last in excluded if first <= start]):
            return start, min([end, *(first for first, _ in excluded)])
        now = max(over)


def open_at(windows: Iterable[Window], now: float) -> tuple[list[Window], float]:
    """Those that are open, and when the next one opens or closes."""
    found, change = [], math.inf
    for window in windows:
        for start, end in _spans([window], now):
            found += [window] if start <= now else []
            change = min(change, start if now < start else end)
    return found, change


def next_start(windows: Iterable[Window], now: float) -> float:
    return min((start for start, _ in _spans(windows, now) if now < start), default=math.inf)


def next_gap(windows: Iterable[Window], now: float) -> float:
    """The first moment from ``now`` on at which none is open."""
    for _ in range(_LONGEST_CHAIN):
        if not (ends := [end for start, end in _spans(windows, now) if start <= now]):
            return now
        now = max(ends)
    return math.inf


def _spans(
    windows: Iterable[Window], now: float, *, inner: bool = False
) -> Iterator[tuple[float, float]]:
    """Those that have not ended, up to each window's next at least."""
    for window in windows:
        today = datetime.fromtimestamp(now, zoneinfo.ZoneInfo(window.time_zone)).date()
        for start, end in _occurrences(window, today, inner):
            if max(now, start) < end:
                yield start, end


@functools.lru_cache(maxsize=2048)
def _occurrences(window: Window, today: date, inner: bool) -> list[tuple[float, float]]:
    """A time that a change of clocks skips or repeats has two readings. ``inner``: the shorter."""
    earliest, latest = (max, min) if inner else (min, max)
    first, last = window.dates or (date.min, date.max)

    def readings(day: date, minutes: int) -> tuple[float, float]:
        midnight = datetime.combine(day, time(), zoneinfo.ZoneInfo(window.time_zone))
        wall = midnight + timedelta(minutes=minutes)
        return wall.timestamp(), wall.replace(fold=1).timestamp()

    if window.dates and (window.start, window.end) == (0, _DAY):
        days = [(first, last)]
    else:
        ahead = (max(first, today - timedelta(1)) + timedelta(offset) for offset in range(16))
        days = [(day, day) for day in ahead if day.weekday() in window.days and day <= last]
    return [
        (earliest(readings(begins, window.start)), latest(readings(ends, window.end)))
        for begins, ends in days
    ]


def _in_zone(windows: Iterable[Window], usual: str) -> tuple[Window, ...]:
    """People name their time zone once."""
    zone = next((each.time_zone for each in windows if each.time_zone), usual)
    zoned = (dataclasses.replace(each, time_zone=each.time_zone or zone) for each in windows)
    return tuple(dict.fromkeys(zoned))


def _window(match: re.Match[str]) -> Window:
    start, end = _minutes(match["start"] or "0"), _minutes(match["end"] or "24")
    if end < start < 13 * 60 and re.fullmatch("[1-9](:..)?", match["end"]):
        end += 12 * 60  # 9-5 is a working day, and 9-05 ends the next morning.
    if start in (end, _DAY):
        raise ValueError("a window is empty; the whole day is 00:00-24:00")
    if (zone := _time_zones().get(match["zone"], "")) == "" and match["zone"]:
        raise ValueError(f"{match['zone'][:40]} is no IANA time zone")
    days = sorted({day for word in (match["days"] or "daily").split() for day in _days(word)})
    end += _DAY if end < start else 0
    amounts = dict(re.findall(_AMOUNT, match.groupdict().get("amounts", "")))
    minimum, spares = (int(amounts.get(each, 0)) for each in ("min", "spare"))
    return Window(tuple(days), start, end, zone, minimum, spares, _dates(match))


def _dates(match: re.Match[str]) -> tuple[date, date] | None:
    if not match["first"]:
        return None
    first, last = _date(match["first"]), _date(match["last"] or match["first"])
    if last < first:
        raise ValueError(f"the range from {first} ends before it begins")
    return first, last


def _date(text: str) -> date:
    try:
        found = date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text} is no date") from None
    if not 2000 <= found.year < 2100:
        raise ValueError(f"{text} is not in this century")
    return found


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
