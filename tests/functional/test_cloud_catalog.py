"""Look-ups by name or ID, against the real Keystone and either cloud."""

import uuid

import pytest

from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox.cloud.nova import new_public_key
from magnum_capi.sandbox.controllers import pki
from magnum_capi.spec.catalog import Network, VolumeTypes
from tests.support.cloud import Cloud, catalog_of, context_of, poll_context

pytest_plugins = ["tests.support.cloud"]

FINDERS = (
    *("image", "flavor", "network", "subnet"),
    *("public_key", "volume_type", "load_balancer_flavor"),
)
AWKWARD = (
    *("", " ", ".", "..", "../flavors", "a/b", "a b", "a?name=private", "a&name=private", "#"),
    *("%2e", "100%", "%(project_id)s", "in:ubuntu-plain", "gt:1", "detail", "é"),
    *("\0", "a\nb", "\ud800", "\N{ROCKET}", "x" * 100_000, str(uuid.UUID(int=1))),
)


@pytest.fixture
def tenant(module_tenant):
    """These tests do not disturb each other, so they share a project."""
    return module_tenant


@pytest.fixture
def catalog(caller):
    return catalog_of(caller)


def test_a_name_and_an_id_find_the_same(catalog, caller):
    by_id = catalog_of(caller)
    image = catalog.image("ubuntu-k8s-1.34", "image_id")
    assert (image.kube_version, image.architecture) == ("v1.34.3", "x86_64")
    assert by_id.image(image.id, "image_id") == image
    flavor = catalog.flavor("m1.medium", "flavor_id")
    assert (flavor.vcpus, flavor.ram_mib, flavor.disk_gib) == (2, 4096, 40)
    assert by_id.flavor(flavor.id, "flavor_id") == flavor
    network = catalog.network("private", "fixed_network")
    assert not network.external
    assert by_id.network(network.id, "fixed_network") == network
    subnet = catalog.subnet("private-subnet", "fixed_subnet")
    assert (subnet.network_id, subnet.cidr) == (network.id, "127.10.0.0/24")
    assert by_id.subnet(subnet.id, "fixed_subnet") == subnet
    assert catalog.subnets(network.id) == (subnet,)


def test_what_the_cloud_offers(catalog, cloud):
    assert catalog.flavor("g1.gpu", "f").extra_specs == {"pci_passthrough:alias": "a100:1"}
    assert catalog.image("ubuntu-plain", "i").kube_version is None
    assert catalog.image("ubuntu-hidden", "i").name == "ubuntu-hidden"
    assert Network(cloud.public_id, "public", external=True) in catalog.external_networks()
    assert catalog.zones() == ("DC2", "az1", "nova")
    types = catalog.volume_types()
    assert (set(types.names), types.default) == ({"__DEFAULT__", "ssd", "Bulk HDD"}, "__DEFAULT__")
    assert (catalog.volume_zones(), catalog.load_balancer_zones()) == (("nova",), ())
    assert catalog.load_balancer_providers() == ("amphora",)
    assert catalog.has_volumes()
    assert catalog.has_load_balancers()
    volume_type = cloud.request("block-storage", "GET", "/types")["volume_types"][-1]
    assert catalog.volume_type(volume_type["id"], "t") == volume_type["name"]
    flavors = cloud.request("load-balancer", "GET", "/v2/lbaas/flavors")["flavors"]
    flavor = next(each for each in flavors if each["enabled"])
    assert catalog.load_balancer_flavor(flavor["id"], "f") == flavor["name"]


def test_any_text_that_matches_nothing_is_refused_by_its_source(catalog):
    for finder in FINDERS:
        for reference in AWKWARD:
            with pytest.raises(InvalidInput, match=r"^my_label: no .* has the name or ID") as error:
                getattr(catalog, finder)(reference, "my_label")
            assert len(str(error.value).encode()) < 300


