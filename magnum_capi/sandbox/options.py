"""What the person who starts a sandbox can choose."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from magnum_capi.sandbox.real.upstream import Upstream

REAL = (
    "Keystone, magnum-api, the conductor and its periodic tasks, the openstack client, "
    "this driver, etcd, kube-apiserver and its garbage collector"
)
SIMULATED_CLOUD = "Nova, Glance, Neutron, Cinder, Octavia"
REAL_CLOUD = "Nova, Placement, Glance, Neutron, Cinder, Octavia and Barbican, on MySQL and RabbitMQ"
FAKE_BACK_ENDS = "hypervisors, network agents, storage and amphorae (the services' fake back ends)"
SIMULATED_CONTROLLERS = "the controllers of Cluster API, CAPO and Flux, and the autoscaler"
REAL_CONTROLLERS = (
    "Cluster API's managers, {}, cluster-autoscaler, "
    "and each workload cluster's API server and scheduler"
)


@dataclass(frozen=True)
class Options:
    crds: Path | None = None
    status_interval: int = 2
    health_interval: int = 5
    # "section.option" to value, for magnum.conf.
    config: Mapping[str, str] = field(default_factory=dict)
    real_cloud: bool = False
    # Upstream's controllers, to run in place of the simulators.
    upstream: Upstream | None = None
    # Whether upstream's managers also serve the older API versions, which other drivers write.
    every_version: bool = False
    # Whether each Machine gets a QEMU guest.
    guests: bool = False

    def summary(self) -> dict[str, str]:
        """What a reader must know before believing a result."""
        real = [REAL, REAL_CLOUD] if self.real_cloud else [REAL]
        simulated = [FAKE_BACK_ENDS if self.real_cloud else SIMULATED_CLOUD]
        if not self.upstream:
            simulated.append(SIMULATED_CONTROLLERS)
        elif self.real_cloud:
            real.append(REAL_CONTROLLERS.format("CAPO"))
            simulated.append("kubelets and Flux")
        else:
            real.append(REAL_CONTROLLERS.format("CAPO's webhooks"))
            simulated.append("servers and kubelets, CAPO's reconcilers, and Flux")
        if self.guests:
            real.append("each node, as a QEMU guest, and so each workload cluster")
            simulated.append("the cloud controller, the CNI and the API's load balancer")
        if self.upstream and self.upstream.charts:
            real.append("helm and the add-ons' charts")
        return {
            "Real": "; ".join(real),
            "Simulated": "; ".join(simulated),
            "CRDs": f"from {self.crds}"
            if self.crds
            else "permissive stand-ins, which check no field (--crds DIR enforces upstream's)",
            "Polls": f"status every {self.status_interval} s, health every "
            f"{self.health_interval} s (stock Magnum: 10 s and 60 s)",
        }
