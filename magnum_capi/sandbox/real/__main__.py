"""Runs the real controllers, and simulates Flux, servers and kubelets, until it is ended."""

import argparse
import logging
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from magnum_capi import kinds
from magnum_capi.sandbox import loopback
from magnum_capi.sandbox.controllers import autoscaler_pod, flux, helm_workers, leases, openstack
from magnum_capi.sandbox.controllers.simulator import Cast, Simulator
from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real import (
    autoscalers,
    external_etcd,
    kubelet,
    managers,
    servers,
    workload_cluster,
)
from magnum_capi.sandbox.real.network import PrivateNetwork
from magnum_capi.sandbox.real.site import Site
from magnum_capi.sandbox.real.supplies import MANAGERS, Supplies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("sandbox", "state", "programs", "chart", "webhooks"):
        parser.add_argument(folder, type=Path)
    given = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    management = ManagementCluster(given.sandbox)
    supplies = Supplies(given.programs, given.chart, given.webhooks)
    site = Site(management, Processes(given.sandbox), PrivateNetwork(), supplies, given.state)
    site.network.let_out(urlsplit(management.url).port or 443)
    managers.start(site)
    simulator = Simulator(management.kubeconfig("controllers"), given.state, _cast(site))
    simulator.run(ready=(given.state / "ready").touch, holder=partial(_holder, site))


def _holder(site: Site, program: str) -> str | None:
    """Outside a pod the managers cannot elect a leader, so their Leases are held for them."""
    if program not in MANAGERS:
        return leases.SIMULATED
    return f"upstream's {program}" if site.processes.pid(program) else None


def _cast(site: Site) -> Cast:
    return Cast(
        controllers=(
            (kinds.CLUSTER, external_etcd.reconcile),
            (kinds.OPENSTACK_CLUSTER, partial(openstack.reconcile, port=loopback.free_port)),
            (servers.SERVER, partial(servers.reconcile_machine, site)),
            (kinds.MACHINE_POOL, servers.reconcile_pool),
            (kinds.HELM_REPOSITORY, flux.reconcile_source),
            (kinds.HELM_RELEASE, flux.reconcile),
            (kinds.CLUSTER, kubelet.reconcile),
            (kinds.DEPLOYMENT, autoscaler_pod.reconcile),
        ),
        sweepers=(
            partial(autoscalers.reconcile, site),
            workload_cluster.stop_orphans,
            helm_workers.forget_gone,
        ),
        reads=(servers.BOOTSTRAP_CONFIG,),
    )


if __name__ == "__main__":
    main()
