"""A refresh keeps the management cluster's addresses in an API's allow-list."""

import pytest

from magnum_capi import kinds
from magnum_capi.fleet.waves import Stage
from magnum_capi.sandbox.controllers.knobs import Knob
from tests.support.rig.backups import Store
from tests.support.rig.cluster import VERSIONS, create_template
from tests.support.rig.looks import done, nodes, releases, turn
from tests.support.rig.scenes import CREATED

OLD, NEW, THIRD = "192.0.2.0/28", "192.0.2.16/28", "192.0.2.32/28"
OFFICE, BY_HAND = "198.51.100.0/24", "203.0.113.0/24"


def created(rig, **labels):
    """With a template that restricts the API, and labels that do not mention that."""
    rig.configure(management_egress_cidrs=OLD)
    template = create_template("restricted", VERSIONS[0], labels=labels)
    rig.referee.damaged = True  # It takes each group's version from the template's name.
    done(rig.cluster.create(1, template, max_pods="50"))


def listed(rig):
    created(rig, api_master_lb_allowed_cidrs=OFFICE)


def overlapping(rig):
    created(rig, api_master_lb_allowed_cidrs=f"{OFFICE} {OLD}")


def private(rig):
    created(rig, master_lb_floating_ip_enabled="false")


def allowed(cluster):
    [found] = cluster.objects(kinds.OPENSTACK_CLUSTER)
    return found["spec"]["apiServerLoadBalancer"].get("allowedCIDRs")


def move_to(operator, addresses):
    operator.rig.configure(management_egress_cidrs=addresses)
    return operator.refresh()["subject"]


@pytest.mark.parametrize(
    ("scene", "own"), [(listed, [OFFICE]), (overlapping, [OFFICE, OLD]), (private, [])]
)
def test_the_operators_entries_are_replaced_and_the_tenants_stay(operator, scene, own):
    cluster = operator.start(scene)
    before = nodes(cluster), releases(cluster)
    operator.rig.configure(management_egress_cidrs=NEW)
    operator.wait()
    assert set(allowed(cluster)) == {*own, OLD}
    assert (move_to(operator, NEW), allowed(cluster)) == (Stage.DONE, [*own, NEW])
    assert (move_to(operator, ""), allowed(cluster)) == (Stage.CURRENT, [*own, NEW])
    assert (nodes(cluster), releases(cluster)) == before


def test_an_open_api_stays_open(operator):
    cluster = operator.start(*CREATED)
    assert (move_to(operator, NEW), allowed(cluster)) == (Stage.CURRENT, None)


def test_no_upgrade_restore_or_edit_by_hand_confuses_whose_an_entry_is(rig, operator):
    cluster = operator.start(listed)
    lifted = {"api_master_lb_allowed_cidrs": ""}
    done(cluster.upgrade(create_template("open", VERSIONS[0], labels=lifted)))
    by_hand = {"apiServerLoadBalancer": {"allowedCIDRs": [*allowed(cluster), BY_HAND]}}
    rig.kube.patch(cluster.objects(kinds.OPENSTACK_CLUSTER)[0], {"spec": by_hand})
    moment = rig.backups.take()
    move_to(operator, NEW)
    rig.backups.restore(moment, Store.RECORD)
    operator.wait()
    assert allowed(cluster) == [OFFICE, BY_HAND, NEW]
    done(cluster.repair())
    move_to(operator, THIRD)
    assert allowed(cluster) == [OFFICE, BY_HAND, THIRD]


def test_a_cluster_whose_upgrade_hangs_gets_its_list_and_nothing_else(operator):
    cluster = operator.start(listed)
    before = releases(cluster)
    turn(cluster, Knob.HOLD, "boot")
    assert not cluster.upgrade(VERSIONS[1]).finish().error
    operator.offer({"calico": {"version": "v3.31.99"}})
    move_to(operator, NEW)
    assert (allowed(cluster), releases(cluster)) == ([OFFICE, NEW], before)
    turn(cluster, Knob.HOLD, None)
    operator.rig.settle()
    assert releases(cluster)["calico"]["chart"]["spec"]["version"] != "v3.31.99"
