"""What the parts of the real controllers' sandbox share."""

from dataclasses import dataclass
from pathlib import Path

from magnum_capi.sandbox.management import ManagementCluster
from magnum_capi.sandbox.processes import Processes
from magnum_capi.sandbox.real.network import PrivateNetwork
from magnum_capi.sandbox.real.supplies import Supplies


@dataclass(frozen=True)
class Site:
    management: ManagementCluster
    processes: Processes
    network: PrivateNetwork
    supplies: Supplies
    state: Path
    """The folder for keys and kubeconfigs."""


def arguments(**flags: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