def test_awkward_names_are_found(catalog, cloud):
    for name in "a/b c?d=e&f#g", "..", "100%", "сеть", str(uuid.uuid4()):
        made = cloud.create("network", name=name)
        assert catalog.network(name, "fixed_network").id == made["id"]
    assert catalog.image("Ubuntu 24.04: k8s/1.34?", "image_id").kube_version == "v1.34.3"


def test_a_name_in_another_case_is_found(catalog, cloud):
    made = cloud.create("network", name="Backend", port_security_enabled=False)
    found = catalog.network("backend", "extra_network_names")
    assert (found.id, found.port_security) == (made["id"], False)
    assert catalog.volume_type("bulk hdd", "t") == "Bulk HDD"


def test_an_admin_finds_only_what_the_project_may_use(sandbox, keystone, catalog, tenant, outsider):
    theirs = Cloud(outsider).listed("network", "name=private")[0]["id"]
    boss = keystone.create_account(tenant.account.project, roles=["admin"])
    admins = catalog_of(context_of(sandbox.session(boss)))
    assert admins.network("private", "n") == catalog.network("private", "n")
    assert admins.subnet("private-subnet", "s") == catalog.subnet("private-subnet", "s")
    assert admins.network("public", "n").external
    with pytest.raises(InvalidInput, match="no network has"):
        admins.network(theirs, "n")
    # On the real cloud, Octavia has a private image and a private flavor of this name.
    for find in admins.image, admins.flavor:
        with pytest.raises(InvalidInput, match="has the name or ID 'amphora'"):
            find("amphora", "x")


def test_a_caller_whom_octavia_refuses_has_no_provider(catalog, cloud):
    cloud.inject(match="/providers", status=403)
    assert catalog.load_balancer_providers() == ()


def test_a_typo_gets_a_hint(catalog):
    with pytest.raises(InvalidInput, match=r"Did you mean 'm1\.medium'\?"):
        catalog.flavor("M1.meduim", "flavor_id")


def test_a_name_shared_by_two_asks_for_an_id(catalog, cloud):
    twin, _ = (cloud.create("network", name="twin") for _ in range(2))
    with pytest.raises(InvalidInput, match=f"fixed_network: 2 networks are named.*{twin['id']}"):
        catalog.network("twin", "fixed_network")


def test_what_exists_and_cannot_be_used_is_refused(catalog, cloud):
    certificate = pki.authority().certificate.decode()
    keypair = {"name": "windows", "type": "x509", "public_key": certificate}
    cloud.request("compute", "POST", "/os-keypairs", {"keypair": keypair}, version="2.2")
    with pytest.raises(InvalidInput, match="nodes need an SSH key"):
        catalog.public_key("windows", "keypair")
    with pytest.raises(InvalidInput, match="is deactivated"):
        catalog.image("ubuntu-deactivated", "image_id")
    with pytest.raises(InvalidInput, match="is disabled"):
        catalog.load_balancer_flavor("retired", "api_server_lb_flavor")


def test_each_caller_sees_only_their_own(catalog, cloud, colleague, outsider):
    key = new_public_key()
    keypair = {"name": "my key", "public_key": f"{key}\n"}
    cloud.request("compute", "POST", "/os-keypairs", {"keypair": keypair})
    assert catalog.public_key("my key", "keypair") == key
    with pytest.raises(InvalidInput, match="no keypair of yours"):
        catalog_of(context_of(colleague.session)).public_key("my key", "keypair")
    network_id = catalog.network("private", "n").id
    with pytest.raises(InvalidInput, match="no network"):
        catalog_of(context_of(outsider.session)).network(network_id, "n")


