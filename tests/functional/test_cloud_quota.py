"""What is left of the quota, as a member of the project reads it."""

import pytest

from tests.support.cloud import Cloud, catalog_of

pytest_plugins = ["tests.support.cloud"]


@pytest.fixture
def catalog(caller):
    return catalog_of(caller)


@pytest.fixture
def limited(admin, tenant):
    operator, project = Cloud(admin), tenant.project_id
    nova = {"quota_set": {"instances": 3, "cores": -1, "ram": 9000, "server_group_members": 7}}
    operator.request("compute", "PUT", f"/os-quota-sets/{project}", nova)
    cinder = {"quota_set": {"gigabytes": 70, "volumes_ssd": 0}}
    operator.request("block-storage", "PUT", f"/os-quota-sets/{project}", cinder)
    neutron = {"quota": {"floatingip": 2, "security_group": -1, "security_group_rule": -1}}
    operator.request("network", "PUT", f"/v2.0/quotas/{project}", neutron)


def test_each_services_limits_are_read(limited, catalog, cloud):
    left = {"instances": 3, "ram": 9000, "gigabytes": 70, "volumes_ssd": 0, "floating_ips": 2}
    left["server_group_members"] = 7
    assert catalog.quota() == left
    if not cloud.simulated:
        cloud.create_floating_ip()
        assert catalog.quota() == left | {"floating_ips": 1}


def test_security_groups_and_their_rules_are_read(admin, tenant, catalog):
    limits = {"quota": {"security_group": 10, "security_group_rule": 100}}
    Cloud(admin).request("network", "PUT", f"/v2.0/quotas/{tenant.project_id}", limits)
    left = catalog.quota()
    # Neutron may have made the project's group "default", with a few rules.
    assert left["security_groups"] in (9, 10)
    assert 90 <= left["security_group_rules"] <= 100


def test_octavias_use_is_counted(admin, tenant, catalog, cloud):
    assert "load_balancer" not in catalog.quota()
    limits = {"quota": {"loadbalancer": 2, "listener": 5, "member": 0}}
    Cloud(admin).request("load-balancer", "PUT", f"/v2/lbaas/quotas/{tenant.project_id}", limits)
    cloud.create_load_balancer()
    cloud.wait_for_load_balancers()
    assert catalog.quota().items() >= {"load_balancer": 1, "listener": 4, "member": 0}.items()


@pytest.mark.parametrize("name", ["ram", "volumes_ssd", "floating_ips", "member"])
def test_only_the_service_of_a_needed_resource_is_asked(limited, catalog, cloud, name):
    everything = catalog.quota()
    with cloud.recording() as requests:
        assert catalog.quota([name]).get(name) == everything.get(name)
    assert [("lbaas" in str(each)) for each in requests] == [name == "member"]


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_service_that_does_not_say_is_asked_once_and_left_out(limited, catalog, cloud, status):
    cloud.inject(match="GET .*/limits", status=status)
    with cloud.recording() as requests:
        assert catalog.quota().keys() == {"gigabytes", "volumes_ssd", "floating_ips"}
    assert len(requests) == 4
