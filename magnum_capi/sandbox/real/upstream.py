"""The upstream programs and data that the real controllers' sandbox is given."""

import json
import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from magnum_capi.errors import InvalidInput

# Each manager, and the file that configures its webhooks.
MANAGERS = {
    "cluster-api-manager": "core.yaml",
    "kubeadm-bootstrap-manager": "kubeadm-bootstrap.yaml",
    "kubeadm-control-plane-manager": "kubeadm-control-plane.yaml",
    "openstack-manager": "openstack.yaml",
}
AUTOSCALER = "cluster-autoscaler"
FILE = "upstream.json"
TOOLS = ("helm", "nsenter", "unshare")


@dataclass(frozen=True)
class Upstream:
    programs: Path
    chart: Path
    webhooks: Path
    charts: Path | None = None

    @classmethod
    def check(
        cls,
        programs: Path | None,
        chart: Path | None,
        webhooks: Path | None,
        crds: Path | None,
        charts: Path | None = None,
    ) -> "Upstream | None":
        """None if the simulators are wanted."""
        if not (programs or chart or webhooks or charts):
            return None
        if charts and not any(charts.glob("*/Chart.yaml")):
            raise InvalidInput(f"--charts: {charts} has no folder with a Chart.yaml.")
        chart = chart or (charts and charts / AUTOSCALER)
        if not (programs and chart and crds):
            raise InvalidInput(
                "The real controllers need --controllers, --chart and --crds. "
                "With --charts, --chart may be left out."
            )
        webhooks = webhooks or crds.resolve().parent / "webhooks"
        wanted = [*MANAGERS, AUTOSCALER]
        if missing := [name for name in wanted if not os.access(programs / name, os.X_OK)]:
            raise InvalidInput(f"--controllers: {programs} has no program {', '.join(missing)}.")
        if not (chart / "Chart.yaml").is_file():
            raise InvalidInput(f"--chart: {chart} has no Chart.yaml.")
        if missing := [name for name in MANAGERS.values() if not (webhooks / name).is_file()]:
            raise InvalidInput(f"--webhooks: {webhooks} has no {', '.join(missing)}.")
        if missing := [name for name in TOOLS if not shutil.which(name)]:
            raise InvalidInput(f"The real controllers need {', '.join(missing)} on PATH.")
        return cls(
            programs.resolve(), chart.resolve(), webhooks.resolve(), charts and charts.resolve()
        )

    @classmethod
    def read(cls, directory: Path) -> "Upstream":
        paths = json.loads((directory / FILE).read_text())
        return cls(**{name: Path(path) for name, path in paths.items() if path})

    def write(self, directory: Path) -> None:
        (directory / FILE).write_text(json.dumps(asdict(self), default=str))
