"""How the driver reaches OpenStack, and what it makes of a service that fails."""

import copy
import gc
import itertools
import time
from email.utils import formatdate

import psutil
import pytest

from magnum_capi.cloud import credentials, logins
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.cloud.client import Client
from magnum_capi.cloud.endpoints import KEYSTONE
from magnum_capi.errors import CredentialRejected, InvalidInput, Misconfigured, Unavailable
from magnum_capi.retries import ATTEMPTS
from magnum_capi.sandbox.cloud.nova import ZONES
from tests.support.cloud import catalog_of, poll_context
from tests.support.fake_api import FakeAPI, reply

pytest_plugins = ["tests.support.cloud"]


@pytest.fixture
def tenant(module_tenant):
    """These tests do not disturb each other, so they share a project."""
    return module_tenant


@pytest.fixture
def pauses(monkeypatch):
    """The retries' pauses, which are noted and not taken."""
    noted = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": noted.append}))
    return noted


def endpoints(context, service_type):
    [service] = [
        s for s in context.auth_token_info["token"]["catalog"] if s["type"] == service_type
    ]
    return service["endpoints"]


@pytest.mark.parametrize("status", [409, 429, 500, 503])
def test_a_passing_fault_is_retried_and_a_lasting_one_reported(caller, cloud, pauses, status):
    cloud.inject(status=status, times=ATTEMPTS - 1)
    assert catalog_of(caller).zones() == ZONES
    cloud.inject(status=status, message="The database\nis gone.")
    with cloud.recording() as requests, pytest.raises(Unavailable) as error:
        catalog_of(caller).zones()
    assert str(error.value) == f"Nova answered {status}: The database is gone."
    assert len(requests) == ATTEMPTS
    assert len(set(pauses)) == len(pauses) == 2 * (ATTEMPTS - 1)


def test_each_services_own_words_come_through(caller, cloud, pauses):
    cloud.inject(status=500, message="Out of order.")
    catalog = catalog_of(caller)
    for service, finder in {
        "Glance": catalog.image,
        "Neutron": catalog.network,
        "Cinder": catalog.volume_type,
        "Octavia": catalog.load_balancer_flavor,
    }.items():
        with pytest.raises(Unavailable, match=f"{service} answered 500: Out of order"):
            finder("x", "label")


def test_retry_after_is_honoured(caller, cloud, pauses):
    cloud.inject(status=429, retry_after="7", times=1)
    cloud.inject(status=503, retry_after=formatdate(time.time() + 100, usegmt=True), times=1)
    assert catalog_of(caller).zones() == ZONES
    assert 7 <= pauses[0] < 8 < pauses[1]


def test_a_retry_after_beyond_the_timeout_ends_the_call(caller, cloud, pauses):
    cloud.inject(status=429, retry_after="3600")
    with cloud.recording() as requests, pytest.raises(Unavailable, match="429"):
        catalog_of(caller).zones()
    assert (len(requests), pauses) == (1, [])


@pytest.mark.parametrize(("status", "error"), [(401, Unavailable), (403, InvalidInput)])
def test_a_refusal_is_not_retried(caller, cloud, status, error):
    cloud.inject(status=status)
    with cloud.recording() as requests, pytest.raises(error, match=f"Nova answered {status}"):
        catalog_of(caller).zones()
    assert len(requests) == 1


def test_a_failure_is_not_remembered(caller, cloud):
    catalog = catalog_of(caller)
    cloud.inject(status=401, times=1)
    with pytest.raises(Unavailable):
        catalog.zones()
    assert catalog.zones() == ZONES


def test_a_slow_service_times_out(caller, cloud, configure):
    configure("magnum_capi", cloud_timeout=1)
    cloud.inject(delay=30)
    with pytest.raises(Unavailable, match="Nova did not answer in time"):
        catalog_of(caller).zones()


def test_a_service_that_is_down_keeps_its_address_from_the_tenant(caller, dead_url, pauses):
    for endpoint in endpoints(caller, "compute"):
        endpoint["url"] = dead_url
    with pytest.raises(Unavailable) as error:
        catalog_of(caller).zones()
    assert str(error.value) == "Nova cannot be reached."
    assert dead_url in error.value.operator_text


@pytest.mark.parametrize("status", [200, 401, 403, 404, 409, 429, 500, None])
def test_keystones_outage_is_no_verdict(credential, keystone_front, configure, pauses, status):
    configure("magnum_capi", cloud_timeout=1 if status is None else 120)
    keystone_front.fail(status=status)
    with pytest.raises(Unavailable, match="Keystone"):
        credentials.verify(credential)
    assert len(keystone_front.requests) <= ATTEMPTS


