"""A tenant's view of a real workload cluster, through the kubeconfig that Magnum gives out."""

import base64
import json

import pytest
import yaml

from magnum_capi.errors import InvalidInput
from magnum_capi.sandbox.kube_client import KubeClient
from magnum_capi.sandbox.real.upstream import Upstream
from tests.support.magnum import DEFAULT_WORKER
from tests.support.waiting import eventually

PATIENCE = 400
QUICK = {
    "auto_scaling_enabled": "true",
    "autoscaler_scale_down_unneeded_time": "10s",
    "autoscaler_scale_down_delay_after_add": "10s",
}
WORKERS = "--selector=magnum.openstack.org/nodegroup=default-worker"
# More than half of an m1.medium, so that each pod needs a node.
MOST_OF_A_NODE = {"cpu": "1500m"}


def supplied(config, crds_dir):
    """The programs that pytest's options name. Without them, the run ends."""
    folders = map(config.getoption, ("--controllers", "--chart", "--webhooks"))
    try:
        upstream = Upstream.check(*folders, crds_dir, config.getoption("--charts"))
    except InvalidInput as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
    if not upstream:
        pytest.exit("Give --controllers, --chart and --crds.", pytest.ExitCode.USAGE_ERROR)
    return upstream


class Workload:
    def __init__(self, cluster, directory):
        self._cluster = cluster
        self._directory = directory
        self._started = False
        cluster.user.openstack("coe", "cluster", "config", cluster.uuid, "--dir", str(directory))

    def kubectl(self, *args):
        kubeconfig = f"--kubeconfig={self._directory / 'config'}"
        done = self._cluster.user.sandbox.run("kubectl", kubeconfig, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def client(self):
        """For a caller that asks too often to start kubectl each time."""
        self.kubectl("create", "serviceaccount", "client")
        role = ("--clusterrole=cluster-admin", "--serviceaccount=default:client")
        self.kubectl("create", "clusterrolebinding", "client", *role)
        [entry] = yaml.safe_load((self._directory / "config").read_text())["clusters"]
        authority = self._directory / "ca.crt"
        authority.write_bytes(base64.b64decode(entry["cluster"]["certificate-authority-data"]))
        token = self.kubectl("create", "token", "client", "--duration=24h").strip()
        return KubeClient(entry["cluster"]["server"], authority, token)

    def items(self, *args):
        return json.loads(self.kubectl("get", *args, "--output=json"))["items"]

    def config_map(self, name):
        arguments = ("--namespace=kube-system", "--ignore-not-found", "--output=jsonpath={.data}")
        return self.kubectl("get", "configmap", name, *arguments)

    def wait_for_scans(self, count):
        """The autoscaler rewrites its status after each."""
        seen = set()

        def scanned():
            seen.add(self.config_map("cluster-autoscaler-status"))
            return len(seen) > count

        eventually(scanned, self._cluster.describe, PATIENCE)

    def start(self, name, replicas, resources=MOST_OF_A_NODE, **pod):
        container = {"name": name, "image": "none", "resources": {"limits": resources}}
        template = {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [container], **pod},
        }
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
        }
        manifest = self._directory / f"{name}.json"
        identity = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}}
        manifest.write_text(json.dumps({**identity, "spec": spec}))
        self._started = True
        self.kubectl("apply", f"--filename={manifest}")

    def stop_all(self):
        if self._started:
            self.kubectl("delete", "deployments", "--all")

    def wait_until_running(self, name, count):
        """Returns the names of the pods' nodes."""

        def nodes():
            pods = self.items("pods", f"--selector=app={name}")
            found = [pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"]
            return found if len(found) == count else None

        return eventually(nodes, self._cluster.describe, PATIENCE)

    def wait_for_size(self, size, group=DEFAULT_WORKER):
        """Until Magnum and the cluster's nodes agree on it."""

        def sizes():
            nodes = self.items("nodes", f"--selector=magnum.openstack.org/nodegroup={group}")
            return self._cluster.nodegroup(group)["node_count"], len(nodes)

        def explain():
            return f"{group}: Magnum and the nodes say {sizes()}\n{self._cluster.describe()}"

        eventually(lambda: sizes() == (size, size), explain, PATIENCE)
