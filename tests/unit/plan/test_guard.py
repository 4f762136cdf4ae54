"""Each action, with the evidence that it needs, and with the objection that it gets without."""

import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.cli import example
from magnum_capi.manifests import addons, cluster
from magnum_capi.manifests import group as manifests
from magnum_capi.manifests.render import annotated
from magnum_capi.objects.observed import MachineSet, ResourceSetPart
from magnum_capi.objects.site import Peer, Site
from magnum_capi.objects.state import EMPTY, UNREADABLE, Awaited, Removal, Split
from magnum_capi.plan import actions, edits, guard, signer
from magnum_capi.plan.actions import Create, Delete, Grounds, Label, Ref, Replace, SaveRow
from magnum_capi.plan.guard import Objection as No
from magnum_capi.plan.view import Orphan, Resize, Services, Unrecorded
from magnum_capi.spec import annotations, names, record
from magnum_capi.spec.annotations import ASKED_AT, BOUNDS_ASKED_AT
from magnum_capi.spec.bounds import Bounds
from magnum_capi.spec.catalog import KeyPair
from magnum_capi.spec.model import Hibernation, Limits, Override, PoolSpec
from magnum_capi.spec.record import Adoption, CredentialRef, Move, Phase, RowUpdate
from magnum_capi.spec.snapshots import Order, State
from tests.support.views import FIXED, MASTER, NOW, WORKER, settled

BASE = settled()
RECORD, OWN, RENDERER = BASE.view.record, BASE.view.names, BASE.view.renderer
HELD, OLD, NEW = RECORD.credential, CredentialRef("old", "user"), CredentialRef("new", "user")
ASKING = BASE.but(committing=True)
UNLISTED = ASKING.but(unlisted=True)
ROWS = actions.CreateClusterRows(BASE.view.row, tuple(BASE.view.groups.values()), {})
DELETING = BASE.cluster_row(status="DELETE_IN_PROGRESS")
ORPHAN = DELETING.cluster(deleting=True).but(orphan=Orphan(OWN.uuid, "name", "project"))
SWEPT = ORPHAN.probed(credential=("id", False), leftovers=())
GROUP_GOES = BASE.row(FIXED, status="DELETE_IN_PROGRESS")
IN_CLOUD = (kinds.CLUSTER, kinds.OPENSTACK_CLUSTER, kinds.CONTROL_PLANE, kinds.MACHINE_DEPLOYMENT)
BEDTIME = BASE.group(FIXED, hibernation=Hibernation(override=Override(True, None)))
SLEEPING = BASE.state(FIXED, asleep={})
NEVER_MADE = BASE.record(made=False).cluster_row(coe_version=None, api_address=None)


def ref(group, kind=None):
    spec = BASE.spec(group)
    name = manifests.template_names(spec).get(kind, spec.placement.name)
    return Ref(kind or manifests.kind(spec), name, spec.uuid)


def machine(group, number=0):
    return Ref(kinds.MACHINE, f"{ref(group).name}-{number}", BASE.uuid(group))


def patch(target, *changes):
    return actions.Patch(target if isinstance(target, Ref) else ref(target), changes)


def shrink(group, refused=False):
    split = edits.CommitSplit(Split(1, {ref(group).name: (2, 1)}, refused))
    return patch(group, split, edits.FinishSplit(1), edits.SetCount(1))


def rendered(asked_at, replicas=2, group=FIXED, **marks):
    obj = manifests.scalable(RENDERER, BASE.spec(group), replicas)
    return annotated(obj, {ASKED_AT: str(asked_at), **marks})


def saving(case):
    return actions.SaveRecord(case.view.record)


def resizing(group, count, *named):
    return BASE.but(resize=Resize(BASE.uuid(group), count, frozenset(r.name for r in named)))


def releases(**fields):
    return dataclasses.replace(RECORD.releases, **fields)


def turned_off(asked_at):
    return BASE.record(releases=releases(asked_at=asked_at, removed=("cinder-csi",)))


def with_object(case, seen):
    return case.but(objects=case.view.objects.changed(seen.kind, seen.name, seen))


def like(kind, title, /, **fields):
    return dataclasses.replace(BASE.view.objects.find(kind, title), **fields)


def plain(kind, name, group=None):
    body = {"apiVersion": kind.api_version, "kind": kind.name}
    return RENDERER.placed(body, name, group=group and BASE.spec(group))


def copy_of(case, group):
    return record.dump_copy(case.view.record, case.spec(group))


def care(group, **fields):
    return BASE.group(group, care=dataclasses.replace(BASE.spec(group).care, **fields))


def with_cluster(**fields):
    return BASE.record(cluster=dataclasses.replace(RECORD.cluster, **fields))


def delivering(case, reference):
    options = {"autoscaler_delivery": "resource_set", "management_cluster": reference}
    return case.but(settings=dataclasses.replace(case.view.settings, **options))


def allowing(*cidrs):
    return ASKING.but(settings=MOVED).object(
        kinds.OPENSTACK_CLUSTER, OWN.cluster, allowed_cidrs=cidrs, egress_cidrs=(FORMER,)
    )


TENANTS, FORMER, EGRESS = "198.51.100.0/24", "192.0.2.0/28", "192.0.2.16/28"
MOVED = dataclasses.replace(BASE.view.settings, management_egress_cidrs=[EGRESS])
INFRASTRUCTURE, RESTRICTED = Ref(kinds.OPENSTACK_CLUSTER, OWN.cluster), allowing(TENANTS, FORMER)


def naming(group, removal):
    return BASE.state(group, removal=removal)


def in_two_zones(case):
    spec = case.spec(FIXED)
    hashes = {"machine_hash": spec.machine_hash, "bootstrap_hash": spec.bootstrap_hash}
    second = dataclasses.replace(spec.placement, name=SECOND.name, **hashes)
    return case.group(FIXED, placements=(spec.placement, second))


