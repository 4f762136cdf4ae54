"""No one shape of cloud is assumed, and a setting counts for what it means."""

import dataclasses

import magnum.conf  # noqa: F401  (registers the clients' options)
import pytest
from keystoneauth1.access.service_catalog import ServiceCatalogV3

from magnum_capi.cloud import endpoints
from magnum_capi.cloud.endpoints import CINDER, MANILA, OCTAVIA
from magnum_capi.conf import Settings
from magnum_capi.errors import InvalidInput
from magnum_capi.spec.catalog import Image, Network
from magnum_capi.spec.upgrade import resolve_upgrade
from tests.support.planning import cloud, leaves, plan

NO_EXTERNAL = {"catalog": cloud(external_networks=()), "template": {"external_network_id": None}}
PRIVATE = {"fixed_network": "vlan", "floating_ip_enabled": False}
ALLOW = {"master_lb_allowed_cidrs": "198.51.100.0/24"}
EGRESS = Settings(management_egress_cidrs=["192.0.2.0/28"])
NO_OCTAVIA = cloud(has_load_balancers=False)


def refusal(**asked):
    with pytest.raises(InvalidInput) as error:
        plan(**asked)
    return str(error.value)


def upgraded(planned, catalog=None, **fields):
    new = dataclasses.replace(planned.template, uuid="new", **fields)
    rows, catalog = list(planned.rows.values()), catalog or planned.catalog
    return resolve_upgrade(
        planned.record, planned.row, rows, planned.template, new, catalog, planned.settings
    )


@pytest.mark.parametrize("labels", [{}, ALLOW])
@pytest.mark.parametrize("site", [NO_EXTERNAL, {"catalog": cloud(is_routed=False)}])
def test_a_subnet_without_a_router_gets_internal_load_balancers(site, labels):
    planned = plan(labels, **site, **PRIVATE)
    spec = planned.last("OpenStackCluster")["spec"]
    assert (spec["disableExternalNetwork"], spec["disableAPIServerFloatingIP"]) == (True, True)
    assert not {"externalNetwork", "router"} & spec.keys()
    assert ("allowedCIDRs" in spec["apiServerLoadBalancer"]) == bool(labels)
    values = " ".join(leaves(planned.objects("HelmRelease")))
    assert ("internal-lb=True" in values, "floating-network-id" in values) == (True, False)
    assert "no floating IPs" in " ".join(n.text for n in planned.record.cluster.notices)
    assert upgraded(planned).cluster.network == planned.record.cluster.network


def test_the_router_chooses_among_external_networks():
    class Two(type(cloud())):
        def external_networks(self):
            return Network("a", "a", True), Network("b", "b", True)

        def is_routed(self, subnet, external_network_id):
            return external_network_id == "b"

    site = {"catalog": Two(), "template": {"external_network_id": None}}
    assert plan(**site, fixed_network="own").record.cluster.network.external_network_id == "b"
    assert "2 external networks could serve" in refusal(**site)


@pytest.mark.parametrize("routed", [True, None])
def test_a_router_that_nobody_can_see_is_not_assumed_in_silence(routed):
    cluster = plan(catalog=cloud(is_routed=routed), **PRIVATE).record.cluster
    assert cluster.network.external_network_id
    assert ("router cannot be seen" in " ".join(n.text for n in cluster.notices)) == (
        routed is None
    )


def test_nodes_need_no_router_of_their_own_to_reach_an_api_without_a_floating_ip():
    assert plan(ALLOW, catalog=cloud(router=None), **PRIVATE).record.cluster.endpoint.allowed_cidrs


@pytest.mark.parametrize("ranges", ["0.0.0.0/0", "10.0.0.0/8 0.0.0.0/0", "0.0.0.0/1,128.0.0.0/1"])
@pytest.mark.parametrize("catalog", [cloud(load_balancer_providers=("ovn",)), NO_OCTAVIA])
def test_an_allow_list_of_every_address_is_a_public_api(ranges, catalog):
    site, labels = {"settings": Settings(), "catalog": catalog}, {"master_lb_allowed_cidrs": ranges}
    public = plan(**site)
    assert plan(labels, **site).objects("OpenStackCluster") == public.objects("OpenStackCluster")
    assert upgraded(public, labels=labels).cluster.endpoint == public.record.cluster.endpoint


