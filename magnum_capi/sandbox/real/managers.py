"""Cluster API's three managers and CAPO's, with their webhooks."""

from functools import partial
from pathlib import Path

import requests
import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox import crds, loopback, services
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.real import external_etcd
from magnum_capi.sandbox.real.site import Site
from magnum_capi.sandbox.real.upstream import MANAGERS

CAPO = "openstack-manager"
# On the simulated cloud, CAPO's reconcilers are left to watch a namespace with no cluster.
IDLE = "--namespace=kube-node-lease"
CORE = "cluster-api-manager"
# What each one's installer puts before the names of its objects.
PREFIXES = {
    CORE: "capi",
    "kubeadm-bootstrap-manager": "capi-kubeadm-bootstrap",
    "kubeadm-control-plane-manager": "capi-kubeadm-control-plane",
    CAPO: "capo",
}
# By API group, the manager that converts between versions, if it is not the core one.
CONVERTERS = {
    kinds.BOOTSTRAP_CONFIG.group: "kubeadm-bootstrap-manager",
    kinds.CONTROL_PLANE.group: "kubeadm-control-plane-manager",
    kinds.OPENSTACK_CLUSTER.group: CAPO,
}


def start(site: Site, real_cloud: bool) -> None:
    authority, folder = pki.authority(), site.state / "webhooks"
    for file, content in zip(
        ("tls.crt", "tls.key", "ca.crt"),
        (*pki.server(authority), authority.certificate),
        strict=True,
    ):
        write_private(folder / file, content.decode())
    ports = {program: loopback.free_port() for program in MANAGERS}
    for program, port in ports.items():
        site.network.let_in(port)
        flags = services.flags(
            kubeconfig=site.management.kubeconfig("controllers"),
            webhook_port=port,
            webhook_cert_dir=folder,
            health_addr=0,
            diagnostics_address=0,
        )
        # Each CRD has only ever stored one version, so there is nothing to migrate.
        for phase in ("StorageVersionMigration", "CleanupManagedFields"):
            flags += services.flags(skip_crd_migration_phases=phase)
        if program != CAPO:
            flags += services.flags(feature_gates="ClusterTopology=true")
        elif not real_cloud:
            flags.append(IDLE)
        site.start_supplied(program, program, flags)
    configurations = [external_etcd.serve(folder)]
    for program, port in ports.items():
        site.processes.wait_until(program, partial(_answers, port, folder / "ca.crt"))
        text = (site.upstream.webhooks / MANAGERS[program]).read_text()
        configurations += [_aim(each, program, port) for each in yaml.safe_load_all(text) if each]
    for configuration in configurations:
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["caBundle"] = pki.encode(authority.certificate)
        site.management.client().create(configuration)
    _convert(site, ports, pki.encode(authority.certificate))


def _convert(site: Site, ports: dict[str, int], ca_bundle: str) -> None:
    """Points each CRD that has several versions at its manager, as the installer would."""
    admin = site.management.client()
    for definition in admin.list(crds.DEFINITION):
        if len(definition["spec"]["versions"]) > 1:
            port = ports[CONVERTERS.get(definition["spec"]["group"], CORE)]
            target = {"url": f"https://{loopback.HOST}:{port}/convert", "caBundle": ca_bundle}
            webhook = {"clientConfig": target, "conversionReviewVersions": ["v1"]}
            conversion = {"strategy": "Webhook", "webhook": webhook}
            admin.patch(definition, {"spec": {"conversion": conversion}})


def _answers(port: int, ca_file: Path) -> bool:
    try:
        with loopback.session() as session:
            session.get(f"https://{loopback.HOST}:{port}/", verify=str(ca_file), timeout=10)
    except requests.RequestException:
        return False
    return True


def _aim(configuration: Object, program: str, port: int) -> Object:
    for webhook in configuration["webhooks"]:
        path = webhook["clientConfig"]["service"]["path"]
        webhook["clientConfig"] = {"url": f"https://{loopback.HOST}:{port}{path}"}
    title = configuration["metadata"]["name"]
    return {**configuration, "metadata": {"name": f"{PREFIXES[program]}-{title}"}}