REMOVAL = Removal(1, frozenset({machine(FIXED).name}))
NAMED = naming(FIXED, REMOVAL)
DRAINING = BASE.machine(FIXED, deleting=True, draining=True, since=NOW - 900)
WAITING = BASE.state(FIXED, waiting=True).scalable(FIXED, rolling=True)
SECOND = like(kinds.MACHINE_DEPLOYMENT, ref(FIXED).name, name=f"{ref(FIXED).name}-b")
SPREAD = with_object(in_two_zones(BASE), SECOND)
OUTGOING = {ref(FIXED).name: 1}
MOVING = with_object(in_two_zones(BASE.state(FIXED, split=Split(1, {}, True, OUTGOING))), SECOND)
OLD_SET = MachineSet(
    *("MachineSet", "old", "uid", "1", False, None, None, ref(FIXED).name, True, ("",) * 3, None)
)
STUCK = (
    with_object(SPREAD, OLD_SET)
    .machine(FIXED, outdated=True)
    .object(kinds.MACHINE, machine(FIXED, 1).name, refused_at=1, node=None)
)
CALICO = addons.thawed(RECORD.releases, HELD.id)[0]
NAMESPACE = Ref(kinds.NAMESPACE, OWN.namespace)
SECRET = Ref(kinds.SECRET, names.CLOUD_SECRET)
REFUSED = BASE.machine(WORKER, refused_at=1, node=None)
NEWER_RELEASE = BASE.object(kinds.HELM_RELEASE, "cloud-controller", asked_at=5)
EDITED = BASE.group(FIXED, asked_at=5)
LOWERED = BASE.group(WORKER, limits=Limits(0, 1, 5))
RAISED = BASE.group(WORKER, limits=Limits(1, 9, 5))
NOT_SCALED = BASE.group(WORKER, limits=Limits(2, 2))
THEIRS = like(kinds.MACHINE_DEPLOYMENT, ref(FIXED).name, name="theirs", cluster="k-theirs")
PRIORITIES = like(kinds.ROLE, names.AUTOSCALER, kind="ConfigMap", name=names.AUTOSCALER_PRIORITIES)
PAYLOAD = ResourceSetPart(
    *("ConfigMap", OWN.resource_set, "uid", "1", False, None, "autoscaler", 0, "home", 0, 0, True)
)
BY_RESOURCE_SET = with_object(BASE, PAYLOAD).record(management_cluster="home/a")
ROTATED = BASE.object(kinds.SECRET, names.CLOUD_SECRET, credential="new/user")
WORKS = BASE.probed(credential=(HELD.id, True))
TEMPLATE = Create(manifests.template(RENDERER, BASE.spec(FIXED), kinds.MACHINE_TEMPLATE))
OUTBOX = (RowUpdate(BASE.uuid(FIXED), '{"max_node_count": 1}'),)
ENDPOINT = RECORD.cluster.endpoint
BALANCED = with_cluster(endpoint=dataclasses.replace(ENDPOINT, load_balancer=True))
CERTIFIED = BASE.cluster_row(ca_cert_ref="in use")
LISTED = CERTIFIED.record(certificates=("in use",))
SIGNING = with_cluster(client_ca=example.CLIENT_CA).cluster_row(ca_cert_ref="in use")
SIGNER = signer.identity(SIGNING.view)
RIGHT_SIGNER, WRONG_SIGNER = (SIGNING.probed(signer=(SIGNER, each)) for each in (True, False))
NO_NODES = BASE.without(group=FIXED)


# The action, the views in which it may be applied, and by objection those in which it may not.
def restored(state=State.DONE, node=None):
    doomed = (machine(FIXED).name, machine(MASTER).name)
    return ASKING.probed(restore=Order(1, "", node or machine(MASTER).name, (), doomed, 0, state))


KEYED = with_object(
    DELETING.without(*IN_CLOUD), like(kinds.SECRET, names.ENCRYPTION_KEY, name=names.BACKUP_KEY)
)

