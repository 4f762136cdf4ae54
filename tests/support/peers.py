"""A Magnum that has the two other Cluster API drivers beside this one, and clusters of theirs."""

import contextlib
import shutil
import sqlite3
from dataclasses import dataclass, replace

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox import accounts, crds
from magnum_capi.sandbox.cloud.cinder import TYPES
from magnum_capi.sandbox.cloud.glance import KUBE_VERSIONS
from magnum_capi.sandbox.controllers.cluster import COUNTERS
from magnum_capi.sandbox.controllers.knobs import EVERYWHERE, Knob
from magnum_capi.sandbox.controllers.objects import (
    CLUSTER_NAME,
    counter,
    labels,
    name,
    owner_reference,
    replicas,
)
from magnum_capi.sandbox.stack import Sandbox
from tests.support.magnum import DEFAULT_WORKER
from tests.support.real_cluster import PATIENCE
from tests.support.waiting import eventually

VERSION = KUBE_VERSIONS["1.33"]
FIXED = "fixed"
GROUP_LABELS = ("capi.stackhpc.com/node-group", "topology.cluster.x-k8s.io/deployment-name")
ADDON_KINDS = {
    "helmreleases": Kind("addons.stackhpc.com/v1alpha1", "HelmRelease"),
    "manifests": Kind("addons.stackhpc.com/v1alpha1", "Manifests"),
}


@dataclass(frozen=True)
class Peer:
    name: str
    driver: str
    namespace: str

    def namespace_of(self, user):
        return self.namespace.format(project=user.project_id)


HELM = Peer("magnum-capi-helm", "k8s_capi_helm_v1", "magnum-{project}")
TOPOLOGY = Peer("magnum-cluster-api", "k8s_cluster_api_ubuntu", "magnum-system")
PEERS = (HELM, TOPOLOGY)


class PeerSandbox(Sandbox):
    @property
    def environment(self):
        """What the peers read, and so whatever loads Magnum's drivers."""
        return {
            "KUBECONFIG": str(self.management.admin_kubeconfig),
            "HOME": str(self.directory / "tmp"),
            # Either would beat the kubeconfig's own CA.
            "REQUESTS_CA_BUNDLE": "",
            "CURL_CA_BUNDLE": "",
            # eventlet's pool never answers a second native thread.
            "EVENTLET_THREADPOOL_SIZE": "0",
        }

    def magnum_services(self):
        return [replace(each, env=self.environment) for each in super().magnum_services()]

    def up_with_peers(self, options, charts):
        """``charts`` is the folder of that name in capi-helm-charts."""
        chart = self.directory / "openstack-cluster"
        shutil.copytree(charts / chart.name, chart)
        shutil.copytree(charts / "cluster-addons", chart / "charts" / "cluster-addons")
        config = {
            "cinder_client.region_name": accounts.REGION,
            "capi_helm.kubeconfig_file": str(self.management.admin_kubeconfig),
            "capi_helm.helm_chart_repo": "",
            "capi_helm.helm_chart_name": str(chart),
        }
        self.up(replace(options, every_version=True, config={**options.config, **config}))
        self._furnish()

    def _furnish(self):
        kube, cloud = self.management.client(), self.cloud(accounts.ADMIN)
        for plural, kind in ADDON_KINDS.items():
            definition = crds.stand_in(kind)
            definition["metadata"]["name"] = f"{plural}.{kind.group}"
            definition["spec"]["names"]["plural"] = plural
            kube.create(definition)
        # The simulated kubelets know only this driver's add-ons.
        knob = {"metadata": {"annotations": {Knob.NO_ADDONS_NEEDED.key: "true"}}}
        kube.patch(kube.get(kinds.NAMESPACE, None, EVERYWHERE), knob)
        # magnum-cluster-api fails on a volume type with a space in its name.
        for each in TYPES:
            if " " in each["name"]:
                cloud.request("block-storage", "DELETE", f"/types/{each['id']}")
        for peer in PEERS:
            self._offer(peer)

    def _offer(self, peer):
        """An image and a public template, both with the peer's name."""
        cloud = self.cloud(accounts.ADMIN)
        image = {
            "name": peer.name,
            "visibility": "public",
            "os_distro": "ubuntu",
            "kube_version": VERSION,
            "magnum_driver": peer.driver,
        }
        image = cloud.request("image", "POST", "/v2/images", image)
        cloud.upload("image", f"/v2/images/{image['id']}/file", b"")
        self.magnum(accounts.ADMIN).create_template(
            peer.name,
            image["id"],
            public=True,
            master_lb_enabled=True,
            dns_nameserver="127.0.0.53",
            labels={"kube_tag": VERSION},
        )


