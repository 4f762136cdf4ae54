"""The planners of the outbox, the credential, the add-ons and a group's delete, each alone."""

import dataclasses
import json

import pytest

from magnum_capi import kinds
from magnum_capi.plan import addons, credential, group_teardown, outbox, row_status
from magnum_capi.plan.actions import Step
from magnum_capi.spec import names
from magnum_capi.spec.annotations import REVISION
from magnum_capi.spec.record import CredentialRef, RowUpdate
from magnum_capi.status.clock import Clock
from tests.support.views import FIXED, LONG_AGO, MASTER, NOW, WORKER, proposed, settled

BASE = settled()
HELD, BUSY = BASE.view.record.credential, "UPDATE_IN_PROGRESS"
ROTATED = BASE.object(kinds.SECRET, names.CLOUD_SECRET, credential="new/other", asked_at=5)
GONE = BASE.without(group=FIXED).but(
    stored=BASE.view.record.with_group_deleted(BASE.uuid(FIXED)).without_group(BASE.uuid(FIXED))
)


def sending(*changes):
    updates = (RowUpdate(BASE.uuid(FIXED), json.dumps(each)) for each in changes)
    return BASE.record(row_updates=tuple(updates))


def flushed(*saves):
    return ["Confirm record", *(f"SaveRow {FIXED} {each}" for each in saves), "SaveRecord"]


def releases(view):
    return addons.steps(view, Clock(NOW))


def statuses(view):
    return [Step(None, row_status.step(view, {}, Clock(NOW)).actions)]


EDIT = sending({"status": BUSY, "max_node_count": 4})
NOT_ROLLED = EDIT.scalable(FIXED, {REVISION: "other"})
TABLE = {
    "outbox: empty": (outbox.flush, BASE, []),
    "outbox: the last value wins": (
        outbox.flush,
        sending({"image_id": "a", "max_node_count": 4}, {"image_id": "b"}),
        flushed("image_id=b max_node_count=4"),
    ),
    "outbox: a failure stays": (
        outbox.flush,
        EDIT.row(FIXED, status="UPDATE_FAILED"),
        flushed("max_node_count=4"),
    ),
    "outbox: so does a delete": (
        outbox.flush,
        EDIT.row(FIXED, status="DELETE_IN_PROGRESS"),
        flushed("max_node_count=4"),
    ),
    "outbox: no row": (outbox.flush, EDIT.without_row(FIXED), flushed()),
    "outbox: restored": (outbox.flush, NOT_ROLLED, flushed()),
    "outbox: of format 1, which has no stamps": (
        outbox.flush,
        NOT_ROLLED.record(lacks=("releases",)),
        flushed(f"status={BUSY} max_node_count=4"),
    ),
    "credential: no Secret": (credential.take_up, BASE.without(name=names.CLOUD_SECRET), []),
    "credential: a newer one": (credential.take_up, ROTATED, ["SaveRecord"]),
    "credential: none goes while the Secret holds another": (
        credential.revocation,
        ROTATED.record(retired_credentials=(CredentialRef("old", "user"),)),
        [],
    ),
    "credential: nor on a test of another": (
        credential.revocation,
        BASE.record(retired_credentials=(CredentialRef("old", "user"),)).probed(
            credential=("old", True)
        ),
        [],
    ),
    "add-ons: an optional one waits for the others": (
        releases,
        BASE.without(name="metrics-server").without(name="calico"),
        ["Create calico"],
    ),
    "add-ons: and then comes": (
        releases,
        BASE.without(name="metrics-server"),
        ["Create metrics-server"],
    ),
    "add-ons: none is written in a rotation": (releases, ROTATED.without(name="calico"), []),
    "add-ons: after it, those that hold the credential": (
        releases,
        ROTATED.record(credential=dataclasses.replace(HELD, id="new")),
        ["Replace cloud-controller", "Replace cinder-csi"],
    ),
    "group: an object that turns up late": (
        group_teardown.steps,
        BASE.without(kinds.MACHINE, kinds.HEALTH_CHECK)
        .but(stored=GONE.view.record)
        .without_row(FIXED),
        [f"Delete {FIXED}"],
    ),
    "group: a restored row stays": (group_teardown.steps, GONE, []),
    "group: until it is deleted again": (
        group_teardown.steps,
        GONE.row(FIXED, status="DELETE_IN_PROGRESS"),
        ["SweepServerGroups", f"DestroyRow {FIXED}"],
    ),
    "status: a group that is not recorded yet": (
        statuses,
        BASE.without_group(FIXED).row(FIXED, 1, status="CREATE_IN_PROGRESS"),
        ["Confirm record", f"SaveRow cluster status={BUSY}"],
    ),
    "status: or ever": (
        statuses,
        BASE.without_group(FIXED).row(FIXED, NOW - LONG_AGO, status="CREATE_IN_PROGRESS"),
        [
            "Confirm record",
            f"SaveRow {FIXED} status=CREATE_FAILED",
            "SaveRow cluster status=UPDATE_FAILED",
        ],
    ),
    "status: a lost control plane": (
        statuses,
        BASE.without(kinds.CONTROL_PLANE).row(MASTER, status=BUSY).cluster_row(status=BUSY),
        [
            "Confirm record",
            "Confirm KubeadmControlPlane",
            f"SaveRow {MASTER} status=UPDATE_FAILED",
            "SaveRow cluster status=UPDATE_FAILED",
        ],
    ),
    "status: a refused request's failure ends": (
        statuses,
        BASE.row(WORKER, status="UPDATE_FAILED", status_reason="No."),
        ["Confirm record", f"Confirm {WORKER}", f"SaveRow {WORKER} status=UPDATE_COMPLETE"],
    ),
}


@pytest.mark.parametrize("title", TABLE)
def test_what_it_proposes(title):
    planner, case, expected = TABLE[title]
    assert proposed(case, planner(case.view)) == expected
