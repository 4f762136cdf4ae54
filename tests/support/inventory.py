"""Everything that the real services hold for a project, by their own APIs."""

from magnum_capi.sandbox import accounts
from tests.support.keystone import KeystoneAdmin

LISTS = {
    "servers": ("compute", "/servers/detail"),
    "server_groups": ("compute", "/os-server-groups"),
    "volumes": ("block-storage", "/volumes"),
    "loadbalancers": ("load-balancer", "/v2/lbaas/loadbalancers"),
    "networks": ("network", "/v2.0/networks"),
    "subnets": ("network", "/v2.0/subnets"),
    "routers": ("network", "/v2.0/routers"),
    "ports": ("network", "/v2.0/ports"),
    "floatingips": ("network", "/v2.0/floatingips"),
    "security_groups": ("network", "/v2.0/security-groups"),
}


def listed(user, kind):
    service, path = LISTS[kind]
    return user.sandbox.cloud(user.account).request(service, "GET", path)[kind]


def inventory(user):
    """Lines of kind and ID. Magnum and Octavia keep their parts in the services' own project."""
    operator = user.sandbox.cloud(accounts.MAGNUM)
    found = {f"{kind} {each['id']}" for kind in LISTS for each in listed(user, kind)}
    found |= {f"credentials {each['id']}" for each in KeystoneAdmin(user.sandbox).credentials(user)}
    for kind in "secrets", "containers":
        listing = operator.request("key-manager", "GET", f"/v1/{kind}?limit=100")
        assert listing["total"] == len(listing[kind])
        found |= {f"{kind} {each[f'{kind[:-1]}_ref']}" for each in listing[kind]}
    amphorae = operator.request("compute", "GET", "/servers")["servers"]
    return found | {f"amphorae {each['id']}" for each in amphorae}


def kinds_in(lines):
    return {line.split()[0] for line in lines}