def test_keystone_is_down(credential, caller, configure, dead_url, pauses):
    configure("keystone_auth", auth_url=f"{dead_url}/v3")
    for call in (
        lambda: credentials.verify(credential),
        lambda: credentials.create(caller, "p-"),
        lambda: credentials.revoke(poll_context(), credential.user_id, credential.id),
    ):
        with pytest.raises(Unavailable, match="Keystone cannot be reached"):
            call()


def test_a_login_is_retried(credential, keystone_front, pauses):
    keystone_front.fail(status=503, times=1, headers={"Retry-After": "3"})
    credentials.verify(credential)
    assert [int(pause) for pause in pauses] == [3]


def test_polls_share_one_login(keystone_front):
    for _ in range(3):
        catalog_of(poll_context()).zones()
    assert keystone_front.requests.count("POST /v3/auth/tokens") == 1


@pytest.mark.parametrize("options", [{"password": "wrong"}, {"auth_url": None}])
def test_a_bad_service_login_names_its_section(configure, options):
    configure("keystone_auth", **options)
    with pytest.raises(Misconfigured) as error:
        catalog_of(poll_context()).zones()
    assert "[keystone_auth]" in error.value.operator_text


def test_the_configured_region_and_interface_are_used(caller, configure, dead_url):
    listed = endpoints(caller, "compute")
    working = copy.copy(listed[0])
    listed[:] = [
        working | {"region": region, "region_id": region, "interface": interface, "url": dead_url}
        for region, interface in itertools.product(("East", "West"), ("public", "internal"))
    ]
    with pytest.raises(Misconfigured) as error:
        credentials.create(caller, "p-")
    assert "(East, West)" in error.value.operator_text
    listed[-1]["url"] = working["url"]
    configure("nova_client", region_name="West", endpoint_type="internalURL")
    assert catalog_of(caller).zones() == ZONES
    assert credentials.create(caller, "p-").region == "West"
    configure("magnum_capi", region_name="East")
    assert credentials.create(caller, "p-").region == "East"
    # Look-ups follow the cluster, whatever [nova_client] says, and so does a rotation.
    with pytest.raises(Unavailable):
        catalog_of(caller).zones()
    assert CloudCatalog(logins.of(caller, "West")).zones() == ZONES
    assert credentials.create(caller, "p-", "West").region == "West"


def test_catalog_urls_in_each_usual_form(caller, tenant):
    catalog = caller.auth_token_info["token"]["catalog"]
    for endpoint in endpoints(caller, "block-storage"):
        endpoint["url"] += f"/{tenant.project_id}"
    next(service for service in catalog if service["type"] == "block-storage")["type"] = "volumev3"
    for service_type, path in ("compute", "/"), ("network", "/v2.0/"):
        for endpoint in endpoints(caller, service_type):
            endpoint["url"] = endpoint["url"].removesuffix("/v2.1") + path
    found = catalog_of(caller)
    assert found.volume_type("ssd", "t") == "ssd"
    assert found.zones() == ZONES
    assert found.network("public", "n").external


def test_magnums_tls_settings_apply(credential, configure, tmp_path):
    with FakeAPI(tmp_path) as server:
        server.answers = [reply(401, {"error": {}}, Content_Type="application/json")]
        configure("keystone_auth", auth_url=server.url)
        with pytest.raises(Unavailable, match="no trusted TLS connection"):
            credentials.verify(credential)
        assert server.requests == []
        configure(
            "keystone_auth",
            cafile=str(tmp_path / "ca.crt"),
            certfile=str(tmp_path / "server.crt"),
            keyfile=str(tmp_path / "server.key"),
        )
        with pytest.raises(CredentialRejected):
            credentials.verify(credential)
        assert server.requests[0].certificate


def test_descriptors_stay_flat(caller, credential):
    def use(times):
        for _ in range(times):
            catalog_of(caller).zones()
            credentials.verify(credential)
        return psutil.Process().num_fds()

    gc.disable()  # Nothing may depend on the collector.
    try:
        before = use(1)
        assert use(10) <= before + 1
    finally:
        gc.enable()


def test_an_octavia_without_pagination_has_null_for_links(caller, keystone_front):
    page = '{"loadbalancers": [{"id": "1"}], "loadbalancers_links": null}'
    keystone_front.fail("GET /v3/loadbalancers", status=200, body=page)
    listed = Client(logins.of(caller)).list(KEYSTONE, "/loadbalancers", "loadbalancers")
    assert listed == [{"id": "1"}]
