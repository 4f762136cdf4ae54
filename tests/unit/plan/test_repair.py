import dataclasses

import pytest

from magnum_capi import kinds
from magnum_capi.plan import health, reconcile
from magnum_capi.plan.commits import repair
from magnum_capi.spec import record
from tests.support.views import FIXED, WORKER, settled, told

BASE = settled()
RECORD = BASE.view.record
COPIES = {group.uuid: record.load_copy(record.dump_copy(RECORD, group)) for group in RECORD.groups}
EVIDENCE = repair.Evidence(COPIES, (), frozenset({BASE.view.row.cluster_template_id}))

# The view, whether the record becomes that of the settled cluster, and what is done to the rows.
CASES = {
    "nothing": (BASE, True, []),
    "no row": (BASE.without_row(FIXED), True, [f"CreateRow {FIXED}"]),
    "no entry": (BASE.without_group(FIXED), True, []),
    "neither": (BASE.without_group(FIXED).without_row(FIXED), True, [f"CreateRow {FIXED}"]),
    "an older entry": (BASE.group(FIXED, machine_hash="old"), True, []),
    "no object": (BASE.without(group=FIXED), False, [f"DestroyRow {FIXED}"]),
    "nor for a default group": (BASE.without(group=WORKER), True, []),
    "nor while it is being made": (
        BASE.without(group=FIXED).row(FIXED, status="CREATE_IN_PROGRESS"),
        True,
        [],
    ),
    "an old count": (BASE.row(FIXED, node_count=1), True, [f"SaveRow {FIXED} node_count=2"]),
    "a lagging count": (BASE.scalable(WORKER, desired=4), True, []),
    "old bounds": (
        BASE.row(WORKER, max_node_count=3),
        True,
        [f"SaveRow {WORKER} max_node_count=5"],
    ),
    "more than the maximum": (
        BASE.scalable(WORKER, desired=7),
        False,
        [f"SaveRow {WORKER} max_node_count=7"],
    ),
    "an old flavor": (
        BASE.cluster_row(flavor_id="old"),
        True,
        ["SaveRow cluster flavor_id=m1.medium"],
    ),
}


@pytest.mark.parametrize("title", CASES)
def test_the_record_and_the_rows_follow_the_objects(title):
    case, as_settled, expected = CASES[title]
    running = {each.group for each in case.view.objects}
    copies = {uuid: copy for uuid, copy in COPIES.items() if uuid in running}
    mended = repair.record_of(case.view, dataclasses.replace(EVIDENCE, copies=copies))
    assert (mended == RECORD) == as_settled
    assert told(case, repair.rows_of(case.but(stored=mended).view)) == expected


def test_a_template_that_magnum_has_lost_is_not_named():
    case = BASE.cluster_row(cluster_template_id="older")
    mended = repair.record_of(
        case.view, dataclasses.replace(EVIDENCE, templates=frozenset({"older"}))
    )
    assert list(repair.rows_of(case.but(stored=mended).view)) == []


@pytest.mark.parametrize(
    ("case", "dead", "expected"),
    [
        (BASE, False, "HEALTHY"),
        (BASE, True, "UNHEALTHY"),
        (BASE.without_row(FIXED), False, "UNHEALTHY"),
        (BASE.without(kinds.CLUSTER), False, "UNHEALTHY"),
        (BASE.cluster(paused=True), False, "UNKNOWN"),
        (BASE.cluster_row(stack_id="theirs"), False, "UNKNOWN"),
        (BASE.cluster_row(status="DELETE_IN_PROGRESS"), False, "UNKNOWN"),
    ],
)
def test_health(case, dead, expected):
    verdict = health.assess(
        case.view, reconcile.plan(case.view).faults, None, credential_is_dead=dead
    )
    assert verdict.health.status == expected
