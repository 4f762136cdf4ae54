"""What tenants and operators see of an outage, through the real Magnum.

The conductor reaches the management cluster and Keystone through proxies that fail to order.
magnum-api reaches Keystone directly, or nobody could send a request or read a status.
"""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.management import DRIVER_ACCOUNT
from magnum_capi.spec.names import CLOUD_SECRET, SYSTEM_NAMESPACE
from tests.support.cloud import Cloud
from tests.support.front import DOWN, MESSAGE, SLOW, Front
from tests.support.keystone import KeystoneAdmin
from tests.support.logs import MagnumLog
from tests.support.projects import new_tenant
from tests.support.steps import secret
from tests.support.waiting import eventually

pytestmark = pytest.mark.private_sandbox

AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "9"}
TIMEOUT = 4
OLD_CA, NEW_CA = (
    f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"
    for body in ("T0xEQ0EK", "TkVXQ0EK")
)
NOT_ANSWERING, NOT_SET_UP = "is not answering", "is not set up for this driver"
CLUSTER_ROLE = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{DRIVER_ACCOUNT}"


@pytest.fixture(scope="module")
def site(_second_sandbox, tmp_path_factory):
    sandbox, folder = _second_sandbox, tmp_path_factory.mktemp("outages")
    management = sandbox.management
    if not sandbox.processes.pid("kube-apiserver"):
        management.restart_api_server()
    with (
        Front(management.url, management.ca_file) as api,
        Front(sandbox.settings.keystone_url) as keystone,
    ):
        kubeconfig = yaml.safe_load(management.driver_kubeconfig.read_text())
        write_private(folder / "token", kubeconfig["users"][0]["user"]["token"])
        kubeconfig["users"][0]["user"] = {"tokenFile": "token"}
        kubeconfig["clusters"][0]["cluster"] = {"server": api.url}
        write_private(folder / "kubeconfig", yaml.safe_dump(kubeconfig))
        (folder / "ca.pem").write_text(OLD_CA)
        sandbox.restart_magnum(
            {
                "magnum_capi.cloud_ca_file": str(folder / "ca.pem"),
                "magnum_capi.kubeconfig": str(folder / "kubeconfig"),
                "magnum_capi.kube_timeout": str(TIMEOUT),
                "magnum_capi.cloud_timeout": str(TIMEOUT),
                "magnum_capi.credential_check_interval": "2",
                "kubernetes.health_polling_interval": "2",
                # Plain "password" would discover Keystone's own address.
                "keystone_auth.auth_type": "v3password",
                "keystone_auth.auth_url": keystone.url,
            }
        )
        files = {"token": folder / "token", "ca_file": folder / "ca.pem"}
        yield SimpleNamespace(sandbox=sandbox, api=api, keystone=keystone, **files)


@pytest.fixture(scope="module")
def lasting_cluster(site):
    with new_tenant(site.sandbox) as owner:
        cluster = owner.create_cluster(node_count=1, labels=AUTOSCALED)
        cluster.wait_for("CREATE_COMPLETE")
        yield cluster
        cluster.delete()
        cluster.wait_until_gone()


@pytest.fixture
def cluster(site, lasting_cluster):
    """Healthy before and after the test, which neither fails it nor takes a node from it."""
    cluster = lasting_cluster
    cluster.wait_for_health("HEALTHY")
    machines, log = _uids(cluster.objects(kinds.MACHINE)), MagnumLog(site.sandbox)
    yield cluster
    assert cluster.wait_for_health("HEALTHY")["status"].endswith("_COMPLETE")
    assert machines <= _uids(cluster.objects(kinds.MACHINE))
    assert [line for line in log.lines() if cluster.uuid in line and "_FAILED" in line] == []


@pytest.fixture
def user(site):
    with new_tenant(site.sandbox) as member:
        yield member


@pytest.mark.parametrize("answer", [DOWN, SLOW, 403, 409, 429, 500])
def test_a_resize_outlasts_a_management_outage(site, cluster, answer):
    for_tenant = NOT_SET_UP if answer == 403 else NOT_ANSWERING
    for_operator = "did not answer" if answer in (DOWN, SLOW) else f"{answer}, {MESSAGE}"
    log, group = MagnumLog(site.sandbox), cluster.nodegroup()
    count = group["node_count"] + 1
    with site.api.failing(answer):
        cluster.resize(count)
        row = cluster.wait_for_health("UNKNOWN")
        assert row["status"] == "UPDATE_IN_PROGRESS"
        assert for_tenant in row["health_status_reason"]["cluster"]
        _wait_for_reason(cluster, for_tenant)
        _check_tenant_never_sees(cluster, MESSAGE, str(site.api.server_port), "namespaces")
        _wait_for_warning(log, cluster.uuid, for_operator)
    _wait_for_count(cluster, count)
    assert not cluster.wait_for("UPDATE_COMPLETE")["status_reason"]


