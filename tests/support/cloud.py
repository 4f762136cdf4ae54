"""Either cloud as a user sees it, and fixtures that point ``magnum_capi.cloud`` at it.

A test module gets the fixtures with ``pytest_plugins = ["tests.support.cloud"]``.
"""

import contextlib
import re
import socket
import threading
from dataclasses import dataclass, field

import pytest
from keystoneauth1 import loading
from magnum.common.context import RequestContext
from magnum.conf import CONF
from werkzeug import Request, Response
from werkzeug.serving import make_server

from magnum_capi.cloud import credentials, logins
from magnum_capi.cloud.catalog import CloudCatalog
from magnum_capi.sandbox import accounts, loopback
from magnum_capi.sandbox.cloud_client import CloudClient
from tests.support.waiting import eventually

BALANCERS = "/v2/lbaas/loadbalancers"


def context_of(session):
    """What magnum-api hands the conductor for a request made with this session."""
    access = session.auth.get_access(session)
    return RequestContext(
        auth_token=access.auth_token,
        auth_token_info=session.get(
            f"{session.auth.auth_url}/auth/tokens", headers={"X-Subject-Token": access.auth_token}
        ).json(),
        user_id=access.user_id,
        project_id=access.project_id,
        roles=access.role_names,
        is_admin="admin" in access.role_names,
    )


def catalog_of(context):
    return CloudCatalog(logins.of(context))


def poll_context():
    return RequestContext(is_admin=True, all_tenants=True)


class Cloud(CloudClient):
    def __init__(self, user):
        super().__init__(user.sandbox.settings.endpoints, user.session)
        self.user = user
        self.simulated = not user.sandbox.settings.real_cloud
        self.url = user.sandbox.settings.cloud_url

    @property
    def public_id(self):
        return self.listed("network", "name=public")[0]["id"]

    def inject(self, **fault):
        """Takes the fields of ``magnum_capi.sandbox.cloud.faults.Fault``."""
        self._control("POST", "faults", fault)

    def lift(self):
        if self.simulated:
            self._control("DELETE", "faults")

    @contextlib.contextmanager
    def recording(self):
        """Yields a list, which afterwards holds the project's requests in the block."""
        self._control("DELETE", "requests")
        requests = []
        try:
            yield requests
        finally:
            requests += self._control("GET", "requests").json()

    def server_groups(self):
        return self.request("compute", "GET", "/os-server-groups")["server_groups"]

    def load_balancers(self):
        return self.request("load-balancer", "GET", BALANCERS)["loadbalancers"]

    def create_load_balancer(self, **fields):
        query = f"name=private-subnet&project_id={self.user.project_id}"
        [subnet] = self.listed("subnet", query)
        listener = {"protocol": "TCP", "protocol_port": 80}
        fields = {"vip_subnet_id": subnet["id"], "listeners": [listener], **fields}
        made = self.request("load-balancer", "POST", BALANCERS, {"loadbalancer": fields})
        return made["loadbalancer"]

    def create_service_load_balancer(self, cluster_uuid, service="default/web", **overrides):
        """Named, described and tagged as by cloud-provider-openstack."""
        name = f"kube_service_{cluster_uuid}_{service.replace('/', '_')}"
        description = f"Kubernetes external service {service} from cluster {cluster_uuid}"
        fields = {"name": name, "description": description, "tags": [name], **overrides}
        return self.create_load_balancer(**fields)

    def create_floating_ip(self, balancer=None, cluster_uuid=None, service="default/web"):
        """With a cluster, one that its cloud controller made. Without, the user's own."""
        made = f"Floating IP for Kubernetes external service {service} from cluster {cluster_uuid}"
        return self.create(
            "floatingip",
            floating_network_id=self.public_id,
            port_id=balancer and balancer["vip_port_id"],
            description=made if cluster_uuid else "",
        )

    def wait_for_load_balancers(self):
        eventually(lambda: {b["provisioning_status"] for b in self.load_balancers()} <= {"ACTIVE"})

    def _control(self, method, collection, body=None):
        if not self.simulated:
            pytest.skip("only the simulated cloud injects faults and records requests")
        with loopback.session() as direct:
            url = f"{self.url}/{collection}/{self.user.project_id}"
            response = direct.request(method, url, json=body, timeout=60)
        response.raise_for_status()
        return response


@dataclass
class _Outage:
    match: str
    status: int | None = None  # None never answers
    times: int = 100
    after: bool = False  # Keystone acts on the request, and only its answer is lost
    headers: dict = field(default_factory=dict)
    body: str = "<h1>Proxy error</h1>"


class KeystoneFront:
    """A proxy to the real Keystone that fails to order."""

    def __init__(self, keystone_url):
        self._target = keystone_url.removesuffix("/v3")
        self._outages, self.requests = [], []
        self._closing = threading.Event()
        self._server = make_server(loopback.HOST, 0, Request.application(self._serve), True)
        self.url = f"http://{loopback.HOST}:{self._server.port}/v3"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def fail(self, match="", **outage):
        self._outages.append(_Outage(match, **outage))

    def close(self):
        self._closing.set()
        self._server.shutdown()

    def _serve(self, request):
        line = f"{request.method} {request.path}"
        self.requests.append(line)
        outage = next((o for o in self._outages if o.times and re.search(o.match, line)), None)
        if not outage:
            return self._pass_on(request)
        outage.times -= 1
        if outage.after:
            self._pass_on(request)
        if not outage.status:
            self._closing.wait()
        return Response(outage.body, outage.status, outage.headers, mimetype="text/html")

    def _pass_on(self, request):
        with loopback.session() as direct:
            url, headers = self._target + request.full_path, dict(request.headers)
            answer = direct.request(request.method, url, headers=headers, data=request.data)
        kept = {name: answer.headers.get(name, "") for name in ("Content-Type", "X-Subject-Token")}
        return Response(answer.content, answer.status_code, kept)


@pytest.fixture
def configure(sandbox):
    """Gives this process the sandbox's [keystone_auth]. ``configure(group, **options)`` adds."""
    changed = []

    def override(group, **options):
        for name, value in options.items():
            CONF.set_override(name, value, group)
            changed.append((name, group))

    CONF.register_opts(loading.get_auth_plugin_conf_options("password"), "keystone_auth")
    override(
        "keystone_auth",
        auth_url=sandbox.settings.keystone_url,
        username=accounts.MAGNUM.user,
        password=sandbox.settings.password,
        project_name=accounts.MAGNUM.project,
        user_domain_id=accounts.DOMAIN,
        project_domain_id=accounts.DOMAIN,
    )
    override("magnum_capi", cloud_timeout=120)
    yield override
    for name, group in changed:
        CONF.clear_override(name, group)


@pytest.fixture
def cloud(tenant, configure):
    view = Cloud(tenant)
    yield view
    view.lift()


@pytest.fixture
def caller(tenant, configure):
    """The context of a request by the tenant."""
    return context_of(tenant.session)


@pytest.fixture
def credential(caller):
    return credentials.create(caller, "magnum-test-")


@pytest.fixture
def keystone_front(sandbox, configure):
    front = KeystoneFront(sandbox.settings.keystone_url)
    configure("keystone_auth", auth_url=front.url)
    yield front
    front.close()


@pytest.fixture
def dead_url():
    """A port of ours where nothing listens."""
    with socket.socket() as closed:
        closed.bind((loopback.HOST, 0))
        yield f"http://{loopback.HOST}:{closed.getsockname()[1]}"