@pytest.mark.parametrize("word", ["false", "False", " no ", "off", "0", "None", '"false"', " "])
def test_a_word_for_off_names_no_host(word):
    fields = dict.fromkeys(("insecure_registry", "http_proxy", "https_proxy"), word)
    planned = plan({"container_infra_prefix": word, "auto_scaling_enabled": "1"}, template=fields)
    cluster, plain = planned.record.cluster, plan().record.cluster
    assert (cluster.host, cluster.notices) == (plain.host, plain.notices)


@pytest.mark.parametrize("field", ["insecure_registry", "https_proxy"])
def test_a_word_for_on_is_refused(field):
    assert f"{field} cannot be 'true': it is no switch" in refusal(template={field: "True"})


@pytest.mark.parametrize(
    ("asked", "cure"),
    [
        (
            {**NO_EXTERNAL, "floating_ip_enabled": False},
            "so name a network that reaches the cloud's APIs in fixed_network.",
        ),
        ({**NO_EXTERNAL, "fixed_network": "vlan"}, "so turn the floating IP off."),
        (
            {**NO_EXTERNAL, **PRIVATE, "settings": EGRESS},
            "so ask the operator about allow_private_api.",
        ),
        (
            {"catalog": cloud(is_routed=False), "fixed_network": "vlan", "settings": EGRESS},
            "Add a router, or name a subnet that has one.",
        ),
        (
            {"labels": ALLOW, "settings": Settings()},
            "Label master_lb_allowed_cidrs would lock out this cloud's own controllers. Ask the "
            "operator to set management_egress_cidrs.",
        ),
        ({"labels": ALLOW, "catalog": NO_OCTAVIA}, "so ask the operator for Octavia."),
        ({**PRIVATE, "catalog": NO_OCTAVIA}, "Or else ask the operator for Octavia."),
        (
            {"labels": {"api_server_floating_ip": "203.0.113.9"}}
            | {"catalog": cloud(is_spare_floating_ip=False)},
            "no unused floating IP 203.0.113.9. Name one that it has, or drop the label to get a "
            "new one.",
        ),
    ],
)
def test_a_cure_is_one_that_this_cloud_allows_and_that_opens_no_api(asked, cure):
    assert refusal(**asked).endswith(cure)


def test_an_upgrade_without_cinder_keeps_the_volumes_and_says_so_once():
    without = cloud(has_volumes=False)
    with pytest.raises(InvalidInput) as error:
        upgraded(plan({"boot_volume_size": "20"}), without)
    assert str(error.value) == (
        "The nodes have volumes, and the cloud's catalog does not list Cinder now. Ask the "
        "operator, and try again once it is back."
    )
    assert (
        " ".join(n.text for n in upgraded(plan(), without).cluster.notices).count(
            "goes on using Cinder"
        )
        == 1
    )


def test_an_upgrade_to_a_template_without_a_version_asks_for_no_label():
    with pytest.raises(InvalidInput, match=r"kube_tag is unset.*Use another template"):
        upgraded(plan(), cloud(image=Image("new", "new")))


def catalog_of(interface="public", **urls):
    return ServiceCatalogV3(
        [
            {"type": kind, "endpoints": [{"interface": interface, "region_id": "r", "url": url}]}
            for kind, url in urls.items()
        ]
    )


@pytest.mark.parametrize(
    ("service", "urls", "root"),
    [
        (CINDER, {"block-storage": "https://c/volume"}, "https://c/volume/v3"),
        (CINDER, {"volumev2": "https://c/v2/p", "volumev3": "https://c/v3/p"}, "https://c/v3/p"),
        (CINDER, {"volume": "https://c:8776/"}, "https://c:8776/v3"),
        (MANILA, {"share": "https://m/v1/p", "sharev2": "https://m/v2"}, "https://m/v2"),
        (OCTAVIA, {"load-balancer": "https://o/v2.0"}, "https://o/v2.0"),
    ],
)
def test_a_service_is_found_under_each_of_its_names(service, urls, root):
    assert endpoints.find(catalog_of(**urls), service, "r") == root
    assert endpoints.find(catalog_of(**urls), service, "r", public=True)
    assert endpoints.find(catalog_of(**urls), service, "another region") is None
    assert not endpoints.find(catalog_of("internal", **urls), service, "r", public=True)
