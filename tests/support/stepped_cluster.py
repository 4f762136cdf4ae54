"""A plain cluster whose simulated controllers are stepped by hand."""

import base64
from pathlib import Path

import yaml

from magnum_capi.kinds import CLUSTER, CONTROL_PLANE, MACHINE, MACHINE_DEPLOYMENT, MACHINE_SET
from magnum_capi.sandbox import loopback
from tests.support.plain_cluster import PlainCluster

RECORDED = yaml.safe_load((Path(__file__).parents[1] / "data/recorded-shapes.yaml").read_text())
KINDS = (CLUSTER, CONTROL_PLANE, MACHINE_DEPLOYMENT, MACHINE_SET, MACHINE)


class SteppedCluster(PlainCluster):
    def __init__(self, client, simulator, directory, **options):
        super().__init__(client, **options)
        self.simulator, self.directory = simulator, directory
        self.settle()

    def settle(self):
        self.simulator.settle(self.namespace)

    def steps(self):
        while self.simulator.step(self.namespace):
            yield

    def read(self, config_map, with_certificate=True):
        config = self.kubeconfig()
        ca, client = self.directory / "ca.pem", self.directory / "client.pem"
        ca.write_bytes(self.ca.certificate)
        client.write_bytes(b"".join(map(base64.b64decode, config["users"][0]["user"].values())))
        server = config["clusters"][0]["cluster"]["server"]
        with loopback.session() as session:
            url = f"{server}/api/v1/namespaces/kube-system/configmaps/{config_map}"
            return session.get(url, verify=str(ca), cert=str(client) if with_certificate else None)

    def autoscaler_status(self):
        status = self.read("cluster-autoscaler-status").json()["data"]["status"]
        return _without_times(yaml.safe_load(status))


def states(obj):
    found = obj.get("status", {}).get("conditions", [])
    return sorted(f"{each['type']}={each['status']} {each['reason']}" for each in found)


def _without_times(value):
    if isinstance(value, list):
        return list(map(_without_times, value))
    if not isinstance(value, dict):
        return value
    return {
        key: "*" if each and key.lower().endswith(("time", "name")) else _without_times(each)
        for key, each in value.items()
    }
