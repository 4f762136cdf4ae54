"""What a refresh delivers and what it keeps, and how it and a rollout go through a fleet."""

import base64
import copy
import json
import re
import time
from importlib import resources
from types import SimpleNamespace

import pytest

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.cloud import magnum_api
from magnum_capi.engine import observe
from magnum_capi.errors import Code, InvalidInput
from magnum_capi.fleet import trial
from magnum_capi.fleet.jobs import RolloutJob
from magnum_capi.fleet.waves import Stage
from magnum_capi.operations.operator import refresh_of
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import annotations, names
from magnum_capi.spec.addons.refresh import Overrides
from magnum_capi.status.findings import Fault, group_subject
from tests.support.rig.backups import Store
from tests.support.rig.cluster import VERSIONS, Cluster, create_template
from tests.support.rig.looks import assert_healthy, done, nodes, refusal, releases, turn
from tests.support.rig.operator import OWN
from tests.support.rig.scenes import CREATED, SPREAD

NEW = {"calico": {"version": "v3.31.99"}}
BUNDLE = "-----BEGIN CERTIFICATE-----\nbmV3\n-----END CERTIFICATE-----\n"


def five_clusters(rig):
    for number in range(3):
        extra = Cluster(rig, f"extra-{number}")
        rig.load(time.time(), rig.api.copy(), rig.cloud, rig._memories, extra)
        extra.create(3 + number).finish()
        rig.settle(extra)


@pytest.fixture
def five(operator):
    operator.start(*CREATED, five_clusters)
    extras = (Cluster(operator.rig, f"extra-{number}") for number in range(3))
    operator.clusters = [*extras, operator.rig.cluster, operator.rig.bystander]
    operator.wait()
    operator.offer(NEW)
    return {each.name: each for each in operator.clusters}


def version(cluster):
    return releases(cluster)["calico"]["chart"]["spec"]["version"]


def lags(cluster):
    return [str(lag) for lag in refresh_of(observe.everything(cluster.uuid), Overrides()).lags]


def break_calico(cluster, error):
    turn(cluster, SimpleNamespace(key=Knob.RELEASE_ERROR.narrowed("tigera-operator")), error)


def test_it_delivers_versions_values_templates_and_releases_and_no_node(operator, tmp_path):
    cluster = operator.start(*CREATED)
    before, running = releases(cluster), nodes(cluster)
    assert operator.refresh() == {"subject": Stage.CURRENT}
    (tmp_path / "addons").mkdir()
    (tmp_path / "addons/metrics-server.yaml.j2").write_text("replicas: 3")
    (tmp_path / "kubeadm-config-template.yaml.j2").write_text("not: used")
    operator.rig.configure(template_dir=tmp_path)
    operator.offer(NEW | OWN | {"cinder-csi": {"values": {"logLevel": 5}}})
    operator.wait()
    assert releases(cluster) == before

    assert operator.refresh() == {"subject": Stage.DONE}
    after = releases(cluster)
    changed = {name for name in after if after[name] != before.get(name)}
    assert changed == {"calico", "agent", "cinder-csi", "metrics-server"}
    assert (version(cluster), after["cinder-csi"]["values"]["logLevel"]) == ("v3.31.99", 5)
    assert after["metrics-server"]["values"] == {"replicas": 3}
    assert (nodes(cluster), lags(cluster), cluster.row["status"]) == (
        running,
        [],
        "CREATE_COMPLETE",
    )


def test_only_a_name_takes_a_release_a_pin_or_a_value_away(operator):
    cluster = operator.start(*CREATED)
    before = releases(cluster)
    operator.offer({"calico": {"version": "v3.31.99", "values": {"mtu": 1}}} | OWN)
    operator.refresh()
    delivered = releases(cluster)
    with pytest.raises(InvalidInput, match="agent cannot be removed"):
        operator.plan(remove=["agent"])

    for silent in ({}, {"agent": {"enabled": False}, "metrics-server": {"enabled": False}}):
        operator.offer(silent)
        [member] = operator.plan().members
        assert member.stage is Stage.CURRENT
        assert all(word in " ".join(member.notes) for word in ("--reset calico", "--remove agent"))
    operator.refresh(remove=["agent"])
    assert releases(cluster) == {name: delivered[name] for name in before}
    operator.refresh(reset=["calico"])
    assert releases(cluster) == before
    assert_healthy(cluster)


