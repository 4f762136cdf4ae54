"""The read of the autoscaler's status, from workload APIs that behave and that do not."""

import dataclasses
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from magnum_capi import conf
from magnum_capi.engine.runtime import Runtime
from magnum_capi.kinds import (
    CONFIG_MAP,
    DISRUPTION_BUDGET,
    MACHINE,
    MACHINE_DEPLOYMENT,
    SECRET,
    Kind,
)
from magnum_capi.kube import workload_api
from magnum_capi.objects.decode import decode
from magnum_capi.objects.observed import Snapshot
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.management import DRIVER_ACCOUNT
from magnum_capi.spec.names import AUTOSCALER_STATUS, SYSTEM_NAMESPACE, Location
from tests.support.commands import unreachable_proxy
from tests.support.fake_api import (
    DRIP_BODY,
    DRIP_HEADERS,
    FakeAPI,
    Relay,
    encoded,
    endless,
    hang,
    kubeconfig,
    reply,
)
from tests.support.logs import AuditLog
from tests.support.objects import labelled
from tests.support.operator_config import scratch_account
from tests.support.waiting import eventually

STATUS = reply(200, {"data": {"status": "Running"}})


class Workload:
    def __init__(self, admin, names, cluster, user):
        self.admin, self.names, self.reader = admin, names, Runtime().workload(names)
        self.secret = admin.create(labelled(SECRET, names, names.kubeconfig))
        self.renew(cluster, user)

    def renew(self, cluster, user):
        value = yaml.safe_dump(kubeconfig(cluster, user))
        self.secret = self.admin.patch(self.secret, {"stringData": {"value": value}})
        self.snapshot = Snapshot([decode(SECRET, self.secret)])

    def change(self, kind=MACHINE_DEPLOYMENT):
        metadata = {"name": "any", "uid": "any", "resourceVersion": str(uuid.uuid4())}
        changed = decode(kind, {"metadata": metadata, "spec": {}})
        self.snapshot = self.snapshot.changed(kind.name, "any", changed)

    def read(self, timeout=60, interval=600):
        settings = conf.Settings(
            autoscaler_status_timeout=timeout, autoscaler_status_interval=interval
        )
        return self.reader.autoscaler_status(self.snapshot, settings)


@pytest.fixture
def new_workload(kube, configure, new_names, fake):
    configure(kubeconfig=str(kube.driver_kubeconfig), kube_timeout=60)
    fake.answers = [STATUS]
    admin = kube.client()
    return lambda cluster=None, user=None: Workload(
        admin, new_names(), cluster or fake.cluster(), user or fake.user()
    )


def test_from_a_real_api_server(kube, new_workload):
    admin = kube.client()
    cluster = new_workload(
        {"server": kube.url, "certificate-authority-data": encoded(kube.ca_file.read_bytes())},
        {"token": admin.token_for(SYSTEM_NAMESPACE, DRIVER_ACCOUNT)},
    )
    absent = cluster.read()
    assert (absent.text, absent.error, absent.fresh) == (None, None, True)
    status = labelled(CONFIG_MAP, cluster.names, AUTOSCALER_STATUS, data={"status": "Running"})
    status["metadata"]["namespace"] = "kube-system"
    admin.create(status)
    assert cluster.read(interval=0).text == "Running"
    admin.delete(status)


def test_the_services_that_release_their_address_are_read_from_a_real_api_server(
    kube, new_workload
):
    admin = kube.client()
    everything = [{"apiGroups": [""], "resources": ["services"], "verbs": ["list"]}]
    with scratch_account(kube, kube.driver_kubeconfig.parent, everything) as (user, _):
        cluster = new_workload(
            {"server": kube.url, "certificate-authority-data": encoded(kube.ca_file.read_bytes())},
            {"token": admin.token_for(SYSTEM_NAMESPACE, user.rpartition(":")[2])},
        )
        for name, keep in (("shop", "true"), ("mail", "True"), ("blog", "false")):
            spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
            service = labelled(Kind("v1", "Service"), cluster.names, name, spec=spec)
            service["metadata"]["annotations"] = {
                "loadbalancer.openstack.org/keep-floatingip": keep
            }
            admin.create(service)
        settings = conf.Settings(autoscaler_status_timeout=60)
        found = cluster.reader.services_releasing_addresses(settings)
    assert found == (f"{cluster.names.namespace}/blog",)


