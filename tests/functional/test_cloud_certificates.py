"""Who gets into a real API server with what Magnum signs. The real cloud has Barbican."""

import base64
import contextlib
import subprocess

import requests
import yaml
from magnum.common.x509 import operations

from magnum_capi import kinds
from magnum_capi.sandbox import accounts, binaries, login, loopback, services
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.processes import Processes
from tests.support.magnum import select
from tests.support.openstack_shell import Shell
from tests.support.steps import machine_names, secret
from tests.support.waiting import eventually

PKI = "/etc/kubernetes/pki"
FRONT_PROXY = "front-proxy-client"


class Node:
    """The files of a new control plane node, and an API server with kubeadm's flags for them."""

    def __init__(self, cluster, root):
        self.root, self._cluster, self._port = root, cluster, loopback.free_port()
        self.url, self.pki = f"https://{loopback.HOST}:{self._port}", root / PKI[1:]
        [plane] = cluster.objects(kinds.CONTROL_PLANE)
        self._config = plane["spec"]["kubeadmConfigSpec"]
        self.cas = {purpose: self._authority(purpose) for purpose in ("ca", "proxy")}
        serving = pki.server(self.cas["ca"])
        files = {
            f"{PKI}/ca.crt": self.cas["ca"].certificate,
            f"{PKI}/front-proxy-ca.crt": self.cas["proxy"].certificate,
            f"{PKI}/apiserver.crt": serving.certificate,
            f"{PKI}/apiserver.key": serving.key,
            "/admin.conf": pki.kubeconfig("workload", self.url, self.cas["ca"]),
        }
        inline = (each for each in self._config["files"] if "content" in each)
        files |= {each["path"]: base64.b64decode(each["content"]) for each in inline}
        for path, content in files.items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).write_bytes(content)
        [join] = [each for each in self._config["preKubeadmCommands"] if each.startswith("cat ")]
        subprocess.run(["sh", "-c", join.replace(PKI, str(self.pki))], check=True)

    @contextlib.contextmanager
    def running(self, sandbox):
        given = self._config["clusterConfiguration"]["apiServer"]["extraArgs"]
        [client_cas] = [each["value"] for each in given if each["name"] == "client-ca-file"]
        key, self.client_cas = self.pki / "apiserver.key", self.root / client_cas[1:]
        flags = services.flags(
            **sandbox.management.etcd_flags,
            etcd_prefix=f"/{self._cluster.uuid}",
            bind_address=loopback.HOST,
            advertise_address=loopback.HOST,
            secure_port=self._port,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="127.97.0.0/24",
            authorization_mode="RBAC",
            client_ca_file=self.client_cas,
            requestheader_client_ca_file=self.pki / "front-proxy-ca.crt",
            requestheader_allowed_names=FRONT_PROXY,
            requestheader_username_headers="X-Remote-User",
            requestheader_group_headers="X-Remote-Group",
            tls_cert_file=self.pki / "apiserver.crt",
            tls_private_key_file=key,
            service_account_issuer="test",
            service_account_key_file=key,
            service_account_signing_key_file=key,
        )
        processes = Processes(self.root)
        try:
            processes.start("workload", [binaries.find("kube-apiserver"), *flags])
            yield self
        finally:
            processes.stop("workload", grace_period=0)

    def as_front_proxy(self, certificate, key):
        """The status of a request that claims to be an admin's."""
        (pem := self.root / "proxy.pem").write_text(f"{certificate}\n{key}")
        claim = {"X-Remote-User": "someone", "X-Remote-Group": "system:masters"}
        with requests.Session() as session:
            session.trust_env = False
            trust = {"cert": str(pem), "verify": str(self.pki / "ca.crt"), "timeout": 30}
            return session.get(f"{self.url}/api/v1/secrets", headers=claim, **trust).status_code

    def _authority(self, purpose):
        title = f"{self._cluster.names.cluster}-{purpose}"
        return pki.Pair(*(secret(self._cluster, title, f"tls.{each}") for each in ("crt", "key")))


