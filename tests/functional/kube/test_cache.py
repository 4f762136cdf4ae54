"""Direct and cached reads against a real API server."""

import importlib.util
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from magnum_capi import kinds
from magnum_capi.engine.runtime import current, management
from magnum_capi.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from magnum_capi.kube import client as client_module
from magnum_capi.kube import reader, store
from magnum_capi.kube.cache import Cache
from magnum_capi.kube.client import Client
from magnum_capi.objects import decode
from magnum_capi.sandbox.management import DRIVER_ACCOUNT
from magnum_capi.spec.names import CLUSTER_UUID_LABEL, SYSTEM_NAMESPACE
from tests.support.fake_api import DRIP_HEADERS, Relay, reply
from tests.support.logs import AuditLog
from tests.support.objects import labelled
from tests.support.waiting import eventually


@pytest.fixture
def driver(kube, configure):
    configure(kubeconfig=str(kube.driver_kubeconfig), kube_timeout=60)


@pytest.fixture
def start_cache():
    caches = []

    def start(client, watched=(NAMESPACE, CONFIG_MAP), **options):
        caches.append(Cache(client, watched, **options))
        return caches[-1]

    yield start
    for cache in caches:
        cache.stop()


@pytest.fixture
def relay(kube):
    relay = Relay(kube.url)
    yield relay
    relay.close()


@pytest.fixture
def relayed(kube, relay, write_kubeconfig):
    token = kube.client().token_for(SYSTEM_NAMESPACE, DRIVER_ACCOUNT)
    cluster = {"server": relay.url, "certificate-authority": str(kube.ca_file)}
    return lambda timeout=300: Client(write_kubeconfig(cluster, {"token": token}), timeout)


def wait_to_see(look, names, *config_maps):
    def seen():
        snapshot = look(names.namespace)
        assert snapshot
        assert {each.name for each in snapshot if each.kind == "ConfigMap"} == set(config_maps)
        return snapshot

    return eventually(seen)


def resources(audit, *verbs):
    """One for each list or watch, however many pages it has."""
    firsts = (
        event for event in audit.events(verbs=verbs) if "continue=" not in event["requestURI"]
    )
    return [event["objectRef"]["resource"] for event in firsts]


def test_a_direct_read_goes_in_order_and_needs_no_labels(kube, driver, names):
    stripped = labelled(CONFIG_MAP, names, "stripped")
    del stripped["metadata"]["labels"]
    kube.client().create(stripped)
    audit = AuditLog(kube)
    snapshot = reader.read(management(), names.namespace)
    assert snapshot.find(CONFIG_MAP, "stripped") and snapshot.find(NAMESPACE, names.namespace)

    def in_order():
        events = audit.events(namespace=names.namespace)
        events.sort(key=lambda event: event["requestReceivedTimestamp"])
        assert [e["objectRef"]["resource"] for e in events] == [k.plural for k in decode.KINDS]
        return True

    eventually(in_order)


def test_a_direct_read_of_no_namespace_is_one_request(kube, driver):
    audit = AuditLog(kube)
    assert not list(reader.read(management(), "magnum-absent"))
    assert len(eventually(lambda: audit.events(namespace="magnum-absent"))) == 1


def test_polls_that_arrive_together_share_one_fill(kube, driver, names):
    audit = AuditLog(kube)
    with ThreadPoolExecutor(50) as pool:
        snapshots = list(pool.map(current().cached, [names.namespace] * 50))
    assert all(snapshot is snapshots[0] for snapshot in snapshots)
    assert snapshots[0].find(NAMESPACE, names.namespace)
    eventually(lambda: sorted(resources(audit, "list")) == sorted(k.plural for k in decode.KINDS))


def test_a_snapshot_stays_the_same_object_until_its_own_namespace_changes(kube, driver, new_names):
    admin, mine, other = kube.client(), new_names(), new_names()
    before = wait_to_see(current().cached, mine)
    made = admin.create(labelled(CONFIG_MAP, other, "a"))
    first = wait_to_see(current().cached, other, "a")
    admin.patch(made, {"data": {"k": "v"}})
    eventually(lambda: current().cached(other.namespace) is not first)
    assert first.find(CONFIG_MAP, "a").resource_version == made["metadata"]["resourceVersion"]
    admin.patch(made, {"metadata": {"labels": {CLUSTER_UUID_LABEL: None}}})
    wait_to_see(current().cached, other)
    assert current().cached(mine.namespace) is before


def test_a_kubeconfig_is_seen_by_cluster_apis_label_in_magnums_namespaces(kube, driver, names):
    wait_to_see(current().cached, names)
    for namespace in ("default", names.namespace):
        secret = labelled(SECRET, names, names.kubeconfig)
        secret["metadata"]["namespace"] = namespace
        del secret["metadata"]["labels"][CLUSTER_UUID_LABEL]
        kube.client().create(secret)
    eventually(lambda: current().cached(names.namespace).find(SECRET, names.kubeconfig))
    assert not list(current().cached("default"))


def test_the_cache_can_be_switched_off(driver, configure, names):
    assert current().cached(names.namespace)
    configure(watch_cache=False)
    assert current().cached(names.namespace) is None


def test_a_fill_takes_every_page(client, names, start_cache, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 2)
    for name in "abcde":
        client.create(labelled(CONFIG_MAP, names, name))
    snapshot = start_cache(client).snapshot(names.namespace)
    assert {seen.name for seen in snapshot} == {names.namespace, *"abcde"}


