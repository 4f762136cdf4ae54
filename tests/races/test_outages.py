"""What tenants and operators see of an outage. A functional test has one on real servers."""

import base64
import json
import re

import pytest

from magnum_capi import kinds
from magnum_capi.spec.names import CLOUD_SECRET
from tests.support.front import DOWN, MESSAGE, SLOW
from tests.support.rig.cluster import OWNER, WORKER
from tests.support.rig.looks import (
    assert_healthy,
    credentials,
    done,
    health,
    nodes,
    run_until,
    run_until_health,
    run_until_row,
)
from tests.support.rig.outages import ADDRESS, api_failing, cloud_failing
from tests.support.rig.scenes import CREATED, GROUPS, NOTHING

NOT_ANSWERING, NOT_SET_UP = "is not answering", "is not set up for this driver"
REVOCATION = "Keystone DELETE"
OLD_CA, NEW_CA = (
    f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
    for body in ("T0xEQ0EK", "TkVXQ0EK")
)


@pytest.fixture
def cluster(rig):
    """Healthy before and after the test, which neither fails it nor takes a node from it."""
    cluster = rig.start(*GROUPS)
    rig.configure(credential_check_interval=2)
    assert_healthy(cluster)
    before = nodes(cluster) - nodes(cluster, "a")
    yield cluster
    rig.settle()
    assert_healthy(cluster)
    assert cluster.row["status"].endswith("_COMPLETE")
    assert before <= nodes(cluster)
    assert [line for line in rig.log if "_FAILED" in line] == []


@pytest.fixture
def warned(caplog):
    def warned(*texts):
        warnings = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
        return any(all(text in line for text in texts) for line in warnings)

    return warned


def assert_tenant_never_sees(cluster, *texts):
    rows = [cluster.row, *cluster.groups.values()]
    reasons = json.dumps([[row["status_reason"], row.get("health_status_reason")] for row in rows])
    assert [text for text in texts if text in reasons] == [], reasons


def run_until_resized(cluster, count):
    """Returns the verdicts of the health polls on the way."""
    verdicts = set()

    def complete():
        verdicts.add(cluster.row["health_status"])
        return cluster.groups[WORKER]["status"] == "UPDATE_COMPLETE"

    run_until(cluster.rig, complete)
    assert cluster.groups[WORKER]["node_count"] == count
    assert cluster.deployment()["status"]["readyReplicas"] == count
    return verdicts


def server_groups(cluster):
    return [each for each in cluster.remains() if each.startswith("server-group")]


@pytest.mark.parametrize("answer", [DOWN, SLOW, 403, 409, 429, 500])
def test_a_resize_outlasts_a_management_outage(rig, cluster, warned, answer):
    for_tenant = NOT_SET_UP if answer == 403 else NOT_ANSWERING
    for_operator = "did not answer" if answer in (DOWN, SLOW) else f"{answer}, {MESSAGE}"
    rig.referee.damaged = True  # It knows of no resize that is left to the polls.
    with api_failing(answer):
        cluster.resize(3).finish()
        status, reasons = health(cluster)
        assert (status, cluster.row["status"]) == ("UNKNOWN", "UPDATE_IN_PROGRESS")
        assert for_tenant in reasons["cluster"]
        run_until_row(cluster, reason=for_tenant)
        assert_tenant_never_sees(cluster, MESSAGE, ADDRESS, "namespaces")
        assert warned(cluster.uuid, for_operator)
    run_until_resized(cluster, 3)
    assert not run_until_row(cluster, "UPDATE_COMPLETE")["status_reason"]


def test_a_resize_outlasts_writes_that_all_conflict(rig, cluster):
    rig.referee.damaged = True
    with api_failing(409, "^(PATCH|PUT) ") as struck:
        cluster.resize(3).finish()
        assert struck
        assert cluster.row["status"] == "UPDATE_IN_PROGRESS"
    run_until_resized(cluster, 3)


def test_a_missing_crd_is_named_to_the_operator_alone(cluster, warned):
    before = cluster.row["status"]
    with api_failing(404, "/helmreleases"):
        status, reasons = health(cluster)
    assert (status, cluster.row["status"]) == ("UNKNOWN", before)
    assert NOT_SET_UP in reasons["cluster"]
    assert warned(cluster.uuid, "CRD helmreleases.helm.toolkit.fluxcd.io")
    assert_tenant_never_sees(cluster, "helmreleases", "CRD")


