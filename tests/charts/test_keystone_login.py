"""Keystone login, with the control plane's own files and flags on a real kube-apiserver.

With --keystone-auth, the real webhook runs as the chart starts it, against the real Keystone.
Only paths and ports are changed.
"""

import base64
import dataclasses
import json
import os
import socket
import subprocess

import pytest
import yaml

from magnum_capi.kinds import Kind
from magnum_capi.sandbox import binaries, folder, loopback
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.sandbox.services import start_all
from magnum_capi.sandbox.stack import Sandbox
from magnum_capi.spec.catalog import Credential
from tests.support.api_server import api_server
from tests.support.helm import release_of
from tests.support.keystone import KeystoneAdmin
from tests.support.planning import node_files, plan
from tests.support.waiting import eventually

PKI = "/etc/kubernetes/pki"
LABELS = {"keystone_auth_enabled": "true"}
PODS, SECRETS = "/api/v1/namespaces/default/pods", "/api/v1/namespaces/kube-system/secrets"


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """Only its Keystone runs."""
    started = Sandbox(tmp_path_factory.mktemp("keystone"))
    folder.create(started.directory)
    folder.Settings(2, 5, {}, False).write(started.directory)
    try:
        start_all(started.cloud_services()[:1])
        yield started
    finally:
        started.processes.stop_all()


@dataclasses.dataclass
class Site:
    project: str
    planned: object
    cluster: object
    moved: object

    def status(self, token, method, path, **options):
        try:
            return self.cluster.client(token).request(method, path, **options).status_code
        except HttpError as error:
            return error.status


@pytest.fixture(scope="module")
def site(sandbox, tmp_path_factory):
    keystone, keys = KeystoneAdmin(sandbox), tmp_path_factory.mktemp("pki")
    project = keystone.create_project()
    project_id = sandbox.session(keystone.create_account(project)).get_project_id()
    planned = plan(LABELS, project_id=project_id)
    bootstrap = planned.last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    # As kubeadm's, the certificate holds the name kubernetes and no loopback address.
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kube-apiserver -keyout apiserver.key "
        "-out apiserver.crt -addext subjectAltName=DNS:kubernetes && cp apiserver.crt ca.crt",
        shell=True,
        cwd=keys,
        check=True,
        capture_output=True,
    )
    with socket.socket() as deaf:
        deaf.bind((loopback.HOST, 0))
        ports = {":8443": f":{loopback.free_port()}", ":1/": f":{deaf.getsockname()[1]}/"}

        def moved(text):
            for old, new in {**ports, PKI: str(keys)}.items():
                text = text.replace(old, new)
            return text

        (keys / "keystone").mkdir()
        for path, text in node_files(bootstrap).items():
            if path.startswith(PKI):
                (keys / path.removeprefix(f"{PKI}/")).write_text(moved(text))
        arguments = bootstrap["clusterConfiguration"]["apiServer"]["extraArgs"]
        flags = {each["name"]: moved(each["value"]) for each in arguments}
        with api_server(keys / "cluster", flags | {"authorization-mode": None}) as cluster:
            yield Site(project, planned, cluster, moved)


