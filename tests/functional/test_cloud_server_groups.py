"""Server groups in Nova, under a real application credential."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from magnum_capi.cloud import server_groups
from magnum_capi.errors import InvalidInput, Misconfigured, Unavailable
from tests.support.cloud import Cloud

pytest_plugins = ["tests.support.cloud"]

CREATE = "POST .*/os-server-groups"


def make(cloud, name):
    body = {"server_group": {"name": name, "policies": ["affinity"]}}
    return cloud.request("compute", "POST", "/os-server-groups", body)["server_group"]


def names(cloud):
    return sorted(group["name"] for group in cloud.server_groups())


def test_ensure_makes_one_group_once(credential, cloud):
    server_groups.ensure(credential, "g", "soft-anti-affinity")
    with cloud.recording() as requests:
        server_groups.ensure(credential, "g", "soft-anti-affinity")
    assert [line.split()[0] for line in requests] == ["GET"]
    [group] = cloud.server_groups()
    assert (group["name"], group["policies"]) == ("g", ["soft-anti-affinity"])


@pytest.mark.parametrize("landed", [False, True])
def test_a_failed_create_is_repeated_only_if_it_did_not_land(credential, cloud, landed):
    cloud.inject(match=CREATE, status=504, after=landed, times=1)
    with cloud.recording() as requests:
        server_groups.ensure(credential, "g", "affinity")
    assert names(cloud) == ["g"]
    assert sum(line.startswith("POST") for line in requests) == (1 if landed else 2)


def test_two_conductors_at_once_leave_one_group(credential, cloud):
    cloud.inject(match=CREATE, delay=0.5, times=2)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: server_groups.ensure(credential, "g", "affinity"), range(2)))
    assert names(cloud) == ["g"]


def test_a_duplicate_left_by_a_crash_is_removed(credential, cloud):
    made = [make(cloud, "g") for _ in range(2)]
    server_groups.ensure(credential, "g", "affinity")
    assert [group["id"] for group in cloud.server_groups()] == [min(g["id"] for g in made)]


def test_a_full_quota_is_the_tenants_to_mend(credential, cloud, admin, tenant):
    quota = {"quota_set": {"server_groups": 1}}
    Cloud(admin).request("compute", "PUT", f"/os-quota-sets/{tenant.project_id}", quota)
    for _ in range(2):
        server_groups.ensure(credential, "first", "affinity")
    with pytest.raises(InvalidInput, match="Quota exceeded, too many server groups"):
        server_groups.ensure(credential, "second", "affinity")


@pytest.mark.parametrize(
    ("status", "error"), [(401, Unavailable), (403, Misconfigured), (500, Unavailable)]
)
def test_novas_failure_is_not_blamed_on_the_credential(credential, cloud, status, error):
    cloud.inject(match=CREATE, status=status)
    with pytest.raises(error, match=f"Nova answered {status}"):
        server_groups.ensure(credential, "g", "affinity")
    assert names(cloud) == []


def test_a_sweep_takes_only_the_prefix_in_this_project(credential, cloud, outsider):
    for name in "magnum-a-1", "magnum-a-2", "magnum-b-1", "my-magnum-a-1":
        make(cloud, name)
    make(Cloud(outsider), "magnum-a-1")
    cloud.inject(match="DELETE", status=504, after=True, times=1)
    server_groups.sweep(credential, "magnum-a-")
    assert names(cloud) == ["magnum-b-1", "my-magnum-a-1"]
    assert names(Cloud(outsider)) == ["magnum-a-1"]


def test_a_group_past_the_first_page_is_found(credential, cloud):
    for number in range(101):
        make(cloud, f"g{number}-")
    server_groups.sweep(credential, "g100-")
    assert len(names(cloud)) == 100