def test_a_dropped_watch_goes_on_without_a_list(kube, names, relay, relayed, start_cache):
    audit = AuditLog(kube)
    cache = start_cache(relayed())
    wait_to_see(cache.snapshot, names)
    relay.flowing.clear()
    kube.client().create(labelled(CONFIG_MAP, names, "missed"))
    relay.drop()
    relay.flowing.set()
    wait_to_see(cache.snapshot, names, "missed")
    assert sorted(resources(audit, "list")) == ["configmaps", "namespaces"]


def test_a_watch_that_the_server_ends_is_renewed(kube, client, names, start_cache):
    audit = AuditLog(kube)
    cache = start_cache(client, [NAMESPACE], watch_seconds=1)
    before = cache.snapshot(names.namespace)
    eventually(lambda: len(resources(audit, "watch")) >= 3)
    assert cache.snapshot(names.namespace) is before
    assert resources(audit, "list") == ["namespaces"]


def test_a_connection_that_falls_silent_makes_it_stale(kube, names, relay, relayed, start_cache):
    cache = start_cache(relayed(timeout=1), watch_seconds=1, fill_wait=0.1)
    wait_to_see(cache.snapshot, names)
    relay.flowing.clear()
    kube.client().create(labelled(CONFIG_MAP, names, "missed"))
    eventually(lambda: cache.snapshot(names.namespace) is None)
    relay.flowing.set()
    wait_to_see(cache.snapshot, names, "missed")


def test_a_watch_that_never_opens_is_given_up(names, relay, relayed, start_cache, caplog):
    cache = start_cache(relayed(timeout=2), watch_seconds=3600)
    wait_to_see(cache.snapshot, names)
    relay.flowing.clear()
    caplog.clear()
    relay.drop()
    eventually(lambda: "did not answer 'watch" in caplog.text)


def test_a_restart_of_the_api_server_and_the_410_after_it(
    kube, client, new_names, relay, relayed, start_cache
):
    quiet, busy, audit = new_names(), new_names(), AuditLog(kube)
    doomed = client.create(labelled(CONFIG_MAP, busy, "doomed"))
    # One finds the server down. The other is held up, and finds only that its version is too old.
    refused, held = start_cache(client), start_cache(relayed())
    before = [wait_to_see(cache.snapshot, quiet) for cache in (refused, held)]
    relay.flowing.clear()
    kube.client().delete(doomed)
    client.create(labelled(CONFIG_MAP, busy, "new"))
    try:
        kube.stop_api_server()
        relay.drop()
        eventually(lambda: refused.snapshot(quiet.namespace) is None)
    finally:
        kube.start_api_server()
    relay.flowing.set()
    for cache, snapshot in zip((refused, held), before, strict=True):
        wait_to_see(cache.snapshot, busy, "new")
        assert wait_to_see(cache.snapshot, quiet) is snapshot
    eventually(lambda: resources(audit, "list").count("configmaps") >= 4, "not both listed again")


@pytest.mark.parametrize(
    ("user", "kind", "cause"),
    [
        ("admin", Kind("absent.example.org/v1", "Thing"), "CRD things.absent.example.org"),
        ("driver", Kind("v1", "Pod"), "may not list pods"),
    ],
)
def test_a_kind_that_cannot_be_listed_is_named(kube, names, start_cache, caplog, user, kind, cause):
    cache = start_cache(Client(str(kube.kubeconfig(user)), 60), [NAMESPACE, kind])
    assert cache.snapshot(names.namespace) is None
    eventually(lambda: cause in caplog.text)


def test_a_server_that_ends_every_watch_at_once_is_not_trusted(
    fake, write_kubeconfig, start_cache, caplog
):
    listing = reply(200, {"metadata": {"resourceVersion": "1"}, "items": []})
    fake.answers = [lambda h: (reply(200) if "watch=" in h.path else listing)(h)]
    start_cache(Client(write_kubeconfig(fake.cluster(), fake.user()), 60), [NAMESPACE])
    eventually(lambda: "each watch ends at once" in caplog.text)


def test_a_malformed_object_spoils_its_own_cluster_only():
    def machine(namespace, **fields):
        metadata = {"name": "m", "namespace": namespace, "uid": "u", "resourceVersion": "1"}
        return {"metadata": metadata, **fields}

    kept, (bad, good) = store.Store(), (f"magnum-{uuid.uuid4()}" for _ in range(2))
    kept.replace(kinds.MACHINE, [machine(bad), machine(good, spec={})])
    assert kept.get(bad) is None
    assert kept.get(good).find(kinds.MACHINE, "m")
    kept.apply(kinds.MACHINE, machine(bad), gone=True)
    assert kept.get(bad) is store.EMPTY


@pytest.mark.parametrize("threads", ["native", "green"])
def test_both_sides_of_a_fork_keep_reading(kube, names, fake, write_kubeconfig, threads):
    if threads == "green" and not importlib.util.find_spec("eventlet"):
        pytest.skip("needs eventlet")
    fake.answers = [DRIP_HEADERS]
    slow = write_kubeconfig(fake.cluster(), fake.user())
    arguments = [threads, kube.driver_kubeconfig, slow, names.uuid]
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.forking_conductor", *arguments],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.stdout.split() == ["parent", "child", "parent", "cut-off"], done.stderr
