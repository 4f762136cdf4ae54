"""Runs cluster-autoscaler as the pod of its rendered chart, or of its Deployment, would."""

import json
import logging
import subprocess
from dataclasses import dataclass

import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Object
from magnum_capi.sandbox import loopback, services
from magnum_capi.sandbox.controllers import autoscaler_pod, flux
from magnum_capi.sandbox.controllers.objects import annotations, deleting, name, replicas, uid
from magnum_capi.sandbox.controllers.scope import Scope
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.folder import write_private
from magnum_capi.sandbox.real.site import Site
from magnum_capi.sandbox.real.upstream import AUTOSCALER

LOG = logging.getLogger(__name__)
RESTART_SECONDS = 5
HELM = "meta.helm.sh/release-name"


@dataclass
class Run:
    process: str
    generation: int = 0
    template: Object | None = None


def reconcile(site: Site, scope: Scope) -> None:
    releases = filter(flux.installed, scope.all(kinds.HELM_RELEASE))
    deployments = [each for each in scope.all(kinds.DEPLOYMENT) if replicas(each)]
    sources = {
        uid(source): source
        for source in (
            *(each for each in releases if flux.chart(each) == AUTOSCALER),
            *(each for each in deployments if _is_ours(each)),
        )
        if not deleting(source)
    }
    runs: dict[str, Run] = scope.remember(Run, dict)
    for gone in runs.keys() - sources.keys():
        site.processes.stop(runs.pop(gone).process)
    for key, source in sources.items():
        process = f"{scope.namespace}-{source['kind'].lower()}-{name(source)}"
        run = runs.setdefault(key, Run(process))
        _keep(site, scope, source, run)
        scope.again_in(RESTART_SECONDS)


def _is_ours(deployment: Object) -> bool:
    """Another driver's comes from Helm, and is only pretended: its role fits another version."""
    return autoscaler_pod.is_autoscaler(deployment) and HELM not in annotations(deployment)


def _keep(site: Site, scope: Scope, source: Object, run: Run) -> None:
    if run.generation != source["metadata"]["generation"]:
        deployment = source if source["kind"] == "Deployment" else _render(site, scope, source)
        template = deployment["spec"]["template"]
        run.generation = source["metadata"]["generation"]
        if template != run.template:
            site.processes.stop(run.process)
            run.template = template
            _start(site, scope, run.process, template)
    crashed = run.template and not site.processes.pid(run.process)
    if run.template and crashed and scope.took(source, "restart", RESTART_SECONDS):
        _start(site, scope, run.process, run.template)


def _render(site: Site, scope: Scope, release: Object) -> Object:
    title = release["spec"].get("releaseName", name(release))
    argv = ["helm", "template", title, str(site.upstream.chart), "--values=-"]
    done = subprocess.run(
        [*argv, f"--namespace={scope.namespace}"],
        input=json.dumps(release["spec"].get("values", {})),
        capture_output=True,
        text=True,
        check=False,
    )
    for obj in filter(None, yaml.safe_load_all(done.stdout)):
        if obj["kind"] == "Deployment":
            scope.client.create(obj, dry_run=True)
            return dict(obj)
    raise SandboxError(f"The chart rendered no Deployment. {done.stderr}")


def _start(site: Site, scope: Scope, process: str, template: Object) -> None:
    spec, folder = template["spec"], site.state / process
    # The namespace's Pod Security level must admit it.
    metadata = {"name": AUTOSCALER, "namespace": scope.namespace}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    scope.client.create(pod, dry_run=True)

    [container] = spec["containers"]
    flags = [*container.get("command", [])[1:], *container.get("args", [])]
    secrets = {each["name"]: each["secret"] for each in spec["volumes"] if "secret" in each}
    for mount in container["volumeMounts"]:
        if secret := secrets.get(mount["name"]):
            content = scope.secret(secret["secretName"], "value")
            if content is None:
                return
            write_private(folder / "workload.kubeconfig", content.decode())
            mounted = f"={mount['mountPath']}/value"
            flags = [flag.replace(mounted, f"={folder}/workload.kubeconfig") for flag in flags]

    # In a pod, the account's token would be mounted.
    config = yaml.safe_load(site.management.admin_kubeconfig.read_text())
    token = scope.client.token_for(scope.namespace, spec["serviceAccountName"])
    config["users"][0]["user"] = {"token": token}
    write_private(folder / "management.kubeconfig", yaml.safe_dump(config))
    flags += services.flags(
        cloud_config=folder / "management.kubeconfig", address=f"{loopback.HOST}:0"
    )
    LOG.info("Starting %s: %s", process, " ".join(flags))
    site.start_supplied(process, AUTOSCALER, flags)
