"""An upgrade keeps what it does not mention, polls change no add-on, and a stall has a way out."""

import json

import pytest

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import uid
from magnum_capi.spec import names
from tests.support.rig.cluster import MASTER, VERSIONS, WORKER, create_template
from tests.support.rig.looks import (
    assert_fault,
    assert_healthy,
    credentials,
    done,
    nodes,
    refusal,
    releases,
    run_for,
    turn,
)
from tests.support.rig.scenes import CREATED, NOTHING

STORAGE = "storage:\n  source: calico\n  version: 1.2.3\n  values: {pool: fast}\n"


def uids(cluster):
    return {uid(each) for each in cluster.objects(kinds.HELM_RELEASE)}


def with_file(rig, tmp_path, text, template=VERSIONS[0]):
    file = tmp_path / "addons.yaml"
    file.write_text(text)
    cluster = rig.start(*NOTHING)
    rig.configure(addons_file=file)
    if template not in VERSIONS:
        create_template(template, template)
    done(cluster.create(0, template))
    return cluster, file


def test_a_template_turns_a_thing_off_only_by_saying_so(rig):
    cluster = rig.start(*NOTHING)
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    settings = {
        "auto_scaling_enabled": "true",
        "csi_cinder_reclaim_policy": "Retain",
        "audit_log_enabled": "true",
        "oidc_issuer_url": "https://login.example.org",
        "oidc_client_id": "shop",
    }

    def in_force():
        text = json.dumps([releases(cluster), cluster.objects(kinds.CONTROL_PLANE)[0]["spec"]])
        signs = (
            f'"{names.AUTOSCALER}"',
            "Retain",
            "audit-log-path",
            "oidc-issuer-url",
            "proxy.example",
        )
        return [sign in text for sign in signs]

    full = create_template("full", "v1.33.5", labels=settings, http_proxy="proxy.example:3128")
    done(cluster.create(1, full, **settings))
    done(cluster.upgrade(create_template("patched", "v1.33.6")))
    assert in_force() == [True] * 5
    assert all(name in cluster.row["status_reason"] for name in [*settings, "http_proxy"])

    rig.referee.losses.asked_elsewhere = {names.AUTOSCALER}
    off = dict.fromkeys(settings, "false") | {"csi_cinder_reclaim_policy": "Delete"}
    off |= {"oidc_issuer_url": "", "oidc_client_id": ""}
    done(cluster.upgrade(create_template("off", "v1.33.6", labels=off, http_proxy="none")))
    assert in_force() == [False] * 5
    assert cluster.row["status_reason"].startswith(f"Node group {WORKER}: Autoscaling is off")
    assert [name for name in [*off, "http_proxy"] if name in cluster.row["status_reason"]] == [
        "auto_scaling_enabled"
    ]


def test_a_release_stays_until_the_operator_turns_it_off(rig, tmp_path):
    cluster, file = with_file(rig, tmp_path, STORAGE)
    before = releases(cluster)["storage"]
    file.write_text("")
    done(cluster.upgrade(VERSIONS[1]))
    assert releases(cluster)["storage"] == before
    assert "keeps the add-ons storage" in cluster.row["status_reason"]

    file.write_text("storage: {enabled: false}")
    rig.settle()
    assert "storage" in releases(cluster)
    rig.referee.losses.asked_elsewhere = {"storage"}
    done(cluster.upgrade(VERSIONS[1]))
    assert ("storage" in releases(cluster), cluster.row["status_reason"]) == (False, None)


def test_calicos_crds_outlive_a_move_to_an_older_calico(rig, tmp_path):
    cluster, file = with_file(rig, tmp_path, "", "v1.36.1")
    before = uids(cluster)
    file.write_text("calico: {version: v3.31.6}")
    done(cluster.upgrade("v1.36.1"))
    assert releases(cluster)["calico"]["chart"]["spec"]["version"] == "v3.31.6"
    assert (uids(cluster), "calico-crds" in releases(cluster)) == (before, True)


def test_add_ons_stay_as_they_were_delivered(rig, tmp_path):
    cluster = rig.start(*CREATED)
    before, [old] = releases(cluster), credentials(cluster)
    (tmp_path / "addons").mkdir()
    for name in ("calico", "cloud-controller"):
        (tmp_path / "addons" / f"{name}.yaml.j2").touch()
    rig.configure(template_dir=tmp_path)
    for name, patch in (("calico", None), ("cinder-csi", {"spec": {"values": {"edited": 1}}})):
        found = rig.kube.get(kinds.HELM_RELEASE, cluster.names.namespace, name)
        rig.kube.patch(found, patch) if patch else rig.kube.delete(found)
    rig.referee.losses.asked_elsewhere = {"cinder-csi"}
    rig.settle()
    assert releases(cluster) == before

    done(cluster.rotate_credential())
    [new] = credentials(cluster)
    assert (
        json.dumps(releases(cluster)) == json.dumps(before).replace(old, new) != json.dumps(before)
    )


def stalled(rig):
    cluster = rig.start(*CREATED)
    rig.referee.damaged = True
    turn(cluster, Knob.SERVER_ERROR, "The image is corrupt")
    assert not cluster.upgrade(VERSIONS[1]).finish().error
    run_for(rig, 3900, 300)
    assert cluster.row["status"] == "UPDATE_FAILED"
    assert "The image is corrupt" in cluster.row["status_reason"]
    run_for(rig, 900, 300)
    # Magnum accepts an upgrade in no other status, so the groups and health tell the truth.
    assert cluster.row["status"] == "UPDATE_COMPLETE"
    assert "has stalled, and is not finished" in cluster.row["status_reason"]
    assert cluster.groups[MASTER]["status"] == "UPDATE_FAILED"
    assert_fault(cluster, f"nodegroup/{MASTER}", "Its rollout has stalled")
    return cluster


@pytest.mark.parametrize("version", [VERSIONS[0], "v1.34.4"], ids=["back", "corrected"])
def test_a_stalled_upgrade_is_taken_back_or_corrected(rig, version):
    def running(cluster):
        return nodes(cluster), releases(cluster) | {names.AUTOSCALER: None}  # which restarts

    before = running(rig.start(*CREATED))
    cluster = stalled(rig)
    assert "skips a minor" in refusal(cluster.upgrade(VERSIONS[2]))
    if version not in VERSIONS:
        create_template(version, version)
    assert not cluster.upgrade(version).finish().error
    turn(cluster, Knob.SERVER_ERROR, None)
    rig.referee.damaged = False
    rig.settle()
    assert (cluster.row["coe_version"], cluster.row["status_reason"]) == (version, None)
    assert (running(cluster) == before) == (version == VERSIONS[0])


def test_a_stalled_upgrade_ends_by_itself_once_its_cause_is_gone(rig):
    cluster = stalled(rig)
    turn(cluster, Knob.SERVER_ERROR, None)
    run_for(rig, 3000, 300)
    assert (cluster.row["coe_version"], cluster.row["status_reason"]) == (VERSIONS[1], None)
    assert_healthy(cluster)


def test_there_is_no_way_back_once_the_control_plane_runs_the_new_version(rig):
    cluster = rig.start(*CREATED)
    turn(cluster, Knob.SERVER_ERROR, "No such flavor", cluster.deployment(WORKER))
    cluster.upgrade(VERSIONS[1]).finish()
    run_for(rig, 6000, 600)
    assert "Going from v1.34.3 to v1.33.5 is a downgrade" in refusal(cluster.upgrade(VERSIONS[0]))
