"""The shipped alert rules, on the gauges that ``status`` prints for clusters in real trouble."""

import contextlib
import dataclasses
import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from magnum_capi import kinds
from magnum_capi.cli import config, metrics, shipped
from magnum_capi.cli.main import main
from magnum_capi.engine import loop, observe
from magnum_capi.errors import Unavailable
from magnum_capi.fleet import inventory, survey
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import names
from magnum_capi.spec.record import Trial
from tests.support.rig.backups import Store
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    kill,
    refuse,
    run_for,
    turn,
)
from tests.support.rig.scenes import CREATED, NOTHING, SPREAD


def refused(text):
    def cause(rig, tmp_path):
        refuse(rig.cluster, text)
        rig.scale(rig.cluster.deployment(), 3)

    return cause


def failing(chart):
    knob = SimpleNamespace(key=Knob.RELEASE_ERROR.narrowed(chart))
    return lambda rig, tmp_path: turn(rig.cluster, knob, "it broke")


def revoked(rig, tmp_path):
    rig.poll("health")
    for each in credentials(rig.cluster):
        del rig.cloud.credentials[each]
    rig.wait(7200)


def restored(rig, tmp_path):
    moment = rig.backups.take()
    rig.cluster.update_group(max_node_count=4).finish()
    rig.settle()
    rig.backups.restore(moment, Store.RECORD)


def dead_node(rig, tmp_path):
    done(rig.cluster.create_group("quota-test", 1, auto_healing_enabled="false"))
    kill(rig.cluster, *rig.cluster.objects(kinds.MACHINE, "quota-test"))
    rig.step_controllers()
    rig.wait(900)


def no_snapshots(rig, tmp_path):
    rig.cloud.store.nodes_work = False
    done(rig.cluster.relabel(etcd_backup_interval="1h", yes="true"))
    rig.wait(7200)


def behind(rig, tmp_path):
    (file := tmp_path / "addons.yaml").write_text("calico: {version: v3.31.99}")
    rig.configure(addons_file=file)


def asleep(rig, tmp_path):
    rig.scale(rig.cluster.deployment(), 5)
    done(rig.cluster.hibernate())
    failing("metrics-server")(rig, tmp_path)


QUOTA = "Quota exceeded for cores: Requested 2, but already used 20 of 20 cores"
# What happens, and the alerts with their owners and causes.
CASES = {
    "nothing": (lambda rig, tmp_path: None, []),
    "quota": (refused(QUOTA), ["TenantTrouble tenant quota"]),
    "no host": (
        refused("No valid host was found."),
        ["ClusterFault operator capacity", "ZoneFull operator capacity"],
    ),
    "a dead node, whatever its name": (dead_node, ["ClusterFault operator nodes"]),
    "calico": (failing("tigera-operator"), ["ClusterFault operator addon"]),
    "an optional add-on": (failing("metrics-server"), ["TenantTrouble tenant addon"]),
    "credential": (revoked, ["TenantTrouble tenant credential"]),
    "restore": (restored, ["ClusterFault operator disagreement"]),
    "old snapshots": (no_snapshots, ["ClusterFault operator backup"]),
    "pause": (lambda rig, tmp_path: rig.pause(), ["ClusterLeftPaused operator"]),
    "maximum": (
        lambda rig, tmp_path: rig.scale(rig.cluster.deployment(), 5),
        ["GroupAtMaximum tenant"],
    ),
    "asleep at its maximum, with an add-on that lacks workers": (asleep, []),
    "behind": (behind, ["FleetBehind operator"]),
}


@pytest.fixture
def gauges(rig, monkeypatch):
    """Gives the samples that the command would print now."""

    def samples(copies=1, outage=False):
        def probe(*call):
            if outage:
                raise Unavailable("The management cluster did not answer.")

        # The stand-in API server has no discovery, and the database is no file.
        monkeypatch.setattr(survey, "management", lambda: SimpleNamespace(request=probe))
        monkeypatch.setattr(inventory, "templates", list)
        [state], _ = survey.gather([rig.cluster.read()[0]])
        states = [dataclasses.replace(state, uuid=f"{state.uuid}-{n}") for n in range(copies)]
        printed = metrics.text(states, management_up=not outage)
        return [s for family in text_string_to_metric_families(printed) for s in family.samples]

    rig.start(*CREATED)
    rig.referee.damaged = True
    return samples


