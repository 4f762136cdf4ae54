"""A cluster written without the driver, for the tests of the simulators."""

import base64
import uuid

import yaml

from magnum_capi import kinds
from magnum_capi.sandbox.controllers import conditions, pki
from magnum_capi.sandbox.controllers.knobs import Knob

BOUND = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"
ADDONS = ("flannel", "openstack-cloud-controller-manager")
AUTOSCALER = "cluster-autoscaler"


def reference(kind, name):
    return {"apiGroup": kind.group, "kind": kind.name, "name": name}


class PlainCluster:
    """Cluster ``c1`` with one control plane node and a group ``w`` of one, as in the recording."""

    def __init__(self, client, addons=True):
        self.client = client
        self.namespace = f"plain-{uuid.uuid4().hex[:8]}"
        self.ca = pki.authority()
        client.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}
        )
        self.add(
            kinds.SECRET, "c1-ca", type="cluster.x-k8s.io/secret", data=self.ca.as_secret_data()
        )
        self.add_credential()
        self.add_template("small")
        self.add(kinds.BOOTSTRAP_TEMPLATE, "worker", spec={"template": {"spec": {"verbosity": 1}}})
        identity = {"name": "cloud", "cloudName": "openstack"}
        self.add(kinds.OPENSTACK_CLUSTER, "c1", spec={"identityRef": identity})
        machines = {"spec": {"infrastructureRef": reference(kinds.MACHINE_TEMPLATE, "small")}}
        plane = {"replicas": 1, "version": "v1.34.2", "machineTemplate": machines}
        self.add(kinds.CONTROL_PLANE, "c1", spec=plane)
        parts = {
            "controlPlaneRef": reference(kinds.CONTROL_PLANE, "c1"),
            "infrastructureRef": reference(kinds.OPENSTACK_CLUSTER, "c1"),
        }
        self.add(kinds.CLUSTER, "c1", {"labels": {"is": "c1"}}, spec=parts)
        self.add_group("w", 1)
        for chart in ADDONS if addons else ():
            self.add_addon(chart)

    def add(self, kind, name, metadata=None, **body):
        metadata = {"name": name, "namespace": self.namespace, **(metadata or {})}
        return self.client.create(
            {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **body}
        )

    def add_credential(self):
        clouds = {"clouds": {"openstack": {"auth": {"auth_url": "https://keystone.example"}}}}
        data = {"clouds.yaml": pki.encode(yaml.safe_dump(clouds).encode())}
        self.add(kinds.SECRET, "cloud", data=data)

    def add_template(self, flavor):
        server = {"flavor": flavor, "image": {"filter": {"name": "ubuntu"}}}
        self.add(kinds.MACHINE_TEMPLATE, flavor, spec={"template": {"spec": server}})

    def add_group(self, name, replicas, flavor="small"):
        labels = {"magnum.openstack.org/nodegroup": name}
        machine = {
            "clusterName": "c1",
            "version": "v1.34.2",
            "bootstrap": {"configRef": reference(kinds.BOOTSTRAP_TEMPLATE, "worker")},
            "infrastructureRef": reference(kinds.MACHINE_TEMPLATE, flavor),
        }
        spec = {
            "clusterName": "c1",
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": machine},
        }
        named = {"annotations": {"magnum.openstack.org/nodegroup-name": name}}
        self.add(kinds.MACHINE_DEPLOYMENT, name, named, spec=spec)

    def add_release(self, chart, **spec):
        source = {"kind": "HelmRepository", "name": AUTOSCALER, "namespace": "magnum-capi-system"}
        spec = {"interval": "1h", "chart": {"spec": {"chart": chart, "sourceRef": source}}, **spec}
        self.add(kinds.HELM_RELEASE, chart, spec=spec)

    def add_addon(self, chart):
        self.add_release(chart, kubeConfig={"secretRef": {"name": "c1-kubeconfig"}})

    def add_autoscaler(self, resources):
        self.add(kinds.SERVICE_ACCOUNT, AUTOSCALER)
        self.add(kinds.ROLE, AUTOSCALER, rules=self.rules(resources))
        self.add(
            kinds.ROLE_BINDING,
            AUTOSCALER,
            roleRef=reference(kinds.ROLE, AUTOSCALER),
            subjects=[{"kind": "ServiceAccount", "name": AUTOSCALER}],
        )
        values = {
            "cloudProvider": "clusterapi",
            "clusterAPIMode": "kubeconfig-incluster",
            "clusterAPIKubeconfigSecret": "c1-kubeconfig",
            "autoDiscovery": {"clusterName": "c1", "namespace": self.namespace},
            "rbac": {"serviceAccount": {"name": AUTOSCALER}},
        }
        self.add_release(AUTOSCALER, values=values)

    @staticmethod
    def rules(resources):
        verbs = ["get", "list", "watch", "update", "patch"]
        return [{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]

    def get(self, kind, name):
        return self.client.get(kind, self.namespace, name)

    def all(self, kind, selector=""):
        return self.client.list(kind, self.namespace, selector)

    def workers(self, group="w"):
        return self.all(kinds.MACHINE, f"magnum.openstack.org/nodegroup={group}")

    def condition(self, kind, name, type):
        return conditions.get(self.get(kind, name), type)

    def patch(self, kind, name, **changes):
        self.client.patch(self.get(kind, name), changes)

    def turn(self, knob: Knob, value, kind=kinds.CLUSTER, name="c1"):
        self.patch(kind, name, metadata={"annotations": {knob.key: value}})

    def bound(self, group, low, high):
        marks = {BOUND.format("min"): str(low), BOUND.format("max"): str(high)}
        self.patch(kinds.MACHINE_DEPLOYMENT, group, metadata={"annotations": marks})

    def kubeconfig(self):
        secret = self.get(kinds.SECRET, "c1-kubeconfig")
        return yaml.safe_load(base64.b64decode(secret["data"]["value"]))
