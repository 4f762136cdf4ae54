import pytest

from magnum_capi.conf import Settings
from magnum_capi.spec import annotations
from tests.support.planning import plan

ON = {"auto_scaling_enabled": "true"}
ONE_TO_FIVE = ON | {"min_node_count": "1", "max_node_count": "5"}


def sizes(planned):
    row = planned.worker
    return row.min_node_count, row.node_count, row.max_node_count


@pytest.mark.parametrize(
    ("given", "count", "expected"),
    [
        (ONE_TO_FIVE, 2, (1, 2, 5)),
        (ON, 4, (4, 4, 5)),
        (ON, 0, (0, 0, 1)),
        (ON | {"max_node_count": "6"}, 2, (2, 2, 6)),
        (ON | {"min_node_count": "3"}, 1, (3, 3, 4)),
        (ON | {"min_node_count": "0", "max_node_count": "3"}, 0, (0, 0, 3)),
        ({"min_node_count": "1", "max_node_count": "5"}, 9, (0, 9, None)),
    ],
)
def test_the_default_worker(given, count, expected):
    assert sizes(plan(given, count)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, (0, 1, None)),
        ({"labels": ONE_TO_FIVE | {"max_node_count": "8"}}, (0, 1, 8)),
        ({"labels": {"min_node_count": "1", "max_node_count": "5"}}, (1, 1, 5)),
        ({"labels": {"min_node_count": "2", "max_node_count": "4"}}, (2, 2, 4)),
        ({"labels": {"max_node_count": "4"}, "min_node_count": 1, "max_node_count": 9}, (1, 1, 9)),
        ({"labels": {"auto_scaling_enabled": "no", "max_node_count": "4"}}, (0, 1, None)),
    ],
)
def test_another_group_takes_flags_then_its_own_labels_but_no_inherited_ones(fields, expected):
    assert sizes(plan(ONE_TO_FIVE).with_group(**fields)) == expected


def test_a_group_can_be_autoscaled_in_a_cluster_that_is_not():
    planned = plan().with_group(labels=ON | {"min_node_count": "0", "max_node_count": "4"})
    fixed, scaled = (md["metadata"]["annotations"] for md in planned.objects("MachineDeployment"))
    assert not any(key.startswith(annotations.AUTOSCALER_PREFIXES) for key in fixed)
    assert (scaled[annotations.MIN_SIZE], scaled[annotations.MAX_SIZE]) == ("0", "4")
    assert planned.objects("Role")


def test_equal_bounds_need_no_autoscaler():
    assert not plan(ON | {"min_node_count": "2", "max_node_count": "2"}, 2).objects("Role")


def test_site_defaults_yield_to_the_tenant():
    settings = Settings(default_labels=["auto_scaling_enabled=true", "max_node_count=9"])
    assert sizes(plan(settings=settings)) == (1, 1, 9)
    assert sizes(plan({"max_node_count": "3"}, settings=settings)) == (1, 1, 3)
    assert sizes(plan({"auto_scaling_enabled": "false"}, settings=settings)) == (0, 1, None)
