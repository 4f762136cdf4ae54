"""Twenty clusters on two stock conductors. The tests are one story, and run in this order."""

import ipaddress
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil
import pytest

from magnum_capi import kinds
from magnum_capi.objects import decode
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.spec import annotations
from magnum_capi.spec.names import CLUSTER_UUID_LABEL
from tests.production.deployment import CONDUCTORS, WORKERS
from tests.production.fleet import AT_ONCE, Fleet
from tests.support.cloud import Cloud
from tests.support.keystone import KeystoneAdmin
from tests.support.logs import AuditLog
from tests.support.magnum import DEFAULT_WORKER, User

CLUSTERS = 20
AUTOSCALED = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}
VICTIM, SURVIVOR = CONDUCTORS


@dataclass(frozen=True)
class Change:
    """One request, and the columns that it should leave in a group's row. None is no row."""

    cluster: str
    group: str
    columns: dict | None
    method: str
    path: str
    body: object = None

    @property
    def request(self):
        return self.method, f"/{self.cluster}{self.path}", self.body

    def landed(self, groups):
        row = groups[self.cluster].get(self.group)
        if not row or self.columns is None:
            return not row and self.columns is None
        made = row.status != "CREATE_FAILED"
        return made and self.columns.items() <= row._asdict().items()


def add(cluster, name, **columns):
    return Change(cluster, name, columns, "POST", "/nodegroups", {"name": name, **columns})


def remove(cluster, name):
    return Change(cluster, name, None, "DELETE", f"/nodegroups/{name}")


def resize(cluster, name, count):
    body = {"nodegroup": name, "node_count": count}
    return Change(cluster, name, {"node_count": count}, "POST", "/actions/resize", body)


def set_maximum(cluster, name, count):
    body = [{"op": "replace", "path": "/max_node_count", "value": count}]
    return Change(cluster, name, {"max_node_count": count}, "PATCH", f"/nodegroups/{name}", body)


@pytest.fixture(scope="module")
def fleet(deployment):
    """Every other cluster is autoscaled. Each has two default workers and a group "old"."""
    keystone = KeystoneAdmin(deployment)
    fleet = Fleet(deployment, User(deployment, keystone.create_account(keystone.create_project())))
    common = {"cluster_template_id": "k8s-1.34", "node_count": 2}
    uuids = fleet.create(
        {"name": f"c{index}", "labels": AUTOSCALED if index % 2 else {}, **common}
        for index in range(CLUSTERS)
    )
    fleet.wait_until_settled(calm=0)
    assert not fleet.unfinished(), fleet.describe()
    fleet.send(add(uuid, "old", node_count=1).request for uuid in uuids)
    fleet.wait_until(lambda: all("old" in groups for groups in fleet.groups().values()))
    fleet.wait_until_settled(calm=0)
    assert not fleet.unfinished(), fleet.describe()
    return fleet


def test_everything_listens_on_loopback_alone(deployment, mysql, rabbitmq):
    listening = {}
    for processes in (deployment.processes, mysql.processes, rabbitmq.processes):
        for name in processes.running():
            leader = psutil.Process(processes.pid(name))
            for process in (leader, *leader.children(recursive=True)):
                for each in process.net_connections() if process.is_running() else ():
                    if each.status == psutil.CONN_LISTEN:
                        listening.setdefault(name, set()).add(each.laddr)
    # AMQP and Erlang's distribution.
    assert len(listening["rabbitmq"]) == 2
    assert {"epmd", "mysqld", "magnum"} <= listening.keys()
    for name, addresses in listening.items():
        assert all(ipaddress.ip_address(each.ip).is_loopback for each in addresses), name