def test_the_budgets_that_block_are_read_from_a_real_api_server(kube, new_workload):
    admin = kube.client()
    rules = [{"apiGroups": ["policy"], "resources": ["poddisruptionbudgets"], "verbs": ["list"]}]
    with scratch_account(kube, kube.driver_kubeconfig.parent, rules) as (user, _):
        cluster = new_workload(
            {"server": kube.url, "certificate-authority-data": encoded(kube.ca_file.read_bytes())},
            {"token": admin.token_for(SYSTEM_NAMESPACE, user.rpartition(":")[2])},
        )
        for name, pods, allowed in (("strict", 2, 0), ("lenient", 2, 1), ("idle", 0, 0)):
            budget = labelled(DISRUPTION_BUDGET, cluster.names, name, spec={"minAvailable": 1})
            status = {"expectedPods": pods, "disruptionsAllowed": allowed}
            admin.patch(admin.create(budget), {"status": status}, subresource="status")
        found = cluster.reader.blocking_budgets(conf.Settings(autoscaler_status_timeout=60))
    assert found == [f"{cluster.names.namespace}/strict"]


def test_who_still_has_an_old_credential_is_read_from_a_real_api_server(kube, new_workload):
    admin = kube.client()
    rules = [{"apiGroups": [""], "resources": ["secrets", "pods"], "verbs": ["get", "list"]}]

    def made(kind, name, **content):
        metadata = {"name": name, "namespace": "kube-system"}
        return admin.create({"apiVersion": "v1", "kind": kind, "metadata": metadata, **content})

    def pod(name, secret):
        volumes = [{"name": "config", "secret": {"secretName": secret}}]
        spec = {"containers": [{"name": "c", "image": "c"}], "volumes": volumes}
        return made("Pod", name, spec={**spec, "serviceAccountName": "cloud"})

    with scratch_account(kube, kube.driver_kubeconfig.parent, rules) as (user, _):
        cluster = new_workload(
            {"server": kube.url, "certificate-authority-data": encoded(kube.ca_file.read_bytes())},
            {"token": admin.token_for(SYSTEM_NAMESPACE, user.rpartition(":")[2])},
        )

        def users():
            return cluster.reader.credential_users(
                "new", conf.Settings(autoscaler_status_timeout=60)
            )

        assert users() == ""
        account = made("ServiceAccount", "cloud")
        secret = made("Secret", "cloud-config", stringData={"cloud.conf": "id=old"})
        old, other = pod("controller", "cloud-config"), pod("other", "other")
        assert "does not have it yet" in users()
        time.sleep(1)  # The API's times are in whole seconds.
        admin.patch(secret, {"stringData": {"cloud.conf": "id=new"}})
        restarted = pod("restarted", "cloud-config")
        assert users() == "Run kubectl -n kube-system delete pod controller"
        admin.delete(old)
        assert users() == ""
        for each in (account, secret, other, restarted):
            admin.delete(each)