@pytest.mark.slow
def test_a_resize_outlasts_writes_that_all_conflict(site, cluster):
    count = cluster.nodegroup()["node_count"] + 1
    with site.api.failing(409, "^(PATCH|PUT) ") as fault:
        cluster.resize(count)
        assert fault.struck
        assert cluster.show()["status"] == "UPDATE_IN_PROGRESS"
    _wait_for_count(cluster, count)


def test_a_renewed_token_is_picked_up(site, cluster):
    log, magnum = MagnumLog(site.sandbox), site.sandbox.processes.pid("magnum")
    before = cluster.show()["status"]
    site.token.write_text("expired")
    try:
        site.api.cut()
        assert cluster.wait_for_health("UNKNOWN")["status"] == before
        _wait_for_warning(log, "401", "[magnum_capi] kubeconfig")
    finally:
        site.token.write_text(cluster.kube.token_for(SYSTEM_NAMESPACE, DRIVER_ACCOUNT))
    cluster.wait_for_health("HEALTHY")
    assert site.sandbox.processes.pid("magnum") == magnum


def test_a_missing_crd_is_named_to_the_operator_alone(site, cluster):
    log, before = MagnumLog(site.sandbox), cluster.show()["status"]
    with site.api.failing(404, "/helmreleases"):
        row = cluster.wait_for_health("UNKNOWN")
        assert row["status"] == before
        assert NOT_SET_UP in row["health_status_reason"]["cluster"]
        _wait_for_warning(log, cluster.uuid, "CRD helmreleases.helm.toolkit.fluxcd.io")
        _check_tenant_never_sees(cluster, "helmreleases", "CRD")


@pytest.mark.slow
def test_a_cluster_lives_through_one_outage_after_another(site, cluster, user):
    """A create and a delete take seconds each, so this one pair meets many faults."""
    log = MagnumLog(site.sandbox)
    with _without_permission(cluster.kube, "create", "clusters"):
        new = user.create_cluster(node_count=0)
        assert _wait_for_reason(new, NOT_SET_UP)["status"] == "CREATE_IN_PROGRESS"
        _wait_for_warning(log, new.uuid, "may not create clusters.cluster.x-k8s.io")
        _check_tenant_never_sees(new, "clusters.cluster.x-k8s.io", "serviceaccount")
        _hold(new, "boot")
    eventually(lambda: new.objects(kinds.MACHINE), new.describe)

    site.sandbox.management.stop_api_server()
    try:
        assert _wait_for_reason(new, NOT_ANSWERING)["status"] == "CREATE_IN_PROGRESS"
        cluster.wait_for_health("UNKNOWN")
    finally:
        site.sandbox.management.start_api_server()
    _hold(new, None)
    with site.keystone.failing(DOWN), _nova_failing(user, 500):
        assert NOT_ANSWERING not in (new.wait_for("CREATE_COMPLETE")["status_reason"] or "")

    # Each fault begins before the last one ends, so the delete never slips through.
    with _nova_failing(user, 401) as nova:
        with site.api.failing(409, new.namespace):
            new.delete()
            _wait_for_reason(new, NOT_ANSWERING)
        _wait_for_reason(new, "Nova answered 401")
        with site.keystone.failing(429, "application_credentials"):
            nova.lift()
            assert _wait_for_reason(new, "Keystone answered 429")["status"] == "DELETE_IN_PROGRESS"
    new.wait_until_gone()
    assert _remains(new) == {}
    assert [line for line in log.lines() if new.uuid in line and "_FAILED" in line] == []


