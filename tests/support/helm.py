"""The real helm on the driver's releases, with the values in Flux's order."""

import base64
import dataclasses
import json
import shutil
import subprocess

import pytest
import yaml

from magnum_capi.manifests import credential
from magnum_capi.manifests.render import Renderer
from magnum_capi.sandbox import binaries
from magnum_capi.spec.addons import merged

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclasses.dataclass(frozen=True)
class Release:
    name: str
    chart: str
    version: str
    namespace: str
    kubernetes: str
    inline: dict
    from_secret: dict


def release_of(planned, name, held):
    """None if the cluster has no such release."""
    secret = credential.secret(Renderer(planned.record.cluster), held)["data"]
    for obj in planned.objects("HelmRelease"):
        if obj["metadata"]["name"] == name:
            spec, taken = obj["spec"], {}
            for source in spec.get("valuesFrom", ()):
                taken = merged(taken, yaml.safe_load(base64.b64decode(secret[source["valuesKey"]])))
            chart, version = spec["chart"]["spec"], planned.record.cluster.version
            place, values = spec["targetNamespace"], spec.get("values", {})
            return Release(name, chart["chart"], chart["version"], place, version, values, taken)
    return None


class Helm:
    def __init__(self, charts):
        self._program = (
            shutil.which("helm") or binaries.fetch("helm", ["kubernetes-helm"]) / "bin/helm"
        )
        self._charts = {
            (chart["name"], chart["version"]): file.parent
            for file in charts.glob("*/Chart.yaml")
            for chart in [yaml.load(file.read_text(), _LOADER)]
        }

    def folder(self, release):
        wanted = (release.chart, release.version)
        return self._charts.get(wanted) or pytest.fail(f"--charts lacks {' '.join(wanted)}")

    def defaults(self, release):
        """The chart's own values, over those of its subcharts."""

        def read(folder):
            below = {
                each.parent.name: read(each.parent) for each in folder.glob("charts/*/Chart.yaml")
            }
            file = folder / "values.yaml"
            return merged(below, (file.exists() and yaml.safe_load(file.read_text())) or {})

        return read(self.folder(release))

    def template(self, release):
        """The objects, with every scalar as text."""
        text = self._on(release, "template", "--skip-tests", f"--kube-version={release.kubernetes}")
        return list(filter(None, yaml.load_all(text, _LOADER)))

    def install(self, release, kubeconfig, *flags):
        flags = (*flags, "--force-conflicts")  # as Flux always does
        self._on(
            release,
            "upgrade",
            "--install",
            "--create-namespace",
            f"--kubeconfig={kubeconfig}",
            *flags,
        )

    def uninstall(self, release, kubeconfig):
        # The hooks are Jobs, and no pod runs.
        flags = ("--no-hooks", f"--namespace={release.namespace}", f"--kubeconfig={kubeconfig}")
        self._run("uninstall", release.name, *flags)

    def _on(self, release, verb, *flags):
        values = json.dumps(merged(release.from_secret, release.inline))
        place = f"--namespace={release.namespace}"
        return self._run(
            verb, release.name, self.folder(release), place, "--values=-", *flags, input=values
        )

    def _run(self, *arguments, input=""):
        done = subprocess.run(
            [self._program, *arguments], input=input, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
