"""Schedules: what people type, midnight, and the two changes of clocks."""

import math
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from magnumclient.common.utils import format_labels

from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.objects import size
from magnum_capi.spec import bounds, hibernation, labels, schedule
from magnum_capi.spec.labels import reading
from magnum_capi.spec.model import Hibernation, Maintenance, Window
from tests.support.planning import plan

OFFICE = "mon-fri 08:00-18:00 Europe/Berlin min 5"
BOTH = (
    Window((0, 1, 2, 3, 4), 480, 1080, "Europe/Berlin", 5),
    Window((5, 6), 0, 1440, "Europe/Berlin", 2),
)


def read(text):
    return reading.read({labels.SCHEDULE.name: text}, Settings()).get(labels.SCHEDULE)


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        f"{OFFICE} sat-sun 00:00-24:00 Europe/Berlin min 2",
        "mon-fri 08:00-18:00 min 5 sat-sun 00:00-24:00 Europe/Berlin min 2",
        f"{OFFICE}; sat,sun 0-24 min 2",
        f"'{OFFICE}  and  Saturday+Sunday 0:00 - 24:00 MIN 2 '",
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
        (f"{OFFICE} 12-13 UTC min 9", "2027-01-15 12:30Z", 9, "2027-01-15 13:00Z"),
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
    windows, found = schedule.open_at(read(text), at(moment))
    assert (max([0, *(each.minimum for each in windows)]), found) == (minimum, at(change))


@given(st.integers(int(at("2027-01-01 00:00Z")), int(at("2028-01-01 00:00Z"))), st.floats(0, 0.999))
def test_nothing_changes_before_the_announced_change(now, share):
    windows = read(f"{OFFICE} sat 23:00-02:30 America/New_York min 7")
    opened, change = schedule.open_at(windows, now)
    assert schedule.open_at(windows, now + share * (change - now)) == (opened, change)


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


NIGHTS = "mon-fri 20:00-07:00 sat-sun 00:00-24:00 2027-12-20/2028-01-06 Europe/Berlin"
HOLIDAYS = Window(
    (*range(7),), 0, 1440, "Europe/Berlin", 0, 0, (date(2027, 12, 20), date(2028, 1, 6))
)


def parsed(label, text):
    return reading.read({label.name: text}, Settings()).get(label)


@pytest.mark.parametrize(
    "dates", ["2027-12-20/2028-01-06", "2027-12-20 - 2028-01-06", "2027-12-20 to 2028-01-06"]
)
@pytest.mark.parametrize(
    ("label", "form"),
    [
        (labels.HIBERNATION_SCHEDULE, "{} mon-fri 20-07 europe/berlin"),
        (labels.HIBERNATION_SCHEDULE, "mon-fri 20-07 Europe/Berlin+{}"),
        (labels.HIBERNATION_SCHEDULE, "mon-fri 20-07, {}; 2028-04-01 Europe/Berlin"),
        (labels.MAINTENANCE_WINDOW, "sat 2-6 {} Europe/Berlin"),
        (labels.MAINTENANCE_EXCLUSIONS, "2027-01-01 {} Europe/Berlin"),
        (labels.SCHEDULE, "{} min 0 sat 2-6 Europe/Berlin spares 1"),
    ],
)
def test_every_schedule_takes_dates(label, form, dates):
    assert HOLIDAYS in parsed(label, form.format(dates))


@pytest.mark.parametrize(
    ("label", "text", "words"),
    [
        (labels.HIBERNATION_SCHEDULE, "weekends", "Use one or more windows such as"),
        (labels.HIBERNATION_SCHEDULE, "20.12.2027", "Use one or more windows such as"),
        (labels.HIBERNATION_SCHEDULE, "0 20 * * 1-5", "Use one or more windows such as"),
        (labels.HIBERNATION_SCHEDULE, "mon 20-07 min 1", "Use one or more windows such as"),
        (labels.HIBERNATION_SCHEDULE, "2027-02-30", "2027-02-30 is no date"),
        (labels.HIBERNATION_SCHEDULE, "2027-12-20/2027-01-06", "ends before it begins"),
        (labels.HIBERNATION_SCHEDULE, "2027-12-20/9999-12-31", "not in this century"),
        (labels.HIBERNATION_SCHEDULE, "12:00-12:30", "shorter than an hour"),
        (labels.HIBERNATION_SCHEDULE, "20-07 Europe/Berln", "europe/berln is no IANA"),
        (labels.MAINTENANCE_WINDOW, "2027-12-20", "no weekly window"),
        (labels.MAINTENANCE_EXCLUSIONS, "mon 0-24", "would return every week"),
        (labels.MAINTENANCE_EXCLUSIONS, "2027-01-01/2027-04-01", "more than 90 days"),
        (labels.SCHEDULE, "2027-12-20", "Use one or more windows such as"),
        (labels.SCHEDULE, "8-18 spares 101", "more than 100 spares"),
    ],
)
def test_what_a_schedule_cannot_take(label, text, words):
    with pytest.raises(InvalidInput, match=words):
        parsed(label, text)