@pytest.mark.parametrize("way", ["refresh", "reset", "upgrade"])
def test_no_change_of_the_file_makes_flux_reinstall_a_release(operator, way):
    cluster = operator.start(*CREATED)
    before = copy.deepcopy(releases(cluster))
    operator.offer(
        {
            "calico": {"namespace": "elsewhere", "version": "v3.31.99"},
            "cinder-csi": {"chart": "another", "version": "9.9.9"},
            "metrics-server": {"chart": "mirror/metrics-server"},
        }
    )
    if way == "upgrade":
        done(cluster.upgrade(VERSIONS[0]))
        assert "calico, cinder-csi in their namespaces" in cluster.row["status_reason"]
    else:
        reset = ["calico", "cinder-csi"] if way == "reset" else []
        notes = operator.plan(reset=reset).members[0].notes
        assert ["Flux would uninstall it" in note for note in notes] == [True, True]
        assert operator.refresh(reset=reset) == {"subject": Stage.DONE}
    before["calico"]["chart"]["spec"]["version"] = "v3.31.99"
    before["metrics-server"]["chart"]["spec"]["chart"] = "mirror/metrics-server"
    # An upgrade restarts the autoscaler, which is no add-on.
    assert releases(cluster) == before | {names.AUTOSCALER: releases(cluster)[names.AUTOSCALER]}


@pytest.mark.parametrize("field", ["releaseName", "targetNamespace", "storageNamespace"])
def test_a_template_file_that_would_reinstall_a_release_is_refused(operator, tmp_path, field):
    cluster = operator.start(*CREATED)
    before, name = releases(cluster), "helm-release.yaml.j2"
    text = resources.files("magnum_capi.templates").joinpath(name).read_text()
    (tmp_path / name).write_text(re.sub(f"{field}: .*", f"{field}: other", text))
    operator.rig.configure(template_dir=tmp_path)
    [member] = operator.plan().members
    assert (member.stage, f"another {field}" in member.reason) == (Stage.SKIPPED, True)
    assert f"another {field}" in refusal(cluster.upgrade(VERSIONS[1]))
    assert releases(cluster) == before


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_a_new_bundle_restarts_its_readers_even_if_the_run_is_killed(operator, tmp_path, writes):
    cluster, rig = operator.start(*CREATED), operator.rig
    before, file = releases(cluster), tmp_path / "ca.pem"
    file.write_text(BUNDLE)
    rig.configure(cloud_ca_file=file)

    def secret():
        return rig.kube.get(kinds.SECRET, cluster.names.namespace, names.CLOUD_SECRET)

    owner, run = secret()["metadata"]["annotations"][annotations.CREDENTIAL], operator.plan()
    [member] = run.members
    rig.crash_after = rig.writes + writes
    rig.task(
        cluster,
        "refresh",
        {},
        lambda: run.job.begin(observe.everything(cluster.uuid), member.changes),
    ).finish()
    assert operator.refresh() == {"subject": Stage.DONE}
    assert base64.b64decode(secret()["data"]["cacert"]).decode() == BUNDLE
    assert secret()["metadata"]["annotations"][annotations.CREDENTIAL] == owner
    restarted = {name for name, spec in releases(cluster).items() if spec != before[name]}
    assert restarted == {"cloud-controller", "cinder-csi"}

    done(cluster.upgrade(VERSIONS[1]))
    assert annotations.BUNDLE_AT in json.dumps(releases(cluster)["cloud-controller"])
    rig.configure(cloud_ca_file=None)
    assert lags(cluster) == []
    operator.refresh(reset=["ca-bundle"])
    assert "cacert" not in secret()["data"]


def test_a_notice_goes_once_a_refresh_has_mended_its_cause(operator):
    cluster = operator.start(*CREATED)
    operator.offer(OWN)
    operator.refresh()
    operator.offer({})
    done(cluster.upgrade(VERSIONS[0]))
    assert "keeps the add-ons agent" in cluster.row["status_reason"]
    operator.refresh(remove=["agent"])
    assert (cluster.row["status"], cluster.row["status_reason"]) == ("UPDATE_COMPLETE", None)


