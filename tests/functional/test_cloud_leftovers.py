"""What Magnum's own login finds and deletes of an orphan, in the simulated cloud."""

import uuid

import pytest

from magnum_capi.cloud import server_groups
from magnum_capi.cloud.leftovers import Leftovers
from magnum_capi.spec.names import Location
from tests.support.cloud import Cloud
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.cloud"]


def create_volume(cloud, description):
    volume = {"size": 1, "description": description}
    cloud.request("block-storage", "POST", "/volumes", {"volume": volume})


def furnish(cloud, names):
    """As CAPO and the cloud controller do."""
    own = {"name": names.cluster, "tags": [names.namespace]}
    network = cloud.create("network", **own)
    addresses = {"cidr": "127.20.0.0/24", "ip_version": 4, "enable_dhcp": False}
    subnet = cloud.create("subnet", network_id=network["id"], **addresses, **own)
    path = f"/v2.0/routers/{cloud.create('router', **own)['id']}/add_router_interface"
    cloud.request("network", "PUT", path, {"subnet_id": subnet["id"]})
    cloud.create("security-group", **own)
    cloud.create("port", network_id=network["id"], **own)
    cloud.create("floatingip", floating_network_id=cloud.public_id, **own)
    cloud.request("compute", "POST", "/servers", {"server": own})
    create_volume(cloud, f"Root volume for {names.machine_prefix('shop', 'gpu')}-x7k2p")
    cloud.create_load_balancer(vip_subnet_id=subnet["id"], **own)
    service = cloud.create_service_load_balancer(names.uuid, vip_subnet_id=subnet["id"])
    cloud.create_floating_ip(service, names.uuid)
    cloud.wait_for_load_balancers()


def everything(cloud):
    kinds = ("network", "subnet", "router", "port", "floatingip", "security-group")
    found = [each for kind in kinds for each in cloud.listed(kind)]
    found += cloud.request("compute", "GET", "/servers/detail")["servers"]
    found += cloud.request("block-storage", "GET", "/volumes/detail")["volumes"]
    return {each["id"] for each in (*found, *cloud.load_balancers(), *cloud.server_groups())}


def test_all_of_the_cluster_goes_and_nothing_else(cloud, credential, tenant, outsider):
    if not cloud.simulated:
        pytest.skip("makes its servers and tags in a short form")
    ours, neighbours, elsewhere = (
        Location.usual(str(uuid.uuid4())),
        Location.usual(str(uuid.uuid4())),
        Cloud(outsider),
    )
    furnish(cloud, neighbours)
    server_groups.ensure(credential, neighbours.server_group("a", "affinity"), "affinity")
    furnish(elsewhere, ours)
    create_volume(cloud, "Created by OpenStack Cinder CSI driver")
    before = everything(cloud), everything(elsewhere)
    furnish(cloud, ours)
    server_groups.ensure(credential, ours.server_group("a", "affinity"), "affinity")

    leftovers = Leftovers(ours, tenant.project_id, None)
    assert sorted(text.split()[0] for text in leftovers.describe()) == [
        *("floating", "load", "load", "network", "port", "router", "security"),
        *("server", "server", "volume"),
    ]
    eventually(lambda: leftovers.sweep(["default/web"]) == ())
    assert (everything(cloud), everything(elsewhere)) == before