CASES = {
    "make a key": (
        actions.MakeKey(names.BACKUP_KEY, BASE.view.record.cluster),
        [ASKING],
        {No.SECOND_KEY: [BASE]},
    ),
    "make a key in use": (
        actions.MakeKey(names.ENCRYPTION_KEY, BASE.view.record.cluster),
        [],
        {No.SECOND_KEY: [ASKING]},
    ),
    "keep the snapshots' key": (actions.KeepKey(), [DELETING], {No.CLUSTER_DELETE: [ASKING]}),
    "delete the namespace with that key": (
        Delete(Ref(kinds.NAMESPACE, OWN.home), Grounds.ASKED),
        [KEYED.but(tried=(actions.KeepKey(),))],
        {No.KEY_LOSS: [KEYED]},
    ),
    "order a restore": (
        actions.OrderRestore(restored().view.probes.restore),
        [ASKING],
        {No.RESTORE: [BASE, DELETING.but(committing=True)]},
    ),
    "delete a node that a restore leaves out": (
        Delete(machine(FIXED), Grounds.RESTORED),
        [restored()],
        {
            No.MACHINE_DELETE: [
                ASKING,
                restored(State.BEGUN),
                restored(node="gone"),
                restored().but(committing=False),
            ]
        },
    ),
    **{
        f"delete {target.name} after a restore": (
            Delete(target, Grounds.RESTORED),
            [],
            {No.MACHINE_DELETE: [restored()]},
        )
        for target in (machine(MASTER), machine(FIXED, 1))
    },
    # What the guard does not know
    "an unknown action": (object(), [], {No.UNKNOWN: [BASE, ASKING]}),
    "an unknown edit": (patch(FIXED, object()), [], {No.UNKNOWN: [BASE]}),
    "an unknown cause": (Delete(ref(FIXED), "whim"), [], {No.UNKNOWN: [BASE]}),
    "make a Machine": (Create(plain(kinds.MACHINE, "x", FIXED)), [], {No.UNKNOWN: [BASE]}),
    "make a stray": (Create(plain(kinds.MACHINE_TEMPLATE, "x")), [], {No.UNKNOWN: [BASE]}),
    "make a stray release": (Create(plain(kinds.HELM_RELEASE, "x")), [], {No.UNKNOWN: [BASE]}),
    "replace an add-on by one": (
        Replace(plain(kinds.HELM_RELEASE, "calico")),
        [],
        {No.UNKNOWN: [BASE]},
    ),
    "make a Machine for a pool": (
        Create(plain(kinds.MACHINE, "x", FIXED)),
        [],
        {
            No.UNKNOWN: [
                BASE.group(FIXED, pool=PoolSpec("file", '{"apiVersion": "a/v1", "kind": "B"}'))
            ]
        },
    ),
    "replace the Cluster": (Replace(cluster.cluster(RENDERER)), [], {No.UNKNOWN: [BASE]}),
    "replace the record": (
        Replace(cluster.stored_record(RENDERER, RECORD)),
        [],
        {No.UNKNOWN: [BASE]},
    ),
    "patch the Cluster": (
        patch(Ref(kinds.CLUSTER, OWN.cluster), edits.SetState({})),
        [],
        {No.UNKNOWN: [BASE]},
    ),
    "mark a deployment": (patch(FIXED, edits.MarkForDeletion(1)), [], {No.UNKNOWN: [BASE]}),
    "delete what was not seen": (
        Delete(Ref(kinds.ROLE, "unseen"), Grounds.SUPERSEDED),
        [],
        {No.UNKNOWN: [BASE]},
    ),
    # Whose it is
    "delete a neighbour's deployment": (
        Delete(Ref(kinds.MACHINE_DEPLOYMENT, "theirs"), Grounds.ASKED),
        [with_object(DELETING, dataclasses.replace(THEIRS, cluster=OWN.cluster))],
        {
            No.NOT_OWNED: [
                with_object(DELETING, THEIRS),
                with_object(DELETING, dataclasses.replace(THEIRS, cluster=None)),
                DELETING.but(neighbours=(THEIRS,)),
            ]
        },
    ),
    "delete another namespace": (
        Delete(Ref(kinds.NAMESPACE, "theirs"), Grounds.ASKED),
        [],
        {No.NOT_OWNED: [DELETING.without(*IN_CLOUD)]},
    ),
    # Counts and bounds
    "grow": (
        patch(FIXED, edits.SetCount(3)),
        [BASE],
        {
            No.PAUSED: [BASE.cluster(paused=True)],
            No.UNREADABLE_STATE: [BASE.scalable(FIXED, state=UNREADABLE)],
            No.FOREIGN: [BASE.cluster_row(stack_id="another-drivers")],
            No.RECORD_IS_BEHIND: [BASE.scalable(FIXED, {ASKED_AT: "5"}), BASE.without_group(FIXED)],
        },
    ),
    "shrink": (
        shrink(FIXED),
        [resizing(FIXED, 1)],
        {
            No.SHRINK: [
                BASE,
                BASE.row(FIXED, node_count=1, status="UPDATE_IN_PROGRESS"),
                resizing(WORKER, 1),
                resizing(FIXED, 0),
            ]
        },
    ),
    "fit new bounds": (
        shrink(WORKER),
        [LOWERED],
        {
            No.SHRINK: [
                BASE.row(WORKER, max_node_count=1),
                BASE.group(WORKER, limits=Limits(0, 2, 5)),
                LOWERED.scalable(WORKER, {BOUNDS_ASKED_AT: "5"}),
            ]
        },
    ),
    "withdraw": (
        shrink(WORKER, refused=True),
        [REFUSED],
        {
            No.SHRINK: [
                BASE.machine(WORKER, node=None),
                BASE.machine(WORKER, deleting=True),
                REFUSED.group(WORKER, limits=Limits(2, 5)),
                REFUSED.scalable(WORKER, desired=3),
                REFUSED.object(kinds.MACHINE, machine(WORKER, 1).name, marked=True),
            ]
        },
    ),
    "commit a split that shrinks": (
        patch(FIXED, edits.CommitSplit(Split(1, {ref(FIXED).name: (2, 1)}))),
        [resizing(FIXED, 1)],
        {No.SHRINK: [BASE, resizing(FIXED, 0)]},
    ),
    "shrink a placement": (
        patch(FIXED, edits.SetCount(1)),
        [SPREAD.state(FIXED, split=Split(1, {ref(FIXED).name: (2, 1)}))],
        {No.SHRINK: [SPREAD, resizing(FIXED, 1), SPREAD.but(resize=Resize(BASE.uuid(FIXED), 3))]},
    ),
    "move a replacement": (
        patch(FIXED, edits.CommitSplit(Split(1, {SECOND.name: (2, 3)}, True, OUTGOING))),
        [STUCK],
        {No.SHRINK: [SPREAD, STUCK.state(FIXED, waiting=True)]},
    ),
    "write a node off": (
        patch(FIXED, edits.CommitSplit(Split(1, {}, True, OUTGOING))),
        [],
        {No.SHRINK: [STUCK]},
    ),
    "remove an outgoing node": (
        patch(FIXED, edits.CommitSplit(Split(2, {ref(FIXED).name: (2, 1)}))),
        [with_object(MOVING, dataclasses.replace(SECOND, desired=0))],
        {No.SHRINK: [MOVING]},
    ),
    "lower the bounds": (
        patch(WORKER, edits.SetBounds(Bounds(0, 3))),
        [BASE.group(WORKER, limits=Limits(0, 3, 5))],
        {No.BOUNDS: [BASE, BASE.row(WORKER, min_node_count=0, max_node_count=3)]},
    ),
    "take the bounds off": (
        patch(WORKER, edits.SetBounds(None)),
        [NOT_SCALED, BASE.scalable(WORKER, {annotations.MANAGED_BY: "keda"})],
        {No.BOUNDS: [BASE]},
    ),
    "note what an operation waits for": (
        patch(FIXED, edits.SetState({"awaited": Awaited(2, NOW)})),
        [BASE],
        {},
    ),
    **{
        f"write {key} in passing": (patch(WORKER, edit({key: None})), [], {No.ANNOTATION: [BASE]})
        for edit, keys in [
            (edits.SetHints, (ASKED_AT, BOUNDS_ASKED_AT, annotations.MIN_SIZE, annotations.STATE)),
            (edits.SetState, ("split", "split_applied", "removal", "waiting")),
        ]
        for key in keys
    },
    "stamp an object": (
        patch(FIXED, edits.SetStamp(5, BASE.spec(FIXED).revision, copy_of(EDITED, FIXED))),
        [EDITED],
        {No.STAMP: [BASE, BASE.group(FIXED, asked_at=6)]},
    ),
    "erase the stamp of the bounds": (
        patch(WORKER, edits.SetBoundsStamp(0, copy_of(RAISED, WORKER))),
        [],
        {No.STAMP: [RAISED]},
    ),
    "call a split done": (patch(FIXED, edits.FinishSplit(9)), [], {No.STAMP: [BASE]}),
    # Nodes
    "mark a node": (
        patch(machine(FIXED), edits.MarkForDeletion(1)),
        [
            resizing(FIXED, 1, machine(FIXED)),
            BASE.machine(FIXED, refused_at=1, node=None),
            resizing(FIXED, 1).machine(FIXED, dead_since=1),
        ],
        {
            No.MARK: [
                BASE,
                resizing(FIXED, 1),
                resizing(WORKER, 1, machine(FIXED)),
                BASE.machine(FIXED, refused_at=1),
                BASE.machine(FIXED, dead_since=1),
                BASE.machine(FIXED, node=None),
                resizing(WORKER, 1).machine(FIXED, dead_since=1),
            ]
        },
    ),
    "clear a mark": (
        patch(machine(FIXED), edits.ClearMark()),
        [BASE.machine(FIXED, marked=True)],
        {No.MARK: [BASE.machine(FIXED, marked=True).scalable(FIXED, desired=1), NAMED]},
    ),
    "name a node": (
        patch(FIXED, edits.CommitRemoval(REMOVAL)),
        [resizing(FIXED, 1, machine(FIXED)), NAMED],
        {No.MACHINE_DELETE: [BASE, resizing(FIXED, 1, machine(FIXED, 1))]},
    ),
    "delete a named node": (
        Delete(machine(FIXED), Grounds.ASKED),
        [NAMED],
        {
            No.MACHINE_DELETE: [
                BASE,
                BASE.machine(FIXED, marked=True),
                resizing(FIXED, 1, machine(FIXED)),
            ]
        },
    ),
    "delete a named node of the control plane": (
        Delete(machine(MASTER), Grounds.ASKED),
        [],
        {No.MACHINE_DELETE: [naming(MASTER, Removal(1, frozenset({machine(MASTER).name})))]},
    ),
    "cut a drain short": (
        patch(machine(FIXED), edits.SkipDrain()),
        [DRAINING.machine(FIXED, dead_since=1), DRAINING.group(FIXED, deleting=True)],
        {
            No.FORCED_DRAIN: [
                DRAINING,
                DRAINING.machine(FIXED, dead_since=1, since=NOW - 899),
                care(FIXED, ready_nodes_wait=False).machine(FIXED, draining=True, dead_since=1),
            ]
        },
    ),
    "give every drain a timeout": (
        patch(FIXED, edits.SetDrainTimeout(900, False)),
        [care(FIXED, ready_nodes_wait=False)],
        {No.FORCED_DRAIN: [BASE]},
    ),
    "start a placement's rollout": (
        patch(FIXED, edits.StartRollout()),
        [WAITING, with_object(in_two_zones(WAITING), SECOND)],
        {
            No.BATCH: [
                BASE,
                with_object(in_two_zones(WAITING), dataclasses.replace(SECOND, rolling=True)),
            ]
        },
    ),
    "roll all placements at once": (Replace(rendered(5)), [], {No.BATCH: [in_two_zones(EDITED)]}),
    "roll": (
        Replace(rendered(5)),
        [EDITED],
        {No.STAMP: [BASE], No.ROLLOUT: [EDITED.scalable(FIXED, {ASKED_AT: "5"})]},
    ),
    "roll unasked": (Replace(rendered(0)), [], {No.ROLLOUT: [BASE]}),
    "shrink in a roll": (Replace(rendered(5, 1)), [], {No.SHRINK: [EDITED]}),
    "set bounds in a roll": (
        Replace(rendered(5, **{annotations.MAX_SIZE: "0"})),
        [],
        {No.ANNOTATION: [EDITED]},
    ),
    "name a node in a roll": (
        Replace(rendered(5, **{annotations.STATE: str(EMPTY.but(removal=REMOVAL))})),
        [EDITED.state(FIXED, removal=REMOVAL)],
        {No.ANNOTATION: [EDITED]},
    ),
    "renew certificates": (
        patch(MASTER, edits.SetRenewal(60)),
        [BALANCED],
        {No.RENEWAL: [with_cluster(endpoint=dataclasses.replace(ENDPOINT, load_balancer=False))]},
    ),
    "renew a worker's": (patch(FIXED, edits.SetRenewal(60)), [], {No.RENEWAL: [BALANCED]}),
    "delete a machine": (
        Delete(machine(FIXED), Grounds.REFUSED),
        [BASE.machine(FIXED, refused_at=1, node=None)],
        {No.MACHINE_DELETE: [BASE.machine(FIXED, node=None), BASE.machine(FIXED, refused_at=1)]},
    ),
    # Groups
    "make a group's object": (Create(rendered(5)), [EDITED], {No.STAMP: [BASE]}),
    "delete a group": (
        Delete(ref(FIXED), Grounds.ASKED),
        [
            GROUP_GOES,
            BASE.group(FIXED, deleting=True),
            BASE.without_group(FIXED).without_row(FIXED).record(deleted_groups=(BASE.uuid(FIXED),)),
        ],
        {
            No.GROUP_DELETE: [BASE, BASE.without_row(FIXED)],
            No.RECORD_IS_BEHIND: [BASE.without_group(FIXED).without_row(FIXED)],
        },
    ),
    "delete a group under another's name": (
        Delete(dataclasses.replace(ref(WORKER), group=BASE.uuid(FIXED)), Grounds.ASKED),
        [],
        {No.GROUP_DELETE: [GROUP_GOES]},
    ),
    "call a group superseded": (
        Delete(ref(FIXED), Grounds.SUPERSEDED),
        [],
        {No.IN_USE: [BASE, BASE.scalable(FIXED, desired=0, replicas=0)]},
    ),
    "make a pool anew": (
        Delete(Ref(kinds.MACHINE_POOL, "theirs"), Grounds.SUPERSEDED),
        [
            with_object(
                BASE,
                dataclasses.replace(
                    THEIRS, kind="MachinePool", cluster=OWN.cluster, desired=0, replicas=0
                ),
            )
        ],
        {
            No.IN_USE: [
                with_object(
                    BASE, dataclasses.replace(THEIRS, kind="MachinePool", cluster=OWN.cluster)
                )
            ]
        },
    ),
    "delete a template in use": (
        Delete(ref(FIXED, kinds.MACHINE_TEMPLATE), Grounds.SUPERSEDED),
        [],
        {No.IN_USE: [BASE, BASE.group(FIXED, machine_hash="new", asked_at=5)]},
    ),
    "stop healing": (
        Delete(Ref(kinds.HEALTH_CHECK, ref(FIXED).name), Grounds.SUPERSEDED),
        [care(FIXED, auto_healing=False)],
        {No.IN_USE: [BASE]},
    ),
    "delete a group's server groups": (
        actions.SweepServerGroups(BASE.uuid(FIXED), Grounds.ASKED),
        [GROUP_GOES],
        {No.GROUP_DELETE: [BASE, BASE.without_row(FIXED)]},
    ),
    "destroy a row": (
        actions.DestroyRow(BASE.uuid(FIXED)),
        [
            NO_NODES.group(FIXED, deleting=True),
            NO_NODES.without_group(FIXED).but(committing=True),
            NO_NODES.cluster_row(stack_id=f"{OWN.cluster}:deleted").but(committing=True),
        ],
        {
            No.ROW_DELETE: [
                NO_NODES,
                NO_NODES.but(committing=True),
                NO_NODES.without_group(FIXED),
                NO_NODES.cluster_row(stack_id=f"{OWN.cluster}:deleted"),
                ASKING.cluster_row(stack_id=f"{OWN.cluster}:deleted"),
                BASE.group(FIXED, deleting=True),
            ]
        },
    ),
    "make a row": (
        actions.CreateRow(BASE.view.group_row(BASE.uuid(FIXED))),
        [ASKING],
        {No.NEW_ROW: [BASE]},
    ),
    "make a cluster's rows": (
        ROWS,
        [UNLISTED],
        {
            No.NEW_CLUSTER: [
                ASKING,
                BASE.but(unlisted=True),
                UNLISTED.but(stored=None),
                UNLISTED.cluster(deleting=True),
                UNLISTED.record(deleting=True),
                UNLISTED.record(groups=RECORD.groups[:-1]),
                UNLISTED.record(cluster=dataclasses.replace(RECORD.cluster, project_id="other")),
            ]
        },
    ),
    "make the rows of a group that goes": (
        dataclasses.replace(ROWS, groups=tuple(GROUP_GOES.view.groups.values())),
        [UNLISTED.group(FIXED, deleting=True)],
        {No.NEW_CLUSTER: [UNLISTED]},
    ),
    # Add-ons and the autoscaler
    "uninstall an add-on": (
        Delete(Ref(kinds.HELM_RELEASE, "cinder-csi"), Grounds.ASKED),
        [turned_off(5)],
        {
            No.UNINSTALL: [
                BASE,
                turned_off(0),
                BASE.record(releases=releases(manifests=(), asked_at=5)),
            ]
        },
    ),
    "put an add-on back": (
        Replace(CALICO),
        [BASE],
        {
            No.RECORD_IS_BEHIND: [NEWER_RELEASE],
            No.ADDON_CHANGE: [
                BASE.object(kinds.HELM_RELEASE, "calico", asked_at=5).during(
                    Phase.CONTROL_PLANE, releases=releases(asked_at=5)
                )
            ],
        },
    ),
    "install one again": (
        Create(CALICO),
        [BASE.without(name="calico")],
        {No.RECORD_IS_BEHIND: [NEWER_RELEASE.without(name="calico")]},
    ),
    "uninstall the autoscaler": (
        Delete(Ref(kinds.HELM_RELEASE, names.AUTOSCALER), Grounds.SUPERSEDED),
        [NOT_SCALED, delivering(BASE, "home/a")],
        {
            No.AUTOSCALER_DELETE: [BASE],
            No.RECORD_IS_BEHIND: [
                NOT_SCALED.without_group(FIXED),
                NOT_SCALED.scalable(WORKER, {BOUNDS_ASKED_AT: "5"}),
            ],
        },
    ),
    "take its rights away": (
        Delete(Ref(kinds.ROLE, names.AUTOSCALER), Grounds.SUPERSEDED),
        [NOT_SCALED],
        {No.AUTOSCALER_DELETE: [BASE, delivering(BASE, "home/a")]},
    ),
    "delete its priorities": (
        Delete(Ref(kinds.CONFIG_MAP, PRIORITIES.name), Grounds.SUPERSEDED),
        [with_object(BASE, PRIORITIES)],
        {
            No.AUTOSCALER_DELETE: [
                with_object(BASE, PRIORITIES).group(
                    WORKER, scaling=dataclasses.replace(BASE.spec(WORKER).scaling, priority=5)
                )
            ]
        },
    ),
    "delete its resource set": (
        Delete(Ref(kinds.CONFIG_MAP, PAYLOAD.name), Grounds.SUPERSEDED),
        [BY_RESOURCE_SET, delivering(BY_RESOURCE_SET, "home/b")],
        {No.AUTOSCALER_DELETE: [delivering(BY_RESOURCE_SET, "home/a")]},
    ),
    # The API's allow-list
    "admit the operator's new address": (
        patch(INFRASTRUCTURE, edits.SetAllowList((TENANTS,), (EGRESS,))),
        [RESTRICTED],
        {
            No.ALLOW_LIST: [
                RESTRICTED.but(committing=False),
                RESTRICTED.but(settings=dataclasses.replace(MOVED, management_egress_cidrs=[])),
                allowing(TENANTS, "203.0.113.0/24", FORMER),
            ]
        },
    ),
    "open the API": (
        patch(INFRASTRUCTURE, edits.SetAllowList((), ())),
        [],
        {No.ALLOW_LIST: [allowing(FORMER)]},
    ),
    "restrict an open one": (
        patch(INFRASTRUCTURE, edits.SetAllowList((), (EGRESS,))),
        [allowing(FORMER)],
        {No.ALLOW_LIST: [allowing()]},
    ),
    "give a group one": (patch(FIXED, edits.SetAllowList((), ())), [], {No.UNKNOWN: [ASKING]}),
    # Credentials and certificates
    "swap the credential": (actions.SwapCredential({}), [ASKING], {No.CREDENTIAL_SWAP: [BASE]}),
    "revoke": (
        actions.Revoke((OLD,)),
        [WORKS],
        {
            No.REVOCATION: [
                BASE,
                BASE.probed(credential=(HELD.id, False)),
                BASE.probed(credential=("other", True)),
                WORKS.object(kinds.SECRET, names.CLOUD_SECRET, credential="old/user"),
            ]
        },
    ),
    "revoke the one in use": (actions.Revoke((HELD,)), [], {No.REVOCATION: [WORKS]}),
    "revoke a newer one": (
        actions.Revoke((CredentialRef("new", "user", 5),)),
        [],
        {No.REVOCATION: [WORKS]},
    ),
    "take a new credential back": (
        actions.RevokeUnused(NEW),
        [ASKING, ASKING.cluster(paused=True)],
        {No.NOT_ITS_OWN: [BASE, ROTATED.but(committing=True), ASKING.record(credential=NEW)]},
    ),
    "make a server group": (
        actions.MakeServerGroup(BASE.uuid(FIXED), "anti-affinity"),
        [ASKING],
        {No.UNKNOWN: [BASE], No.PAUSED: [ASKING.cluster(paused=True)]},
    ),
    "take new CAs back": (
        actions.DeleteCertificates(("in use",)),
        [ASKING, CERTIFIED.cluster_row(status="DELETE_IN_PROGRESS").but(committing=True)],
        {No.NOT_ITS_OWN: [BASE, CERTIFIED.but(committing=True)]},
    ),
    "delete an earlier signer": (
        actions.DeleteCertificates(("in use",)),
        [LISTED.cluster_row(ca_cert_ref="newer")],
        {No.NOT_ITS_OWN: [LISTED], No.PAUSED: [LISTED.cluster(paused=True)]},
    ),
    "replace the signer": (
        actions.ReplaceSigner(),
        [WRONG_SIGNER],
        {
            No.SIGNER: [
                BASE,
                SIGNING,
                RIGHT_SIGNER,
                WRONG_SIGNER.cluster_row(ca_cert_ref="unread"),
                WRONG_SIGNER.cluster_row(status="DELETE_IN_PROGRESS"),
            ]
        },
    ),
    "give a new cluster its signer": (
        actions.ReplaceSigner(KeyPair("certificate", "key")),
        [SIGNING.but(committing=True)],
        {No.SIGNER: [ASKING, SIGNING, WRONG_SIGNER]},
    ),
    "note the signer": (
        actions.SaveRecord(dataclasses.replace(SIGNING.view.record, signer=SIGNER)),
        [RIGHT_SIGNER],
        {No.EVIDENCE: [SIGNING, WRONG_SIGNER]},
    ),
    "list an entry of the store": (
        actions.SaveRecord(LISTED.view.record),
        [CERTIFIED],
        {No.EVIDENCE: [BASE]},
    ),
    "label the Secret for a move": (Label(SECRET, {names.MOVE_LABEL: ""}), [BASE], {}),
    "give it to another cluster": (
        Label(SECRET, {names.CLUSTER_NAME_LABEL: "theirs"}),
        [],
        {No.LABEL: [BASE]},
    ),
    "name another credential on it": (
        Label(SECRET, {names.MOVE_LABEL: ""}, {annotations.CREDENTIAL: "new/user"}),
        [],
        {No.LABEL: [BASE]},
    ),
    # The cluster
    "make the namespace": (Create(cluster.namespace(RENDERER)), [ASKING], {No.FOUNDATION: [BASE]}),
    "make the Cluster": (
        Create(cluster.cluster(RENDERER)),
        [NEVER_MADE.without(*IN_CLOUD)],
        {No.SECOND_CLUSTER: [BASE.without(*IN_CLOUD)]},
    ),
    "make the control plane": (
        Create(rendered(0, 1, MASTER)),
        [NEVER_MADE.without(kinds.CONTROL_PLANE).cluster(initialized=False)],
        {
            No.SECOND_CONTROL_PLANE: [
                NEVER_MADE.without(kinds.CONTROL_PLANE),
                NEVER_MADE.without(kinds.CONTROL_PLANE)
                .cluster(initialized=False)
                .cluster_row(coe_version="v1"),
            ]
        },
    ),
    "delete the Cluster": (
        Delete(Ref(kinds.CLUSTER, OWN.cluster), Grounds.ASKED),
        [DELETING, BASE.record(deleting=True)],
        {
            No.CLUSTER_DELETE: [BASE],
            No.PAUSED: [DELETING.cluster(paused=True)],
            No.FOREIGN: [DELETING.cluster_row(stack_id="another-drivers")],
        },
    ),
    "delete the namespace": (
        Delete(NAMESPACE, Grounds.ASKED),
        [DELETING.without(*IN_CLOUD)],
        {
            No.STILL_IN_CLOUD: [DELETING],
            No.CLUSTER_DELETE: [BASE.without(*IN_CLOUD)],
            No.SHARED_NAMESPACE: [DELETING.without(*IN_CLOUD).but(neighbours=(THEIRS,))],
        },
    ),
    "delete the Secret": (
        Delete(SECRET, Grounds.ASKED),
        [DELETING.without(*IN_CLOUD)],
        {No.STILL_IN_CLOUD: [DELETING]},
    ),
    "sweep an orphan's leftovers": (
        actions.SweepLeftovers(),
        [ORPHAN, ORPHAN.without(*IN_CLOUD)],
        {No.CLUSTER_DELETE: [ORPHAN.but(orphan=None), ORPHAN.cluster(deleting=False)]},
    ),
    "remove an orphan's finalizers": (
        actions.RemoveFinalizers(),
        [SWEPT],
        {
            No.CLUSTER_DELETE: [SWEPT.but(orphan=None)],
            No.STILL_IN_CLOUD: [
                ORPHAN.probed(leftovers=()),
                ORPHAN.probed(credential=("id", True), leftovers=()),
                ORPHAN.probed(credential=("id", False)),
                ORPHAN.probed(credential=("id", False), leftovers=("a server",)),
            ],
        },
    ),
    "delete load balancers": (
        actions.SweepLoadBalancers(Grounds.ASKED),
        [DELETING],
        {No.CLUSTER_DELETE: [BASE]},
    ),
    **{
        f"end with {type(call).__name__}": (
            call,
            [DELETING.without(*IN_CLOUD)],
            {No.STILL_IN_CLOUD: [DELETING], No.CLUSTER_DELETE: [BASE.without(*IN_CLOUD)]},
        )
        for call in (
            actions.RevokeAll(("user",), Grounds.ASKED),
            actions.SweepServerGroups(None, Grounds.ASKED),
            actions.SweepSecurityGroups(Grounds.ASKED),
            actions.DeleteAuthorities(Grounds.ASKED),
        )
    },
    "take a create back": (
        Delete(NAMESPACE, Grounds.ABANDONED),
        [NEVER_MADE.without(*IN_CLOUD)],
        {
            No.CLUSTER_DELETE: [
                NEVER_MADE,
                BASE.without(*IN_CLOUD),
                NEVER_MADE.without(*IN_CLOUD).record(made=True),
                NEVER_MADE.cluster(initialized=False),
            ]
        },
    ),
    "take an overtaken object back": (
        Delete(TEMPLATE.ref, Grounds.OVERTAKEN),
        [DELETING.but(tried=(TEMPLATE,)), GROUP_GOES.but(tried=(TEMPLATE,))],
        {
            No.NOT_ITS_OWN: [
                DELETING,
                BASE.but(tried=(TEMPLATE,)),
                DELETING.but(tried=(saving(BASE),)),
                DELETING.but(tried=(Create(CALICO),)),
            ]
        },
    ),
    "take an overtaken server group back": (
        actions.SweepServerGroups(BASE.uuid(FIXED), Grounds.OVERTAKEN),
        [GROUP_GOES.but(committing=True)],
        {No.NOT_ITS_OWN: [GROUP_GOES, ASKING]},
    ),
}

