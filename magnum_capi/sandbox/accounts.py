"""Who exists in the sandbox's Keystone. All share the sandbox's random password."""

from dataclasses import dataclass

REGION = "RegionOne"
DOMAIN = "default"
ROLES = ("reader", "member", "manager", "admin", "service", "load-balancer_member")
IMPLIED_ROLES = {"admin": "manager", "manager": "member", "member": "reader"}
TENANT_ROLES = ("member", "load-balancer_member")
# Magnum 22 makes a user in this domain for each cluster.
TRUSTEE_DOMAIN = "magnum"


@dataclass(frozen=True)
class Account:
    user: str
    project: str
    roles: tuple[str, ...] = TENANT_ROLES


TENANT = Account("demo", "demo")
COLLEAGUE = Account("colleague", "demo")
OUTSIDER = Account("outsider", "other")
ADMIN = Account("admin", "admin", ("admin", *TENANT_ROLES))
MAGNUM = Account("magnum", "service", ("admin", "service"))
# What the real cloud's services call each other as.
CLOUD = Account("cloud", "service", ("admin", "service"))
ACCOUNTS = (TENANT, COLLEAGUE, OUTSIDER, ADMIN, MAGNUM, CLOUD)
