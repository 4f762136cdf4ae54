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
    nova = {"quota_set": {"instances": 3, "cores": -1, "ram": 9000}}
    operator.request("compute", "PUT", f"/os-quota-sets/{project}", nova)
    cinder = {"quota_set": {"gigabytes": 70, "volumes_ssd": 0}}
    operator.request("block-storage", "PUT", f"/os-quota-sets/{project}", cinder)
    operator.request("network", "PUT", f"/v2.0/quotas/{project}", {"quota": {"floatingip": 2}})


def test_each_services_limits_are_read(limited, catalog, cloud):
    left = {"instances": 3, "ram": 9000, "gigabytes": 70, "volumes_ssd": 0, "floating_ips": 2}
    assert catalog.quota() == left
    if not cloud.simulated:
        cloud.create_floating_ip()
        assert catalog.quota() == left | {"floating_ips": 1}


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_service_that_does_not_say_is_asked_once_and_left_out(limited, catalog, cloud, status):
    cloud.inject(match="GET .*/limits", status=status)
    with cloud.recording() as requests:
        assert catalog.quota().keys() == {"gigabytes", "volumes_ssd", "floating_ips"}
    assert len(requests) == 3
