"""What health makes of the statuses that the real autoscaler wrote, and of forged ones."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from magnum_capi.status.autoscaler_report import Expectation, check_report, parse
from magnum_capi.status.findings import Findings

DATA = Path(__file__).parents[1] / "data" / "autoscaler"
IDLE = (DATA / "idle.yaml").read_text()
GRACE = 120


def verdict(text, age=0, installed_for=3600, **options):
    report = parse(text, {"w"})
    now = (report.written_at if report else 10_000) + age
    findings = Findings()
    expected = {"w": Expectation("workers", since=0)}
    check_report(
        findings,
        report,
        expected,
        read_at=now,
        installed_at=now - installed_for,
        grace=GRACE,
        **options,
    )
    health = findings.health()
    return health.status, " ".join(health.reasons.values())


@pytest.mark.parametrize(
    ("file", "age", "status", "text"),
    [
        ("idle", 0, "HEALTHY", "Running."),
        ("at-max", 0, "HEALTHY", "Running."),
        ("scaling-up", 0, "HEALTHY", "Scaling up to 3."),
        ("scale-down-candidates", 0, "HEALTHY", "3 unneeded nodes may be removed."),
        ("initializing", 5, "HEALTHY", "It is starting."),
        ("initializing", GRACE + 1, "UNHEALTHY", "stuck in Initializing"),
        ("idle", GRACE + 1, "UNHEALTHY", "Its status is stale"),
        ("bad-bounds", 0, "UNHEALTHY", "The autoscaler does not manage it."),
    ],
)
def test_recorded(file, age, status, text):
    found = verdict((DATA / f"{file}.yaml").read_text(), age)
    assert found[0] == status
    assert text in found[1]


def test_unneeded_nodes_are_not_announced_where_scale_down_is_off():
    text = (DATA / "scale-down-candidates.yaml").read_text()
    assert verdict(text, shrinks=False) == ("HEALTHY", "Running.")


def test_a_new_autoscaler_gets_time():
    assert verdict("", installed_for=5)[0] == "HEALTHY"
    assert verdict("")[0] == "UNHEALTHY"
    assert verdict((DATA / "bad-bounds.yaml").read_text(), installed_for=5)[0] == "HEALTHY"


def test_backing_off_says_why():
    text = IDLE.replace(
        "backoffInfo: {}", "backoffInfo: {errorCode: quota, errorMessage: no cores}"
    )
    assert "backing off: quota: no cores." in verdict(text.replace("NoActivity", "Backoff"))[1]


def test_the_meaning_ignores_the_time_and_nothing_else():
    later = IDLE.replace("05:31:09", "06:00:00")
    assert parse(later, {"w"}).meaning() == parse(IDLE, {"w"}).meaning()
    assert (
        parse(IDLE.replace("maxSize: 4", "maxSize: 5"), {"w"}).meaning()
        != parse(IDLE, {"w"}).meaning()
    )


def test_a_group_that_is_not_ours_is_dropped():
    assert parse(IDLE, {"other"}).groups == {}


@pytest.mark.parametrize(
    "text",
    [
        "[" * 200_000,
        f"{IDLE}a: &a [x, x]\nb: [*a, *a]\n",
        f"{IDLE}---\n{IDLE}",
        "? [a]\n: b\n",
        "time: 2026-13-45 05:31:09 +0000 UTC",
        "\0",
    ],
    ids=["deep", "aliases", "two documents", "list as key", "no date", "NUL"],
)
def test_a_forgery_is_no_status(text):
    assert parse(text, {"w"}) is None


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.integers(0, len(IDLE)),
    st.integers(0, 30),
    st.text(max_size=20) | st.text("[]{}:-!&*\n '\"?"),
)
def test_any_damage_gives_a_short_verdict(start, length, noise):
    status, text = verdict(IDLE[:start] + noise + IDLE[start + length :])
    assert status in ("HEALTHY", "UNHEALTHY")
    assert len(text) < 1000
