"""The check before a request covers what it needs, and refuses nothing that would fit."""

import pytest

from magnum_capi.errors import InvalidInput
from magnum_capi.spec import quota
from magnum_capi.spec.catalog import Flavor, Image
from tests.support.planning import cloud, plan


def needs(planned):
    counts = [(group, planned.rows[group.uuid].node_count) for group in planned.record.groups]
    return quota.of_cluster(planned.record.cluster, counts)


def refusal(left, labels=None, count=2, **answers):
    planned = plan(labels, count, catalog=cloud(quota=left, **answers))
    try:
        quota.check(needs(planned), planned.catalog, planned.record.groups)
    except InvalidInput as error:
        return str(error).removeprefix("The project's quota lacks ")
    return None


def test_all_that_a_default_cluster_takes():
    assert needs(plan(count=2)) == {
        "instances": 3,
        "cores": 6,
        "ram": 12288,
        "ports": 5,
        "server_group_members": 1,
        "networks": 1,
        "subnets": 1,
        "routers": 1,
        "floating_ips": 1,
        "security_groups": 2,
        "security_group_rules": 20,
        "load_balancer": 1,
        "listener": 1,
        "pool": 1,
        "health_monitor": 1,
        "member": 1,
    }


def test_what_options_add_and_save():
    assert needs(plan(keypair="mine"))["security_group_rules"] == 22
    ingress = needs(plan({"ingress_controller": "traefik"}))
    assert (ingress["load_balancer"], ingress["floating_ips"]) == (2, 2)
    assert not {"load_balancer", "member"} & {*needs(plan(catalog=cloud(has_load_balancers=False)))}


@pytest.mark.parametrize(
    ("left", "labels", "expected"),
    [
        ({"security_groups": 1}, {}, "security_groups (2 needed, 1 left). Free some, or ask"),
        ({"security_group_rules": 16}, {}, "security_group_rules (20 needed, 16 left). Free some"),
        ({"load_balancer": 0}, {}, "load_balancer (1 needed, 0 left). Free some, or ask"),
        ({"cores": 5}, {}, "cores (6 needed, 5 left). Ask for fewer nodes, free some, or ask"),
        (
            {"per_volume_gigabytes": 40},
            {"boot_volume_size": "50"},
            "per_volume_gigabytes (50 needed, 40 allowed). Use smaller volumes, or ask",
        ),
        (
            {"server_group_members": 1},
            {"server_group_policies": "anti-affinity"},
            "server_group_members (2 needed, 1 allowed). Use fewer nodes or the label",
        ),
    ],
)
def test_a_refusal_names_only_cures_that_help(left, labels, expected):
    assert refusal(left, labels).startswith(expected)


def test_a_server_group_must_hold_the_nodes_that_it_has_and_the_surge():
    [group] = plan({"server_group_policies": "anti-affinity"}).record.workers
    assert quota.of_growth(group, 2, present=9)["server_group_members"] == 11
    assert quota.of_rollout([(group, group, 10)])["server_group_members"] == 11
    assert not quota.of_growth(group, 0, present=11)


@pytest.mark.parametrize(
    ("specs", "of_image", "counted"),
    [
        ({"hw:cpu_policy": "dedicated"}, None, False),
        ({"hw:cpu_policy": "mixed"}, None, False),
        ({"resources:PCPU": "2"}, None, False),
        ({"resources:VCPU": "0", "resources:CUSTOM_METAL": "1"}, None, False),
        ({}, "dedicated", False),
        ({"hw:cpu_policy": "shared", "resources:PCPU": "0"}, None, True),
    ],
)
def test_pinned_cpus_are_not_held_against_the_limit_of_shared_ones(specs, of_image, counted):
    flavor, image = (
        Flavor("f", "f", 2, 4096, 40, specs),
        Image("i", "i", "v1.34.3", cpu_policy=of_image),
    )
    said = refusal({"cores": 0, "instances": 0}, flavor=flavor, image=image)
    assert ("instances" in said, "cores" in said) == (True, counted)
