"""What each request commits, in which order, and what it refuses before any write."""

import dataclasses
import json
import random
import string
from functools import partial

import pytest

from magnum_capi import kinds
from magnum_capi.cli import example
from magnum_capi.errors import DriverError
from magnum_capi.manifests import cluster as manifests
from magnum_capi.plan import commits, guard, reconcile
from magnum_capi.plan.actions import SaveRecord
from magnum_capi.plan.commits import create, delete, groups, refresh, repair, rotate, upgrade
from magnum_capi.plan.view import Orphan
from magnum_capi.spec import labels, names, record
from magnum_capi.spec.addons.refresh import Overrides
from magnum_capi.spec.annotations import ASKED_AT
from magnum_capi.spec.catalog import Credential, KeyPair
from magnum_capi.spec.model import ClientCA, Limits
from magnum_capi.spec.record import Kind, Phase, RowUpdate, Trial
from tests.support import planning
from tests.support.views import AUTOSCALED, FACTS, FIXED, MASTER, NOW, WORKER, at, settled, told

BASE = settled()
RECORD, OWN = BASE.view.record, BASE.view.names
BUSY = "UPDATE_IN_PROGRESS"
APART = {labels.SERVER_GROUP.name: "anti-affinity"}
HELD = Credential("new", "user", "secret", "https://keystone")
DELETING = BASE.cluster_row(status=BUSY, stack_id=f"{OWN.cluster}:deleting")
GOING = BASE.row(FIXED, status="DELETE_IN_PROGRESS")
BEHIND = BASE.scalable(FIXED, {ASKED_AT: "5"})
ADDED = BASE.without_group(FIXED).without(group=FIXED).row(FIXED, status="CREATE_IN_PROGRESS")
NEW = (
    BASE.without()
    .but(stored=None)
    .without_row(FIXED)
    .cluster_row(coe_version=None, api_address=None)
)
STILL_DELETING = ["SaveRow cluster status=DELETE_IN_PROGRESS"]
ANNOUNCED = f"SaveRow cluster status={BUSY}"


def facts(**changes):
    return dataclasses.replace(FACTS, **changes)


def marked(name):
    return f"SaveRow {name} status=DELETE_IN_PROGRESS stack_id={OWN.cluster}:deleting"


def creating(view, given):
    pairs = {"ca": KeyPair("certificate", "key")}
    return create.commit(
        view, create.resolved(view, given, ClientCA("certificate")), HELD, pairs, 0
    )


def edit(name, **changes):
    return partial(groups.edit, BASE.uuid(name), changes)


def relabel(name, **texts):
    return edit(name, labels={**BASE.view.groups[BASE.uuid(name)].labels, **texts})


def upgrading(name=WORKER, batch_size=1):
    return partial(upgrade.commit, BASE.uuid(name), example.TEMPLATE.uuid, batch_size)


def refreshing(bundle=None):
    def decide(view, _):
        secret = rotate.swap(view, HELD).secret
        found = refresh.resolved(view, Overrides(), refresh.Trust(secret, bundle, True))
        return found.commit(view, Trial("refresh"))

    return decide


def repairing(view, _):
    repair.check_repairable(view)
    copies = {g.uuid: record.load_copy(record.dump_copy(RECORD, g)) for g in RECORD.groups}
    return repair.commit(
        view, view, repair.Evidence(copies, (), frozenset({example.TEMPLATE.uuid}))
    )


def forgetting(view, given):
    delete.check_hopeless(view, given)
    return delete.forget(view, given)


def removing_an_orphan(view, _):
    delete.check_orphan(view)
    return reconcile.of_orphan(view).actions


ADD, REMOVE = (partial(each, BASE.uuid(FIXED)) for each in (groups.add, groups.remove))
NO_QUOTA = facts(catalog=lambda: planning.cloud(quota={"instances": 0}))
NO_CLOUD = facts(catalog=None)
DEAD = facts(credential_works=lambda: False)
ALL_MARKED = [*map(marked, (MASTER, WORKER, FIXED)), *STILL_DELETING]
FORGOTTEN = [f"SaveRow cluster stack_id={OWN.cluster}:forgotten", *ALL_MARKED]
ORPHAN = DELETING.cluster_row(stack_id=f"{OWN.cluster}:deleted").but(
    groups={}, orphan=Orphan(OWN.uuid, "", "project")
)