def test_the_add_ons_that_have_no_ready_pod_are_read_from_a_real_api_server(kube, new_workload):
    admin = kube.client()
    rules = [{"apiGroups": ["apps"], "resources": ["daemonsets", "deployments"], "verbs": ["list"]}]
    daemons = {"currentNumberScheduled": 2, "numberMisscheduled": 0}
    workloads = {
        "down": ("DaemonSet", daemons | {"desiredNumberScheduled": 2, "numberReady": 0}),
        "short": ("DaemonSet", daemons | {"desiredNumberScheduled": 2, "numberReady": 1}),
        "crashing": ("Deployment", {"replicas": 1}),
        "running": ("Deployment", {"replicas": 1, "readyReplicas": 1}),
        "not-asked": ("Deployment", {"replicas": 1}),
    }
    with scratch_account(kube, kube.driver_kubeconfig.parent, rules) as (user, _):
        cluster = new_workload(
            {"server": kube.url, "certificate-authority-data": encoded(kube.ca_file.read_bytes())},
            {"token": admin.token_for(SYSTEM_NAMESPACE, user.rpartition(":")[2])},
        )
        for name, (kind, status) in workloads.items():
            pod = {"containers": [{"name": "a", "image": "a"}]}
            template = {"metadata": {"labels": {"app": name}}, "spec": pod}
            spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
            obj = labelled(Kind("apps/v1", kind), cluster.names, name, spec=spec)
            obj["metadata"]["labels"]["helm.toolkit.fluxcd.io/name"] = name
            admin.patch(admin.create(obj), {"status": status}, subresource="status")
        access, home = workload_api.Access.from_secret(cluster.secret), cluster.names.namespace
        wanted = {"down": f"DaemonSet {home}/down", "crashing": f"Deployment {home}/crashing"}
        eventually(lambda: workload_api.stopped(access, list(workloads)[:-1], 60) == wanted)


@pytest.mark.parametrize("body", [[], {"items": 5}, {"items": [{"metadata": 1, "status": 2}]}])
def test_a_list_of_workloads_that_is_none_is_a_failed_read(fake, new_workload, body):
    access = workload_api.Access.from_secret(new_workload().secret)
    fake.answers = [reply(200, body)]
    with pytest.raises(workload_api.ReadFailed, match="did not answer with DaemonSets"):
        workload_api.stopped(access, ["calico"], 60)


def test_a_reading_is_reused_until_a_change_or_the_interval(kube, fake, new_workload):
    cluster, audit = new_workload(), AuditLog(kube)
    first = cluster.read()
    assert (first.text, first.error, first.fresh) == ("Running", None, True)
    assert cluster.read() == dataclasses.replace(first, fresh=False)
    assert cluster.read(interval=0).fresh
    cluster.change(MACHINE)
    assert not cluster.read().fresh
    cluster.change()
    assert cluster.read().fresh
    assert fake.paths == [f"/api/v1/namespaces/kube-system/configmaps/{AUTOSCALER_STATUS}"] * 3
    assert len(eventually(lambda: audit.events(namespace=cluster.names.namespace))) == 1

    cluster.renew(fake.cluster(), {"token": "renewed"})
    assert cluster.read().fresh
    assert fake.requests[-1].headers["Authorization"] == "Bearer renewed"


def test_no_kubeconfig_yet():
    reading = (
        Runtime()
        .workload(Location.usual(str(uuid.uuid4())))
        .autoscaler_status(Snapshot(), conf.Settings())
    )
    assert reading.error == "the cluster has no kubeconfig yet"


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (reply(500, b"hunter2"), "answered with status 500"),
        (reply(429, Retry_After=1), "answered with status 429"),
        (reply(403), "answered with status 403"),
        (reply(302, Location="/elsewhere"), "answered with status 302"),
        (endless(b"HTTP/1.1 302 Found\r\nLocation: /x\r\n\r\n"), "answered with status 302"),
        (endless(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 2**16, pause=0), "larger than 256 KiB"),
        (reply(200, b"hunter2"), "did not answer with a ConfigMap"),
        (reply(200, b"[" * 100_000), "did not answer with a ConfigMap"),
        (reply(200, {"data": ["hunter2"]}), "did not answer with a ConfigMap"),
        (endless(b"hunter2\r\n"), "cannot be reached"),
    ],
)
def test_a_bad_answer_is_one_request_and_an_error_that_quotes_nothing(
    fake, new_workload, answer, error
):
    cluster = new_workload()
    fake.answers = [answer]
    reading = cluster.read()
    assert reading.text is None and error in reading.error
    assert "hunter2" not in reading.error and HOST not in reading.error
    assert len(fake.paths) == 1


