"""The sweep of Service load balancers in Octavia and Neutron."""

import dataclasses
import uuid

import pytest

from magnum_capi.cloud import load_balancers
from magnum_capi.cloud.logins import ClusterLogin
from magnum_capi.errors import Unavailable
from tests.support.cloud import BALANCERS, Cloud
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.cloud"]

OURS, THEIRS = str(uuid.uuid4()), str(uuid.uuid4())


@pytest.fixture
def tenant(module_tenant):
    """Emptying one project after each test is quicker than making a new one."""
    yield module_tenant
    cloud = Cloud(module_tenant)
    cloud.wait_for_load_balancers()
    for address in cloud.listed("floatingip"):
        cloud.request("network", "DELETE", f"/v2.0/floatingips/{address['id']}")
    for balancer in cloud.load_balancers():
        cloud.request("load-balancer", "DELETE", f"{BALANCERS}/{balancer['id']}?cascade=true")
    cloud.wait_for_load_balancers()


@pytest.fixture
def sweep(credential, tenant):
    return lambda: load_balancers.sweep(
        ClusterLogin(credential), OURS, tenant.project_id, ["default/web"]
    )


@pytest.fixture
def service(cloud):
    """A Service's load balancer, with the floating IP that the cloud controller gave it."""
    balancer = cloud.create_service_load_balancer(OURS)
    cloud.create_floating_ip(balancer, OURS)
    cloud.wait_for_load_balancers()
    return balancer


def ids(records):
    return {record["id"] for record in records}


def finish(sweep):
    eventually(lambda: sweep() == ())


def test_a_sweep_starts_the_delete_and_says_what_is_left(sweep, cloud, service):
    assert sweep() == (f"load balancer {service['id']} of Service default/web (PENDING_DELETE)",)
    finish(sweep)
    assert cloud.load_balancers() == cloud.listed("floatingip") == []


@pytest.mark.simulated_cloud
def test_nothing_to_do_costs_one_request(sweep, cloud):
    with cloud.recording() as requests:
        assert sweep() == ()
    assert len(requests) == 1


def test_only_this_clusters_own_load_balancers_go(sweep, cloud, outsider):
    our_name = f"kube_service_{OURS}_default_web"
    kept = [
        cloud.create_service_load_balancer(THEIRS),
        cloud.create_service_load_balancer(f"{OURS}-2"),
        # The user's, given to a Service by annotation.
        cloud.create_load_balancer(name="mine", tags=[our_name]),
        # An earlier cluster's, which our controller renamed when it was given it.
        cloud.create_service_load_balancer(THEIRS, name=our_name, tags=[our_name]),
        # Ours, but renamed by the user, or shared with another cluster.
        cloud.create_service_load_balancer(OURS, name="keep me"),
        cloud.create_service_load_balancer(OURS, tags=[our_name, f"kube_service_{THEIRS}_a_b"]),
    ]
    addresses = [cloud.create_floating_ip(balancer, OURS) for balancer in kept]
    elsewhere = Cloud(outsider).create_service_load_balancer(OURS)
    cloud.create_service_load_balancer(OURS, tags=[our_name, f"kube_service_{OURS}_a_b", "blue"])
    cloud.create_service_load_balancer(OURS, "prod/no-tags", tags=[])
    if cloud.simulated:
        cloud.inject(page_size=3)
    finish(sweep)
    cloud.lift()
    assert ids(cloud.load_balancers()) == ids(kept)
    assert ids(cloud.listed("floatingip")) == ids(addresses)
    assert ids(Cloud(outsider).load_balancers()) == {elsewhere["id"]}


def test_only_the_controllers_attached_floating_ips_go(sweep, cloud, service):
    kept = [
        cloud.create_floating_ip(cloud.create_service_load_balancer(OURS, "a/supplied")),
        cloud.create_floating_ip(cloud.create_service_load_balancer(OURS, "a/inherited"), THEIRS),
        # What keep-floatingip leaves when its Service is deleted.
        cloud.create_floating_ip(None, OURS),
    ]
    finish(sweep)
    assert cloud.load_balancers() == []
    assert ids(cloud.listed("floatingip")) == ids(kept)