# The request, the view, the actions or the words of the refusal, and any other facts.
TABLE = {
    "create": (
        creating,
        NEW,
        [
            "Create Namespace",
            "Create cloud-credential",
            "Create Secret",
            "MakeKey",
            "MakeServerGroup",
            "SaveRecord",
        ],
    ),
    "create, over quota": (creating, NEW, "quota lacks instances", NO_QUOTA),
    "create, with a bad label": (creating, NEW.cluster_row(labels={"max_pods": "x"}), "max_pods"),
    "create, failed": (
        partial(create.failure, DriverError("No.")),
        BASE.cluster_row(status="CREATE_IN_PROGRESS"),
        ["SaveRow cluster status=CREATE_FAILED"],
    ),
    "create, failed and deleted": (partial(create.failure, DriverError("No.")), DELETING, []),
    "add": (
        ADD,
        ADDED.row(FIXED, labels=APART),
        [f"SaveRow {FIXED} stack_id={OWN.cluster}", "MakeServerGroup", "SaveRecord", ANNOUNCED],
    ),
    "add, over quota": (ADD, ADDED, "quota lacks instances", NO_QUOTA),
    "add, again after a lost race": (
        ADD,
        BASE.row(FIXED, stack_id=OWN.cluster).cluster_row(status=BUSY),
        ["SaveRecord"],
        NO_QUOTA,
    ),
    "add, one too many": (
        ADD,
        ADDED.but(settings=dataclasses.replace(BASE.view.settings, max_node_groups=1)),
        "this cloud's limit",
    ),
    "add, overtaken by its delete": (ADD, ADDED.row(FIXED, status="DELETE_IN_PROGRESS"), []),
    "add, overtaken by the cluster's": (ADD, DELETING, STILL_DELETING),
    "edit bounds, with no cloud": (edit(WORKER, max_node_count=9), BASE, ["SaveRecord"], NO_CLOUD),
    "edit bounds, crossed": (edit(WORKER, min_node_count=9), BASE, "is above max_node_count"),
    "edit labels": (relabel(FIXED, **APART), BASE, ["MakeServerGroup", "SaveRecord"]),
    "edit a bound's label, below the count": (
        relabel(WORKER, max_node_count="1"),
        BASE,
        "Resize it first",
    ),
    "edit a bound's label, above it": (
        relabel(WORKER, min_node_count="3"),
        BASE,
        "Resize it first",
    ),
    "edit labels, badly": (relabel(FIXED, max_pods="x"), BASE, "max_pods"),
    "edit, on a restored record": (edit(FIXED, max_node_count=9), BEHIND, "older than what runs"),
    "edit, never made": (edit(FIXED, max_node_count=9), ADDED, "was never made"),
    "edit, overtaken by its delete": (edit(FIXED, max_node_count=9), GOING, []),
    "edit, overtaken by the cluster's": (edit(FIXED, max_node_count=9), DELETING, STILL_DELETING),
    "switch, in an upgrade": (
        relabel(MASTER, metrics_server_enabled="false"),
        BASE.during(Phase.CONTROL_PLANE, releases=RECORD.releases),
        "wait for an upgrade",
    ),
    "remove, by the rows alone": (
        REMOVE,
        BASE.without().but(stored=None),
        [marked(FIXED), ANNOUNCED],
    ),
    "remove, gone": (REMOVE, BASE.without_row(FIXED), []),
    "remove, overtaken": (REMOVE, DELETING, STILL_DELETING),
    "upgrade": (upgrading(), BASE, ["MakeServerGroup", "SaveRecord"]),
    "upgrade one group": (upgrading(FIXED), BASE, ["SaveRecord"]),
    "upgrade, no batch": (upgrading(batch_size=0), BASE, "max_batch_size cannot be 0"),
    "upgrade, on a restored record": (upgrading(), BEHIND, "older than what runs"),
    "upgrade, on restored rows": (upgrading(), BASE.row(FIXED, flavor_id="old"), "on flavor_id"),
    "upgrade, overtaken": (upgrading(), DELETING, "is being deleted"),
    "rotate": (rotate.admission, BASE, ["SaveRecord"]),
    "rotate, by an owner": (rotate.admission, BASE.record(credential_owners=("asker",)), []),
    "rotate, with no record": (rotate.admission, BASE.but(stored=None), []),
    "rotate, paused": (rotate.admission, BASE.cluster(paused=True), "is paused"),
    "rotate, from outside": (rotate.admission, BASE, "another project", facts(project_id="other")),
    "delete, by the rows alone": (delete.commit, BASE.without().but(stored=None), ALL_MARKED),
    "refresh": (refreshing(), BASE, ["SaveRecord"]),
    "refresh, a bundle": (refreshing("PEM"), BASE, ["SaveRecord", "SwapCredential", "SaveRecord"]),
    "repair, nothing": (repairing, BASE, []),
    "repair": (
        repairing,
        BASE.without_group(FIXED).without_row(FIXED),
        ["SaveRecord", f"CreateRow {FIXED}"],
    ),
    "repair, no Cluster": (repairing, BASE.without(kinds.CLUSTER), "no objects to go by"),
    "repair, deleted": (repairing, DELETING, "nothing to repair"),
    "forget, sound": (forgetting, BASE, "Nothing stands in the way"),
    "forget, under way": (
        forgetting,
        BASE.cluster_row(status="DELETE_IN_PROGRESS", updated_at=at(NOW)),
        "is under way",
    ),
    "forget, a dead credential": (forgetting, BASE, "member of its project", DEAD),
    "forget, and no project": (
        forgetting,
        BASE,
        FORGOTTEN,
        dataclasses.replace(DEAD, project_takes_logins=lambda: False),
    ),
    "forget, not here": (forgetting, BASE.without().but(stored=None), FORGOTTEN),
    "orphan, only in the cloud": (
        removing_an_orphan,
        ORPHAN.without().but(stored=None),
        ["SweepLeftovers"],
    ),
    "orphan, paused": (removing_an_orphan, ORPHAN.cluster(paused=True), "is paused"),
    "orphan, of nobody": (removing_an_orphan, ORPHAN.cluster_row(project_id=""), "its project"),
}


