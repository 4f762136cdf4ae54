"""The real API server takes the DaemonSet that a refresh delivers."""

import json

from magnum_capi.manifests import metadata_block
from magnum_capi.manifests.render import Renderer
from tests.support.planning import plan


def test_the_daemon_set_is_valid_and_follows_the_mirror(kube):
    cluster = plan({"container_infra_prefix": "mirror.example/k8s"}).record.cluster
    body = json.loads(metadata_block.daemon_set(Renderer(cluster), envoy=True))
    path = "/apis/apps/v1/namespaces/kube-system/daemonsets?dryRun=All&fieldValidation=Strict"
    pod = kube.client().request("POST", path, json=body).json()["spec"]["template"]["spec"]
    assert {each["image"] for each in (*pod["initContainers"], *pod["containers"])} == {
        f"mirror.example/k8s/kube-proxy:{cluster.version}",
        "mirror.example/k8s/pause:3.10",
    }
