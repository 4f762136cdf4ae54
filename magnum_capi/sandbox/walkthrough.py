"""The demo's steps. Each runs the commands that a user would, and checks what they led to."""

import shlex
import textwrap
import time
from collections.abc import Callable
from typing import Any

from magnum_capi import kinds
from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.stack import Sandbox
from magnum_capi.spec.names import Location

CLUSTER = "demo"
GROUP = "default-worker"
SPREAD = "web"
BOUND = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
TIMEOUT = 300


class Walkthrough:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._magnum = sandbox.magnum()
        self._kube = sandbox.management.client()
        self._namespace = ""

    def run(self) -> None:
        steps = {
            "Create a cluster that autoscales between 1 and 5 workers": self._create,
            "See what the driver wrote to the management cluster": self._show_objects,
            "Pods need 4 nodes (simulated), and the simulated autoscaler scales up": self._scale_up,
            "Magnum learns the new count": self._show_count,
            "Someone removes a bound, and the driver puts it back": self._repair,
            "Change the bounds through Magnum": self._change_bounds,
            "Put the cluster to sleep while its pods still wait, and wake it": self._sleep,
            "Add a group in two zones, and let one zone run out of hosts (simulated)": self._spread,
            "Pods need 4 nodes, and the driver fails over to the other zone": self._fail_over,
            "A pod needs 10 cores (simulated), and gets a flavor that has them": self._pick_flavor,
            "Delete the cluster": self._delete,
        }
        for number, (title, step) in enumerate(steps.items(), 1):
            print(f"\n{number}. {title}\n", flush=True)
            step()

    def _create(self) -> None:
        self._command(
            f"openstack coe cluster create {CLUSTER} --cluster-template k8s-1.34 --node-count 2 "
            "--merge-labels --labels auto_scaling_enabled=true,min_node_count=1,max_node_count=5"
        )
        self._wait("CREATE_COMPLETE", lambda: self._cluster().get("status") == "CREATE_COMPLETE")
        self._wait("HEALTHY", lambda: self._cluster()["health_status"] == "HEALTHY")
        self._namespace = Location.usual(self._cluster()["uuid"]).namespace
        self._command(
            f"openstack coe cluster show {CLUSTER} "
            "-c status -c health_status -c node_count -c coe_version -c api_address"
        )

    def _show_objects(self) -> None:
        self._kubectl(
            "get clusters,openstackclusters,kubeadmcontrolplanes,machinedeployments,helmreleases "
            "-o name"
        )
        self._expect_deployment(2, "1", "5")

    def _scale_up(self) -> None:
        self._kubectl(f"annotate machinedeployments --all {Knob.DEMAND.key}=4")
        self._expect_deployment(4, "1", "5")

    def _show_count(self) -> None:
        self._wait("a node count of 4", lambda: self._group()["node_count"] == 4)
        self._show_group()

    def _repair(self) -> None:
        self._kubectl(f"annotate machinedeployments --all {BOUND.format('max')}-")
        self._expect_deployment(4, "1", "5")

    def _change_bounds(self) -> None:
        self._command(
            f"openstack coe nodegroup update {CLUSTER} {GROUP} --min-nodes 2 --max-nodes 9"
        )
        self._expect_deployment(4, "2", "9")
        self._wait("UPDATE_COMPLETE", lambda: self._cluster()["status"] == "UPDATE_COMPLETE")
        self._show_group()

    def _sleep(self) -> None:
        def reasons() -> dict[str, str]:
            return dict(self._cluster()["health_status_reason"])

        self._command(f"openstack coe cluster hibernate {CLUSTER} --wait")
        self._expect_deployment(0, "0", "0")
        self._wait("health to know", lambda: "0 of 0" in reasons()[f"nodegroup/{GROUP}"])
        said = f"{reasons()['hibernation']} {reasons()[f'nodegroup/{GROUP}']}"
        _say(textwrap.fill(f"It is {self._cluster()['health_status']}: {said}", 96))
        self._command(f"openstack coe cluster wake {CLUSTER} --wait")
        self._expect_deployment(4, "2", "9")

    def _spread(self) -> None:
        self._command(
            f"openstack coe nodegroup create {CLUSTER} {SPREAD} --node-count 0 --max-nodes 4 "
            "--merge-labels --labels 'availability_zones=az1 nova'"
        )
        self._wait("both zones", lambda: len(self._zones()) == 2)
        self._wait("the group", lambda: self._group(SPREAD)["status"] == "CREATE_COMPLETE")
        self._show_zones()
        full = Knob.SERVER_FAULT.narrowed("az1")
        self._kubectl(f"annotate namespace {self._namespace} '{full}=No valid host was found'")

    def _fail_over(self) -> None:
        def reason() -> str:
            return str(self._cluster()["health_status_reason"].get(f"nodegroup/{SPREAD}"))

        self._kubectl(f"annotate namespace {self._namespace} {Knob.DEMAND.narrowed(SPREAD)}=4")
        self._wait("4 nodes in nova", lambda: "4 of 4 nodes ready" in reason())
        self._show_zones()
        _say(textwrap.fill(f"Health says: {reason()}", 96))

    def _pick_flavor(self) -> None:
        def reason() -> str:
            return str(self._cluster()["health_status_reason"].get(f"nodegroup/{GROUP}"))

        self._command(
            f"openstack coe nodegroup label set {CLUSTER} {GROUP} 'autoscaler_flavors=m1.*'"
        )
        first = Location.usual(self._cluster()["uuid"]).group(self._group()["uuid"])
        pod = f"{Knob.POD_CORES.key}=10 {Knob.DEMAND.key}=5"
        self._kubectl(f"annotate machinedeployment {first} --overwrite {pod}")
        self._wait("a large node", lambda: "4 m1.medium, 1 m1.2xlarge" in reason())
        _say(textwrap.fill(f"Health says: {reason()}", 96))

    def _show_zones(self) -> None:
        for zone, sizes in sorted(self._zones().items()):
            _say(
                "MachineDeployment in {}: replicas {}, min-size {}, max-size {}".format(
                    zone, *sizes
                )
            )

    def _zones(self) -> dict[str, tuple[object, ...]]:
        return {
            zone: _sizes(each)
            for each in self._kube.list(kinds.MACHINE_DEPLOYMENT, self._namespace)
            if (zone := each["spec"]["template"]["spec"].get("failureDomain"))
        }

    def _delete(self) -> None:
        self._command(f"openstack coe cluster delete {CLUSTER}")
        self._wait("the cluster to go", lambda: not self._cluster())
        self._wait(
            "its namespace to go",
            lambda: not self._kube.get(kinds.NAMESPACE, None, self._namespace),
        )
        self._wait("its application credential to go", lambda: not self._credentials())
        _say("No cluster, namespace or application credential is left.")

    def _show_group(self) -> None:
        self._command(
            f"openstack coe nodegroup show {CLUSTER} {GROUP} "
            "-c node_count -c min_node_count -c max_node_count -c status"
        )

    def _expect_deployment(self, replicas: int, minimum: str, maximum: str) -> None:
        self._wait(
            f"{replicas} replicas within {minimum} and {maximum}",
            lambda: self._deployment() == (replicas, minimum, maximum),
        )
        _say("MachineDeployment: replicas {}, min-size {}, max-size {}".format(*self._deployment()))

    def _deployment(self) -> tuple[object, ...]:
        [deployment] = self._kube.list(kinds.MACHINE_DEPLOYMENT, self._namespace)
        return _sizes(deployment)

    def _cluster(self) -> dict[str, Any]:
        clusters = self._magnum.request("GET", "/clusters/detail")["clusters"]
        return clusters[0] if clusters else {}

    def _group(self, name: str = GROUP) -> dict[str, Any]:
        return self._magnum.request("GET", f"/clusters/{CLUSTER}/nodegroups/{name}")

    def _credentials(self) -> list[object]:
        session = self._sandbox.session(accounts.TENANT)
        user = f"{self._sandbox.settings.keystone_url}/users/{session.get_user_id()}"
        return list(
            session.get(f"{user}/application_credentials").json()["application_credentials"]
        )

    def _kubectl(self, arguments: str) -> None:
        self._command(f"kubectl -n {self._namespace} {arguments}")

    def _command(self, line: str) -> None:
        _say(f"$ {line}")
        done = self._sandbox.run(*shlex.split(line))
        if done.returncode:
            raise SandboxError(f"The command failed: {done.stdout}{done.stderr}")
        _say(done.stdout.rstrip())

    def _wait(self, goal: str, reached: Callable[[], bool]) -> None:
        """Shows Magnum's reason whenever it changes."""
        deadline = time.monotonic() + TIMEOUT
        shown = None
        while not reached():
            cluster = self._cluster()
            status = cluster.get("status", "")
            progress = f"{status}: {cluster.get('status_reason')}"
            if status.endswith("_FAILED") or time.monotonic() > deadline:
                health = cluster.get("health_status_reason")
                raise SandboxError(f"Waited in vain for {goal}. {progress} Health: {health}")
            line = textwrap.shorten(f"... {progress}", 160, placeholder=" ...")
            if status.endswith("_IN_PROGRESS") and cluster["status_reason"] and line != shown:
                _say(line)
                shown = line
            time.sleep(0.5)


def _sizes(deployment: dict[str, Any]) -> tuple[object, ...]:
    annotations = deployment["metadata"].get("annotations", {})
    bounds = (annotations.get(BOUND.format(end)) for end in ("min", "max"))
    return deployment["spec"]["replicas"], *bounds


def _say(text: str) -> None:
    print(textwrap.indent(text, "   "), flush=True)
