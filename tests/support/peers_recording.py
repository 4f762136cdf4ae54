"""Writes down what a peer made, less its secrets and its own program text."""

import base64
import hashlib
import json
import re
from importlib import metadata
from pathlib import Path

from magnum_capi import kinds
from magnum_capi.kinds import Kind
from magnum_capi.sandbox.controllers.objects import CLUSTER_NAME, annotations, dig, name
from magnum_capi.sandbox.real.external_etcd import DISPLACED
from tests.support.keystone import KeystoneAdmin
from tests.support.peers import select

# They come and go by themselves.
PASSING = ("events", "leases")
FOLDER = Path(__file__).parents[1] / "data" / "peers"
WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", False)
CLUSTER_WEBHOOK = "validation.cluster.cluster.x-k8s.io"
LONGEST = 200
PASSWORD = re.compile(r"(application.credential.secret\W+)[\w-]+")


def record(peer, *clusters):
    seen = {"rows": _rows(clusters[0].user), **observe(*clusters)}
    objects = [*_with_local_etcd(seen.pop("objects")), _cluster_webhook(clusters[0].kube)]
    lines = ",\n".join(json.dumps(_tidy(obj), separators=(",", ":")) for obj in objects)
    head = json.dumps({"version": metadata.version(peer.name), **seen}, indent=1)[:-2]
    (FOLDER / f"{peer.name}.json").write_text(f'{head},\n "objects": [\n{lines}\n]}}\n')


def everything(kube, namespace, titles):
    """The namespace's objects, and those outside any whose names start with one of ``titles``."""
    groups = kube.request("GET", "/apis").json()["groups"]
    found = [kube.get(kinds.NAMESPACE, None, namespace)]
    for version in ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]:
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        for resource in kube.request("GET", root).json()["resources"]:
            if "watch" not in resource["verbs"] or resource["name"] in PASSING:
                continue
            home = f"/namespaces/{namespace}" * resource["namespaced"]
            found += [
                {"apiVersion": version, "kind": resource["kind"], **obj}
                for obj in kube.request("GET", f"{root}{home}/{resource['name']}").json()["items"]
                if home or name(obj).startswith(tuple(titles))
            ]
    return found


def observe(*clusters):
    user = clusters[0].user
    titles = [cluster.title for cluster in clusters]
    groups = user.sandbox.cloud(user.account).request("compute", "GET", "/os-server-groups")
    credentials = KeystoneAdmin(user.sandbox).credentials(user)
    return {
        "objects": everything(clusters[0].kube, clusters[0].namespace, titles),
        "cloud": {
            "credentials": {each["id"]: each["name"] for each in credentials},
            "server_groups": {each["id"]: each["name"] for each in groups["server_groups"]},
        },
    }


def _rows(user):
    clusters = select(user.sandbox, "cluster", "project_id", user.project_id)
    template = clusters[0]["cluster_template_id"]
    return {
        "cluster_template": select(user.sandbox, "cluster_template", "uuid", template),
        "cluster": clusters,
        "nodegroup": select(user.sandbox, "nodegroup", "project_id", user.project_id),
    }


def _with_local_etcd(objects):
    """Takes back what the sandbox does to a control plane, and restores the peer's settings."""
    displaced = {
        obj["metadata"]["labels"][CLUSTER_NAME]: annotations(obj).pop(DISPLACED)
        for obj in objects
        if DISPLACED in annotations(obj)
    }
    for obj in objects:
        config = dig(obj, "spec", "kubeadmConfigSpec") or obj.get("spec")
        if dig(config, "clusterConfiguration", "etcd", "external"):
            local = json.loads(displaced[obj["metadata"]["labels"][CLUSTER_NAME]])
            config["clusterConfiguration"]["etcd"] = {"local": local}
    return [obj for obj in objects if not name(obj).endswith("-apiserver-etcd-client")]


def _cluster_webhook(kube):
    """What refuses to let a Cluster's topology go."""
    [found] = [
        {**configuration, "webhooks": [{**webhook, "clientConfig": {}}]}
        for configuration in kube.list(WEBHOOKS)
        for webhook in configuration["webhooks"]
        if webhook["name"] == CLUSTER_WEBHOOK
    ]
    return found


def _tidy(obj):
    obj["metadata"].pop("managedFields", None)
    if obj["kind"] == "ClusterClass":
        for part, key in (("spec", "patches"), ("spec", "variables"), ("status", "variables")):
            obj[part][key] = _digest(json.dumps(obj[part][key]))
    if obj["kind"] != kinds.SECRET.name:
        return _cut(obj)
    texts = {key: base64.b64decode(value).decode() for key, value in obj.pop("data").items()}
    return {**_cut(obj), "stringData": {key: _redact(text) for key, text in texts.items()}}


def _redact(text):
    """Only a file with the cloud's credential keeps its shape, which a rotation needs.

    The rest become comments, so that they still read as YAML.
    """
    redacted, found = PASSWORD.subn(r"\1dropped", text)
    return redacted if found else f"# {_digest(text)}"


def _cut(value):
    if isinstance(value, dict):
        return {key: _cut(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_cut, value)]
    is_text = isinstance(value, str) and (len(value) > LONGEST or "\n" in value)
    return _digest(value) if is_text else value


def _digest(text):
    return f"cut-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