@pytest.mark.parametrize(
    ("failing", "answer", "match", "reason", "at_once"),
    [
        (cloud_failing, 500, "POST .*/application_credentials", "Keystone answered 500", True),
        (api_failing, DOWN, "", NOT_ANSWERING, True),
        # These two strike once some of the cluster is made, and keep it from being undone.
        (cloud_failing, 429, "/os-server-groups", "Nova answered 429", False),
        (api_failing, 500, "/configmaps", NOT_ANSWERING, False),
    ],
)
def test_a_create_that_cannot_start_says_why_and_leaves_nothing(
    rig, failing, answer, match, reason, at_once
):
    def is_undone():
        return all(each.startswith("row ") for each in cluster.remains())

    cluster = rig.start(*NOTHING)
    with failing(answer, match):
        cluster.create(0).finish()
        assert reason in run_until_row(cluster, "CREATE_FAILED")["status_reason"]
    assert is_undone() or not at_once
    run_until(rig, is_undone)
    assert cluster.row["status"] == "CREATE_FAILED"


def test_keystones_outage_is_no_fault_of_a_cluster(rig, cluster):
    with cloud_failing(DOWN, "Keystone") as struck:
        for _ in range(3):
            rig.wait(10)
            assert_healthy(cluster)
    assert struck


def test_keystones_401_passes_for_a_dead_credential_only_while_it_lasts(rig, cluster):
    with cloud_failing(401, "Keystone"):
        run_until(rig, lambda: cluster.row["health_status"] == "UNHEALTHY")
        assert "credential" in health(cluster)[1]
    run_until(rig, lambda: cluster.row["health_status"] == "HEALTHY")


def test_a_credential_that_nothing_uses_is_found_dead(rig):
    cluster = rig.start(*CREATED)
    rig.configure(credential_check_interval=2)
    [credential] = credentials(cluster)
    assert_healthy(cluster)
    del rig.cloud.credentials[credential]
    run_until_health(cluster, "credential", credential)


@pytest.mark.parametrize("answer", [SLOW, 409, 500])
def test_work_that_waits_for_the_cloud_holds_up_no_other(rig, cluster, answer):
    """A group's delete needs Nova, and the end of a rotation needs Keystone."""
    with cloud_failing(answer, f"{REVOCATION}|/os-server-groups") as struck:
        cluster.rotate_credential(OWNER).finish()
        cluster.delete_group("a").finish()
        run_until(rig, lambda: assert_healthy(cluster) or re.search(REVOCATION, str(struck)))
        cluster.resize(3).finish()
        assert run_until_resized(cluster, 3) == {"HEALTHY"}
        words = "Nova did not answer in time" if answer == SLOW else f"Nova answered {answer}"
        assert re.search(r"\ba\b", run_until_row(cluster, reason=words)["status_reason"])
        assert len(credentials(cluster)) == 2
    run_until(rig, lambda: assert_healthy(cluster) or "a" not in cluster.groups)
    run_until_row(cluster, "UPDATE_COMPLETE")
    run_until(rig, lambda: assert_healthy(cluster) or len(credentials(cluster)) == 1)
    assert len(server_groups(cluster)) == 1


def test_a_cloud_that_forbids_a_clean_up_is_reported_and_fails_nothing(rig, cluster, warned):
    with cloud_failing(403, f"{REVOCATION}|/os-server-groups"):
        cluster.rotate_credential(OWNER).finish()
        cluster.delete_group("a").finish()
        run_until(rig, lambda: "a" not in cluster.groups)
        assert warned("may remain", "Nova answered 403")
        run_until(rig, lambda: cluster.row["health_status"] == "UNHEALTHY")
        assert "credential" in health(cluster)[1]
        assert warned(cluster.uuid, "Keystone answered 403")
    run_until(rig, lambda: len(credentials(cluster)) == 1)
    run_until_row(cluster, "UPDATE_COMPLETE")


def test_a_delete_ends_although_keystone_forbids_the_revocation(rig, caplog):
    cluster = rig.start(*CREATED)
    [credential] = credentials(cluster)
    with cloud_failing(403, REVOCATION):
        cluster.delete().finish()
        run_until(rig, lambda: not cluster.row)
    assert cluster.remains() == [f"credential {rig.cloud.credentials[credential]['name']}"]
    assert f"{credential} of user {OWNER} remains" in caplog.text


def test_a_rotation_brings_the_clouds_new_ca_and_replaces_no_node(rig, tmp_path):
    def stored(key):
        secret = rig.kube.get(kinds.SECRET, cluster.names.namespace, CLOUD_SECRET)
        return base64.b64decode(secret["data"][key]).decode()

    cluster, file = rig.start(*NOTHING), tmp_path / "ca.pem"
    file.write_text(OLD_CA)
    rig.configure(cloud_ca_file=file)
    done(cluster.create(1))
    before = nodes(cluster)
    assert stored("cacert") == OLD_CA
    file.write_text(OLD_CA + NEW_CA)
    cluster.rotate_credential(OWNER).finish()
    assert stored("cacert") == OLD_CA + NEW_CA
    for values in ("cloud-controller-values.yaml", "cinder-csi-values.yaml"):
        assert "TkVXQ0EK" in stored(values)
    rig.settle()
    assert (len(credentials(cluster)), nodes(cluster)) == (1, before)
