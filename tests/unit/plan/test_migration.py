"""What is filled into a record that an earlier release has stored."""

import dataclasses
import json

import pytest

from magnum_capi.manifests import addons
from magnum_capi.objects.state import Awaited
from magnum_capi.plan import migration, reconcile
from magnum_capi.plan.view import Unrecorded
from magnum_capi.spec import record
from magnum_capi.spec.annotations import ASKED_AT, MAX_SIZE, REVISION
from magnum_capi.spec.model import Limits
from magnum_capi.spec.record import Kind, Phase, Releases
from tests.support.views import AUTOSCALED, FIXED, MASTER, NOW, WORKER, proposed, settled

BASE = settled()
RELEASES = BASE.view.record.releases


def rolling(case, group, **flags):
    return case.state(group, awaited=Awaited(2, NOW, rollout=True, **flags)).scalable(
        group, rolling=True
    )


def stored_as(number, case, **fields):
    """Through the loader, less what that format did not hold."""
    data = json.loads(record.dumps(case.view.record)) | {"format": number, **fields}
    gone = {"lacks", "last_operation", "own_labels", "own_fields"}
    if number == 1:
        gone |= {"releases", "columns", "limits", "asked_at", "placements", "dormant_labels"}
        for name in (MASTER, WORKER, FIXED):
            case = case.scalable(name, {ASKED_AT: None})
    for holder in (data, data["cluster"], *data["groups"]):
        for key in gone:
            holder.pop(key, None)
    data["cluster"]["notices"] = []
    return case.but(stored=record.loads(json.dumps(data)))


def migrated(case, releases=(), template=None):
    view = case.probed(unrecorded=Unrecorded(releases, 7, "here", template or {})).view
    [saved] = reconcile.plan(view).actions
    assert not saved.record.lacks
    return saved.record


@pytest.mark.parametrize("number", [1, 2])
def test_it_reads_first_and_comes_to_what_a_create_records(number):
    old = stored_as(number, BASE)
    assert proposed(old, migration.steps(old.view)) == ["Need UNRECORDED"]
    wanted = dataclasses.replace(BASE.view.record, region="here", authorities_end=7)
    for group in wanted.groups if number == 1 else ():
        # Its machines go on being named after their object.
        placement = dataclasses.replace(group.placement, machine_prefix=None)
        wanted = wanted.with_group(dataclasses.replace(group, placements=(placement,)))
    assert migrated(old) == wanted
    assert not list(migration.steps(BASE.view))


def test_what_the_template_gave_is_not_the_clusters_own():
    found = migrated(stored_as(2, BASE), template={"max_node_count": "5"})
    assert set(found.cluster.own_labels) == AUTOSCALED.keys() - {"max_node_count"}


@pytest.mark.parametrize(
    ("marks", "row", "limits"),
    [
        ({}, {"max_node_count": 2}, Limits(1, 5)),
        ({MAX_SIZE: "many"}, {"max_node_count": 4}, Limits(1, 4)),
    ],
)
def test_format_1_takes_its_bounds_from_the_object_where_that_has_any(marks, row, limits):
    case = stored_as(1, BASE).scalable(WORKER, marks).row(WORKER, **row)
    assert migrated(case).group(BASE.uuid(WORKER)).limits == limits


def test_format_1_takes_its_releases_as_they_run():
    live, *_ = addons.thawed(RELEASES, "credential-id")
    live["spec"] |= {"values": {"own": 1}, "suspend": True}
    first, *others = migrated(stored_as(1, BASE), (live,)).releases.manifests
    spec = json.loads(first.text)["spec"]
    assert (spec["values"], "suspend" in spec) == ({"own": 1}, False)
    assert tuple(others) == RELEASES.manifests[1:]


LATER = {"manifests": [], "asked_at": 5}
# The view, and the operation's kind, whether it has releases to bring, and whether it has stalled.
OPERATIONS = {
    "format 1, rolling": (
        stored_as(1, rolling(BASE, MASTER)),
        (Kind.UPGRADE, True, False),
    ),
    "format 1, committed and not begun": (
        stored_as(
            1, BASE.scalable(MASTER, {REVISION: "old"}).row(MASTER, status="UPDATE_IN_PROGRESS")
        ),
        (Kind.UPGRADE, True, False),
    ),
    "format 1, restored": (stored_as(1, BASE.scalable(MASTER, {REVISION: "other"})), None),
    "format 2, at the control plane": (
        stored_as(2, rolling(BASE, MASTER), next_releases=LATER),
        (Kind.UPGRADE, True, False),
    ),
    "format 2, stalled at the workers": (
        stored_as(2, rolling(BASE, FIXED, stalled=True)),
        (Kind.UPGRADE, False, True),
    ),
    "format 2, a refresh": (stored_as(2, BASE, next_releases=LATER), (Kind.REFRESH, True, False)),
    "format 2, an edit": (
        stored_as(2, rolling(BASE.group(FIXED, asked_at=5), FIXED)),
        None,
    ),
}


@pytest.mark.parametrize("title", OPERATIONS)
def test_what_is_under_way_becomes_an_operation(title):
    case, expected = OPERATIONS[title]
    found = migrated(case).operation
    assert (found and (found.kind, isinstance(found.releases, Releases), found.stalled)) == expected
    assert not found or found.phase is Phase.CONTROL_PLANE
