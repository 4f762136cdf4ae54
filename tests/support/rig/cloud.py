"""Keystone's application credentials and Nova's server groups in memory, behind the cloud client.

The driver's own code for them runs. tests/functional/test_cloud_*.py runs it against Keystone.
"""

import fnmatch
import uuid
from dataclasses import dataclass, field
from types import SimpleNamespace

from keystoneauth1.access.service_catalog import ServiceCatalogV3
from magnum.common.keystone import KeystoneClientV3
from magnum.conductor.handlers import cluster_conductor

from magnum_capi.cli.example import ExampleCatalog, identifier
from magnum_capi.cloud import logins
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.cloud.client import Client, ExpectedStatus
from magnum_capi.kube import workload_api
from magnum_capi.sandbox.controllers import nova
from magnum_capi.spec.catalog import Catalog, Flavor, Image
from tests.support.rig import snapshots, tasks
from tests.support.rig.cluster import VERSIONS

_ENDPOINT = {"interface": "public", "region_id": "RegionOne", "url": "https://cloud.invalid/v3"}
_SERVICES = ServiceCatalogV3(
    [{"type": service, "endpoints": [_ENDPOINT]} for service in ("identity", "compute")]
)

# Cores and GiB. Any other flavor has 2 and 4.
SHAPES = {"c1.large": (4, 8), "c1.huge": (16, 32), "r1.large": (4, 64)}


@dataclass
class Cloud:
    credentials: dict = field(default_factory=dict)
    server_groups: dict = field(default_factory=dict)
    faults: dict = field(default_factory=dict)  # of servers in ERROR
    with_volume: set = field(default_factory=set)  # the servers' IDs
    store: snapshots.Store = field(default_factory=snapshots.Store)
    federated: bool = False
    zones: tuple = ("nova",)
    quota: dict = field(default_factory=dict)  # what is left
    quota_reads: int = 0
    project: dict | None = field(default_factory=lambda: {"enabled": True})

    def copy(self):
        shelves = map(dict, (self.credentials, self.server_groups, self.faults))
        return Cloud(*shelves, zones=self.zones)

    def named(self, prefix):
        found = [*self.credentials.values(), *self.server_groups.values()]
        return [each for each in found if each["name"].startswith(prefix)]

    def token(self, login):
        user_id = None
        if isinstance(login, logins.CallerLogin):
            user_id = login.token
        if isinstance(login, logins.ClusterLogin):
            if login.credential.id not in self.credentials:
                raise login.rejected("Keystone answered 401")
            user_id = self.credentials[login.credential.id]["user"]
        return SimpleNamespace(
            user_id=user_id,
            role_names=["member"],
            role_ids=["1"],
            service_catalog=_SERVICES,
            is_federated=self.federated,
        )

    def serve(self, login, method, path, body):
        token = self.token(login)
        caller = token.user_id if isinstance(login, logins.CallerLogin) else None
        match path.split("/")[1:]:
            case ["users", user_id, "application_credentials", *rest]:
                if caller not in (None, user_id):
                    raise ExpectedStatus(403, "Keystone answered 403")
                shelf, key, own = self.credentials, "application_credential", {"user": user_id}
            case ["os-server-groups", *rest]:
                own = {"members": [], "project_id": "project"}
                shelf, key = self.server_groups, "server_group"
            case [collection, "detail"]:
                return {collection: []}
            case ["servers", server_id]:
                volumes = [{"id": "a pod's"}] * (server_id in self.with_volume)
                server = {"fault": {"message": self.faults.get(server_id)}}
                return {"server": server | {"os-extended-volumes:volumes_attached": volumes}}
            case ["projects", _]:
                if not self.project:
                    raise ExpectedStatus(404, "No such project")
                return {"project": self.project}
            case [*_, collection] if method == "GET":
                return {collection.replace("-", "_"): []}
            case _:
                raise NotImplementedError(path)
        mine = {name: each for name, each in shelf.items() if own.items() <= each.items()}
        if method == "GET":
            return {f"{key}s": list(mine.values())}
        if method == "POST":
            made = {"id": uuid.uuid4().hex, "name": body[key]["name"], **own}
            shelf[made["id"]] = made
            return {key: made}
        if rest[0] not in mine:
            raise ExpectedStatus(404, f"No such {key}")
        del shelf[rest[0]]
        return {}


class _Catalog(ExampleCatalog):
    def image(self, reference, source):
        """An image is named after its Kubernetes version, which other words may follow."""
        reference = {identifier(name): name for name in VERSIONS}.get(reference, reference)
        return Image(identifier(reference), reference, reference.partition(" ")[0])

    def flavor(self, reference, source):
        by_id = {identifier(name): name for name in ("m1.medium", "m1.large", "m1.xlarge", *SHAPES)}
        cores, memory = SHAPES.get(name := by_id.get(reference, reference), (2, 4))
        return Flavor(identifier(name), name, cores, 1024 * memory, 40)

    def flavors(self, pattern):
        return tuple(self.flavor(name, "") for name in fnmatch.filter(SHAPES, pattern))


def install(patch, rig):
    def token(client):
        if isinstance(client.login, logins.ClusterLogin):
            tasks.boundary("cloud", write=False)
        return rig.cloud.token(client.login)

    def request(client, service, method, path, *, body=None, **options):
        tasks.boundary("cloud", write=method != "GET")
        answer = rig.cloud.serve(client.login, method, path, body)
        if method != "GET":
            rig.wrote(f"{service.name} {method} {path}")
        return answer

    def quota(catalog, needed=()):
        tasks.boundary("cloud", write=False)
        rig.cloud.quota_reads += 1
        return rig.cloud.quota

    def create_failed(session, name, fault):
        rig.cloud.faults[server_id := str(uuid.uuid4())] = fault
        return server_id

    patch.setattr(nova, "create_failed", create_failed)
    patch.setattr(workload_api, "services_releasing_addresses", lambda access, timeout: ())
    patch.setattr(logins, "transport", lambda: None)
    patch.setattr(Client, "has", lambda client, service: True)
    patch.setattr(Client, "token", token)
    patch.setattr(Client, "request", request)
    snapshots.install(patch, rig)
    # Magnum 22 gives each cluster a trustee, which this driver does not use.
    if trusts := getattr(cluster_conductor, "trust_manager", None):
        patch.setattr(KeystoneClientV3, "trustee_domain_id", "trustees")
        patch.setattr(trusts, "create_trustee_and_trust", lambda *details: None)
        patch.setattr(trusts, "delete_trustee_and_trust", lambda *details: None)
    for name in dir(Catalog):
        if not name.startswith("_"):
            patch.setattr(CloudCatalog, name, getattr(_Catalog(), name))
    patch.setattr(CloudCatalog, "zones", lambda catalog: rig.cloud.zones)
    patch.setattr(CloudCatalog, "quota", quota)
