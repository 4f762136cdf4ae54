"""Each destructive action, with the evidence that it needs and without."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.manifests import addons, cluster
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import annotated
from magnum_capi.plan import actions, guard
from magnum_capi.plan.actions import Cause, Create, Delete, Ref, Replace, SetCount
from magnum_capi.plan.view import Resize
from magnum_capi.spec import names
from magnum_capi.spec.annotations import ASKED_AT, BOUNDS_ASKED_AT, SPLIT
from magnum_capi.spec.model import Limits
from magnum_capi.spec.record import CredentialRef
from magnum_capi.status.spread import Split
from tests.support.views import FIXED, MASTER, WORKER, settled

BASE = settled()
RECORD, OWN = BASE.view.record, BASE.view.names
HELD, OLD = RECORD.credential, CredentialRef("old", "user")
DELETING = BASE.cluster_row(status="DELETE_IN_PROGRESS")
IN_CLOUD = (kinds.CLUSTER, kinds.OPENSTACK_CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)
NEVER_MADE = BASE.record(made=False).cluster_row(coe_version=None, api_address=None)


def ref(group, kind=None):
    spec = BASE.spec(group)
    name = manifests.template_names(spec).get(kind, spec.placement.name)
    return Ref(kind or manifests.kind(spec), name, spec.uuid)


def roll(asked_at, replicas=2):
    rendered = manifests.scalable(BASE.view.renderer, BASE.spec(FIXED), replicas)
    return Replace(annotated(rendered, {ASKED_AT: str(asked_at)}))


def turned_off(asked_at):
    return BASE.record(
        releases=dataclasses.replace(RECORD.releases, asked_at=asked_at, removed=("cinder-csi",))
    )


CALICO = addons.thawed(RECORD.releases, HELD.id)[0]
UNINSTALL = Delete(Ref(kinds.HELM_RELEASE, "cinder-csi"), Cause.ASKED)
NO_AUTOSCALER = Delete(Ref(kinds.HELM_RELEASE, names.AUTOSCALER), Cause.SUPERSEDED)
A_MACHINE = Ref(kinds.MACHINE, f"{ref(FIXED).name}-0", BASE.uuid(FIXED))
NAMESPACE = Ref(kinds.NAMESPACE, OWN.namespace)
REFUSED = BASE.machine(WORKER, refused_at=1, node=None)
NEWER_RELEASE = BASE.object(kinds.HELM_RELEASE, "cloud-controller", asked_at=5)

# The action, views in which it may be applied, and views in which it may not.
CASES = {
    "shrink": (
        SetCount(ref(FIXED), {}, 1),
        [BASE.but(resize=Resize(BASE.uuid(FIXED), 1))],
        [
            BASE,
            BASE.row(FIXED, node_count=1, status="UPDATE_IN_PROGRESS"),
            BASE.but(resize=Resize(BASE.uuid(WORKER), 1)),
        ],
    ),
    "fit new bounds": (
        SetCount(ref(WORKER), {}, 1),
        [BASE.group(WORKER, limits=Limits(0, 1, 5))],
        [
            BASE.row(WORKER, max_node_count=1),
            BASE.group(WORKER, limits=Limits(0, 2, 5)),
            BASE.group(WORKER, limits=Limits(0, 1, 5)).scalable(WORKER, {BOUNDS_ASKED_AT: "5"}),
        ],
    ),
    "withdraw": (
        SetCount(ref(WORKER), {}, 1),
        [REFUSED],
        [
            BASE.machine(WORKER, node=None),
            BASE.machine(WORKER, deleting=True),
            REFUSED.group(WORKER, limits=Limits(2, 5)),
            REFUSED.scalable(WORKER, desired=3),
            REFUSED.object(kinds.MACHINE, f"{ref(WORKER).name}-1", marked=True),
        ],
    ),
    "commit a split that shrinks": (
        actions.Patch(ref(FIXED), {SPLIT: str(Split(1, {ref(FIXED).name: (2, 1)}))}),
        [BASE.but(resize=Resize(BASE.uuid(FIXED), 1))],
        [BASE, BASE.but(resize=Resize(BASE.uuid(FIXED), 0))],
    ),
    "grow": (
        SetCount(ref(FIXED), {}, 3),
        [BASE],
        [BASE.cluster(paused=True), BASE.scalable(FIXED, {ASKED_AT: "5"})],
    ),
    "roll": (
        roll(5),
        [BASE.group(FIXED, asked_at=5)],
        [BASE.scalable(FIXED, {ASKED_AT: "6"}), BASE.without_group(FIXED)],
    ),
    "roll unasked": (roll(0), [], [BASE]),
    "shrink in a roll": (roll(5, 1), [], [BASE.group(FIXED, asked_at=5)]),
    "delete a group": (
        Delete(ref(FIXED), Cause.ASKED),
        [
            BASE.row(FIXED, status="DELETE_IN_PROGRESS"),
            BASE.group(FIXED, deleting=True),
            BASE.without_group(FIXED).without_row(FIXED).record(deleted_groups=(BASE.uuid(FIXED),)),
        ],
        [
            BASE,
            BASE.without_row(FIXED),
            BASE.without_group(FIXED),
            BASE.without_group(FIXED).without_row(FIXED),
        ],
    ),
    "call a group superseded": (
        Delete(ref(FIXED), Cause.SUPERSEDED),
        [],
        [BASE, BASE.scalable(FIXED, desired=0, replicas=0)],
    ),
    "delete a template in use": (
        Delete(ref(FIXED, kinds.MACHINE_TEMPLATE), Cause.SUPERSEDED),
        [],
        [BASE, BASE.group(FIXED, machine_hash="new", asked_at=5)],
    ),
    "delete a machine": (
        Delete(A_MACHINE, Cause.REFUSED),
        [BASE.machine(FIXED, refused_at=1, node=None)],
        [BASE.machine(FIXED, node=None), BASE.machine(FIXED, refused_at=1)],
    ),
    "uninstall an add-on": (
        UNINSTALL,
        [turned_off(5)],
        [
            BASE,
            turned_off(0),
            BASE.record(releases=dataclasses.replace(RECORD.releases, manifests=(), asked_at=5)),
        ],
    ),
    "put an add-on back": (Replace(CALICO), [BASE], [NEWER_RELEASE]),
    "install one again": (
        Create(CALICO),
        [BASE.without(name="calico")],
        [NEWER_RELEASE.without(name="calico")],
    ),
    "uninstall the autoscaler": (
        NO_AUTOSCALER,
        [BASE],
        [BASE.without_group(FIXED), BASE.scalable(WORKER, {BOUNDS_ASKED_AT: "5"})],
    ),
    "revoke": (
        actions.Revoke((OLD,)),
        [BASE.probed(credential=(HELD.id, True))],
        [
            BASE,
            BASE.probed(credential=(HELD.id, False)),
            BASE.probed(credential=("other", True)),
            BASE.probed(credential=(HELD.id, True)).object(
                kinds.SECRET, names.CLOUD_SECRET, credential="old/user"
            ),
        ],
    ),
    "revoke the one in use": (
        actions.Revoke((HELD,)),
        [],
        [BASE.probed(credential=(HELD.id, True))],
    ),
    "delete the Cluster": (
        Delete(Ref(kinds.CLUSTER, OWN.cluster), Cause.ASKED),
        [DELETING, BASE.record(deleting=True)],
        [BASE, DELETING.cluster(paused=True), DELETING.cluster_row(stack_id="another-drivers")],
    ),
    "delete the namespace": (
        Delete(NAMESPACE, Cause.ASKED),
        [DELETING.without(*IN_CLOUD)],
        [DELETING, BASE.without(*IN_CLOUD)],
    ),
    "take a create back": (
        actions.RevokeAll(("user",), Cause.ABANDONED),
        [NEVER_MADE.without(*IN_CLOUD)],
        [NEVER_MADE, BASE.without(*IN_CLOUD), NEVER_MADE.without(*IN_CLOUD).record(made=True)],
    ),
    "make the Cluster": (
        Create(cluster.cluster(BASE.view.renderer)),
        [NEVER_MADE.without(*IN_CLOUD)],
        [BASE.without(*IN_CLOUD)],
    ),
    "make the control plane": (
        Create(manifests.scalable(BASE.view.renderer, BASE.spec(MASTER), 1)),
        [NEVER_MADE.without(kinds.CONTROL_PLANE).cluster(initialized=False)],
        [
            NEVER_MADE.without(kinds.CONTROL_PLANE),
            NEVER_MADE.without(kinds.CONTROL_PLANE)
            .cluster(initialized=False)
            .cluster_row(coe_version="v1"),
        ],
    ),
    "destroy a row": (
        actions.DestroyRow(BASE.uuid(FIXED)),
        [BASE.without(group=FIXED).group(FIXED, deleting=True)],
        [BASE.without(group=FIXED), BASE.group(FIXED, deleting=True)],
    ),
}


@pytest.mark.parametrize("title", CASES)
def test_an_action_passes_only_with_its_evidence(title):
    action, allowed, refused = CASES[title]
    assert [guard.objection(case.view, action) for case in allowed] == [None] * len(allowed)
    assert [bool(guard.objection(case.view, action)) for case in refused] == [True] * len(refused)