@pytest.mark.parametrize("title", TABLE)
def test_what_a_request_commits(title):
    decide, case, expected, given = (*TABLE[title], FACTS)[:4]
    if isinstance(expected, str):
        with pytest.raises(DriverError, match=expected):
            decide(case.view, given)
        return
    actions, asking = decide(case.view, given), case.but(committing=True).view
    assert told(case, actions) == expected
    assert not any(guard.objection(asking, each) for each in actions)


def recorded(decide, case=BASE):
    return [a for a in decide(case.view, FACTS) if isinstance(a, SaveRecord)][-1].record


@pytest.mark.parametrize(
    ("decide", "expected"),
    [
        (upgrading(), (Kind.UPGRADE, "asker")),
        (relabel(MASTER, metrics_server_enabled="false"), (Kind.SWITCH, "asker")),
        (refreshing(), (Kind.REFRESH, "")),
        (upgrading(FIXED), None),
        (relabel(MASTER, max_pods="50"), None),
    ],
)
def test_which_requests_begin_an_operation(decide, expected):
    found = recorded(decide, BASE.record(cluster=BALANCED)).operation
    assert (found and (found.kind, found.asked_by)) == expected
    assert not found or (found.phase, found.asked_at) == (Phase.CONTROL_PLANE, NOW * 1000)


BALANCED = dataclasses.replace(
    RECORD.cluster, endpoint=dataclasses.replace(RECORD.cluster.endpoint, load_balancer=True)
)


def test_a_new_credential_is_newer_than_both_stores_whatever_the_clock_says():
    ahead = 2000 * NOW
    case = BASE.object(kinds.SECRET, names.CLOUD_SECRET, asked_at=ahead)
    assert rotate.swap(case.view, HELD).secret["metadata"]["annotations"][ASKED_AT] == str(
        ahead + 1
    )


