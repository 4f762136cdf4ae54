import pytest

from magnum_capi import kinds
from magnum_capi.plan import reconcile
from magnum_capi.plan.view import Services, Trigger
from magnum_capi.spec import names
from tests.support.views import settled, told

BASE = settled()
OWN = BASE.view.names
IN_CLOUD = (kinds.CLUSTER, kinds.OPENSTACK_CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)


def at_stage(case, stage):
    return case.cluster_row(status="DELETE_IN_PROGRESS", stack_id=f"{OWN.cluster}{stage}")


ASKED = at_stage(BASE, "")
BEGUN = at_stage(BASE, ":deleting").record(deleting=True).without(name=names.AUTOSCALER)
WAITING = BEGUN.cluster(deleting=True)
EMPTIED = BEGUN.without(*IN_CLOUD, kinds.MACHINE)
RELEASED = EMPTIED.without(kinds.HELM_RELEASE).without(name=OWN.kubeconfig)
THEIRS = ASKED.cluster_row(stack_id="theirs")
NOTHING = BASE.without().but(stored=None)
FAILS = ["Confirm Namespace", "Confirm Cluster", "SaveRow cluster status=DELETE_FAILED"]
CASES = {
    "asked": (ASKED, []),
    "its API does not answer": (ASKED.probed(services=Services(None)), ["SaveRow cluster"]),
    "its Services are known": (
        ASKED.probed(services=Services(())),
        [
            *(
                f"SaveRow cluster stack_id={OWN.cluster}:deleting",
                "SaveRecord",
                f"Delete {names.AUTOSCALER}",
            ),
            *("Delete ServiceAccount", "Delete Role", "Delete RoleBinding", "Delete Cluster"),
        ],
    ),
    "paused": (ASKED.cluster(paused=True), ["SaveRow cluster"]),
    "servers are going": (WAITING, ["SweepLoadBalancers"]),
    "and swept": (WAITING.probed(load_balancers=()), ["SaveRow cluster"]),
    "with a dead credential": (WAITING.probed(load_balancers=(), credential=("", False)), FAILS),
    "the Cluster has gone": (
        EMPTIED,
        [
            "Delete Secret",
            "Delete calico",
            "Delete cinder-csi",
            "Delete cloud-controller",
            "Delete metrics-server",
        ],
    ),
    "a load balancer is left": (RELEASED.probed(load_balancers=("one",)), ["SaveRow cluster"]),
    "none is": (
        RELEASED.probed(load_balancers=()),
        [
            *(
                "SweepSecurityGroups",
                "SweepServerGroups",
                "Delete cloud-credential",
                "Confirm record",
            ),
            *("RevokeAll", f"SaveRow cluster stack_id={OWN.cluster}:deleted", "Delete Namespace"),
        ],
    ),
    "the namespace has gone": (at_stage(NOTHING, ":deleted"), ["RevokeAll", "DeleteAuthorities"]),
    "it was never made": (
        at_stage(NOTHING, ":deleting").cluster_row(coe_version=None, api_address=None),
        ["RevokeAll", "DeleteAuthorities"],
    ),
    "another management cluster": (at_stage(NOTHING, ""), FAILS),
    "the same, midway": (at_stage(NOTHING, ":deleting"), FAILS),
    "moved away": (ASKED.without(*IN_CLOUD), FAILS),
    "its namespace is being deleted": (
        ASKED.object(kinds.NAMESPACE, OWN.namespace, deleting=True).without(kinds.SECRET),
        FAILS,
    ),
    "another driver's": (THEIRS.but(trigger=Trigger.STATUS), FAILS[-1:]),
    "given back since the pass was due": (THEIRS.but(trigger=Trigger.WATCH), []),
    "forgotten": (at_stage(BASE, ":forgotten"), ["DeleteAuthorities"]),
}
ENDING = ("the namespace has gone", "it was never made", "forgotten")


@pytest.mark.parametrize("title", CASES)
def test_the_next_step(title):
    case, expected = CASES[title]
    plan = reconcile.plan_delete(case.view)
    assert (told(case, plan.actions), plan.gone) == (expected, False)
    assert reconcile.plan_delete(case.but(tried=tuple(plan.actions)).view).gone == (title in ENDING)