@pytest.mark.simulated_cloud
@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("step", ["DELETE /network", "DELETE /load-balancer"])
def test_a_sweep_cut_short_orphans_nothing(sweep, cloud, service, step, landed):
    cloud.inject(match=step, status=503, retry_after="3600", after=landed, times=1)
    with pytest.raises(Unavailable):
        sweep()
    cloud.wait_for_load_balancers()
    finish(sweep)
    assert cloud.load_balancers() == cloud.listed("floatingip") == []


@pytest.mark.simulated_cloud
def test_a_busy_load_balancer_is_left_for_the_next_sweep(sweep, cloud, service):
    other = cloud.create_service_load_balancer(OURS, "default/other")
    cloud.wait_for_load_balancers()
    cloud.inject(match=f"DELETE .*{service['id']}", status=409, message="Immutable.", times=1)
    busy, deleting = sweep()
    assert busy.endswith("default/web (Octavia answered 409: Immutable.)")
    assert deleting == f"load balancer {other['id']} of Service default/other (PENDING_DELETE)"
    finish(sweep)
    assert cloud.load_balancers() == []


@pytest.mark.simulated_cloud
@pytest.mark.parametrize("failing", ["GET /load-balancer", "GET /network"])
def test_an_outage_is_never_done(sweep, cloud, service, failing):
    cloud.inject(match=failing, status=500)
    with pytest.raises(Unavailable):
        sweep()
    cloud.lift()
    assert [each["provisioning_status"] for each in cloud.load_balancers()] == ["ACTIVE"]


@pytest.mark.simulated_cloud
def test_magnum_steps_in_for_an_owner_with_no_octavia_role(sweep, cloud, service, outsider):
    elsewhere = Cloud(outsider).create_service_load_balancer(OURS)
    cloud.inject(match="/load-balancer", status=403)
    finish(sweep)
    cloud.lift()
    assert cloud.load_balancers() == cloud.listed("floatingip") == []
    assert ids(Cloud(outsider).load_balancers()) == {elsewhere["id"]}


@pytest.mark.simulated_cloud
def test_a_region_without_octavia_is_done(credential, tenant, cloud):
    elsewhere = dataclasses.replace(credential, region="NoOctavia")
    with cloud.recording() as requests:
        assert load_balancers.sweep(ClusterLogin(elsewhere), OURS, tenant.project_id, ()) == ()
    assert requests == []


@pytest.mark.simulated_cloud
@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_a_floating_ip_that_may_not_go_holds_up_no_load_balancer(sweep, cloud, service, method):
    cloud.inject(match=f"{method} .*/floatingips", status=403)
    finish(sweep)
    cloud.lift()
    assert (cloud.load_balancers(), len(cloud.listed("floatingip"))) == ([], 1)


@pytest.mark.simulated_cloud
def test_a_load_balancer_that_may_not_go_is_not_taken_for_gone(sweep, cloud, service):
    cloud.inject(match="DELETE .*/loadbalancers", status=403)
    [left] = sweep()
    assert "Octavia answered 403" in left


@pytest.mark.parametrize(
    ("users", "left"), [(["web"], 0), (["blog"], 0), (["web", "shop"], 1), (["shop"], 1)]
)
def test_an_address_goes_only_if_all_its_services_release_it(
    credential, tenant, cloud, users, left
):
    tags = [f"kube_service_{OURS}_default_{name}" for name in users]
    cloud.create_floating_ip(cloud.create_service_load_balancer(OURS, tags=tags), OURS)
    cloud.wait_for_load_balancers()
    own, releasing = (
        (ClusterLogin(credential), OURS, tenant.project_id),
        ["default/web", "default/blog"],
    )
    assert load_balancers.have_addresses(*own)
    finish(lambda: load_balancers.sweep(*own, releasing))
    assert (cloud.load_balancers(), len(cloud.listed("floatingip"))) == ([], left)
    assert not load_balancers.have_addresses(*own)
