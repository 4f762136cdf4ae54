"""Does the simulated Flux's work with the real helm, in a workload cluster's real API server."""

import json
import logging
import subprocess
from pathlib import Path

import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox.controllers import flux
from magnum_capi.sandbox.controllers.objects import dig, name, uid
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.real.site import Site

LOG = logging.getLogger(__name__)


def run(site: Site, scope: Scope, release: Object, action: str) -> str | None:
    """Helm's error, if any. It waits for no pod, since no container runs."""
    spec, folder = release["spec"], site.state / uid(release)
    if not site.upstream.charts or not (target := dig(spec, "kubeConfig", "secretRef")):
        return None
    kubeconfig = scope.secret(target["name"], target.get("key", "value")) or b""
    write_private(folder / "kubeconfig", kubeconfig.decode())
    title = spec.get("releaseName", name(release))
    if action == "Uninstall":
        # Calico's hook is a Job, which would never finish.
        arguments = ["uninstall", title, "--ignore-not-found", "--no-hooks"]
    elif chart := _find(site.upstream.charts, flux.chart(release), flux.version(release)):
        arguments = ["upgrade", "--install", title, str(chart)]
        arguments += ["--create-namespace"] * bool(dig(spec, "install", "createNamespace"))
        for number, values in enumerate(_values(scope, spec)):
            write_private(folder / f"values-{number}.yaml", values)
            arguments.append(f"--values={folder}/values-{number}.yaml")
    else:
        return f"--charts has no chart named {flux.chart(release)}"
    namespace = spec.get("targetNamespace", scope.namespace)
    done = subprocess.run(
        ["helm", *arguments, f"--namespace={namespace}", "--kubeconfig=kubeconfig"],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    LOG.info("helm %s: exit code %d %s", " ".join(arguments[:4]), done.returncode, done.stderr)
    return done.stderr.split("Error: ", 1)[-1].strip() if done.returncode else None


def _find(charts: Path, wanted: str, version: str) -> Path | None:
    """The chart of that version, or else of any."""
    found = {
        str(chart["version"]): file.parent
        for file in sorted(charts.glob("*/Chart.yaml"))
        if (chart := yaml.safe_load(file.read_text()))["name"] == wanted
    }
    return found.get(version) or next(reversed(found.values()), None)


def _values(scope: Scope, spec: Object) -> list[str]:
    """In Flux's order, in which the last wins."""
    texts = []
    for source in spec.get("valuesFrom", []):
        key = source.get("valuesKey", "values.yaml")
        if source["kind"] == kinds.SECRET.name:
            texts.append((scope.secret(source["name"], key) or b"").decode())
        else:
            texts.append(dig(scope.get(kinds.CONFIG_MAP, source["name"]), "data", key, default=""))
    return [*texts, json.dumps(spec.get("values", {}))]
