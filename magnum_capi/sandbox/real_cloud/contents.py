"""Puts into the real services what the simulated cloud has from the start."""

import random

from magnum_capi.sandbox.cloud import cinder, glance, neutron, nova, octavia
from magnum_capi.sandbox.cloud_client import CloudClient
from magnum_capi.sandbox.real_cloud.config import AMPHORA, AMPHORA_FLAVOR_ID

BALANCER_NETWORK = "lb-mgmt-net"
IMAGE_FIELDS = (
    *("id", "name", "visibility", "os_hidden", "tags"),
    *("architecture", "os_distro", "magnum_driver", "kube_version"),
)


def add_images(operator: CloudClient) -> None:
    amphora = {"name": AMPHORA, "visibility": "private", "tags": [AMPHORA]}
    for image in (*glance.IMAGES, amphora):
        fields = {key: image[key] for key in IMAGE_FIELDS if key in image}
        formats = {"container_format": "bare", "disk_format": "raw"}
        path = (
            f"/v2/images/{operator.request('image', 'POST', '/v2/images', fields | formats)['id']}"
        )
        operator.upload("image", f"{path}/file", bytes(1024))
        if image.get("status") == "deactivated":
            operator.request("image", "POST", f"{path}/actions/deactivate")


def add_flavors(operator: CloudClient) -> None:
    for flavor in nova.FLAVORS:
        fields = {key: flavor[key] for key in ("id", "name", "vcpus", "ram", "disk")}
        operator.request("compute", "POST", "/flavors", {"flavor": fields})
        if specs := flavor["extra_specs"]:
            path = f"/flavors/{flavor['id']}/os-extra_specs"
            operator.request("compute", "POST", path, {"extra_specs": specs})
    amphora = {"id": AMPHORA_FLAVOR_ID, "name": AMPHORA, "vcpus": 1, "ram": 1024, "disk": 2}
    hidden = {"os-flavor-access:is_public": False}
    operator.request("compute", "POST", "/flavors", {"flavor": amphora | hidden})


def add_zone(operator: CloudClient, zone: str, host: str) -> None:
    """Also for the default zone. Without an aggregate, Nova would put its servers on any host."""
    body = {"aggregate": {"name": zone, "availability_zone": zone}}
    made = operator.request("compute", "POST", "/os-aggregates", body)["aggregate"]
    path = f"/os-aggregates/{made['id']}/action"
    operator.request("compute", "POST", path, {"add_host": {"host": host}})


def add_networks(operator: CloudClient) -> None:
    """Floating IPs are loopback addresses, in a range that another sandbox is unlikely to have."""
    public = operator.create("network", name="public", **{"router:external": True})
    cidr = f"127.{random.randrange(64, 96)}.{random.randrange(0, 256, 4)}.0/22"
    _add_subnet(operator, public["id"], "public-subnet", cidr)
    amphorae = operator.create("network", name=BALANCER_NETWORK)
    _add_subnet(operator, amphorae["id"], "lb-mgmt-subnet", "127.9.0.0/22")


def add_volume_types(operator: CloudClient) -> None:
    for volume_type in cinder.TYPES[1:]:  # Cinder's migration makes the default.
        body = {"volume_type": {"name": volume_type["name"]}}
        operator.request("block-storage", "POST", "/types", body)


def add_balancer_flavors(operator: CloudClient) -> None:
    profile = {"name": AMPHORA, "provider_name": "amphora", "flavor_data": "{}"}
    made = operator.request(
        "load-balancer", "POST", "/v2/lbaas/flavorprofiles", {"flavorprofile": profile}
    )
    for flavor in octavia.FLAVORS:
        fields = {"name": flavor["name"], "enabled": flavor["enabled"]}
        body = {"flavor": fields | {"flavor_profile_id": made["flavorprofile"]["id"]}}
        operator.request("load-balancer", "POST", "/v2/lbaas/flavors", body)


def add_project_networks(member: CloudClient) -> None:
    for name, (subnet_name, cidr) in neutron.PROJECT_NETWORKS.items():
        subnet = _add_subnet(member, member.create("network", name=name)["id"], subnet_name, cidr)
        if name == "private":
            [public] = member.listed("network", "name=public")
            gateway = {"network_id": public["id"]}
            router = member.create("router", name="router", external_gateway_info=gateway)
            path = f"/v2.0/routers/{router['id']}/add_router_interface"
            member.request("network", "PUT", path, {"subnet_id": subnet})


def add_keypair(user: CloudClient) -> None:
    keypair = {"name": "default", "public_key": nova.new_public_key()}
    user.request("compute", "POST", "/os-keypairs", {"keypair": keypair})


def _add_subnet(client: CloudClient, network_id: str, name: str, cidr: str) -> str:
    # Neutron accepts a loopback range only without DHCP.
    fields = {"cidr": cidr, "ip_version": 4, "enable_dhcp": False}
    return str(client.create("subnet", name=name, network_id=network_id, **fields)["id"])
