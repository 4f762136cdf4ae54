"""The planners together: a view, and the actions and faults of its plan."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.errors import Misconfigured, Unavailable
from magnum_capi.objects.state import Awaited
from magnum_capi.plan import reconcile
from magnum_capi.spec import names
from magnum_capi.spec.annotations import ASKED_AT, REVISION
from magnum_capi.spec.features import BY_RESOURCE_SET
from magnum_capi.spec.model import Limits, PoolSpec
from magnum_capi.spec.record import CredentialRef, Phase, RowUpdate
from magnum_capi.status.findings import CLUSTER, CREDENTIAL
from tests.support.views import FIXED, LONG_AGO, MASTER, NOW, WORKER, at, settled, told

BASE = settled()
RECORD = BASE.view.record
HELD, OLD = RECORD.credential, CredentialRef("old", "user")
BUSY = "UPDATE_IN_PROGRESS"
IN_CLOUD = (kinds.CLUSTER, kinds.OPENSTACK_CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)
CREATING = (
    BASE.record(made=False)
    .cluster_row(
        status="CREATE_IN_PROGRESS", coe_version=None, api_address=None, created_at=at(NOW)
    )
    .row(MASTER, status="CREATE_IN_PROGRESS")
)
NEXT = dataclasses.replace(
    RECORD.releases, asked_at=5, manifests=RECORD.releases.manifests[:2], removed=("cinder-csi",)
)
RETIRING = BASE.record(retired_credentials=(OLD,))
GOING = BASE.row(FIXED, status="DELETE_IN_PROGRESS").but(
    stored=RECORD.with_group_deleted(BASE.uuid(FIXED))
)
BY_SET = BASE.but(
    settings=dataclasses.replace(
        BASE.view.settings, autoscaler_delivery=BY_RESOURCE_SET, management_cluster="home/it"
    )
)
NO_HELM = BY_SET.without(kinds.HELM_RELEASE, name=names.AUTOSCALER).probed(resource_set_target=True)


def secret(case, credential, asked_at):
    return case.object(kinds.SECRET, names.CLOUD_SECRET, credential=credential, asked_at=asked_at)


def growing(since, **flags):
    return (
        BASE.state(FIXED, awaited=Awaited(3, since, **flags))
        .scalable(FIXED, desired=3)
        .row(FIXED, 100, node_count=3, status=BUSY)
        .cluster_row(status=BUSY)
    )


def stalled(age):
    return (
        growing(LONG_AGO, rollout=True, stalled=True)
        .row(FIXED, age, status="UPDATE_FAILED")
        .cluster_row(status="UPDATE_FAILED")
    )


CLUSTER = {
    "settled": (BASE, []),
    "new": (CREATING.without(*IN_CLOUD), ["Create Cluster", "Create OpenStackCluster"]),
    "made": (BASE.record(made=False), ["SaveRecord"]),
    "gone": (BASE.without(kinds.CLUSTER), ["Fault cluster"]),
    "gone in a create": (
        CREATING.without(*IN_CLOUD).record(made=True),
        [
            "Confirm Cluster",
            f"SaveRow {MASTER} status=CREATE_FAILED",
            "SaveRow cluster status=CREATE_FAILED",
            "Fault cluster",
        ],
    ),
    "a missing right is an outage": (
        CREATING.without(*IN_CLOUD).but(
            failures={CLUSTER: Misconfigured("no")},
            tried=tuple(reconcile.plan(CREATING.without(*IN_CLOUD).view).actions),
        ),
        ["SaveRow cluster", "Fault cluster"],
    ),
    "paused": (BASE.cluster(paused=True).without(kinds.HELM_RELEASE), []),
    "no infrastructure": (BASE.without(kinds.OPENSTACK_CLUSTER), ["Fault infrastructure"]),
    "no record": (BASE.but(stored=None), ["Fault cluster"]),
    "no record yet": (CREATING.without().but(stored=None), []),
    "no record ever": (
        CREATING.without().but(stored=None).cluster_row(created_at=at(LONG_AGO)),
        [
            "Confirm Namespace",
            "Confirm Cluster",
            f"SaveRow {MASTER} status=CREATE_FAILED",
            "SaveRow cluster status=CREATE_FAILED",
            "RevokeAll",
        ],
    ),
    "another template in the row": (
        BASE.cluster_row(cluster_template_id="other"),
        ["Fault cluster"],
    ),
}
RECORD_FIRST = {
    "outbox": (
        BASE.record(row_updates=(RowUpdate(BASE.uuid(FIXED), '{"image_id": "new"}'),)).without(
            kinds.ROLE
        ),
        ["Confirm record", f"SaveRow {FIXED} image_id=new", "SaveRecord"],
    ),
    "restored outbox": (
        BASE.record(row_updates=(RowUpdate(BASE.uuid(FIXED), '{"image_id": "old"}'),)).scalable(
            FIXED, {ASKED_AT: "5"}
        ),
        ["Confirm record", "SaveRecord"],
    ),
    "format 1": (BASE.record(lacks=("releases",)), ["Need UNRECORDED"]),
}
GROUP = {
    "asked to roll": (
        BASE.group(FIXED, machine_hash="new", asked_at=5),
        ["Create OpenStackMachineTemplate", f"Replace {FIXED}"],
    ),
    "not asked to roll": (BASE.group(FIXED, machine_hash="old"), [f"Fault nodegroup/{FIXED}"]),
    "asked for what it has": (BASE.group(FIXED, asked_at=5), [f"Patch {FIXED}"]),
    "revision removed": (BASE.scalable(MASTER, {REVISION: None}), [f"Patch {MASTER}"]),
    "deleted by an operator": (BASE.without(kinds.MACHINE_DEPLOYMENT, group=FIXED), []),
    "and then resized": (
        BASE.without(kinds.MACHINE_DEPLOYMENT, group=FIXED).row(FIXED, status=BUSY),
        [f"Create {FIXED}"],
    ),
    "no control plane": (
        BASE.without(kinds.CONTROL_PLANE).row(MASTER, status=BUSY),
        [
            "Confirm record",
            "Confirm KubeadmControlPlane",
            f"SaveRow {MASTER} status=UPDATE_FAILED",
            "SaveRow cluster status=UPDATE_FAILED",
            f"Fault nodegroup/{MASTER}",
        ],
    ),
    "no health check": (
        BASE.without(kinds.HEALTH_CHECK, group=FIXED),
        ["Create MachineHealthCheck"],
    ),
    "no row": (BASE.without_row(WORKER), [f"Fault nodegroup/{WORKER}"]),
    "not in the record": (
        BASE.without_group(WORKER),
        [f"Fault nodegroup/{WORKER}", "Fault autoscaler"],
    ),
    "nothing but a row": (
        BASE.without_group(FIXED).without(group=FIXED),
        [f"Fault nodegroup/{FIXED}"],
    ),
    "old bounds in the row": (BASE.row(WORKER, max_node_count=2), [f"Fault nodegroup/{WORKER}"]),
}
GROUP_TEARDOWN = {
    "asked": (BASE.row(FIXED, status="DELETE_IN_PROGRESS"), ["SaveRecord"]),
    "recorded": (GOING, ["Delete MachineHealthCheck", f"Delete {FIXED}"]),
    "only templates left": (
        GOING.without(kinds.MACHINE_DEPLOYMENT, kinds.MACHINE, kinds.HEALTH_CHECK, group=FIXED),
        ["Delete OpenStackMachineTemplate", "Delete KubeadmConfigTemplate"],
    ),
    "no object left": (GOING.without(group=FIXED), ["SweepServerGroups", f"DestroyRow {FIXED}"]),
    "a pool's parts": (
        GOING.without(group=FIXED).group(
            FIXED, pool=PoolSpec("file", '{"apiVersion": "a/v1", "kind": "Pool"}')
        ),
        [
            "Delete Pool",
            "Delete KubeadmConfig",
            "SweepServerGroups",
            f"DestroyRow {FIXED}",
            "Replace Role",
        ],
    ),
    "no row left": (GOING.without(group=FIXED).without_row(FIXED), ["SaveRecord"]),
}
SERVERS = {
    "just refused": (BASE.machine(FIXED, node=None, refused_at=NOW - 9), []),
    "due": (
        BASE.machine(FIXED, node=None, refused_at=NOW - 10),
        [f"Patch {FIXED}", "Delete Machine"],
    ),
    "refused again": (
        BASE.machine(FIXED, node=None, refused_at=NOW - 39).state(FIXED, retries=(2, NOW - 50)),
        [],
    ),
    "long after": (
        BASE.machine(FIXED, node=None, refused_at=NOW - 39).state(FIXED, retries=(9, LONG_AGO)),
        [f"Patch {FIXED}", "Delete Machine"],
    ),
}
ADDONS = {
    "deleted": (BASE.without(name="calico"), ["Create calico"]),
    "edited": (BASE.object(kinds.HELM_RELEASE, "calico", fingerprint="x"), ["Replace calico"]),
    "too early": (BASE.without(name="calico").cluster(initialized=False), []),
    "the old ones are not written as their phase ends": (
        BASE.without(name="cinder-csi").during(Phase.CONTROL_PLANE, releases=NEXT),
        ["SaveRecord"],
    ),
    "upgraded": (
        BASE.record(releases=NEXT).during(Phase.ADDONS),
        [
            "Replace calico",
            "Replace cloud-controller",
            "Delete cinder-csi",
            "Fault addon/metrics-server",
        ],
    ),
    "control plane behind": (
        BASE.record(cluster=dataclasses.replace(RECORD.cluster, version="v1.34.9")).during(
            Phase.CONTROL_PLANE, releases=NEXT
        ),
        [],
    ),
    "not in the record": (
        BASE.record(releases=dataclasses.replace(NEXT, asked_at=0, removed=())),
        ["Fault addon/cinder-csi", "Fault addon/metrics-server"],
    ),
    "newer than the record": (
        BASE.object(kinds.HELM_RELEASE, "calico", asked_at=5, fingerprint="x"),
        ["Fault addon/calico", "Fault addons"],
    ),
    "failing": (
        BASE.object(kinds.HELM_RELEASE, "calico", ready=False, failing_since=NOW - 599),
        [],
    ),
    "stuck": (
        BASE.object(kinds.HELM_RELEASE, "calico", ready=False, failing_since=NOW - 600),
        ["Replace calico"],
    ),
}
AUTOSCALER = {
    "deleted": (
        BASE.without(name=names.AUTOSCALER),
        [
            "Create ServiceAccount",
            "Create Role",
            "Create RoleBinding",
            f"Create {names.AUTOSCALER}",
        ],
    ),
    "no kubeconfig": (
        BASE.without(name=names.AUTOSCALER).without(name=BASE.view.names.kubeconfig),
        [],
    ),
    "pinned": (
        BASE.group(WORKER, limits=Limits(2, 2, 5)).row(WORKER, min_node_count=2, max_node_count=2),
        [
            f"Patch {WORKER}",
            f"Patch {WORKER}",
            f"Delete {names.AUTOSCALER}",
            "Delete ServiceAccount",
            "Delete Role",
            "Delete RoleBinding",
        ],
    ),
    "to a resource set": (BY_SET, ["Need RESOURCE_SET_TARGET"]),
    "whose target is there": (
        BY_SET.probed(resource_set_target=True),
        [f"Delete {names.AUTOSCALER}"],
    ),
    "once Helm's has gone": (NO_HELM, ["SaveRecord"]),
    "and it is recorded": (
        NO_HELM.record(management_cluster="home/it"),
        ["Create ConfigMap", "Create ClusterResourceSet"],
    ),
}
CREDENTIAL = {
    "rotated": (secret(BASE, "new/user", 5), ["SaveRecord"]),
    "an older Secret": (
        secret(BASE, "old/user", 0).record(credential=dataclasses.replace(HELD, asked_at=5)),
        ["Fault credential"],
    ),
    "a retired one": (secret(RETIRING, "old/user", 0), ["Fault credential"]),
    "untested": (RETIRING, ["Need CREDENTIAL"]),
    "works": (
        RETIRING.probed(credential=(HELD.id, True)),
        ["Confirm cloud-credential", "Revoke", "SaveRecord"],
    ),
    "does not": (RETIRING.probed(credential=(HELD.id, False)), ["Fault credential"]),
    "Keystone is down": (RETIRING.but(failures={CREDENTIAL: Unavailable("down")}), []),
    "still in use": (RETIRING.object(kinds.HELM_RELEASE, "cinder-csi", ready=False), []),
}
STATUS = {
    "done": (
        BASE.state(FIXED, awaited=Awaited(2, NOW)).row(FIXED, status=BUSY).cluster_row(status=BUSY),
        [
            "Confirm record",
            f"Patch {FIXED}",
            f"SaveRow {FIXED} status=UPDATE_COMPLETE",
            "SaveRow cluster status=UPDATE_COMPLETE",
        ],
    ),
    "waiting": (growing(NOW - 3599), [f"SaveRow {FIXED}", "SaveRow cluster"]),
    "timed out": (
        growing(NOW - 3600),
        [
            "Confirm record",
            f"Patch {FIXED}",
            f"SaveRow {FIXED} status=UPDATE_FAILED",
            "SaveRow cluster status=UPDATE_FAILED",
        ],
    ),
    "but unwatched": (
        growing(LONG_AGO).but(watched_since=NOW - 599),
        [f"SaveRow {FIXED}", "SaveRow cluster"],
    ),
    "stalled": (stalled(599), []),
    "for long enough": (stalled(600), ["Confirm record", "SaveRow cluster status=UPDATE_COMPLETE"]),
    "completed late, by way of the status poll": (
        BASE.cluster_row(status="CREATE_FAILED"),
        ["Confirm record", "SaveRow cluster status=CREATE_IN_PROGRESS"],
    ),
}
TABLES = {
    "cluster": CLUSTER,
    "record": RECORD_FIRST,
    "group": GROUP,
    "group teardown": GROUP_TEARDOWN,
    "servers": SERVERS,
    "addons": ADDONS,
    "autoscaler": AUTOSCALER,
    "credential": CREDENTIAL,
    "status": STATUS,
}
CASES = {
    f"{planner}: {title}": case
    for planner, table in TABLES.items()
    for title, case in table.items()
}


@pytest.mark.parametrize("title", CASES)
def test_the_plan(title):
    case, expected = CASES[title]
    plan = reconcile.plan(case.view)
    faults = dict.fromkeys(f"Fault {each.subject}" for each in plan.faults)
    assert [*told(case, plan.actions), *(f"Need {n.name}" for n in plan.needs), *faults] == expected


@pytest.mark.parametrize(
    ("case", "seconds"),
    [
        (SERVERS["just refused"][0], 1),
        (ADDONS["failing"][0], 1),
        (stalled(500), 100),
        (BASE.row(FIXED, 10, node_count=1), 20),
    ],
)
def test_an_empty_plan_says_until_when_it_holds(case, seconds):
    plan = reconcile.plan(case.view)
    assert (plan.is_empty, plan.recheck_at) == (True, NOW + seconds)
    assert reconcile.plan(case.but(now=plan.recheck_at).view) != plan


@pytest.mark.parametrize(
    ("stalled_flag", "reason"),
    [(True, None), (False, "The last request failed: Timed out. [operation]")],
)
def test_a_failures_kind_is_read_from_the_object_and_not_from_its_reason(stalled_flag, reason):
    case = BASE.state(FIXED, awaited=Awaited(2, NOW, stalled=stalled_flag)).row(
        FIXED, status="UPDATE_FAILED", status_reason="Timed out"
    )
    [saved] = [
        a for a in reconcile.plan(case.view).actions if getattr(a, "uuid", "") == BASE.uuid(FIXED)
    ]
    assert saved.columns == {"status": "UPDATE_COMPLETE", "status_reason": reason}
