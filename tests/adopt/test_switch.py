"""An operator follows the guide, with the driver's own account. Each peer's tests run in order."""

import base64

import pytest

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox.cloud.glance import KUBE_VERSIONS
from magnum_capi.sandbox.controllers.objects import dig, name, replicas, uid
from magnum_capi.sandbox.kube_client import path_of
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.management import DRIVER_ACCOUNT
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from tests.support import peers
from tests.support.keystone import KeystoneAdmin
from tests.support.logs import AuditLog
from tests.support.magnum import DEFAULT_WORKER
from tests.support.peers_recording import observe
from tests.support.real_cluster import PATIENCE
from tests.support.waiting import eventually

OURS = "k8s_magnum_capi_v1"


def nodes(cluster):
    found = (*peers.members(cluster, kinds.MACHINE), *peers.members(cluster, kinds.MACHINE_SET))
    return {uid(each) for each in found if "deletionTimestamp" not in each["metadata"]}


def driver_of(cluster):
    template = cluster.show()["cluster_template_id"]
    return cluster.user.magnum.request("GET", f"/clustertemplates/{template}")["driver"]


def names_in(seen):
    """Of all that is on the management cluster and in the cloud."""
    found = {f"{obj['kind']} {name(obj)}": obj for obj in seen["objects"]}
    for kind, shelf in seen["cloud"].items():
        found |= {f"{kind} {title}": {"id": key} for key, title in shelf.items()}
    return found


def is_of(cluster, title):
    return cluster.title in title or cluster.uuid in title


def others(shop, neighbour):
    """All that is the neighbour's or shared, less what the controllers report."""
    found = {}
    for title, obj in names_in(observe(shop, neighbour)).items():
        if not is_of(shop, title) and not title.startswith("Namespace"):
            metadata = {**obj.get("metadata", {}), "resourceVersion": 0, "managedFields": 0}
            found[title] = {**obj, "metadata": metadata, "status": 0}
    return found


def settle(cluster):
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    peers.wait_at_rest(cluster)


@pytest.fixture(scope="module")
def before(shop, neighbour, workload):
    """The peer's autoscaler has added a node, and each worker has a pod that needs it."""
    shop.kube.scale(peers.deployment(shop), 2)
    workload.start("web", 4)
    workload.wait_until_running("web", 4)
    peers.wait_at_rest(shop)
    return {"nodes": nodes(shop), "others": others(shop, neighbour)}


@pytest.fixture(scope="module")
def page(terminal, before):
    with terminal.reading("operators/switching", until="New clusters from old templates") as opened:
        yield opened
        opened.left.clear()  # A failed test may have left some.


def test_the_survey_changes_nothing(page, shop, neighbour):
    audit = AuditLog(shop.user.sandbox.management)
    plan = page.through("adopt --all")
    assert shop.uuid in plan
    assert neighbour.uuid in plan
    assert audit.writes() == []


def test_an_adoption_and_ten_polls_replace_no_node(page, before, shop, workload):
    page.through("adopt shop --yes")
    assert driver_of(shop) == OURS
    shop.wait_for_polls(5)
    audit = AuditLog(shop.user.sandbox.management)
    shop.wait_for_polls(5)

    assert nodes(shop) == before["nodes"]
    assert len(workload.items("nodes")) == 5
    assert shop.show()["health_status"] == "HEALTHY", shop.describe()
    group = shop.nodegroup()
    assert (group["node_count"], group["min_node_count"], group["max_node_count"]) == (2, 1, 4)
    assert replicas(peers.autoscaler(shop)) == 0
    assert [each for each in audit.writes() if "-status" not in each] == []


def test_the_peer_takes_it_back_and_resizes_it(peer, page, before, shop, workload):
    page.through("adopt --undo shop --yes")
    assert driver_of(shop) == peer.driver
    shop.wait_for_polls(2)
    assert nodes(shop) == before["nodes"]
    assert replicas(peers.autoscaler(shop)) == 1

    shop.resize(3, nodegroup="default-master")
    eventually(lambda: len(workload.items("nodes")) == 7, shop.describe, PATIENCE)
    settle(shop)
    assert nodes(shop) > before["nodes"]
    assert len(nodes(shop) - before["nodes"]) == 2


def test_a_second_adoption_replaces_no_node(page, before, shop, workload):
    had = nodes(shop)
    # The exit code tells of the neighbour, which is left out.
    assert "1 done, 1 skipped" in page.through("adopt --all --yes", fails=True)
    page.through('"matchConditions": null')
    assert not page.left
    assert driver_of(shop) == OURS
    shop.wait_for_polls(2)
    assert nodes(shop) == had >= before["nodes"]
    assert len(workload.items("nodes")) == 7


