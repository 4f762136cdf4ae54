"""Maintenance windows, and the patches that clusters ask for."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from magnum_capi.cli.example import identifier
from magnum_capi.cloud import magnum_api
from magnum_capi.errors import Conflict, InvalidInput, Misconfigured
from magnum_capi.fleet import inventory, lease, maintenance
from magnum_capi.fleet.jobs import RolloutJob
from magnum_capi.fleet.waves import Stage
from magnum_capi.kube import workload_api
from tests.support.rig.cluster import VERSIONS, Cluster, create_template
from tests.support.rig.looks import done, health
from tests.support.rig.scenes import BARE, NOTHING

PATCH, BERLIN, HOUR = "v1.33.9", ZoneInfo("Europe/Berlin"), 3600
# Summer time begins there on Sunday, 2027-03-28, when 02:00 becomes 03:00.
FRIDAY = datetime(2027, 3, 26, 22, tzinfo=UTC).timestamp()
# Each with a check of the wall clock that owes nothing to the driver.
WINDOWS = {
    "sun 01:00-04:00 Europe/Berlin": lambda at: at.weekday() == 6 and 1 <= at.hour < 4,
    "sun 02:00-03:00 Europe/Berlin": lambda at: at.weekday() == 6 and at.hour == 2,
    "sat 23:00-02:30 europe/berlin": lambda at: (5, 23) <= (at.weekday(), at.hour) <= (6, 2),
    "daily 05:00-06:00": lambda at: at.astimezone(UTC).hour == 5,
}


def template(name):
    return SimpleNamespace(uuid=identifier(name), name=name, public=True)


class Fleet:
    def __init__(self, operator, monkeypatch):
        self.operator, self.rig, self.started, self.budgets = operator, operator.rig, [], {}
        self.refused = set()
        monkeypatch.setattr(magnum_api, "upgrade", self._upgrade)
        monkeypatch.setattr(workload_api, "blocking_budgets", lambda *details: list(self.budgets))

    def start(self, *labels):
        self.operator.start(*NOTHING)
        create_template(PATCH, PATCH)
        self.operator.clusters = [Cluster(self.rig, f"c{number}") for number in range(len(labels))]
        for cluster, own in zip(self.operator.clusters, labels, strict=True):
            cluster.create(0, **own).finish()
        for _ in range(4):
            self.operator.wait()
        return self.operator.clusters

    def survey(self, to=PATCH, **pace):
        job = maintenance.MaintainJob(
            {identifier(VERSIONS[0]): template(to)}, pace.get("ignore_windows")
        )
        return self.operator.survey(job, **{"timeout": 600, "settle": 0, "batch": 5} | pace)

    def maintain(self, **options):
        run = self.survey(**options)
        maintenance.tell_tenants(run.members)
        run.carry_out()
        return run

    def _upgrade(self, uuid, target, max_batch_size):
        [cluster] = [each for each in self.operator.clusters if each.uuid == uuid]
        if cluster.name in self.refused:
            raise Misconfigured("Magnum has failed.")
        self.started.append((cluster, datetime.fromtimestamp(time.time(), BERLIN)))
        assert not cluster.upgrade(PATCH).finish().error


@pytest.fixture
def fleet(operator, monkeypatch):
    return Fleet(operator, monkeypatch)


def test_twenty_clusters_are_patched_in_their_windows_over_a_change_of_clocks(fleet):
    labels = [{"auto_upgrade": "patch", "maintenance_window": each} for each in [*WINDOWS] * 5]
    labels[0]["maintenance_exclusions"] = "2027-03-20/2027-03-28"
    labels[-1]["auto_upgrade"] = "none"
    clusters = fleet.start(*labels)
    # Hourly on the two weekends, where the timer has it every quarter of an hour.
    for hour in (7, *range(23, 29), *range(8 * 24 - 2, 8 * 24 + 4)):
        fleet.rig.wait(FRIDAY + hour * HOUR - time.time())
        fleet.maintain()

    started = dict(fleet.started)
    assert (len(fleet.started), set(started)) == (19, set(clusters[:-1]))
    for cluster, own in zip(clusters[:-1], labels, strict=False):
        assert WINDOWS[own["maintenance_window"]](started[cluster]), (own, started[cluster])
        assert cluster.row["coe_version"] == PATCH
    # The one was excluded, and the other's hour did not exist on the first Sunday.
    assert {started[each].month for each in clusters[:2]} == {4}
    assert started[clusters[4]].month == 3


def test_two_runs_at_once_do_no_more_than_one(fleet):
    fleet.start({"auto_upgrade": "patch"}, {"auto_upgrade": "patch"})
    first, second, unheld = fleet.survey(), fleet.survey(), lease.read()
    with lease.held(unheld, "rollout", 25):
        with pytest.raises(Conflict, match="Another run"), lease.held(unheld, "rollout", 25):
            pass
        first.carry_out()
    second.carry_out()  # as if its Lease had been taken over
    assert len(fleet.started) == 2


def test_the_tenant_sees_the_next_window_and_what_waits(fleet):
    [cluster] = fleet.start({"auto_upgrade": "patch", "maintenance_window": "sun 01:00-04:00"})
    fleet.rig.wait(FRIDAY - time.time())
    [member] = fleet.maintain().members
    assert "opens at 2027-03-28 01:00 UTC" in member.reason
    assert health(cluster)[1]["maintenance"] == "The next window opens at 2027-03-28 01:00 UTC."
    assert "A patch is due. It waits for its maintenance window" in cluster.row["status_reason"]

    fleet.rig.wait(28 * HOUR)
    fleet.budgets = ["shop/database"]
    assert fleet.maintain().members[0].stage is Stage.SKIPPED
    assert health(cluster)[1]["maintenance"] == "A window is open until 2027-03-28 04:00 UTC."
    assert "PodDisruptionBudget shop/database" in cluster.row["status_reason"]
    assert "maintenance window" not in cluster.row["status_reason"]

    fleet.budgets = []
    assert fleet.maintain().members[0].stage is Stage.DONE
    assert "patch" not in (cluster.row["status_reason"] or "")


def test_a_successor_of_another_minor_is_no_patch(fleet):
    fleet.start({"auto_upgrade": "patch"})
    [member] = fleet.maintain(to=VERSIONS[1]).members
    assert (member.stage, fleet.started) == (Stage.SKIPPED, [])
    assert "is no patch of" in member.reason


def test_a_window_that_closes_during_the_canary_holds_the_others(fleet):
    fleet.start(*[{"auto_upgrade": "patch", "maintenance_window": "fri 21:00-22:05"}] * 2)
    fleet.rig.wait(FRIDAY - time.time())
    run = fleet.maintain(settle=300)
    assert [each.stage for each in run.members] == [Stage.DONE, Stage.SKIPPED]


@pytest.mark.parametrize(
    ("refused", "allowed", "done_"), [("c1", 0, 1), ("c1", 1, 2), ("c0", 1, 0)]
)
def test_a_run_goes_on_after_so_many_failures_but_never_a_canarys(fleet, refused, allowed, done_):
    fleet.start(*[{"auto_upgrade": "patch"}] * 3)
    fleet.refused = {refused}
    run = fleet.maintain(max_failures=allowed, batch=1)
    assert (len(run.at(Stage.FAILED)), len(run.at(Stage.DONE))) == (1, done_)


def test_rollout_and_refresh_keep_to_windows_unless_told_otherwise(rig, operator):
    cluster = operator.start(*BARE)
    done(cluster.relabel(maintenance_exclusions=f"{datetime.now(UTC):%Y-%m-%d}"))
    operator.offer({"calico": {"values": {"later": 1}}})
    rollout = RolloutJob({identifier(VERSIONS[0]): template(VERSIONS[1])}, 1)
    for run in (operator.plan(), operator.survey(rollout)):
        assert "maintenance window, which opens at" in run.at(Stage.SKIPPED)[0].reason
    assert operator.refresh(ignore_windows=True) == {"subject": Stage.DONE}
    done(cluster.upgrade(VERSIONS[1]))  # The tenant's own request knows no window.


@pytest.mark.parametrize(
    ("entries", "outcome"),
    [
        ([" a = b ", "b=c", "gone=c"], {"1": "c", "2": "c", "3": "c"}),
        (["a"], "is not old=new"),
        (["a=nothing"], "No template"),
        (["a=b", "1=c"], "two successors"),
        (["b=c", "c=b"], "follows itself"),
    ],
)
def test_the_operators_successors(monkeypatch, entries, outcome):
    known = [SimpleNamespace(uuid=str(number), name=name) for number, name in enumerate("aabc", 1)]

    def own_template(reference):
        if not (found := [each for each in known if each.name == reference]):
            raise InvalidInput("No template has that name.")
        return found[0]

    monkeypatch.setattr(inventory, "own_templates", lambda: known)
    monkeypatch.setattr(inventory, "own_template", own_template)
    monkeypatch.setattr(
        maintenance.conf, "settings", lambda: SimpleNamespace(template_successors=entries)
    )
    if isinstance(outcome, dict):
        assert {old: new.name for old, new in maintenance.successors().items()} == outcome
    else:
        with pytest.raises(Misconfigured) as refusal:
            maintenance.successors()
        assert outcome in refusal.value.operator_text
