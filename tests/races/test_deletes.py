"""A delete that meets an outage or a pause loses neither its request nor what is to stay."""

import pytest

from magnum_capi import kinds
from magnum_capi.kube import workload
from magnum_capi.plan import teardown
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import deleting
from magnum_capi.spec import names, record
from tests.support.rig.cloud import Cloud
from tests.support.rig.cluster import MASTER, WORKER
from tests.support.rig.conductor import ADMINS
from tests.support.rig.looks import (
    credentials,
    done,
    outage,
    refusal,
    releases,
    run_for,
    run_until,
    run_until_health,
    run_until_row,
    turn,
)
from tests.support.rig.scenes import CREATED, GROUPS


class Services:
    """``web`` gives up its floating IP, and ``shop`` keeps its own."""

    def __init__(self, cluster, patch):
        self.releasing, names = ("default/web",), ("web", "shop")
        text = f"Kubernetes external service default/{{}} from cluster {cluster.uuid}".format
        self.balancers = {
            name: {
                **dict.fromkeys(("id", "vip_port_id"), name),
                "name": f"kube_service_{cluster.uuid}_default_{name}",
                "description": text(name),
                "project_id": cluster.row["project_id"],
                "provisioning_status": "ACTIVE",
            }
            for name in names
        }
        self.addresses = {
            name: {
                **dict.fromkeys(("id", "port_id", "floating_ip_address"), name),
                "description": f"Floating IP for {text(name)}",
            }
            for name in names
        }
        shelves, others = (
            {"loadbalancers": self.balancers, "floatingips": self.addresses},
            Cloud.serve,
        )

        def serve(cloud, login, method, path, body):
            key, *rest = path.removeprefix("/lbaas").split("/")[1:]
            if key not in shelves:
                return others(cloud, login, method, path, body)
            return shelves[key].pop(*rest) if rest else {key: list(shelves[key].values())}

        patch.setattr(Cloud, "serve", serve)
        patch.setattr(workload.Workload, "services_releasing_addresses", lambda *_: self.releasing)

    @property
    def left(self):
        return [*self.balancers, *(f"address of {name}" for name in self.addresses)]


@pytest.fixture
def services(rig, monkeypatch):
    return Services(rig.start(*CREATED), monkeypatch)


def is_going(cluster):
    return all(map(deleting, cluster.objects(kinds.CLUSTER)))


def test_a_delete_spares_the_addresses_that_services_keep(rig, services):
    done(rig.cluster.delete())
    assert services.left == ["address of shop"]


@pytest.mark.parametrize("delay", ["pause", "outage"])
def test_the_services_are_read_when_a_delayed_delete_goes_on(rig, services, monkeypatch, delay):
    services.releasing = ("default/web", "default/shop")
    with monkeypatch.context() as patch:
        rig.pause() if delay == "pause" else outage(patch)
        assert not rig.cluster.delete().finish().error
    services.releasing = ("default/web",)
    rig.settle()
    assert (rig.cluster.row, services.left) == (None, ["address of shop"])


def test_a_delete_waits_for_an_api_that_is_away_for_a_moment(rig, services):
    services.releasing = None
    rig.cluster.delete().finish()
    run_for(rig, 60, 30)
    assert rig.cluster.row["status_reason"] == teardown.ASKING_SERVICES
    assert not is_going(rig.cluster)
    services.releasing = ("default/web",)
    rig.settle()
    assert (rig.cluster.row, services.left) == (None, ["address of shop"])


def test_every_address_stays_if_it_never_answers(rig, services):
    services.releasing = None
    rig.cluster.delete().finish()
    run_for(rig, 240, 60)
    assert teardown.ADDRESSES_STAY in rig.cluster.row["status_reason"]
    rig.settle()
    assert (rig.cluster.row, services.left) == (None, ["address of web", "address of shop"])


def test_with_no_address_at_stake_a_delete_does_not_wait(rig, services):
    services.releasing = None
    services.addresses.clear()
    rig.cluster.delete().finish()
    assert is_going(rig.cluster)
    rig.poll("status")
    assert teardown.ADDRESSES_STAY not in rig.cluster.row["status_reason"]


LATER = {
    "growth": lambda cluster: cluster.resize(3, "a"),
    "shrink": lambda cluster: cluster.resize(0, "a"),
    "raised bound": lambda cluster: cluster.update_group("a", max_node_count=5),
    "label": lambda cluster: cluster.label("a", auto_healing_enabled="false"),
}