@pytest.mark.parametrize(
    ("moment", "low", "spares", "until"),
    [
        ("2027-01-15 12:00Z", 1, 1, "2027-06-01 08:00Z"),
        ("2027-06-02 12:00Z", 3, 2, "2027-06-02 18:00Z"),
        ("2027-06-02 19:00Z", 1, 1, "2027-06-03 08:00Z"),
    ],
)
def test_the_minimum_and_the_spares_follow_dates(moment, low, spares, until):
    own = {"max_node_count": "4", "auto_scaling_enabled": "true", "spare_nodes": "1"}
    own["autoscaler_schedule"] = "2027-06-01/2027-06-03 8-18 spares 2 min 3"
    found = size.in_force(plan(own, 1).record.workers[0], None, at(moment))
    assert (found.minimum, found.spares, found.until) == (low, spares, at(until))


def test_an_exclusion_with_no_time_zone_has_the_windows():
    windows = parsed(labels.MAINTENANCE_WINDOW, "0-24 Asia/Tokyo")
    spec = Maintenance(windows, parsed(labels.MAINTENANCE_EXCLUSIONS, "2027-05-01/2027-06-30"))
    assert schedule.opening(spec, at("2027-04-30 15:00Z"))[0] == at("2027-06-30 15:00Z")


@pytest.mark.parametrize(
    ("text", "asked", "moment", "turns"),
    [
        # 2027-01-15 is a Friday. Windows that touch are one sleep.
        (NIGHTS, None, "2027-01-15 12:00Z", ["2027-01-15 19:00Z", "2027-01-17 23:00Z"]),
        (NIGHTS, None, "2027-12-17 12:00Z", ["2027-12-17 19:00Z", "2028-01-07 06:00Z"]),
        # A request holds until the schedule next asks for the opposite.
        (NIGHTS, True, "2027-01-14 15:00Z", ["2027-01-15 06:00Z", "2027-01-15 19:00Z"]),
        (NIGHTS, True, "2027-01-14 22:00Z", ["2027-01-15 06:00Z"]),
        (NIGHTS, False, "2027-01-14 22:00Z", ["2027-01-15 19:00Z"]),
        (NIGHTS, False, "2027-01-14 12:00Z", ["2027-01-14 19:00Z"]),
        (NIGHTS, False, "2027-12-28 09:00Z", ["2027-12-28 19:00Z", "2028-01-07 06:00Z"]),
        ("2027-06-01/2027-08-31", True, "2027-01-14 22:00Z", ["2027-09-01 00:00Z", None]),
        ("2027-06-01/2027-08-31", False, "2027-07-14 22:00Z", [None]),
        ("0-24", None, "2027-01-14 22:00Z", [None]),
        ("none", True, "2027-01-14 22:00Z", [None]),
    ],
)
def test_when_a_cluster_sleeps_and_wakes(text, asked, moment, turns):
    now, spec = at(moment), Hibernation(parsed(labels.HIBERNATION_SCHEDULE, text))
    if asked is not None:
        spec = Hibernation(spec.windows, override=hibernation.override(spec, asked, now))
        assert hibernation.at(spec, now)[0] == asked
    for turn in turns:
        asleep = hibernation.at(spec, now)[0]
        now = (hibernation.waking if asleep else hibernation.bedtime)(spec, now)
        assert now == (at(turn) if turn else math.inf)
        if turn:
            assert [hibernation.at(spec, now + shift)[0] for shift in (-1, 0)] == [
                asleep,
                not asleep,
            ]
