"""Snapshots and restores: the node's script on a real etcd, with Keystone and a simulated Swift.

The tests share one cluster, and run in this order.
"""

import base64
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from magnum_capi import kinds
from magnum_capi.spec import snapshots
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from magnum_capi.spec.snapshots import Order, State
from tests.support.etcd_node import Node, cloud_config
from tests.support.guide import Terminal
from tests.support.object_store import Container
from tests.support.waiting import eventually

KEY = "etc/kubernetes/etcd-backup/key"


@pytest.fixture(scope="module")
def cluster(module_tenant, real_cloud):
    if real_cloud:
        pytest.skip("The real cloud has no Swift.")
    made = module_tenant.create_cluster(labels={"etcd_backup_interval": "6h"}, node_count=0)
    made.wait_for("CREATE_COMPLETE")
    return made


@pytest.fixture(scope="module")
def name(cluster):
    return cluster.objects(kinds.MACHINE)[0]["status"]["nodeRef"]["name"]


@pytest.fixture(scope="module")
def node(cluster, name, tmp_path_factory):
    with Node(cluster, name, tmp_path_factory.mktemp("node")) as running:
        yield running


@pytest.fixture(scope="module")
def store(cluster):
    return Container(cluster)


@pytest.fixture
def order(node, name, store):
    def place(key=None, **fields):
        now = time.time()
        usual = {"id": int(now * 1000), "snapshot": store.snapshots()[-1], "node": name}
        made = Order(**usual | {"retired": (), "machines": (), "expires": int(now) + 900} | fields)
        store.put("restore", json.dumps(snapshots.signed(made, key or node.read(KEY).encode())))

    return place


def outcome(node, store):
    return snapshots.verified(store.get("restore").decode(), node.read(KEY).encode())


def value(node):
    return node.etcdctl("get", "shop", "--print-value-only")


def days_ago(days):
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() - days * 86400))
    return f"{moment}-{'0' * 32}.tgz.enc"


def test_one_snapshot_is_taken_in_each_interval(node, store):
    node.etcdctl("put", "shop", "open")
    assert (node.tick(), node.tick()) == ("", "")
    assert len(store.snapshots()) == 1


def test_old_ones_go_only_once_a_new_one_is_stored(node, store):
    store.delete(*store.snapshots())
    for each in (planted := [days_ago(15), days_ago(13), days_ago(-400)]):
        store.put(each, b"data")
    failing = node.write("bin/openssl", "#!/bin/sh\necho No space left >&2; exit 1")
    failing.chmod(0o755)
    assert node.tick() == "openssl: No space left\n"
    assert store.snapshots() == planted

    failing.unlink()
    assert node.tick() == ""
    recent, _, ahead = store.snapshots()
    assert [recent, ahead] == planted[1:]
    store.delete(ahead)


def test_the_node_keeps_the_last_credential_that_works_for_when_the_api_is_down(cluster, node):
    old = cloud_config(cluster)
    cluster.user.magnum.request("PATCH", f"/credentials/{cluster.uuid}")
    eventually(lambda: cloud_config(cluster) != old)
    node.write("api/cloud-config", cloud_config(cluster))
    assert node.tick() == ""
    node.write("api/cloud-config", old | {"data": {"cloud.conf": ""}})
    assert node.tick() == ""

    down = node.write("api-is-down", "")
    node.write("state/login", json.loads(node.read("state/login")) | {"token": "lapsed"})
    assert node.tick() == ""
    assert json.loads(node.read("state/login"))["current"][0] == cloud_config(cluster)
    down.unlink()
    node.write("api/cloud-config", cloud_config(cluster))


@pytest.mark.parametrize("flaw", [{"key": b"another"}, {"expires": 1}, {"node": "another"}])
def test_an_order_must_be_signed_and_new_and_for_this_node(node, store, order, flaw):
    node.etcdctl("put", "shop", "closed")
    order(**flaw)
    placed = store.get("restore")
    assert node.tick() == ""
    assert (store.get("restore"), node.read("units")) == (placed, "start\n")


def test_a_damaged_snapshot_stops_nothing(node, store, order):
    order(snapshot=store.snapshots()[0])
    node.tick()
    assert outcome(node, store).state is State.FAILED and "damaged" in outcome(node, store).error
    assert node.read("units") == "start\n"


def test_the_old_data_comes_back_if_the_api_does_not(node, store, order):
    node.configure(patience=0)
    down = node.write("api-is-down", "")
    order()
    node.tick()
    down.unlink()
    assert outcome(node, store).error == "kubectl: connection refused"
    assert (value(node), node.read("units").count("stop")) == ("closed", 2)


def test_the_command_restores_a_snapshot_once(cluster, node, store, tmp_path):
    with (
        Terminal(cluster.user, tmp_path) as terminal,
        terminal.reading(
            "operators/backup", start="Restore a cluster's etcd", until="Repair a cluster"
        ) as page,
        ThreadPoolExecutor() as pool,
    ):
        terminal.replacements[" one"] = f" {cluster.uuid}"
        planned = page.through("restore")
        assert store.snapshots()[-1][:16] in planned and "--yes" in planned
        assert outcome(node, store).state is State.FAILED

        running = pool.submit(page.through, "--yes")
        eventually(lambda: outcome(node, store).state is State.ORDERED)
        placed = store.get("restore")
        assert node.tick() == ""
    assert running.result().endswith("Restored.\n"), running.result()
    assert value(node) == "open"
    credential, settings = map(json.loads, node.read("applied").splitlines())
    assert (credential, settings["data"]) == (cloud_config(cluster), {"version": "new"})
    assert re.match("taint .*control-plane:NoSchedule\nlabel ", node.read("changed"))

    node.etcdctl("put", "shop", "busy")
    store.put("restore", placed)
    node.tick()
    assert (value(node), outcome(node, store).state) == ("busy", State.DONE)


def test_another_node_stops_only_once_the_restore_is_done(node, name, order):
    for state, last in ((State.BEGUN, "start"), (State.DONE, "disable")):
        order(node="another", retired=(name,), state=state)
        assert node.tick() == ""
        assert node.read("units").split()[-1] == last
    assert not subprocess.run(["flock", "-n", node.folder / "data", "true"]).returncode


def test_after_the_delete_the_readme_and_the_kept_key_open_a_snapshot(cluster, store, tmp_path):
    cluster.delete()
    cluster.wait_until_gone()
    kept = cluster.kube.get(kinds.SECRET, SYSTEM_NAMESPACE, cluster.names.backups)
    (tmp_path / "KEY").write_bytes(base64.b64decode(kept["data"]["key"]))
    (tmp_path / "SNAPSHOT").write_bytes(sealed := store.get(store.snapshots()[-1]))
    [recipe] = re.findall("openssl .*", store.get("README").decode())
    subprocess.run(recipe, shell=True, cwd=tmp_path, check=True)
    assert sealed.startswith(b"Salted__") and b"shop" in (tmp_path / "etcd.db").read_bytes()
    assert "secretbox" in (tmp_path / "encryption.json").read_text()
