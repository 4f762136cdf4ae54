"""What the person who starts a sandbox can choose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from magnum_capi.sandbox.real.supplies import Supplies

REAL = (
    "Keystone, magnum-api, the conductor and its periodic tasks, the openstack client, "
    "this driver, etcd, kube-apiserver and its garbage collector"
)
SIMULATED_CLOUD = "Nova, Glance, Neutron, Cinder, Octavia"
SIMULATED_CONTROLLERS = "the controllers of Cluster API, CAPO and Flux, and the autoscaler"
REAL_CONTROLLERS = (
    "Cluster API's managers and webhooks, CAPO's webhooks, cluster-autoscaler, "
    "and each workload cluster's API server and scheduler"
)
STILL_SIMULATED = "servers and kubelets, CAPO's reconcilers, and Flux"


@dataclass(frozen=True)
class Options:
    crds: Path | None = None
    status_interval: int = 2
    health_interval: int = 5
    # "section.option" to value, for magnum.conf.
    config: Mapping[str, str] = field(default_factory=dict)
    # Upstream's controllers, to run in place of the simulators.
    supplies: Supplies | None = None

    def summary(self) -> dict[str, str]:
        """What a reader must know before believing a result."""
        simulated = STILL_SIMULATED if self.supplies else SIMULATED_CONTROLLERS
        return {
            "Real": f"{REAL}; {REAL_CONTROLLERS}" if self.supplies else REAL,
            "Simulated": f"{SIMULATED_CLOUD}, {simulated}",
            "CRDs": f"from {self.crds}"
            if self.crds
            else "permissive stand-ins, which check no field (--crds DIR enforces upstream's)",
            "Polls": f"status every {self.status_interval} s, health every "
            f"{self.health_interval} s (stock Magnum: 10 s and 60 s)",
        }
