"""A real API server, scheduler and controller manager for each workload cluster."""

import ipaddress
import secrets
import socket

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox import binaries, services
from magnum_capi.sandbox.controllers import pki, workload
from magnum_capi.sandbox.controllers.objects import name, uid
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.kube_client import KubeClient
from magnum_capi.sandbox.loopback import HOST
from magnum_capi.sandbox.real.site import Site

PROGRAMS = ("kube-apiserver", "kube-scheduler", "kube-controller-manager")
# No node lifecycle controller: the simulated kubelets send no heartbeats.
CONTROLLERS = (
    "daemonset,deployment,replicaset,disruption,garbagecollector,namespace,podgc,serviceaccount"
)


class WorkloadCluster:
    def __init__(self, site: Site, cluster: Object, authority: pki.Pair) -> None:
        self._site, self._name = site, name(cluster)
        self._folder = folder = site.state / uid(cluster)
        self._ready = False
        endpoint, token = cluster["spec"]["controlPlaneEndpoint"], secrets.token_urlsafe()
        host, port = endpoint["host"], endpoint["port"]
        if not ipaddress.ip_address(host).is_loopback:
            raise SandboxError(f"{self._name} needs a floating IP: {host} is not on loopback.")
        url, serving = f"https://{host}:{port}", pki.server(authority, host)
        for file, content in {
            "ca.crt": authority.certificate,
            "client-cas.crt": authority.certificate,
            "server.crt": serving.certificate,
            "server.key": serving.key,
            "service-account.key": pki.authority().key,
            "kubeconfig": pki.kubeconfig(self._name, url, authority),
            "tokens.csv": f"{token},kubelets,kubelets,system:masters\n".encode(),
        }.items():
            write_private(folder / file, content.decode())
        self.client = KubeClient(url, folder / "ca.crt", token)
        self._door = site.network.let_out(port, host)
        self._run(
            "kube-apiserver",
            **site.management.etcd_flags,
            etcd_prefix=f"/{uid(cluster)}",
            bind_address=host,
            advertise_address=HOST,
            secure_port=port,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="127.97.0.0/24",
            tls_cert_file=folder / "server.crt",
            tls_private_key_file=folder / "server.key",
            client_ca_file=folder / "client-cas.crt",
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            allow_privileged="true",
            disable_admission_plugins="TaintNodesByCondition,ServiceAccount",
            service_account_issuer=url,
            service_account_key_file=folder / "service-account.key",
            service_account_signing_key_file=folder / "service-account.key",
            profiling="false",
        )

    def ready(self) -> bool:
        if not self._ready and self.client.serves("/readyz"):
            common = {"kubeconfig": self._folder / "kubeconfig", "leader_elect": "false"}
            self._run("kube-scheduler", secure_port=0, **common)
            self._run("kube-controller-manager", secure_port=0, controllers=CONTROLLERS, **common)
            self._ready = True
        return self._ready

    def trust(self, client_cas: bytes) -> None:
        """The API server reads the file again once it changes."""
        file = self._folder / "client-cas.crt"
        if (wanted := client_cas + (self._folder / "ca.crt").read_bytes()) != file.read_bytes():
            file.write_bytes(wanted)

    def stop(self) -> None:
        self._site.processes.stop(*(f"{self._name}-{each}" for each in PROGRAMS), grace_period=0)
        self._door.shutdown(socket.SHUT_RDWR)

    def _run(self, program: str, /, **flags: object) -> None:
        argv = [str(binaries.find(program)), *services.flags(**flags)]
        self._site.processes.start(f"{self._name}-{program}", argv)


def boot(site: Site, scope: Scope, cluster: Object) -> KubeClient | None:
    """Starts the cluster's API if need be. None until that answers."""
    if uid(cluster) not in _running(scope):
        authority = workload.authority(scope, cluster)
        _running(scope)[uid(cluster)] = WorkloadCluster(site, cluster, authority)
    return client_of(scope, cluster)


def client_of(scope: Scope, cluster: Object) -> KubeClient | None:
    running = _running(scope).get(uid(cluster))
    return running.client if running and running.ready() else None


def follow_control_plane(scope: Scope, cluster: Object) -> None:
    """One API server stands for those of all the nodes, so it trusts what any of them would."""
    if running := _running(scope).get(uid(cluster)):
        nodes = workload.api_servers(scope, cluster)
        configs = (scope.get(kinds.BOOTSTRAP_CONFIG, name(each)) for each in nodes)
        running.trust(workload.client_cas(each["spec"] for each in configs if each))


def stop_orphans(scope: Scope) -> None:
    for gone in _running(scope).keys() - set(map(uid, scope.all(kinds.CLUSTER))):
        _running(scope).pop(gone).stop()


def _running(scope: Scope) -> dict[str, WorkloadCluster]:
    return scope.remember(WorkloadCluster, dict)