@pytest.mark.parametrize("lost", [True, False], ids=["lost", "restored"])
def test_a_repair_keeps_the_values_that_the_file_no_longer_has(rig, operator, tmp_path, lost):
    cluster, backup = operator.start(*CREATED), rig.backups.take()
    values = {"podAnnotations": {"site": "a"}, "logVerbosityLevel": 5, "secret": {"name": "own"}}
    agent = OWN["agent"] | {"values": {"a": {"b": 1}}}
    operator.offer({"cloud-controller": {"values": values}, "agent": agent})
    (bundle := tmp_path / "ca.pem").write_text(
        "-----BEGIN CERTIFICATE-----\nA\n-----END CERTIFICATE-----"
    )
    rig.configure(cloud_ca_file=bundle)
    operator.refresh()
    addons = set(observe.everything(cluster.uuid).record.cluster.addons)
    if lost:
        rig.kube.delete(rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.RECORD))
    else:
        rig.backups.restore(backup, Store.RECORD)
    operator.offer(OWN)
    done(cluster.repair())
    assert set(observe.everything(cluster.uuid).record.cluster.addons) == addons
    before = releases(cluster)
    done(cluster.upgrade(VERSIONS[1]))
    now = releases(cluster)
    assert now["agent"] == before["agent"]
    assert now["cloud-controller"]["values"]["secret"]["name"] == "own"
    assert now["cloud-controller"]["chart"] != before["cloud-controller"]["chart"]


def test_a_restored_record_takes_no_refresh_back(operator):
    cluster = operator.start(*CREATED)
    moment = operator.rig.backups.take()
    operator.offer(NEW)
    operator.refresh()
    operator.rig.backups.restore(moment, Store.RECORD)
    operator.offer({"calico": {"values": {"mtu": 1}}})
    operator.wait()
    [member] = operator.plan(include_unhealthy=True).members
    assert (member.stage, "magnum-capi repair" in member.reason) == (Stage.SKIPPED, True)
    assert version(cluster) == "v3.31.99"


def test_the_smallest_goes_first_and_each_batch_waits_for_the_last(operator, five):
    assert set(operator.refresh().values()) == {Stage.DONE}
    events = [
        line.partition(",")[0] for line in operator.said if "begins" in line or "done" in line
    ]
    assert events == [
        *("bystander begins", "bystander done"),
        *("subject begins", "extra-0 begins", "subject done", "extra-0 done"),
        *("extra-1 begins", "extra-2 begins", "extra-1 done", "extra-2 done"),
    ]


def test_a_change_that_the_canary_lacks_gets_a_canary_of_its_own(operator, five):
    operator.clusters = [five["bystander"]]
    operator.refresh()
    operator.clusters = list(five.values())
    operator.offer(NEW | OWN)
    steps = [(step, [each.name for each in wave]) for step, wave in operator.plan(batch=5).waves()]
    assert steps == [
        ("canary", ["bystander"]),
        ("canary", ["subject"]),
        ("batch 1", ["extra-0", "extra-1", "extra-2"]),
    ]


def test_a_failure_in_a_batch_stops_every_run_until_it_is_mended_or_skipped(operator, five):
    def spoil():
        if version(five["subject"]) == "v3.31.99":
            break_calico(five["subject"], "it broke")

    operator.meanwhile = spoil
    for _ in range(2):
        stages = operator.refresh()
        assert [stages[name] for name in ("subject", "extra-1")] == [Stage.FAILED, Stage.DUE]
    assert version(five["extra-1"]) != "v3.31.99"
    stages = operator.refresh(skip=frozenset([five["subject"].uuid]))
    assert [stages[name] for name in ("subject", "extra-2")] == [Stage.SKIPPED, Stage.DONE]

    # The fix goes to the cluster that the last change broke, although that is unhealthy.
    operator.offer({"calico": {"version": "v3.31.100"}})
    run = operator.plan()
    assert next(run.waves()) == ("canary", [run.members[0]])
    assert run.members[0].name == "subject"