@pytest.fixture
def firing(pytestconfig, tmp_path):
    """Has promtool confirm which alerts fire, once the samples have stood for so many hours."""

    def check(samples, expected, *, written=True, hours=2):
        program = pytestconfig.getoption("--promtool") or pytest.skip("needs --promtool FILE")
        series = []
        for each in samples:
            pairs = ",".join(f"{k}={json.dumps(v)}" for k, v in each.labels.items())
            # promtool's clock starts at 0.
            stamp = f"0+{240 * written}" if "timestamp" in each.name else f"{each.value}+0"
            series.append({"series": f"{each.name}{{{pairs}}}", "values": f"{stamp}x{15 * hours}"})
        wanted = [
            dict(zip(("alertname", "owner", "cause"), f"MagnumCapi{e}".split(), strict=False))
            for e in expected
        ]
        query = {
            "expr": 'group by (alertname, owner, cause) (ALERTS{alertstate="firing"})',
            "eval_time": f"{hours}h",
            "exp_samples": [
                {"labels": "{" + ",".join(f'{k}="{v}"' for k, v in w.items()) + "}", "value": 1}
                for w in wanted
            ],
        }
        test = {"interval": "4m", "input_series": series, "promql_expr_test": [query]}
        files = {"rule_files": [shipped.path("alerts.yaml")], "evaluation_interval": "4m"}
        (file := tmp_path / "test.yaml").write_text(yaml.safe_dump(files | {"tests": [test]}))
        done = subprocess.run([program, "test", "rules", file], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.mark.parametrize("case", CASES)
def test_each_trouble_reaches_whoever_can_mend_it(rig, gauges, firing, tmp_path, case):
    cause, expected = CASES[case]
    cause(rig, tmp_path)
    run_for(rig, 20, 10)
    samples = gauges()
    assert troubles(samples) == [e.partition(" ")[2] for e in expected[:1] if len(e.split()) == 3]
    sleeping = [each.value for each in samples if each.name == "magnum_capi_cluster_asleep"]
    assert sleeping == [cause is asleep]
    firing(samples, expected, hours=73 if case == "behind" else 2)


def troubles(samples):
    found = (s.labels for s in samples if s.name == "magnum_capi_cluster_trouble")
    return [f"{each['owner']} {each['cause']}" for each in found]


@pytest.mark.parametrize("label", ["gpu_operator_enabled", "auto_scaling_enabled"])
@pytest.mark.parametrize("typo", ["ture", "quota", "Timed out"])
def test_a_typo_is_the_tenants_whatever_its_words(rig, gauges, label, typo):
    rig.start(*NOTHING).create(**{label: typo}).finish()
    assert rig.cluster.row["status"] == "CREATE_FAILED"
    assert troubles(gauges()) == ["tenant request"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [(QUOTA, ["tenant quota"]), ("It broke", ["operator nodes", "operator operation"])],
)
def test_a_timeout_keeps_the_code_of_what_it_waited_for(rig, gauges, words, expected):
    refuse(rig.cluster, words)
    rig.cluster.resize(3).finish()
    run_for(rig, 8000, 1000)
    assert rig.cluster.row["status"] == "UPDATE_FAILED"
    assert troubles(gauges()) == expected


@pytest.fixture
def attention(rig, gauges, monkeypatch, capsys):
    """Gives the exit code and the rows of ``status --attention``."""

    def run():
        gauges()
        monkeypatch.setattr(config, "load", lambda files: None)
        monkeypatch.setattr(inventory, "database", contextlib.nullcontext)
        monkeypatch.setattr(inventory, "own_clusters", lambda: [rig.cluster.read()[0]])
        code = main(["status", "--attention", "--exit-code", "--config-file", "unread"])
        return code, capsys.readouterr().out.splitlines()[1:]

    return run


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("calico", "addon/calico: HelmRelease calico is not ready"),
        ("credential", "credential: Application credential"),
        ("restore", "record is older"),
    ],
)
def test_a_cluster_that_needs_attention_is_listed_with_the_cause(
    rig, attention, tmp_path, case, words
):
    assert attention() == (0, [])
    CASES[case][0](rig, tmp_path)
    run_for(rig, 20, 10)
    code, [row] = attention()
    assert (code, words in row) == (3, True), row