@pytest.mark.slow
def test_a_create_that_cannot_start_says_why_and_leaves_nothing(site, user):
    def fails(reason):
        new = user.create_cluster(node_count=0)
        assert reason in new.wait_for("CREATE_FAILED")["status_reason"]
        return new

    failed = []
    with site.keystone.failing(500, "POST .*/application_credentials"):
        failed.append(fails("Keystone answered 500"))
    with site.api.failing(DOWN):
        failed.append(fails(NOT_ANSWERING))
    assert [_remains(each) for each in failed] == [{}, {}]
    # These two strike once some of the cluster is made, and keep it from being undone.
    with _nova_failing(user, 429):
        failed.append(fails("Nova answered 429"))
    with site.api.failing(500, "/configmaps"):
        failed.append(fails(NOT_ANSWERING))
    eventually(lambda: not any(map(_remains, failed)), lambda: [*map(_remains, failed)], 60)
    assert {each.show()["status"] for each in failed} == {"CREATE_FAILED"}


def test_keystones_outage_is_no_fault_of_a_cluster(site, cluster):
    log = MagnumLog(site.sandbox)
    with site.keystone.failing(DOWN) as fault:
        eventually(lambda: fault.struck)
        cluster.wait_for_polls()
    assert _healths(log, cluster) == {"HEALTHY"}


def test_keystones_401_passes_for_a_dead_credential_only_while_it_lasts(site, cluster):
    with site.keystone.failing(401):
        assert "credential" in cluster.wait_for_health("UNHEALTHY")["health_status_reason"]
    cluster.wait_for_health("HEALTHY")


@pytest.mark.parametrize("answer", [SLOW, 409, 500])
@pytest.mark.slow
def test_work_that_waits_for_the_cloud_holds_up_no_other(site, cluster, answer):
    """A group's delete needs Nova, and the end of a rotation needs Keystone."""
    owner, keystone = cluster.user, KeystoneAdmin(site.sandbox)
    _add_group_with_server_group(cluster, "spread")
    log, count = MagnumLog(site.sandbox), cluster.nodegroup()["node_count"] + 1
    with site.keystone.failing(answer, "^DELETE ") as revocation, _nova_failing(owner, answer):
        owner.magnum.request("PATCH", f"/credentials/{cluster.uuid}")
        cluster.delete_nodegroup("spread")
        eventually(lambda: revocation.struck, cluster.describe)
        cluster.resize(count)
        _wait_for_count(cluster, count)
        words = "Nova did not answer in time" if answer == SLOW else f"Nova answered {answer}"
        assert "spread" in _wait_for_reason(cluster, words)["status_reason"]
        assert len(keystone.credentials(owner)) == 2
    cluster.wait_until_gone("spread")
    cluster.wait_for("UPDATE_COMPLETE")
    eventually(lambda: len(keystone.credentials(owner)) == 1)
    assert len(Cloud(owner).server_groups()) == 1
    assert _healths(log, cluster) == {"HEALTHY"}


def test_a_cloud_that_forbids_a_clean_up_is_reported_and_fails_nothing(site, cluster):
    owner, keystone = cluster.user, KeystoneAdmin(site.sandbox)
    _add_group_with_server_group(cluster, "forbidden")
    log = MagnumLog(site.sandbox)
    with site.keystone.failing(403, "^DELETE "), _nova_failing(owner, 403):
        owner.magnum.request("PATCH", f"/credentials/{cluster.uuid}")
        cluster.delete_nodegroup("forbidden")
        cluster.wait_until_gone("forbidden")
        _wait_for_warning(log, "may remain", "Nova answered 403")
        _wait_for_warning(log, cluster.uuid, "Keystone answered 403")
        assert "credential" in cluster.wait_for_health("UNHEALTHY")["health_status_reason"]
    eventually(lambda: len(keystone.credentials(owner)) == 1)
    cluster.wait_for("UPDATE_COMPLETE")


@pytest.mark.slow
def test_a_delete_ends_although_keystone_forbids_the_revocation(site, user):
    doomed, log = user.create_cluster(node_count=0), MagnumLog(site.sandbox)
    doomed.wait_for("CREATE_COMPLETE")
    [credential] = KeystoneAdmin(site.sandbox).credentials(user)
    with site.keystone.failing(403, "^DELETE "):
        doomed.delete()
        doomed.wait_until_gone()
    assert _remains(doomed) == {"credentials": [credential["name"]]}
    assert any(f"{credential['id']} of user {user.user_id} remains" in line for line in log.lines())


