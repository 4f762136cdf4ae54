"""What tenants and operators see of an outage, through the real Magnum. tests/races has more.

The conductor reaches the management cluster and Keystone through proxies that fail to order.
magnum-api reaches Keystone directly, or nobody could send a request or read a status.
"""

import contextlib
import json
import re
from types import SimpleNamespace

import pytest
import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.management import DRIVER_ACCOUNT
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from tests.support.cloud import Cloud
from tests.support.front import DOWN, SLOW, Front
from tests.support.keystone import KeystoneAdmin
from tests.support.logs import MagnumLog
from tests.support.projects import new_tenant
from tests.support.waiting import eventually

pytestmark = pytest.mark.private_sandbox

TIMEOUT = 4
NOT_ANSWERING, NOT_SET_UP = "is not answering", "is not set up for this driver"
CLUSTER_ROLE = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{DRIVER_ACCOUNT}"


@pytest.fixture(scope="module")
def site(private, tmp_path_factory):
    sandbox, folder = private, tmp_path_factory.mktemp("outages")
    management = sandbox.management
    with (
        Front(management.url, management.ca_file) as api,
        Front(sandbox.settings.keystone_url) as keystone,
    ):
        kubeconfig = yaml.safe_load(management.driver_kubeconfig.read_text())
        write_private(folder / "token", kubeconfig["users"][0]["user"]["token"])
        kubeconfig["users"][0]["user"] = {"tokenFile": "token"}
        kubeconfig["clusters"][0]["cluster"] = {"server": api.url}
        write_private(folder / "kubeconfig", yaml.safe_dump(kubeconfig))
        sandbox.configure(
            {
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
        yield SimpleNamespace(sandbox=sandbox, api=api, keystone=keystone, token=folder / "token")


@pytest.fixture(scope="module")
def lasting_cluster(site):
    with new_tenant(site.sandbox) as owner:
        cluster = owner.create_cluster(node_count=0)
        cluster.wait_for("CREATE_COMPLETE")
        yield cluster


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


def test_a_cluster_lives_through_one_outage_after_another(site, cluster, user):
    """A create and a delete take seconds each, so this one pair meets many faults."""
    log = MagnumLog(site.sandbox)
    with _without_permission(cluster.kube, "create", "clusters"):
        new = user.create_cluster(node_count=0)
        assert _wait_for_reason(new, NOT_SET_UP)["status"] == "CREATE_IN_PROGRESS"
        _wait_for_warning(log, new.uuid, "may not create clusters.cluster.x-k8s.io")
        _check_tenant_never_sees(new, "clusters.cluster.x-k8s.io", "serviceaccount")
        _check_that_it_delays_no_other(site, new, cluster)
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


def _check_that_it_delays_no_other(site, slow, other):
    log = MagnumLog(site.sandbox)
    with site.api.failing(SLOW, slow.namespace) as fault:
        eventually(lambda: len(fault.struck) > 1)
        other.resize(1)
        _wait_for_count(other, 1)
        assert slow.show()["status"] == "CREATE_IN_PROGRESS"
    assert _healths(log, other) == {"HEALTHY"}


@contextlib.contextmanager
def _nova_failing(user, answer):
    """Only its server groups: magnum-api refuses a request itself if it cannot list flavors."""
    cloud = Cloud(user)
    cloud.inject(match="/os-server-groups", status=answer)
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