def test_concurrent_changes_settle_although_a_conductor_is_killed(deployment, fleet):
    changes = [
        change
        for index, uuid in enumerate(fleet.clusters())
        for change in (
            # Both shrinks and growths, and a second request for the same group.
            resize(uuid, DEFAULT_WORKER, (1, 3, 4)[index % 3]),
            set_maximum(uuid, DEFAULT_WORKER, 6 + index),
            add(uuid, "new", node_count=1 + index % 2, max_node_count=4),
            remove(uuid, "old"),
        )
    ]
    control_planes = _control_plane_machines(fleet)
    logs = {name: deployment.log(name) for name in CONDUCTORS}
    midway = threading.Event()

    def send(change):
        if change is changes[len(changes) // 2]:
            midway.set()
        return fleet.try_request(*change.request)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        answers = pool.map(send, changes)
        midway.wait()
        _kill_within_a_request(deployment, VICTIM)
        accepted = [change for change, ok in zip(changes, answers, strict=True) if ok]
    fleet.wait_until_settled()
    # A group that was never recorded fails its cluster too, until the next health poll.
    fleet.wait_until(lambda: all(r.status == "UPDATE_COMPLETE" for r in fleet.clusters().values()))

    # Magnum acknowledges a request before it runs it, so those in the victim's hands may be lost.
    groups = fleet.groups()
    missing = [change for change in changes if not change.landed(groups)]
    lost = [change for change in missing if change in accepted]
    handled = {name: _requests_begun(log) for name, log in logs.items()}
    print(f"{len(accepted)} of {len(changes)} accepted, begun by {handled}, lost: {lost}")
    assert all(handled.values())
    assert len(lost) <= AT_ONCE, lost
    for row in fleet.unfinished():
        assert (row.name, row.status) == ("new", "CREATE_FAILED"), fleet.describe()
        assert "conductor stopped" in row.status_reason
    _check_rows_match_the_management_cluster(fleet)

    # What a user does next.
    deployment.start_conductor(VICTIM)
    fleet.send(remove(row.cluster_id, row.name).request for row in fleet.unfinished())
    fleet.wait_until(lambda: not fleet.unfinished())
    fleet.send(change.request for change in missing)
    fleet.wait_until(lambda: _all_landed(fleet, changes) and not fleet.unfinished())
    _check_rows_match_the_management_cluster(fleet)
    assert _control_plane_machines(fleet) == control_planes
    fleet.wait_until(lambda: _healths(fleet) == ["HEALTHY"] * CLUSTERS)


def test_the_cache_works_after_each_fork(deployment, fleet):
    """The survivor forked its workers before its cache began, and now forks others from it."""
    old = deployment.workers(SURVIVOR)
    for worker in old:
        worker.kill()
    fleet.wait_until(lambda: len(set(deployment.workers(SURVIVOR)) - set(old)) == WORKERS)
    deployment.kill(VICTIM)
    _wait_for_health_polls(fleet, SURVIVOR)

    # A poll that trusted a dead cache would miss this, and one without a cache would list.
    scaled = next(uuid for uuid, row in fleet.clusters().items() if row.name == "c1")
    group = fleet.groups()[scaled][DEFAULT_WORKER]
    audit = AuditLog(deployment.management)
    live, _ = fleet.live_groups()[group.uuid]
    demand = {Knob.DEMAND.key: str(group.node_count + 1)}
    fleet.kube.patch(live, {"metadata": {"annotations": demand}})
    fleet.wait_until(lambda: fleet.groups()[scaled][group.name].node_count == group.node_count + 1)
    _wait_for_health_polls(fleet, SURVIVOR)
    lists = [event["requestURI"] for event in audit.events(verbs=["list"])]
    assert audit.events(namespace=scaled, verbs=["patch"])
    assert [uri for uri in lists if scaled not in uri] == []
    watched = {event["objectRef"]["resource"] for event in audit.events(verbs=["watch"])}
    assert watched == {kind.plural for kind in decode.KINDS}
    deployment.start_conductor(VICTIM)
    deployment.wait_for_conductor(VICTIM)


def test_deletes_leave_nothing(deployment, fleet):
    keystone, cloud = KeystoneAdmin(deployment), Cloud(fleet.tenant)

    def remains():
        return {
            "clusters": len(fleet.clusters()),
            "groups": len(fleet.groups()),
            "certificates": len(deployment.select("SELECT id FROM x509keypair")),
            "namespaces": len(fleet.kube.list(kinds.NAMESPACE, selector=CLUSTER_UUID_LABEL)),
            "machines": len(fleet.kube.list(kinds.MACHINE)),
            "credentials": len(keystone.credentials(fleet.tenant)),
            "server groups": len(cloud.server_groups()),
        }

    before = remains()
    assert min(before.values()) == before["credentials"] == before["server groups"] == CLUSTERS
    fleet.send(("DELETE", f"/{uuid}") for uuid in fleet.clusters())
    fleet.wait_until(lambda: not fleet.clusters())
    assert remains() == dict.fromkeys(before, 0)


def test_the_driver_raised_nothing_unforeseen(deployment, fleet):
    for name in CONDUCTORS:
        frames = [line for line in deployment.log(name, True).lines() if 'File "' in line]
        assert [line for line in frames if "/magnum_capi/" in line] == [], name


def _kill_within_a_request(deployment, conductor):
    log, deadline = deployment.log(conductor), time.monotonic() + 120
    while not _requests_begun(log):
        assert time.monotonic() < deadline, f"{conductor} gets no requests"
        time.sleep(0.02)
    deployment.kill(conductor)


def _requests_begun(log):
    begun = re.compile(r"_conductor (nodegroup_(create|update|delete)|cluster_resize)")
    return sum(bool(begun.search(line)) for line in log.lines())


def _wait_for_health_polls(fleet, conductor):
    log = fleet.deployment.log(conductor)
    ended = re.compile(r"Status for cluster (\S+) updated to HEALTHY")
    fleet.wait_until(lambda: len(set(ended.findall("\n".join(log.lines())))) == CLUSTERS)


def _all_landed(fleet, changes):
    groups = fleet.groups()
    return all(change.landed(groups) for change in changes)


def _healths(fleet):
    return [row.health_status for row in fleet.clusters().values()]


def _control_plane_machines(fleet):
    machines = fleet.kube.list(kinds.MACHINE, selector="cluster.x-k8s.io/control-plane")
    assert len(machines) == CLUSTERS
    return {machine["metadata"]["uid"] for machine in machines}


def _check_rows_match_the_management_cluster(fleet):
    live, clusters = fleet.live_groups(), fleet.clusters()
    rows = [row for groups in fleet.groups().values() for row in groups.values()]
    workers = [row for row in rows if row.role != "master" and row.status != "CREATE_FAILED"]
    assert live.keys() == {row.uuid for row in workers}
    for row in workers:
        deployment, machines = live[row.uuid]
        assert deployment["spec"]["replicas"] == machines == row.node_count, row
        autoscaled = row.max_node_count and "auto_scaling" in clusters[row.cluster_id].labels
        maximum = deployment["metadata"]["annotations"].get(annotations.MAX_SIZE)
        assert maximum == (str(row.max_node_count) if autoscaled else None), row
