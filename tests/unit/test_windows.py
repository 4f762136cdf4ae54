"""Scheduled minimums: what people type, midnight, and the two changes of clocks."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from magnumclient.common.utils import format_labels

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.objects import size
from magnum_capi.spec import bounds, labels, schedule
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import Window
from tests.support.planning import plan

OFFICE = "mon-fri 08:00-18:00 Europe/Berlin min 5"
BOTH = (
    Window((0, 1, 2, 3, 4), 480, 1080, "Europe/Berlin", 5),
    Window((5, 6), 0, 1440, "UTC", 2),
)


def read(text):
    return reading.read({labels.SCHEDULE.name: text}, Settings()).get(labels.SCHEDULE)


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        f"{OFFICE} sat-sun 00:00-24:00 UTC min 2",
        f"{OFFICE}; sat,sun 0-24 min 2",
        f"'{OFFICE}  and  Saturday+Sunday 0:00 - 24:00 utc MIN 2 '",
        "Weekdays 8\u201318 europe/berlin min=5 | weekends 00:00-24:00 minimum 2",
        "Mo Tue Wed Thurs Friday 08:00-18:00 Europe/Berlin min 5\nsat-sun 0-24 min 2",
    ],
)
def test_as_people_type_it(text):
    assert read(text) == BOTH


def test_it_survives_the_clients_splitting():
    sent = format_labels([f"a=1,autoscaler_schedule={OFFICE} sat-sun 00:00-24:00 min 2,b=2"])
    assert read(sent[labels.SCHEDULE.name]) == BOTH


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("none", ()),
        (
            "fri-mon 22:00-06:00 Etc/GMT+3 min 1",
            (Window((0, 4, 5, 6), 1320, 1800, "Etc/GMT+3", 1),),
        ),
        (
            "9-17 America/Port-au-Prince min 1",
            (Window((*range(7),), 540, 1020, "America/Port-au-Prince", 1),),
        ),
    ],
)
def test_other_forms(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mon-fri 08:00-18:00", "Use one or more windows such as"),
        (f"{OFFICE} sat", "Use one or more windows such as"),
        ("mon 08:00-08:00 min 1", "the whole day is 00:00-24:00"),
        ("mon 08:00-25:00 min 1", "25:00 is no time of day"),
        ("mon 08:60-09:00 min 1", "08:60 is no time of day"),
        ("montag 08:00-09:00 min 1", "'montag' is no day of the week"),
        ("mon 08:00-09:00 Berlin min 1", "berlin is no IANA time zone"),
        ("mon 08:00-09:00 localtime min 1", "localtime is no IANA time zone"),
        (" ".join(f"1-2 min {n}" for n in range(17)), "more than 16 windows"),
    ],
)
def test_a_bad_one_is_refused_with_its_cause(text, words):
    with pytest.raises(InvalidInput, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "moment", "minimum", "change"),
    [
        (OFFICE, "2027-01-15 06:59Z", 0, "2027-01-15 07:00Z"),
        (OFFICE, "2027-01-15 07:00Z", 5, "2027-01-15 17:00Z"),
        (OFFICE, "2027-01-15 17:00Z", 0, "2027-01-18 07:00Z"),
        (f"{OFFICE} 12-13 min 9", "2027-01-15 12:30Z", 9, "2027-01-15 13:00Z"),
        # A window belongs to the day on which it starts.
        ("sun 22:00-06:00 min 3", "2027-01-18 05:59Z", 3, "2027-01-18 06:00Z"),
        ("sun 22:00-06:00 min 3", "2027-01-17 05:59Z", 0, "2027-01-17 22:00Z"),
        ("sat-sun 00:00-24:00 min 2", "2027-01-17 00:00Z", 2, "2027-01-18 00:00Z"),
        ("mon 0-24 Pacific/Auckland min 2", "2027-01-17 11:00Z", 2, "2027-01-18 11:00Z"),
        # Berlin's clocks go forward on 28 March, and back on 31 October.
        (OFFICE, "2027-03-26 18:00Z", 0, "2027-03-29 06:00Z"),
        (OFFICE, "2027-10-29 18:00Z", 0, "2027-11-01 07:00Z"),
        ("sun 0-24 Europe/Berlin min 2", "2027-03-27 23:00Z", 2, "2027-03-28 22:00Z"),
        ("sun 0-24 Europe/Berlin min 2", "2027-10-30 22:00Z", 2, "2027-10-31 23:00Z"),
        ("2:15-2:45 Europe/Berlin min 2", "2027-03-28 01:00Z", 2, "2027-03-28 01:45Z"),
        ("2:15-2:45 Europe/Berlin min 2", "2027-10-31 01:00Z", 2, "2027-10-31 01:45Z"),
    ],
)
def test_the_minimum_and_its_next_change(text, moment, minimum, change):
    assert schedule.minimum(read(text), at(moment)) == (minimum, at(change))


@given(st.integers(int(at("2027-01-01 00:00Z")), int(at("2028-01-01 00:00Z"))), st.floats(0, 0.999))
def test_nothing_changes_before_the_announced_change(now, share):
    windows = read(f"{OFFICE} sat 23:00-02:30 America/New_York min 7")
    minimum, change = schedule.minimum(windows, now)
    assert schedule.minimum(windows, now + share * (change - now)) == (minimum, change)


@pytest.mark.parametrize(("scheduled", "low"), [(1, 2), (3, 3), (9, 4)])
def test_a_window_only_raises_the_minimum_and_only_to_the_maximum(scheduled, low):
    own = {"min_node_count": "2", "max_node_count": "4", "auto_scaling_enabled": "true"}
    [group] = plan(own | {"autoscaler_schedule": f"0-24 min {scheduled}"}, 2).record.workers
    assert size.in_force(group, None, at("2027-01-15 12:00Z")).bounds == bounds.Bounds(low, 4)


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        ("9-5", (9, 17)),
        ("8:30-5:30", (8.5, 17.5)),
        ("09:00-5:00", (9, 17)),
        ("12-1", (12, 13)),
        ("1-5", (1, 5)),
        ("22-6", (22, 30)),
        ("9-05", (9, 29)),
        ("09:00-05:00", (9, 29)),
        ("9-0", (9, 24)),
    ],
)
def test_an_afternoon_may_be_written_as_on_a_clocks_face(times, hours):
    [window] = schedule.Schedule().parse(f"{times} min 3")
    assert (window.start / 60, window.end / 60) == hours