def test_unhealthy_busy_and_paused_clusters_are_listed_and_left(operator, five):
    rig, sick = operator.rig, five["extra-0"]
    turn(sick, SimpleNamespace(key=Knob.RELEASE_ERROR.narrowed("metrics-server")), "no room")
    operator.wait()
    operator.wait()
    rig.kube.patch(five["extra-1"].objects(kinds.CLUSTER)[0], {"spec": {"paused": True}})
    run = operator.plan()
    # This one turns busy after the plan, which leaves the next to be the canary.
    turn(five["bystander"], Knob.HOLD, "boot")
    five["bystander"].resize(2).finish()
    run.carry_out()
    reasons = {member.name: member.reason for member in run.at(Stage.SKIPPED)}
    assert reasons.keys() == {"extra-0", "extra-1", "bystander"}
    for name, word in (("extra-0", "no room"), ("extra-1", "paused"), ("bystander", "PROGRESS")):
        assert (word in reasons[name], version(five[name]) != "v3.31.99") == (True, True)
    assert "subject begins, as the canary" in operator.said
    assert operator.refresh(include_unhealthy=True)["extra-0"] is Stage.DONE


def test_a_file_that_changes_during_a_run_reaches_no_further_cluster(operator, five):
    operator.meanwhile = lambda: operator.offer({"calico": {"version": "v3.31.666"}})
    stages = operator.refresh()
    assert [stages[name] for name in ("bystander", "subject")] == [Stage.DONE, Stage.FAILED]
    assert "v3.31.666" not in map(version, five.values())


def test_without_a_conductor_the_canary_times_out(operator):
    operator.start(*CREATED)
    operator.offer(NEW)
    run = operator.plan()
    operator.clusters = []
    run.carry_out()
    assert run.members[0].reason.endswith("No conductor has written its add-ons yet.")


class Rollouts:
    """Of two clusters, with ``subject`` as the canary."""

    def __init__(self, operator, monkeypatch):
        self.operator, self.asked, self.refusal = operator, [], None
        operator.clusters = [operator.start(*CREATED), operator.rig.bystander]
        operator.rig.referee.losses.asked_elsewhere |= releases(operator.rig.bystander).keys()
        monkeypatch.setattr(magnum_api, "upgrade", self._upgrade)

    def _upgrade(self, uuid, template, max_batch_size):
        [target] = [each for each in self.operator.clusters if each.uuid == uuid]
        if self.refusal and target.name == "subject":
            raise InvalidInput(self.refusal)
        self.asked.append(target.name)
        assert not target.upgrade(VERSIONS[1]).finish().error

    def run(self, **pace):
        old, new = (
            SimpleNamespace(uuid=identifier(each), public=True, project_id=None)
            for each in VERSIONS[:2]
        )
        job = RolloutJob({old.uuid: new}, 1)
        run = self.operator.survey(job, canary=self.operator.rig.cluster.uuid, timeout=600, **pace)
        run.carry_out()
        return [(member.stage, member.reason[:19]) for member in run.members]


@pytest.fixture
def rollouts(operator, monkeypatch):
    return Rollouts(operator, monkeypatch)


def trials(cluster):
    return observe.everything(cluster.uuid).record.trials


def test_a_rollout_stops_at_a_stalled_canary_and_upgrades_each_cluster_once(rig, rollouts):
    rig.configure(progress_timeout=30)
    turn(rig.cluster, Knob.HOLD, "boot")
    for _ in range(2):
        assert rollouts.run() == [(Stage.FAILED, "It is UPDATE_FAILED"), (Stage.DUE, "")]
    turn(rig.cluster, Knob.HOLD, None)
    rig.settle()
    assert rollouts.run() == [(Stage.DONE, "")] * 2
    assert (rollouts.asked, rollouts.run()) == (["subject", "bystander"], [])


def test_a_stall_is_a_failure_whatever_faults_the_canary_had_before(rig, operator, rollouts):
    had = [
        Fault(group_subject(name), Code.NODES, "A node is not ready") for name in rig.cluster.groups
    ]
    rig.configure(progress_timeout=30)
    turn(rig.cluster, Knob.HOLD, "boot")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "faults", lambda view: had)
        assert rollouts.run(include_unhealthy=True)[0] == (Stage.FAILED, "It is UPDATE_FAILED")
    for _ in range(3):
        operator.wait(300)
    assert rig.cluster.row["status"] == "UPDATE_COMPLETE"
    assert rollouts.run(include_unhealthy=True)[0] == (Stage.FAILED, "Its upgrade has sta")
    assert rollouts.asked == ["subject"]


