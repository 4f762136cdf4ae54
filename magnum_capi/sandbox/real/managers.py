"""Cluster API's three managers with their webhooks, and CAPO's webhooks."""

from functools import partial
from pathlib import Path

import requests
import yaml

from magnum_capi.kinds import Object
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.controllers import pki
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.real import external_etcd
from magnum_capi.sandbox.real.site import Site, arguments
from magnum_capi.sandbox.real.supplies import MANAGERS

# CAPO's reconcilers need a real cloud, so they are left to watch a namespace with no cluster.
EXTRA_FLAGS = {"openstack-manager": ["--namespace=kube-node-lease"]}


def start(site: Site) -> None:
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
        flags = arguments(
            kubeconfig=site.management.kubeconfig("controllers"),
            webhook_port=port,
            webhook_cert_dir=folder,
            health_addr=0,
            diagnostics_address=0,
        )
        # The sandbox cuts each CRD to one version, so there is nothing to migrate.
        for phase in ("StorageVersionMigration", "CleanupManagedFields"):
            flags += arguments(skip_crd_migration_phases=phase)
        site.start_supplied(program, program, [*flags, *EXTRA_FLAGS.get(program, [])])
    configurations = [external_etcd.serve(folder)]
    for program, port in ports.items():
        site.processes.wait_until(program, partial(_answers, port, folder / "ca.crt"))
        text = (site.supplies.webhooks / MANAGERS[program]).read_text()
        configurations += [_aim(each, program, port) for each in yaml.safe_load_all(text) if each]
    for configuration in configurations:
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["caBundle"] = pki.encode(authority.certificate)
        site.management.client().create(configuration)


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
    return {**configuration, "metadata": {"name": program}}