@pytest.mark.parametrize(("words", "cause"), [("No valid host", "capacity"), (QUOTA, "quota")])
def test_a_full_zone_is_shown_although_the_group_grows_elsewhere(
    rig, gauges, attention, firing, words, cause
):
    cluster = rig.start(*SPREAD)
    refuse(cluster, words, "az1")
    rig.scale(cluster.deployment(), 2)
    run_for(rig, 20, 10)
    assert_healthy(cluster)
    [held] = [s.labels for s in gauges() if s.name == "magnum_capi_nodegroup_held"]
    assert (held["zone"], held["flavor"], held["cause"]) == ("az1", "m1.medium", cause)
    code, rows = attention()
    told = [row.endswith("No m1.medium in az1: No valid host") for row in rows]
    assert (code, told) == ((0, []) if cause == "quota" else (3, [True]))
    samples = gauges()
    rig.wait(600)
    assert "magnum_capi_nodegroup_held" not in [each.name for each in gauges()]
    firing(samples, [] if cause == "quota" else ["ZoneFull operator capacity"])


def test_an_outage_is_one_alert_and_a_common_fault_is_a_further_one(rig, gauges, firing, tmp_path):
    firing(gauges(3, outage=True), ["ManagementDown operator"])
    failing("tigera-operator")(rig, tmp_path)
    run_for(rig, 20, 10)
    firing(gauges(3), ["ClusterFault operator addon", "ManyClustersFaulty operator addon"])


def test_what_no_conductor_or_command_finishes(rig, gauges, firing):
    firing(gauges(), ["MetricsMissing operator"], written=False)
    firing([], ["MetricsMissing operator"])
    view = observe.everything(rig.cluster.uuid)
    loop.commit(None, view, SaveRecord(view.record.with_trial(Trial("refresh"))))
    rig.configure(autoscaler_chart_version="9.99.0")
    firing(gauges(), ["ChangeUnfinished operator", "DriftLasts operator"], hours=13)
    rig.kube.delete(rig.kube.get(kinds.CONFIG_MAP, view.names.namespace, names.RECORD))
    firing(gauges(), ["ClusterUnreadable operator"])


def test_the_dashboard_asks_only_for_gauges_and_labels_that_exist(rig, gauges, tmp_path):
    for cause in (refused("No valid host was found."), behind):
        cause(rig, tmp_path)
    run_for(rig, 20, 10)
    labels = {each.name: set(each.labels) for each in gauges()}
    for query in dashboard_queries():
        names = re.findall(r"magnum_capi_\w+", query)
        assert names and set(names) <= labels.keys(), query
        asked = re.findall(r"by \((.*?)\)|{{(\w+)}}|(\w+)=~|, (\w+)\)$", query)
        assert set(re.findall(r"\w+", str(asked))) <= labels[names[0]], query


def test_prometheus_accepts_the_dashboards_queries(pytestconfig, tmp_path):
    program = pytestconfig.getoption("--promtool") or pytest.skip("needs --promtool FILE")
    rules = [{"record": "panel", "expr": each} for each in dashboard_queries()[1:]]
    (file := tmp_path / "rules.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]})
    )
    done = subprocess.run([program, "check", "rules", "--lint=none", file], capture_output=True)
    assert done.returncode == 0, done


def dashboard_queries():
    """The list of projects, and then each panel's, with its legend as a comment."""
    board = json.loads(shipped.text("dashboard.json"))
    targets = (target for panel in board["panels"] for target in panel["targets"])
    drawn = (f"{each['expr']} # {each.get('legendFormat', '')}" for each in targets)
    return [board["templating"]["list"][1]["query"], *drawn]


def test_the_manual_names_every_alert():
    page = (Path(__file__).parents[2] / "docs/operators/alerts.rst").read_text()
    rules = re.findall(r"alert: (\w+)", shipped.text("alerts.yaml"))
    assert sorted(re.findall(r"MagnumCapi\w+", page)) == sorted(rules)


def test_add_ons_that_flux_has_yet_to_restart_for_a_rotation_get_their_time(rig):
    cluster = rig.start(*CREATED)
    rig.wait(3600)
    assert not cluster.rotate_credential().finish().error
    assert_healthy(cluster)
    rig.wait(601)
    assert_fault(cluster, "addon/cloud-controller", "waiting for Flux")