def plan_of_rollout(operator, name):
    old, new = (SimpleNamespace(uuid=identifier(each), public=True) for each in (VERSIONS[0], name))
    [member] = operator.survey(RolloutJob({old.uuid: new}, 1)).members
    return member


def test_a_rollouts_plan_counts_every_node_and_names_what_changes(operator):
    cluster = operator.start(*SPREAD)
    proxy, audit = "http://proxy.example:3128", {"audit_log_enabled": "true"}
    new = create_template("new", VERSIONS[0], flavor_id="gpu", http_proxy=proxy, labels=audit)
    member = plan_of_rollout(operator, new)
    assert member.stage is Stage.DUE, member.reason
    assert [each.summary for each in member.changes] == [f"replaces {len(nodes(cluster))} nodes"]
    notes = " ".join(member.notes)
    for field in (
        'flavor: "m1.medium" -> "gpu"',
        "proxy.HTTP_PROXY: unset",
        "api_server.audit_log",
    ):
        assert field in notes


def test_a_full_quota_is_a_skip_with_its_reason(operator):
    cluster = operator.start(*CREATED)
    operator.rig.cloud.quota = {"instances": 0}
    member = plan_of_rollout(operator, VERSIONS[1])
    assert (member.stage, "quota lacks instances" in member.reason) == (Stage.SKIPPED, True)
    assert trials(cluster) == ()


def test_an_upgrade_that_magnum_refuses_is_a_skip_and_leaves_no_trial(rig, rollouts):
    rollouts.refusal = "The quota is full"
    assert rollouts.run() == [(Stage.SKIPPED, "The quota is full"), (Stage.DONE, "")]
    assert trials(rig.cluster) == ()


@pytest.mark.parametrize("later", ["paused", "not chosen", "another canary", "rollout"])
def test_a_failed_canary_stops_runs_that_would_pass_it_by(rig, operator, rollouts, later):
    canary, other = operator.clusters
    operator.offer(NEW)
    operator.meanwhile = lambda: break_calico(canary, "it broke")
    assert operator.refresh(canary=canary.uuid)["subject"] is Stage.FAILED
    operator.offer(NEW | OWN if later == "another canary" else NEW)
    rig.pause(later == "paused")
    if later == "rollout":
        assert [stage for stage, _ in rollouts.run()] == [Stage.FAILED, Stage.DUE]
    else:
        only = other.name if later == "not chosen" else None
        stages = operator.refresh(only=only, canary=other.uuid)
        assert stages == {"subject": Stage.FAILED, "bystander": Stage.DUE}
    assert (version(other) != "v3.31.99", rollouts.asked) == (True, [])
    rig.pause(False)
    assert operator.refresh(skip=frozenset([canary.uuid]))["bystander"] is Stage.DONE


def test_a_run_with_nothing_to_begin_leaves_the_trials_of_others_alone(operator, rollouts):
    canary, other = operator.clusters
    operator.offer(NEW)
    operator.meanwhile = lambda: break_calico(canary, "it broke")
    assert operator.refresh(canary=canary.uuid)["subject"] is Stage.FAILED
    operator.offer({})
    assert operator.refresh(only=other.name) == {"bystander": Stage.CURRENT}
    assert len(trials(canary)) == 1


def test_an_owners_request_during_a_refresh_is_no_failure_and_no_proof(rig, operator, rollouts):
    canary, _ = operator.clusters

    def upgrade():
        operator.meanwhile = lambda: None
        turn(canary, Knob.HOLD, "boot")
        assert not canary.upgrade(VERSIONS[1]).finish().error

    operator.offer(NEW)
    operator.meanwhile = upgrade
    stages = operator.refresh(canary=canary.uuid)
    assert stages == {"subject": Stage.SKIPPED, "bystander": Stage.DONE}
    assert ("bystander begins, as the canary" in operator.said, len(trials(canary))) == (True, 1)
    turn(canary, Knob.HOLD, None)
    assert (operator.refresh(timeout=600)["subject"], trials(canary)) == (Stage.DONE, ())
