"""The keys of a cluster's Secrets and snapshots, and the control plane's files for both."""

import base64
import json
import zlib

from magnum_capi.addons.cloud import CLOUD_CONTROLLER
from magnum_capi.kinds import Object
from magnum_capi.manifests.render import BareRenderer, Renderer, movable
from magnum_capi.spec import annotations, etcd, names

KEY = "key"
TIMER = "etcd-backup.timer"
# Seconds for which a node waits for the API on restored data, before it takes the old data back.
PATIENCE = 900

_FOLDER = "/etc/kubernetes/etcd-backup"
_PATHS = {names.ENCRYPTION_KEY: etcd.ENCRYPTION_CONFIG, names.BACKUP_KEY: f"{_FOLDER}/key"}


def key_secret(renderer: BareRenderer, name: str, random: bytes) -> Object:
    text = base64.b64encode(random).decode()
    if name == names.ENCRYPTION_KEY:
        provider = {"secretbox": {"keys": [{"name": "first", "secret": text}]}}
        about = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
        resources = [{"resources": ["secrets"], "providers": [provider]}]
        text = json.dumps({**about, "resources": resources})
    # With the line's end, it is the same bytes as the file that Cluster API makes of it.
    data = {KEY: base64.b64encode(f"{text}\n".encode()).decode()}
    obj = renderer.object("cloud-secret", name, annotations={}, data=data)
    return movable(obj) | {"immutable": True}


def kept_key(renderer: BareRenderer, secret: Object) -> Object:
    """The copy that outlives the cluster. With the cluster's labels, it would be taken for one."""
    labels = {names.COMPONENT_LABEL: names.BACKUP_KEY, names.MOVE_LABEL: ""}
    about: Object = {
        "name": renderer.names.backups,
        "namespace": names.SYSTEM_NAMESPACE,
        "labels": labels,
    }
    about["annotations"] = {
        annotations.CLUSTER_NAME: renderer.cluster.name,
        annotations.PROJECT: renderer.cluster.project_id,
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": about, "data": secret["data"]}


def files(renderer: Renderer) -> list[Object]:
    """As Cluster API takes them. It reads the keys itself, so that no other object holds one."""
    found = [
        _file(_PATHS[name], "0600", contentFrom={"secret": {"name": name, "key": KEY}})
        for name in etcd.keys(renderer.cluster.etcd)
    ]
    if renderer.cluster.etcd.backup_interval:
        found += [
            _packed("/usr/local/sbin/etcd-backup", "0755", renderer.text("node/etcd-backup.py")),
            _packed(f"{_FOLDER}/settings.json", "0644", json.dumps(_settings(renderer))),
        ]
    return found


def _settings(renderer: Renderer) -> Object:
    cluster = renderer.cluster
    controller = next((a for a in cluster.addons if a.name == CLOUD_CONTROLLER.name), None)
    return {
        "container": renderer.names.backups,
        "interval": cluster.etcd.backup_interval,
        "keep": cluster.etcd.backup_keep,
        "patience": PATIENCE,
        "proxy": {name.lower(): value for name, value in cluster.host.proxy_environment},
        # A restore leaves these as they are. The first holds the credential.
        "current": [
            ["secret/cloud-config", f"--namespace={(controller or CLOUD_CONTROLLER).namespace}"],
            ["configmap/kubeadm-config", "--namespace=kube-system"],
        ],
        "readme": renderer.text("node/etcd-backup.txt"),
    }


def _packed(path: str, permissions: str, text: str) -> Object:
    """As they are, these would take a third of the user data that Nova allows."""
    content = base64.b64encode(zlib.compress(text.encode(), 9, wbits=31)).decode()
    return _file(path, permissions, encoding="gzip+base64", content=content)


def _file(path: str, permissions: str, **content: object) -> Object:
    return {"path": path, "owner": "root:root", "permissions": permissions, **content}