@pytest.mark.parametrize("later", LATER)
@pytest.mark.parametrize("delay", ["pause", "outage"])
def test_no_later_request_cancels_a_groups_delete(rig, monkeypatch, delay, later):
    cluster = rig.start(*GROUPS)
    with monkeypatch.context() as patch:
        rig.pause() if delay == "pause" else outage(patch)
        request = LATER[later](cluster)
        assert not cluster.delete_group("a").finish().error
        request.finish()
    rig.settle()
    assert set(cluster.groups) == {MASTER, WORKER, "b"}
    assert len(cluster.objects(kinds.MACHINE_DEPLOYMENT)) == 2


def test_nor_a_clusters(rig, monkeypatch):
    cluster = rig.start(*GROUPS)
    with monkeypatch.context() as patch:
        outage(patch)
        requests = [cluster.resize(3, group) for group in (MASTER, WORKER)]
        for each in (cluster.delete(), *requests):
            each.finish()
    rig.settle()
    assert not cluster.remains()


def test_the_end_of_a_groups_create_leaves_the_mark_of_its_delete(rig):
    for create in rig.pauses(CREATED, lambda cluster: cluster.create_group("a"), stride=4):
        if delete := rig.cluster.delete_group("a"):
            rig.pause()
            delete.finish()
            create.finish()
            assert rig.cluster.groups["a"]["stack_id"].endswith(":deleting")


def test_forget_refuses_a_dead_credential_that_a_member_can_replace(rig):
    cluster = rig.start(*CREATED)
    del rig.cloud.credentials[credentials(cluster).pop()]
    assert "as a member of project" in refusal(cluster.forget())
    assert cluster.delete(user="admin", project=ADMINS).finish().error
    assert "as a member of project" in refusal(cluster.forget())
    done(cluster.delete())
    assert not cluster.remains()


def test_forget_refuses_a_delete_until_it_has_stalled(rig):
    cluster = rig.start(*CREATED)
    rig.referee.damaged = True
    turn(cluster, Knob.HOLD, "delete")
    rig.pause()
    cluster.delete().finish()
    assert "Resume it" in refusal(cluster.forget())
    rig.pause(False)
    run_for(rig, 20, 10)
    assert "Its delete is under way" in refusal(cluster.forget())
    rig.settle()
    assert cluster.row["status"] == "DELETE_FAILED"
    done(cluster.forget())
    assert not cluster.row


def test_the_order_holds_whatever_else_is_asked_meanwhile(rig):
    cluster = rig.start(*CREATED)
    turn(cluster, Knob.HOLD, "delete")
    cluster.delete().finish()
    run_until_row(cluster, reason=" left. Machine")
    run_until(rig, lambda: names.AUTOSCALER not in releases(cluster))

    # Magnum's handler overwrites DELETE_IN_PROGRESS.
    cluster.create_group("late").finish()
    run_for(rig, 10, 10)
    assert cluster.row["status"] == "DELETE_IN_PROGRESS"
    assert len(cluster.objects(kinds.MACHINE_TEMPLATE)) == 2
    assert names.AUTOSCALER not in releases(cluster)
    for addon in cluster.objects(kinds.HELM_RELEASE):
        assert not deleting(addon)
        assert not addon["spec"].get("suspend")
    assert rig.kube.get(kinds.SECRET, cluster.names.namespace, names.CLOUD_SECRET)
    assert credentials(cluster)

    turn(cluster, Knob.WORKLOAD_API, "down")
    turn(cluster, Knob.HOLD, None)
    rig.settle()
    assert cluster.remains() == []


def test_a_newer_record_is_left_as_it_is_and_a_damaged_one_stops_no_delete(rig):
    def stored():
        return rig.kube.get(kinds.CONFIG_MAP, cluster.names.namespace, names.RECORD)

    cluster, newer = rig.start(*CREATED), {record.KEY: '{"format": 4}'}
    rig.kube.patch(stored(), {"data": newer})
    assert run_until_health(cluster, "cluster", "has format 4") == "UNKNOWN"
    cluster.delete().finish()
    assert "has format 4" in run_until_row(cluster, "DELETE_FAILED")["status_reason"]
    assert stored()["data"] == newer

    rig.kube.patch(stored(), {"data": {record.KEY: "{oops"}})
    done(cluster.delete())
    assert cluster.remains() == []