UPGRADING = BASE.during(Phase.CONTROL_PLANE, releases=turned_off(5).view.record.releases)
# What only a request's commit may write, and the views in which a planner may repeat it.
EVIDENCE = {
    "the cluster's delete": (saving(BASE.record(deleting=True)), [DELETING]),
    "a group's delete": (saving(BASE.group(FIXED, deleting=True)), [GROUP_GOES]),
    "a deleted group": (saving(BASE.record(deleted_groups=(BASE.uuid(FIXED),))), [GROUP_GOES]),
    "a group less": (saving(BASE.without_group(FIXED)), [GROUP_GOES]),
    "a group's stamp": (saving(EDITED), []),
    "lower bounds": (saving(LOWERED), []),
    "higher bounds": (saving(RAISED), []),
    "an add-on that is off": (saving(turned_off(5)), []),
    "an operation": (saving(BASE.during(Phase.CONTROL_PLANE)), []),
    "its next phase": (saving(turned_off(5).during(Phase.ADDONS)), [UPGRADING]),
    "its stall": (saving(BASE.during(Phase.ADDONS, stalled=True)), [BASE.during(Phase.ADDONS)]),
    "a record that lacks something": (saving(BASE.record(lacks=("releases",))), []),
    "that nothing has run": (saving(BASE.record(made=False)), []),
    "another version": (saving(with_cluster(version="v1.35.0")), []),
    "a credential": (saving(BASE.record(credential=NEW)), [ROTATED]),
    "one to revoke": (saving(BASE.record(retired_credentials=(OLD,))), []),
    "addresses to release": (
        saving(BASE.record(released_addresses=("a/b",))),
        [BASE.probed(services=Services(("a/b",)))],
    ),
    "an outbox": (saving(BASE.record(row_updates=OUTBOX)), []),
    "a delete in the row": (SaveRow(OWN.uuid, {"status": "DELETE_IN_PROGRESS"}), [DELETING]),
    "one in a group's": (
        SaveRow(BASE.uuid(FIXED), {"status": "DELETE_IN_PROGRESS"}),
        [BASE.group(FIXED, deleting=True)],
    ),
    "a delete's progress": (SaveRow(OWN.uuid, {"stack_id": f"{OWN.cluster}:deleted"}), [DELETING]),
    "no version": (SaveRow(OWN.uuid, {"coe_version": None}), []),
    "a row's bounds": (
        SaveRow(BASE.uuid(FIXED), {"max_node_count": 1}),
        [BASE.record(row_updates=OUTBOX)],
    ),
}
CASES |= {
    f"write {title}": (action, [ASKING, *allowed], {No.EVIDENCE: [BASE]})
    for title, (action, allowed) in EVIDENCE.items()
}
CASES |= {
    f"write {title}": (action, [], {No.EVIDENCE: [case]})
    for title, action, case in [
        ("a record from nothing", saving(BASE), BASE.but(stored=None)),
        ("no delete", saving(BASE), DELETING.record(deleting=True)),
        (
            "the row's lower bounds",
            saving(LOWERED),
            BASE.row(WORKER, min_node_count=0, max_node_count=1),
        ),
        ("the row's higher bounds", saving(RAISED), BASE.row(WORKER, max_node_count=9)),
        ("the stamp of a group that goes", saving(EDITED), GROUP_GOES),
        (
            "other addresses to release",
            saving(BASE.record(released_addresses=("a/b",))),
            BASE.probed(services=Services(())),
        ),
        (
            "a phase that has not come",
            saving(turned_off(5).during(Phase.ADDONS)),
            UPGRADING.machine(MASTER, version="v1.30.0"),
        ),
        ("the phase after the next", saving(turned_off(5).during(Phase.WORKERS)), UPGRADING),
        ("an earlier phase", saving(BASE.during(Phase.ADDONS)), BASE.during(Phase.WORKERS)),
        (
            "a stamp with a migration",
            saving(EDITED),
            BASE.record(lacks=("operation",)).probed(unrecorded=Unrecorded((), 0, None, {})),
        ),
        ("a forget", SaveRow(OWN.uuid, {"stack_id": f"{OWN.cluster}:forgotten"}), DELETING),
        (
            "other bounds than the outbox",
            SaveRow(BASE.uuid(FIXED), {"max_node_count": 0}),
            BASE.record(row_updates=OUTBOX),
        ),
    ]
}


