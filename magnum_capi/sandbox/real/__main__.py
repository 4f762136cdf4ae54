"""Runs the real controllers, and simulates what they lack, until it is ended."""

import argparse
import logging
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from magnum_capi import kinds
from magnum_capi.sandbox import accounts, login, loopback
from magnum_capi.sandbox.cloud_client import CloudClient
from magnum_capi.sandbox.controllers import autoscaler_pod, flux, helm_workers, leases, openstack
from magnum_capi.sandbox.controllers.simulator import Cast, Controller, Simulator
from magnum_capi.sandbox.folder import Settings
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real import (
    autoscalers,
    external_etcd,
    helm,
    kubelet,
    managers,
    nodes,
    servers,
    workload_cluster,
)
from magnum_capi.sandbox.real.network import PrivateNetwork
from magnum_capi.sandbox.real.site import Site
from magnum_capi.sandbox.real.upstream import MANAGERS, Upstream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("sandbox", "state"):
        parser.add_argument(folder, type=Path)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    management = ManagementCluster(given.sandbox)
    upstream = Upstream.read(given.state)
    site = Site(management, Processes(given.sandbox), PrivateNetwork(), upstream, given.state)
    settings = Settings.read(given.sandbox)
    cloud = [settings.keystone_url, *settings.endpoints.values()] if settings.real_cloud else []
    for url in (management.url, *cloud):
        site.network.let_out(urlsplit(url).port or 443)
    managers.start(site, settings.real_cloud)
    simulator = Simulator(management.kubeconfig("controllers"), given.state, _cast(site, settings))
    simulator.run(ready=(given.state / "ready").touch, holder=partial(_holder, site, settings))


def _holder(site: Site, settings: Settings, program: str) -> str | None:
    """Outside a pod the managers cannot elect a leader, so their Leases are held for them."""
    if program == leases.CAPO and settings.real_cloud:
        program = managers.CAPO
    if program not in MANAGERS:
        return leases.SIMULATED
    return f"upstream's {program}" if site.processes.pid(program) else None


def _cast(site: Site, settings: Settings) -> Cast:
    return Cast(
        controllers=(
            (kinds.CLUSTER, external_etcd.reconcile),
            *_infrastructure(site, settings),
            (kinds.MACHINE_POOL, servers.reconcile_pool),
            (kinds.HELM_REPOSITORY, flux.reconcile_source),
            (kinds.HELM_RELEASE, partial(flux.reconcile, helm=partial(helm.run, site))),
            (kinds.CLUSTER, kubelet.reconcile),
            (kinds.CLUSTER, workload_cluster.follow_control_plane),
            (kinds.DEPLOYMENT, autoscaler_pod.reconcile),
        ),
        sweepers=(
            partial(autoscalers.reconcile, site),
            workload_cluster.stop_orphans,
            helm_workers.forget_gone,
        ),
        reads=(kinds.BOOTSTRAP_CONFIG,),
    )


def _infrastructure(site: Site, settings: Settings) -> list[Controller]:
    if settings.real_cloud:
        cloud = CloudClient(settings.endpoints, login.session(settings, accounts.ADMIN))
        return [(kinds.OPENSTACK_MACHINE, partial(nodes.reconcile, site, cloud))]
    return [
        (kinds.OPENSTACK_CLUSTER, partial(openstack.reconcile, port=loopback.free_port)),
        (kinds.OPENSTACK_MACHINE, partial(servers.reconcile_machine, site)),
    ]


if __name__ == "__main__":
    main()