def test_only_a_router_to_that_network_counts(catalog, cloud):
    private, isolated = (
        catalog.subnet("private-subnet", "s"),
        catalog.subnet("isolated-subnet", "s"),
    )
    storage = catalog.subnet("storage-subnet", "s")
    inner = cloud.create("router", name="no gateway")
    path = f"/v2.0/routers/{inner['id']}/add_router_interface"
    cloud.request("network", "PUT", path, {"subnet_id": storage.id})
    assert catalog.is_routed(private, cloud.public_id)
    assert not catalog.is_routed(private, str(uuid.uuid4()))
    assert not catalog.is_routed(isolated, cloud.public_id)
    assert not catalog.is_routed(storage, cloud.public_id)


def test_a_router_that_is_out_of_sight_is_looked_for_as_magnum(caller, cloud, admin, configure):
    operator = Cloud(admin)
    network = operator.create("network", name=f"shared-{uuid.uuid4()}", shared=True)
    addresses = {"cidr": "127.20.0.0/24", "ip_version": 4, "enable_dhcp": False}
    made = operator.create("subnet", network_id=network["id"], **addresses)

    def is_routed():
        catalog = catalog_of(caller)
        return catalog.is_routed(catalog.subnet(made["id"], "fixed_subnet"), cloud.public_id)

    assert is_routed() is False
    router = operator.create("router", external_gateway_info={"network_id": cloud.public_id})
    path = f"/v2.0/routers/{router['id']}/add_router_interface"
    operator.request("network", "PUT", path, {"subnet_id": made["id"]})
    assert is_routed() is True
    configure("keystone_auth", username="demo", project_name="demo")
    assert is_routed() is None
    operator.request(
        "network", "PUT", f"/v2.0/networks/{network['id']}", {"network": {"shared": False}}
    )


def test_a_floating_ip_is_spare_if_it_is_the_projects_and_on_no_port(catalog, cloud, admin):
    def is_spare(address):
        return catalog.is_spare_floating_ip(address["floating_ip_address"])

    assert is_spare(cloud.create_floating_ip())
    assert not is_spare(Cloud(admin).create_floating_ip())
    assert not is_spare(cloud.create_floating_ip(cloud.create_load_balancer()))
    cloud.wait_for_load_balancers()


def test_every_page_is_read(catalog, cloud):
    for _ in range(2):
        cloud.create("network", name="paged")
    cloud.inject(page_size=1)
    assert catalog.flavor("g1.gpu", "flavor_id").vcpus == 8
    assert len(catalog.volume_types().names) == 3
    assert catalog.load_balancer_flavor("ha", "f") == "ha"
    with pytest.raises(InvalidInput, match="2 networks"):
        catalog.network("paged", "fixed_network")


def test_each_question_is_asked_once_and_keystone_never(catalog, cloud, keystone_front, caller):
    catalog = catalog_of(caller)
    with cloud.recording() as requests:
        for flavor in "m1.medium", "m1.large":
            catalog.flavor(flavor, "flavor_id")
            catalog.image("ubuntu-k8s-1.34", "image_id")
            catalog.network("public", "external_network_id")
            catalog.volume_types()
            catalog.has_load_balancers()
    assert len(requests) == 5, requests
    assert keystone_front.requests == []


def test_a_cloud_with_no_default_volume_type(catalog, cloud):
    cloud.inject(match="/types/default", status=404)
    assert catalog.volume_types().default is None


def test_a_cloud_without_cinder_and_octavia(caller):
    token = caller.auth_token_info["token"]
    missing = ("block-storage", "load-balancer")
    token["catalog"] = [service for service in token["catalog"] if service["type"] not in missing]
    catalog = catalog_of(caller)
    assert not catalog.has_volumes()
    assert not catalog.has_load_balancers()
    assert catalog.volume_types() == VolumeTypes((), None)
    with pytest.raises(InvalidInput, match="boot_volume_type needs Cinder"):
        catalog.volume_type("ssd", "boot_volume_type")


def test_a_context_with_only_a_token_or_with_none(caller):
    caller.auth_token_info = None
    assert catalog_of(caller).network("private", "n").name == "private"
    assert catalog_of(poll_context()).flavor("m1.large", "f").vcpus == 4