def amend(kind, name, **body):
    return actions.Amend(Ref(kind, name), body)


def adopted(move):
    theirs = [
        {"kind": k.name, "metadata": {"name": "theirs"}} for k in (*IN_CLOUD, kinds.DEPLOYMENT)
    ]
    site = Site(Peer.CHART, theirs[0], tuple(theirs[1:]), (), ())
    adoption = Adoption(site.peer, "theirs", "template", "{}", HELD.id, (), "{}", move)
    return BASE.record(adoption=adoption).but(site=site, committing=True)


ADOPTING, RETURNING = adopted(Move.IN), adopted(Move.BACK)
RETURNED = RETURNING.cluster_row(stack_id="theirs")
NO_MOVE = {
    No.HANDOVER: [ADOPTING.but(committing=False), ADOPTING.record(adoption=None)],
    No.PAUSED: [ADOPTING.but(site=None)],
}
COPY = dataclasses.replace(BASE.view.secret, name="theirs", component=names.CREDENTIAL_COPY)
COPIED = BASE.but(objects=BASE.view.objects.changed(COPY.kind, COPY.name, COPY))
BEHIND = COPIED.object(kinds.SECRET, "theirs", credential="old/user")
CASES |= {
    "label another driver's object": (
        amend(kinds.OPENSTACK_CLUSTER, "theirs", metadata={"labels": {"a": "b"}}),
        [ADOPTING, RETURNING],
        NO_MOVE,
    ),
    "remove its topology": (
        amend(kinds.CLUSTER, "theirs", spec={"topology": None}),
        [ADOPTING],
        NO_MOVE,
    ),
    "stop its autoscaler": (
        amend(kinds.DEPLOYMENT, "theirs", spec={"replicas": 0}),
        [ADOPTING],
        NO_MOVE,
    ),
    "amend a neighbour's": (
        amend(kinds.CLUSTER, "other", metadata={}),
        [],
        {No.NOT_OWNED: [ADOPTING]},
    ),
    **{
        f"amend {kind.name} with {spec}": (
            amend(kind, "theirs", spec=spec),
            [],
            {No.HANDOVER: [ADOPTING]},
        )
        for kind, spec in [
            (kinds.MACHINE_DEPLOYMENT, {"replicas": 0}),
            (kinds.MACHINE_DEPLOYMENT, {"template": {"metadata": {}, "spec": {"version": "v1"}}}),
            (kinds.CONTROL_PLANE, {"machineTemplate": None}),
            (kinds.CONTROL_PLANE, {"rollout": {"before": {"certificatesExpiryDays": 400}}}),
            (kinds.OPENSTACK_CLUSTER, {"managedSecurityGroups": None}),
        ]
    },
    "open the API for its tenant": (
        patch(Ref(kinds.OPENSTACK_CLUSTER, OWN.cluster), edits.SetAllowList((), (), True)),
        [ASKING],
        {
            No.ALLOW_LIST: [
                BASE,
                with_cluster(
                    endpoint=dataclasses.replace(RECORD.cluster.endpoint, private=True)
                ).but(committing=True),
            ]
        },
    ),
    "put a group to sleep": (
        patch(
            FIXED,
            edits.SetSleep({ref(FIXED).name: 2}, int(NOW)),
            edits.CommitSplit(Split(1, {ref(FIXED).name: (2, 0)})),
            edits.FinishSplit(1),
            edits.SetCount(0),
        ),
        [BEDTIME],
        {
            No.SLEEP: [BASE, BEDTIME.scalable(FIXED, desired=3)],
            No.RECORD_IS_BEHIND: [BEDTIME.scalable(MASTER, {ASKED_AT: "9"})],
        },
    ),
    "shrink a group for its sleep": (
        shrink(FIXED),
        [BEDTIME.state(FIXED, asleep={})],
        {No.SHRINK: [BEDTIME, SLEEPING]},
    ),
    "wake a group": (
        patch(FIXED, edits.SetSleep(None, int(NOW))),
        [SLEEPING],
        {No.SLEEP: [BASE, SLEEPING.group(FIXED, asked_at=9)]},
    ),
    "copy a template": (actions.CopyTemplate("template", {}), [ADOPTING], NO_MOVE),
    "copy the credential": (
        actions.CopyCredential(Ref.to(COPY)),
        [BEHIND],
        {No.CREDENTIAL_SWAP: [BASE, COPIED]},
    ),
    "delete a copy of the credential with the cluster": (
        Delete(Ref.to(COPY), Grounds.ASKED),
        [COPIED.cluster_row(status="DELETE_IN_PROGRESS").without(*IN_CLOUD)],
        {No.STILL_IN_CLOUD: [COPIED.cluster_row(status="DELETE_IN_PROGRESS")]},
    ),
    "give back its autoscaler": (
        Delete(Ref(kinds.HELM_RELEASE, names.AUTOSCALER), Grounds.GIVEN_BACK),
        [RETURNING],
        {No.HANDOVER: [BASE, ADOPTING]},
    ),
    "give back its record": (
        Delete(Ref(kinds.NAMESPACE, OWN.home), Grounds.GIVEN_BACK),
        [RETURNED],
        {No.HANDOVER: [RETURNING, ADOPTING.cluster_row(stack_id="theirs")]},
    ),
    "give back a group by deleting it": (
        Delete(ref(FIXED), Grounds.GIVEN_BACK),
        [],
        {No.HANDOVER: [RETURNING, RETURNED]},
    ),
}


@pytest.mark.parametrize("title", CASES)
def test_an_action_passes_only_with_its_evidence(title):
    action, allowed, refused = CASES[title]
    wanted = [(case, None) for case in allowed]
    wanted += [(case, objection) for objection, cases in refused.items() for case in cases]
    assert [guard.objection(case.view, action) for case, _ in wanted] == [o for _, o in wanted]


def test_each_objection_has_a_case():
    assert {each for _, _, refused in CASES.values() for each in refused} == set(No)
