"""What the parts of the real controllers' sandbox share."""

from dataclasses import dataclass
from pathlib import Path

from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real.network import PrivateNetwork
from magnum_capi.sandbox.real.upstream import Upstream

# etcd 3.4 cannot stream lists. Clients fall back by themselves, but log an error for each kind.
GO_CLIENT = {"KUBE_FEATURE_WatchListClient": "false"}


@dataclass(frozen=True)
class Site:
    management: ManagementCluster
    processes: Processes
    network: PrivateNetwork
    upstream: Upstream
    state: Path
    """The folder for keys and kubeconfigs."""

    def start_supplied(self, process: str, program: str, flags: list[str]) -> None:
        command = self.network.command(self.upstream.programs / program, *flags)
        self.processes.start(process, command, GO_CLIENT)
