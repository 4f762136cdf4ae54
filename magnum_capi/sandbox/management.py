"""A real management cluster with no nodes: etcd, kube-apiserver and its garbage collector."""

import base64
import json
import platform
import secrets
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox import binaries, crds, loopback, pki
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.kube_client import KubeClient, path_of
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.services import Command, Service, flags, start_all
from magnum_capi.spec.names import SYSTEM_NAMESPACE

DRIVER_ACCOUNT = "magnum-capi"
DRIVER_USER = f"system:serviceaccount:{SYSTEM_NAMESPACE}:{DRIVER_ACCOUNT}"
# All may do anything. They differ so that the audit log tells them apart.
SUPERUSERS = ("admin", "controllers", "kube-controller-manager")
_NO_SIZE_ESTIMATES = "SizeBasedListCostEstimate=false"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
}


class ManagementCluster:
    """Keeps all its state in the folder, so any process can pick up a running one."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.admin_kubeconfig = self.kubeconfig("admin")
        self.driver_kubeconfig = self.kubeconfig("driver")
        self.audit_log = self.directory / "audit.jsonl"
        self._private = self.directory / "kubernetes"
        self.ca_file = self._private / "ca.crt"
        self._processes = Processes(self.directory)

    @property
    def url(self) -> str:
        return f"https://{loopback.HOST}:{self._state['ports']['api']}"

    @property
    def etcd_flags(self) -> dict[str, Any]:
        """What an API server needs to use this cluster's etcd."""
        return {
            "etcd_servers": f"https://{loopback.HOST}:{self._state['ports']['etcd']}",
            "etcd_cafile": self.ca_file,
            "etcd_certfile": self._private / "server.crt",
            "etcd_keyfile": self._private / "server.key",
        }

    def kubeconfig(self, user: str) -> Path:
        return self.directory / f"{user}.kubeconfig"

    def client(self, token: str | None = None) -> KubeClient:
        """The admin's client, or that of the token's owner."""
        return KubeClient(self.url, self.ca_file, token or self._state["tokens"]["admin"])

    def start(self, definitions: list[Object]) -> None:
        """Returns once everything is ready. The caller must stop it, also after a failure."""
        start_all(self.services(definitions))

    def services(self, definitions: list[Object]) -> list[Service]:
        """Of a new cluster."""
        self._configure()
        api_server = replace(self._api_server(), furnish=partial(self._install, definitions))
        return [self._etcd(), api_server, self._controller_manager()]

    def stop(self) -> None:
        self._processes.stop("kube-controller-manager", "kube-apiserver", "etcd", grace_period=0)

    def start_api_server(self) -> None:
        service = self._api_server()
        service.start()
        service.wait()

    def stop_api_server(self) -> None:
        # A graceful stop would wait a minute for open watches.
        self._api_server().stop(grace_period=0)

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def _api_server(self) -> Service:
        ports, private = self._state["ports"], self._private
        command = _command(
            "kube-apiserver",
            bind_address=loopback.HOST,
            advertise_address=loopback.HOST,
            secure_port=ports["api"],
            endpoint_reconciler_type="none",
            service_cluster_ip_range="127.96.0.0/24",
            tls_cert_file=private / "server.crt",
            tls_private_key_file=private / "server.key",
            **self.etcd_flags,
            authorization_mode="RBAC",
            token_auth_file=private / "tokens.csv",
            service_account_issuer=self.url,
            service_account_key_file=private / "service-account.key",
            service_account_signing_key_file=private / "service-account.key",
            audit_policy_file=private / "audit-policy.json",
            audit_log_path=self.audit_log,
            audit_log_maxsize=100_000,  # Megabytes: never rotate under a reader.
            profiling="false",
            # To weigh requests, an idle server would measure every kind again and again.
            enable_priority_and_fairness="false",
            etcd_count_metric_poll_period="0",
            # A server of another release may not know this gate.
            feature_gates="" if shutil.which("kube-apiserver") else _NO_SIZE_ESTIMATES,
        )
        ready = partial(self.client().serves, "/readyz")
        return Service(self._processes, "kube-apiserver", command, ready, needs=("etcd",))

    @property
    def _state(self) -> Object:
        return dict(json.loads((self._private / "state.json").read_text()))

    def _configure(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        pki.write(self._private)
        tokens = {user: secrets.token_urlsafe() for user in SUPERUSERS}
        ports = {name: loopback.free_port() for name in ("api", "etcd", "etcd-peer")}
        (self._private / "state.json").write_text(json.dumps({"ports": ports, "tokens": tokens}))
        (self._private / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        (self._private / "tokens.csv").write_text(
            "".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items())
        )
        for user, token in tokens.items():
            self._write_kubeconfig(user, token)

    def _write_kubeconfig(self, user: str, token: str) -> None:
        ca = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": ca}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "current-context": "sandbox",
        }
        write_private(self.kubeconfig(user), yaml.safe_dump(config))

    def _etcd(self) -> Service:
        ports, private = self._state["ports"], self._private
        client, peer = (f"https://{loopback.HOST}:{ports[name]}" for name in ("etcd", "etcd-peer"))
        tls = {
            "cert_file": private / "server.crt",
            "key_file": private / "server.key",
            "trusted_ca_file": self.ca_file,
            "client_cert_auth": "true",
        }
        command = _command(
            "etcd",
            data_dir=private / "etcd",
            listen_client_urls=client,
            advertise_client_urls=client,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
            unsafe_no_fsync="true",
            **tls,
            **{f"peer_{name}": value for name, value in tls.items()},
        )
        # etcd 3.4 asks for consent on Arm.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {}
        ready = partial(loopback.listens, ports["etcd"])
        return Service(self._processes, "etcd", command, ready, env=env)

    def _controller_manager(self) -> Service:
        command = _command(
            "kube-controller-manager",
            kubeconfig=self.kubeconfig("kube-controller-manager"),
            controllers="garbagecollector,namespace,serviceaccount,serviceaccount-token",
            service_account_private_key_file=self._private / "service-account.key",
            root_ca_file=self.ca_file,
            secure_port=0,
            leader_elect="false",
            kube_api_qps=200,
            kube_api_burst=400,
        )
        ready = partial(self.client().get, kinds.SERVICE_ACCOUNT, SYSTEM_NAMESPACE, "default")
        # Only after the CRDs: the garbage collector looks for new kinds just twice a minute.
        needs = ("kube-apiserver",)
        return Service(self._processes, "kube-controller-manager", command, ready, needs)

    def _install(self, definitions: list[Object]) -> None:
        admin = self.client()
        for definition in definitions:
            admin.request("POST", path_of(crds.DEFINITION, None), json=definition)
        for spec in (definition["spec"] for definition in definitions):
            stored = next(version["name"] for version in spec["versions"] if version["storage"])
            path = f"/apis/{spec['group']}/{stored}/{spec['names']['plural']}"
            self._processes.wait_until("kube-apiserver", partial(admin.serves, path))
        manifest = resources.files("magnum_capi.etc").joinpath("management.yaml").read_text()
        for obj in filter(None, yaml.safe_load_all(manifest)):
            admin.create(obj)
        self._write_kubeconfig("driver", admin.token_for(SYSTEM_NAMESPACE, DRIVER_ACCOUNT))


def _command(program: str, /, **options: object) -> Callable[[], Command]:
    return lambda: [binaries.find(program), *flags(**options)]