@pytest.mark.parametrize("answer", [hang, DRIP_HEADERS, DRIP_BODY], ids=["hang", "head", "body"])
def test_a_slow_answer_is_cut_off(fake, new_workload, answer):
    cluster = new_workload()
    fake.answers = [answer]
    assert "did not answer within" in cluster.read(timeout=0.5).error


def test_a_handshake_that_never_ends_is_cut_off(fake, new_workload):
    relay = Relay(fake.url)
    relay.flowing.clear()
    cluster = new_workload(fake.cluster() | {"server": relay.url})
    assert "did not answer within" in cluster.read(timeout=0.5).error
    relay.close()


def test_failures_back_off_until_the_kubeconfig_is_renewed(fake, new_workload):
    cluster = new_workload()
    fake.answers = [reply(401), STATUS]
    failed = cluster.read()
    cluster.change()
    assert cluster.read(interval=0) == dataclasses.replace(failed, fresh=False)
    cluster.renew(fake.cluster(), {"token": "renewed"})
    assert cluster.read().text == "Running"


def test_reads_go_on_after_the_back_off(fake, new_workload):
    cluster = new_workload()
    fake.answers = [reply(500), STATUS]
    assert cluster.read().error
    eventually(lambda: cluster.read(timeout=0.5, interval=0).text == "Running")


def test_the_environment_gives_no_proxy_or_ca_and_gets_no_key(
    fake, new_workload, tmp_path, monkeypatch
):
    with FakeAPI(tmp_path / "other") as other:
        mistrusting = new_workload(other.cluster() | {"server": fake.url})
    cluster = new_workload()
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "PYKUBE_SSL_CERTIFICATE_AUTHORITY"):
        monkeypatch.setenv(name, str(fake.folder / "ca.crt"))
    with unreachable_proxy() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert cluster.read().text == "Running"
        assert "no trusted connection" in mistrusting.read().error
    assert fake.requests[0].certificate
    assert not list(scratch.iterdir())


def test_no_program_or_file_that_a_kubeconfig_names_is_used(fake, new_workload, tmp_path):
    marker, token = tmp_path / "ran", tmp_path / "token"
    token.write_text("t")
    ca, pair = str(fake.folder / "ca.crt"), str(fake.folder / "server")
    version = "client.authentication.k8s.io/v1beta1"
    for cluster, user in [
        (None, {"exec": {"apiVersion": version, "command": "touch", "args": [str(marker)]}}),
        (None, {"tokenFile": str(token)}),
        (None, {"client-certificate": f"{pair}.crt", "client-key": f"{pair}.key"}),
        (None, {"client-certificate-data": encoded(b"x"), "client-key-data": encoded(b"x")}),
        ({"server": fake.url, "certificate-authority": ca}, None),
        ({"server": fake.url, "insecure-skip-tls-verify": True}, None),
        (fake.cluster() | {"server": fake.url.replace("https", "http")}, None),
    ]:
        assert new_workload(cluster, user).read().error == "the cluster's kubeconfig is not usable"
    assert not fake.paths and not marker.exists()


def test_fifty_apis_that_hang_delay_no_other_cluster_and_get_one_request_each(
    fake, new_workload, tmp_path
):
    release = threading.Event()
    with FakeAPI(tmp_path / "stuck") as stuck, ThreadPoolExecutor(50) as pool:
        hanging = [new_workload(stuck.cluster(), stuck.user()) for _ in range(50)]
        for cluster in hanging:
            cluster.read()
        stuck.paths.clear()
        stuck.answers = [lambda handler: (release.wait(), STATUS(handler))]
        try:
            reads = [pool.submit(cluster.read, timeout=600, interval=0) for cluster in hanging]
            eventually(lambda: len(stuck.paths) == 50)
            assert new_workload().read().text == "Running"
            assert not any(cluster.read(interval=0).fresh for cluster in hanging)
            assert not any(read.done() for read in reads)
        finally:
            release.set()
        assert {read.result().text for read in reads} == {"Running"}
        assert len(stuck.paths) == 50