def test_kubeadm_leaves_authorization_to_the_file_and_mounts_it(tmp_path):
    bootstrap = plan(LABELS).last("KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    version = subprocess.check_output([binaries.find("kubeadm"), "version", "-oshort"], text=True)
    common = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    documents = [
        {
            **common,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.1"},
        },
        {
            **common,
            "kind": "ClusterConfiguration",
            "kubernetesVersion": version.strip(),
            "apiServer": bootstrap["clusterConfiguration"]["apiServer"],
        },
    ]
    (config := tmp_path / "kubeadm.yaml").write_text(yaml.safe_dump_all(documents))
    phase = ("init", "phase", "control-plane", "apiserver", "--dry-run", f"--config={config}")
    env = os.environ | {"KUBEADM_INIT_DRYRUN_DIR": str(tmp_path)}
    subprocess.run([binaries.find("kubeadm"), *phase], env=env, check=True, capture_output=True)
    [manifest] = tmp_path.rglob("kube-apiserver.yaml")
    [container] = yaml.safe_load(manifest.read_text())["spec"]["containers"]
    flags = dict(each.partition("=")[::2] for each in container["command"])
    assert "--authorization-mode" not in flags
    assert flags["--authorization-config"].startswith(PKI)
    assert PKI in [each["mountPath"] for each in container["volumeMounts"]]


def test_the_admin_is_served_while_the_webhook_is_down(site, sandbox):
    # As kubeadm's admin, and unlike system:masters, this one goes through the authorizers.
    admin, groups = site.cluster.client(), "rbac.authorization.k8s.io"
    admin.create(
        {
            "apiVersion": f"{groups}/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "kubeadm:cluster-admins"},
            "roleRef": {"apiGroup": groups, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": groups, "kind": "Group", "name": "kubeadm:cluster-admins"}],
        }
    )
    headers = {
        "Impersonate-User": "kubernetes-admin",
        "Impersonate-Group": "kubeadm:cluster-admins",
    }
    eventually(lambda: site.status(None, "GET", SECRETS, headers=headers) == 200)
    assert site.status(None, "GET", SECRETS) == 200
    assert site.status(admin.token_for("magnum-capi-system", "magnum-capi"), "GET", SECRETS) == 200
    member = KeystoneAdmin(sandbox).create_account(site.project)
    assert site.status(sandbox.session(member).get_token(), "GET", PODS) == 401


@pytest.fixture
def webhook(pytestconfig, helm, site, sandbox, tmp_path):
    program = pytestconfig.getoption("--keystone-auth") or pytest.skip("needs --keystone-auth")
    held = Credential("id", "user", "secret", sandbox.settings.keystone_url)
    helm.install(release_of(site.planned, "keystone-auth", held), site.cluster.admin_kubeconfig)
    admin, own = site.cluster.client(), ("kube-system", "keystone-auth")
    [container] = admin.get(Kind("apps/v1", "DaemonSet"), *own)["spec"]["template"]["spec"][
        "containers"
    ]
    arguments = json.dumps(container["command"][1:])
    for key, value in admin.get(Kind("v1", "Secret"), *own)["data"].items():
        arguments = arguments.replace(f"$({key})", base64.b64decode(value).decode())
    config = yaml.safe_load(site.cluster.admin_kubeconfig.read_text())
    config["users"][0]["user"]["token"] = admin.token_for(*own)
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    command = [program, *json.loads(site.moved(arguments)), f"--kubeconfig={kubeconfig}"]
    with subprocess.Popen(command, env={}) as process:
        try:
            eventually(lambda: loopback.listens(int(site.moved(":8443")[1:])))
            yield
        finally:
            process.kill()


def test_members_administer_readers_view_and_other_projects_get_nothing(site, sandbox, webhook):
    keystone = KeystoneAdmin(sandbox)
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "a-"}}

    def rights(project, role, group=None):
        session = sandbox.session(keystone.create_account(project, [role]))
        if group:
            made = keystone.request("POST", "/groups", {"group": {"name": group}})["group"]
            keystone.request("PUT", f"/groups/{made['id']}/users/{session.get_user_id()}")
        token = session.get_token()
        return [
            site.status(token, "GET", PODS),
            site.status(token, "GET", SECRETS),
            site.status(token, "POST", "/api/v1/namespaces/default/configmaps", json=settings),
        ]

    assert rights(site.project, "member") == [200, 200, 201]
    assert rights(site.project, "reader") == [200, 403, 403]
    assert rights(site.project, "load-balancer_member") == [403, 403, 403]
    assert rights(keystone.create_project(), "member") == [500] * 3
    assert rights(site.project, "reader", "kubeadm:cluster-admins") == [500] * 3
    # What the option allow_keystone_auth warns of.
    assert rights(keystone.create_project(), "reader", "system:masters") == [200, 200, 201]