def create_clusters(user, peer):
    """One with an autoscaled and a fixed group, and a plain neighbour in the same namespace."""
    scaling = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "4"}
    cluster = user.create_cluster(peer.name, name="shop", labels=scaling, merge_labels=True)
    neighbour = user.create_cluster(peer.name, name="neighbour")
    for each in (cluster, neighbour):
        each.namespace = peer.namespace_of(user)
        # The name of its Cluster, which Magnum's API does not show.
        each.title = select(user.sandbox, "cluster", "uuid", each.uuid)[0]["stack_id"]
        if peer is HELM:
            _deploy_addons(each)
    cluster.wait_for("CREATE_COMPLETE", timeout=PATIENCE)
    cluster.create_nodegroup(FIXED, node_count=2, min_node_count=2, max_node_count=2)
    cluster.wait_for("CREATE_COMPLETE", FIXED, PATIENCE)
    cluster.wait_for("UPDATE_COMPLETE", timeout=PATIENCE)
    neighbour.wait_for("CREATE_COMPLETE", timeout=PATIENCE)
    for each in (cluster, neighbour):
        wait_at_rest(each)
    return cluster, neighbour


def members(cluster, kind):
    return cluster.objects(kind, f"{CLUSTER_NAME}={cluster.title}")


def deployment(cluster, group=DEFAULT_WORKER):
    found = members(cluster, kinds.MACHINE_DEPLOYMENT)
    return next(each for each in found if group in map(labels(each).get, GROUP_LABELS))


def autoscaler(cluster):
    """The peer's own."""
    return cluster.kube.get(kinds.DEPLOYMENT, cluster.namespace, f"{cluster.title}-autoscaler")


def wait_at_rest(cluster):
    """magnum-capi-helm calls a group complete while its servers still boot."""

    def rests():
        owners = members(cluster, kinds.MACHINE_DEPLOYMENT) + members(cluster, kinds.CONTROL_PLANE)
        for owner in owners:
            counts = {counter(owner, key) for key in COUNTERS}
            assert counts == {replicas(owner)}, f"{name(owner)} has {counts} machines"
        return cluster.show()["health_status"] == "HEALTHY"

    eventually(rests, cluster.describe, PATIENCE)


def select(sandbox, table, column, value):
    """Magnum's rows, as they are stored."""
    path = sandbox.directory / "magnum" / "magnum.db"
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True, timeout=60)) as db:
        db.row_factory = sqlite3.Row
        return [*map(dict, db.execute(f"SELECT * FROM {table} WHERE {column} = ?", [value]))]


def _deploy_addons(cluster):
    """Leaves each add-on as cluster-api-addon-provider would, which does not run here."""
    title = cluster.title
    owner = cluster.kube.get(kinds.CLUSTER, cluster.namespace, title)
    headers = {"Content-Type": "application/merge-patch+json"}
    for plural, kind in ADDON_KINDS.items():
        path = f"/apis/{kind.api_version}/namespaces/{cluster.namespace}/{plural}"
        for addon in cluster.kube.request("GET", path).json()["items"]:
            if addon["spec"]["clusterName"] != title:
                continue
            marks = {
                f"{kind.group}/cluster": title,
                f"{kind.group}/target-namespace": addon["spec"]["targetNamespace"],
                f"{kind.group}/release-name": addon["spec"].get("releaseName", name(addon)),
            }
            reference = {**owner_reference(owner), "controller": False}
            metadata = {"labels": marks, "ownerReferences": [reference]}
            own = f"{path}/{name(addon)}"
            cluster.kube.request("PATCH", own, json={"metadata": metadata}, headers=headers)
            deployed = {"status": {"phase": "Deployed", "revision": 1}}
            cluster.kube.request("PATCH", f"{own}/status", json=deployed, headers=headers)