def test_neither_the_driver_nor_its_autoscaler_can_change_the_neighbour(shop, neighbour):
    management = shop.user.sandbox.management
    driver = management.client(shop.kube.token_for(SYSTEM_NAMESPACE, DRIVER_ACCOUNT))
    scaler = management.client(shop.kube.token_for(shop.namespace, f"{shop.uuid}-autoscaler"))

    def attempts(cluster):
        deployment, machine = peers.deployment(cluster), peers.members(cluster, kinds.MACHINE)[0]
        for client, method, obj, part in (
            (driver, "PATCH", deployment, ""),
            (driver, "PATCH", machine, ""),
            (scaler, "PATCH", deployment, "scale"),
            (scaler, "PUT", machine, ""),
        ):
            path = path_of(Kind.of(obj), cluster.namespace, name(obj), part)
            same = cluster.kube.request("GET", path).json()
            form = "merge-patch+json" if method == "PATCH" else "json"
            headers = {"Content-Type": f"application/{form}"}
            try:
                answer = client.request(method, f"{path}?dryRun=All", json=same, headers=headers)
                yield answer.status_code
            except HttpError as error:
                yield error.status

    assert [*attempts(shop)] == [200] * 4
    assert [*attempts(neighbour)] == [403] * 4


def test_the_autoscaler_grows_the_group_and_magnum_follows(shop, workload):
    workload.start("web", 5)
    workload.wait_until_running("web", 5)
    eventually(lambda: shop.nodegroup()["node_count"] == 3, shop.describe, PATIENCE)
    assert replicas(peers.deployment(shop)) == 3
    assert replicas(peers.deployment(shop, peers.FIXED)) == 2
    peers.wait_at_rest(shop)


def test_a_rotation_reaches_the_peers_secrets(peer, shop, workload):
    def credentials():
        found = KeystoneAdmin(shop.user.sandbox).credentials(shop.user)
        return {each["id"] for each in found if shop.uuid in each["name"]}

    def holders(credential):
        return {
            name(secret)
            for secret in shop.objects(kinds.SECRET)
            for value in secret.get("data", {}).values()
            if credential.encode() in base64.b64decode(value)
        }

    [old], had = credentials(), nodes(shop)
    secrets = holders(old)
    shop.user.openstack("coe", "credential", "rotate", shop.uuid)
    [new] = eventually(lambda: credentials() - {old}, shop.describe)
    eventually(lambda: holders(new) >= secrets and not holders(old), shop.describe)

    if peer is peers.TOPOLOGY:  # The other's add-on provider does not run here.
        get = ("get", "secret/cloud-config", "--namespace=kube-system")
        text = r"--output=jsonpath={.data.cloud\.conf}"
        eventually(lambda: new.encode() in base64.b64decode(workload.kubectl(*get, text)))
        shop.wait_for_polls(2)
        assert old in credentials()
        workload.kubectl("rollout", "restart", "daemonsets,deployments", "--namespace=kube-system")
    eventually(lambda: credentials() == {new}, shop.describe, PATIENCE)
    settle(shop)
    assert nodes(shop) == had


def test_an_upgrade_keeps_what_the_peer_set_up_on_the_nodes(shop, workload):
    def setups():
        [plane] = peers.members(shop, kinds.CONTROL_PLANE)
        found = [plane["spec"]["kubeadmConfigSpec"]]
        for group in (DEFAULT_WORKER, peers.FIXED):
            spec = peers.deployment(shop, group)["spec"]["template"]["spec"]
            title = dig(spec, "bootstrap", "configRef", "name")
            found.append(shop.kube.get(kinds.BOOTSTRAP_TEMPLATE, shop.namespace, title)["spec"])
        return found

    had = setups()
    shop.upgrade("k8s-1.34", max_batch_size=3)
    shop.wait_for("UPDATE_COMPLETE", timeout=3 * PATIENCE)
    peers.wait_at_rest(shop)

    versions = {node["status"]["nodeInfo"]["kubeletVersion"] for node in workload.items("nodes")}
    assert versions == {KUBE_VERSIONS["1.34"]}
    assert setups() == had
    workload.wait_until_running("web", 5)


def test_a_delete_leaves_nothing_and_the_neighbour_is_unchanged(before, shop, neighbour):
    shop.delete()
    shop.wait_until_gone(timeout=2 * PATIENCE)

    def is_gone():
        assert [each for each in names_in(observe(shop, neighbour)) if is_of(shop, each)] == []
        return not shop.kube.get(kinds.NAMESPACE, None, shop.names.namespace)

    eventually(is_gone)
    assert others(shop, neighbour) == before["others"]
    assert neighbour.wait_for_health("HEALTHY")["status"] == "CREATE_COMPLETE"


def test_a_plain_cluster_is_resized_by_each_driver_in_turn(terminal, neighbour):
    """Neither peer resizes the workers of a cluster that has autoscaling."""
    had = nodes(neighbour)
    with terminal.reading("operators/switching", until="New clusters from old templates") as page:
        terminal.replacements[" shop"] = " neighbour"
        page.through("adopt shop --yes")
        neighbour.resize(2)
        settle(neighbour)
        page.through("adopt --undo shop --yes")
        page.left.clear()
    neighbour.wait_for_polls(2)
    assert replicas(peers.deployment(neighbour)) == 2

    neighbour.resize(3)
    eventually(lambda: replicas(peers.deployment(neighbour)) == 3, neighbour.describe)
    settle(neighbour)
    assert len(nodes(neighbour) - had) == 2
    assert nodes(neighbour) > had