def stored(sandbox, project):
    if not sandbox.settings.real_cloud:
        return set(select(sandbox, "uuid FROM x509keypair WHERE project_id = ?", project))
    magnum = login.session(sandbox.settings, accounts.MAGNUM)
    found = magnum.get(f"{sandbox.settings.endpoints['key-manager']}/v1/containers?limit=100")
    return {each["container_ref"] for each in found.json()["containers"]}


def test_ca_rotate_revokes_a_kubeconfig_and_replaces_no_worker(sandbox, tenant, tmp_path):
    def coe(line):
        code, output = shell.run(f"coe {line}")
        assert code == 0, output

    def kubeconfig(name):
        (tmp_path / name).mkdir()
        coe(f"cluster config {cluster.uuid} --dir {tmp_path / name}")
        return tmp_path / name / "config"

    def kubectl(config, *arguments):
        # The cluster's own address is taken by its simulated API.
        return sandbox.run("kubectl", f"--kubeconfig={config}", f"--server={node.url}", *arguments)

    def listed_client_cas():
        listed = "get -n kube-system configmap extension-apiserver-authentication -o yaml"
        found = yaml.safe_load(kubectl(node.root / "admin.conf", *listed.split()).stdout)
        return found["data"]["client-ca-file"].count("BEGIN") if found else 0

    def forget_client_cas():
        script = node.root / "usr/local/sbin/forget-client-cas"
        path = f"{binaries.find('kubectl').parent}:/usr/bin:/bin"
        env = {"KUBECONFIG": node.root / "admin.conf", "PATH": path, "HOME": node.root}
        return subprocess.check_output(["sh", script, node.client_cas], env=env, text=True)

    others = stored(sandbox, tenant.project_id)
    cluster = tenant.create_cluster(node_count=1)
    cluster.wait_for("CREATE_COMPLETE")
    machines, first = machine_names(cluster), stored(sandbox, tenant.project_id) - others
    workers = machine_names(cluster, "default-worker")
    with Shell(tenant) as shell:
        old = kubeconfig("old")
        with Node(cluster, tmp_path / "first").running(sandbox) as node:
            eventually(lambda: listed_client_cas() == 2)
            assert "system:masters" in kubectl(old, "auth", "whoami").stdout
        coe(f"ca rotate {cluster.uuid}")
        cluster.wait_for("UPDATE_COMPLETE")
        new = kubeconfig("new")
    assert machine_names(cluster) & machines == workers == machine_names(cluster, "default-worker")

    with Node(cluster, tmp_path / "second").running(sandbox) as node:
        eventually(lambda: listed_client_cas() == 3)
        assert kubectl(new, "get", "secrets", "-A").returncode == 0
        assert "Unauthorized" in kubectl(old, "get", "--raw=/api/v1/secrets", "-v=6").stderr
        assert "deleted" in forget_client_cas()
        eventually(lambda: listed_client_cas() == 2)
        assert not forget_client_cas()

        request = operations.generate_csr_and_key(FRONT_PROXY)
        for kind in ("front-proxy", "etcd"):
            body = {"cluster_uuid": cluster.uuid, "csr": request["csr"], "ca_cert_type": kind}
            signed = tenant.magnum.request("POST", "/certificates", body)["pem"]
            assert node.as_front_proxy(signed, request["private_key"]) == 401
        own = operations.sign(request["csr"], "front-proxy-ca", node.cas["proxy"].key).decode()
        assert node.as_front_proxy(own, request["private_key"]) == 200

    now = stored(sandbox, tenant.project_id) - others
    assert (len(first), len(now), len(now - first)) == (4, 4, 1)
    cluster.delete()
    cluster.wait_until_gone()
    assert not stored(sandbox, tenant.project_id) - others