@pytest.mark.parametrize(
    ("decide", "expected"),
    [
        (relabel(WORKER, max_node_count="20"), (1, 20)),
        (relabel(WORKER, min_node_count="0"), (0, 7)),
        (relabel(WORKER, max_pods="50"), (1, 7)),
        (edit(WORKER, labels={"auto_scaling_enabled": "true"}), (1, 7)),
        (edit(WORKER, labels=AUTOSCALED | {"max_node_count": "20"}, max_node_count=9), (1, 9)),
    ],
)
def test_an_edited_label_of_a_bound_sets_that_bound(decide, expected):
    case = BASE.group(WORKER, limits=Limits(1, 7)).row(WORKER, max_node_count=7)
    stored = recorded(decide, case)
    limits, [update] = stored.group(BASE.uuid(WORKER)).limits, stored.row_updates
    assert (limits.low, limits.high) == expected
    assert (
        update.changes.get("min_node_count", 1),
        update.changes.get("max_node_count", 7),
    ) == expected


NOISE = random.Random(0)
# As much as addons_file takes: what compresses least, and what needs the most escapes.
BULK = {
    "noise": lambda: {"bulk": "".join(NOISE.choices(string.printable[:94], k=250_000))},
    "quotes": lambda: {"bulk": '"' * 131_000},
    "keys": lambda: {f"{n:x}": "" for n in range(21_000)},
}


@pytest.mark.parametrize("kind", BULK)
def test_the_most_values_that_a_create_takes_can_be_upgraded(kind, tmp_path):
    def offering(case, title):
        (path := tmp_path / title).write_text(json.dumps({"calico": {"values": BULK[kind]()}}))
        return case.but(settings=dataclasses.replace(case.view.settings, addons_file=str(path)))

    created = recorded(creating, offering(NEW, "old"))
    running = BASE.record(cluster=created.cluster, releases=created.releases)
    upgraded = recorded(upgrading(), offering(running, "new"))
    assert len(upgraded.all_releases) == 2
    for each in (created, upgraded):
        [text] = manifests.stored_record(BASE.view.renderer, each)["data"].values()
        assert (len(text) < 2**20, record.loads(text) == each) == (True, True)


OUTBOX = (RowUpdate(BASE.uuid(FIXED), '{"image_id": "new"}'),)
FLUSHED = ["Confirm record", f"SaveRow {FIXED} image_id=new", "SaveRecord"]
CHANGED = partial(groups.after_change, [BASE.uuid(FIXED)])
PLANNERS = {
    "the outbox comes first": (commits.preparation, BASE.record(row_updates=OUTBOX), FLUSHED),
    "but not in a delete": (commits.preparation, DELETING.record(row_updates=OUTBOX), []),
    "paused": (commits.preparation, BASE.cluster(paused=True), "is paused"),
    "no Cluster": (commits.preparation, BASE.without(kinds.CLUSTER), "Cluster object is gone"),
    "no record": (commits.preparation, BASE.but(stored=None), "has no record"),
    "another driver's": (commits.preparation, BASE.cluster_row(stack_id="x"), "Another driver"),
    "a new group": (
        partial(groups.after_add, BASE.uuid(FIXED)),
        BASE.without(kinds.MACHINE_DEPLOYMENT).row(FIXED, status="CREATE_IN_PROGRESS"),
        [f"Create {FIXED}"],
    ),
    "a change": (
        CHANGED,
        BASE.group(FIXED, asked_at=5).group(WORKER, asked_at=5).row(FIXED, status=BUSY),
        [ANNOUNCED, f"Patch {FIXED}"],
    ),
    "clears a failure": (
        CHANGED,
        BASE.row(FIXED, status="UPDATE_FAILED"),
        [f"SaveRow {FIXED} status={BUSY}"],
    ),
    "and yields to a delete": (CHANGED, DELETING.group(FIXED, asked_at=5), STILL_DELETING),
    "a removal": (partial(groups.after_remove, BASE.uuid(FIXED)), GOING, ["SaveRecord"]),
}


@pytest.mark.parametrize("title", PLANNERS)
def test_what_comes_before_and_after_a_commit(title):
    planner, case, expected = PLANNERS[title]
    if isinstance(expected, str):
        with pytest.raises(DriverError, match=expected):
            planner(case.view)
    else:
        assert told(case, planner(case.view).actions) == expected