def test_a_rotation_brings_the_clouds_new_ca_and_replaces_no_node(site, cluster):
    assert secret(cluster, CLOUD_SECRET, "cacert").decode() == OLD_CA
    site.ca_file.write_text(OLD_CA + NEW_CA)
    cluster.user.magnum.request("PATCH", f"/credentials/{cluster.uuid}")
    assert secret(cluster, CLOUD_SECRET, "cacert").decode() == OLD_CA + NEW_CA
    for values in ("cloud-controller-values.yaml", "cinder-csi-values.yaml"):
        assert "TkVXQ0EK" in secret(cluster, CLOUD_SECRET, values).decode()
    eventually(lambda: len(KeystoneAdmin(site.sandbox).credentials(cluster.user)) == 1)


@pytest.mark.slow
def test_a_slow_cluster_delays_no_other(site, cluster, user):
    slow, count = user.create_cluster(node_count=0), cluster.nodegroup()["node_count"] + 1
    log = MagnumLog(site.sandbox)
    with site.api.failing(SLOW, slow.namespace) as fault:
        eventually(lambda: len(fault.struck) > 1)
        cluster.resize(count)
        _wait_for_count(cluster, count)
        assert slow.show()["status"] == "CREATE_IN_PROGRESS"
    assert _healths(log, cluster) == {"HEALTHY"}


def _together(*calls):
    with ThreadPoolExecutor() as pool:
        for running in [pool.submit(call) for call in calls]:
            running.result()


@contextlib.contextmanager
def _nova_failing(user, answer):
    """Only its server groups: magnum-api refuses a request itself if it cannot list flavors."""
    cloud = Cloud(user)
    fault = {"status": 500, "delay": 2 * TIMEOUT} if answer == SLOW else {"status": answer}
    cloud.inject(match="/os-server-groups", **fault)
    try:
        yield cloud
    finally:
        cloud.lift()


@contextlib.contextmanager
def _without_permission(kube, verb, resource):
    def set_rules(rules):
        headers = {"Content-Type": "application/merge-patch+json"}
        kube.request("PATCH", CLUSTER_ROLE, json={"rules": rules}, headers=headers)

    def narrowed(rule):
        kept = [each for each in rule["verbs"] if each != verb]
        return {**rule, "verbs": kept} if resource in rule.get("resources", ()) else rule

    rules = kube.request("GET", CLUSTER_ROLE).json()["rules"]
    set_rules([narrowed(rule) for rule in rules])
    try:
        yield
    finally:
        set_rules(rules)


def _add_group_with_server_group(cluster, name):
    labels = {"server_group_policies": "soft-anti-affinity"}
    cluster.create_nodegroup(name, node_count=0, labels=labels)
    cluster.wait_for("CREATE_COMPLETE", name)


def _hold(cluster, stage):
    namespace = cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)
    cluster.kube.patch(namespace, {"metadata": {"annotations": {Knob.HOLD.key: stage}}})


def _wait_for_reason(cluster, text):
    def explained():
        row = cluster.show()
        return row if text in (row["status_reason"] or "") else None

    return eventually(explained, lambda: f"no {text!r}\n{cluster.describe()}")


def _wait_for_warning(log, *texts):
    def warned():
        return any(all(text in line for text in ("WARNING", *texts)) for line in log.lines())

    eventually(warned, f"no warning with {texts}")


def _wait_for_count(cluster, count):
    assert cluster.wait_for("UPDATE_COMPLETE", "default-worker")["node_count"] == count
    assert cluster.machine_deployment()["status"]["readyReplicas"] == count


def _check_tenant_never_sees(cluster, *texts):
    rows = [cluster.show(), cluster.nodegroup(), cluster.nodegroup("default-master")]
    reasons = json.dumps([[row["status_reason"], row.get("health_status_reason")] for row in rows])
    assert [text for text in texts if text in reasons] == [], reasons


def _healths(log, cluster):
    """The verdicts of its health polls."""
    text = "\n".join(log.lines())
    return set(re.findall(f"cluster {cluster.uuid} updated to (\\w*HEALTHY|UNKNOWN)", text))


def _remains(cluster):
    def named(records):
        return [each["name"] for each in records if cluster.uuid in each["name"]]

    found = {
        "namespace": bool(cluster.kube.get(kinds.NAMESPACE, None, cluster.namespace)),
        "credentials": named(KeystoneAdmin(cluster.user.sandbox).credentials(cluster.user)),
        "server groups": named(Cloud(cluster.user).server_groups()),
    }
    return {name: each for name, each in found.items() if each}


def _uids(objects):
    return {obj["metadata"]["uid"] for obj in objects}
