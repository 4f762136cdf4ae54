"""The object store in memory, and what the control plane's nodes do there.

tests/functional/test_etcd_backup.py has the nodes' real script do that.
"""

import base64
import dataclasses
import json
import time

from magnum.common.context import make_admin_context

from magnum_capi import kinds
from magnum_capi.cloud.client import Client
from magnum_capi.errors import InvalidInput
from magnum_capi.operations import restore
from magnum_capi.sandbox.controllers.objects import dig, name
from magnum_capi.spec import names, snapshots
from magnum_capi.spec.snapshots import State
from tests.support.rig import tasks

INTERVAL = 3600


@dataclasses.dataclass
class Store:
    objects: dict = dataclasses.field(default_factory=dict)
    nodes_work: bool = True
    error: Exception | None = None
    left_out: set = dataclasses.field(default_factory=set)  # by the restores that were done


def install(patch, rig):
    def text(client, service, method, path, query=None, body=None):
        client.token()
        tasks.boundary("cloud", write=method != "GET")
        store = rig.cloud.store
        if store.error:
            raise store.error
        if method == "PUT":
            store.objects["restore"] = json.dumps(body)
            rig.wrote(f"{service.name} {method} {path}")
            return ""
        if path.endswith("/restore"):
            return store.objects.get("restore")
        take(rig.cluster)
        return "\n".join(store.objects)

    patch.setattr(Client, "text", text)


def needed_keys(cluster):
    """The Secrets that a new control plane node would get files from."""
    specs = (each["spec"]["kubeadmConfigSpec"] for each in cluster.objects(kinds.CONTROL_PLANE))
    files = (file for spec in specs for file in spec.get("files", ()))
    return {dig(file, "contentFrom", "secret", "name") for file in files} - {None}


def key(cluster, title=names.BACKUP_KEY, namespace=None):
    secret = cluster.rig.kube.get(kinds.SECRET, namespace or cluster.namespace, title)
    return secret and base64.b64decode(secret["data"]["key"])


def kept_key(cluster):
    return key(cluster, cluster.names.backups, names.SYSTEM_NAMESPACE)


def take(cluster):
    """The snapshot of this hour."""
    store = cluster.rig.cloud.store
    if store.nodes_work and names.BACKUP_KEY in needed_keys(cluster):
        hour = time.gmtime(time.time() // INTERVAL * INTERVAL)
        store.objects[f"{time.strftime('%Y%m%dT%H%M%SZ', hour)}-{'0' * 32}.tgz.enc"] = ""


def answer(cluster, state=State.DONE, error=""):
    """As the node does that the order names."""
    store, held = cluster.rig.cloud.store, key(cluster) or b""
    order = snapshots.verified(store.objects.get("restore", ""), held)
    if order and order.is_open(time.time()):
        cluster.rig.note(f"{order.node} has its restore {state}")
        store.left_out |= set(order.machines if state is State.DONE else ())
        answered = dataclasses.replace(order, state=state, error=error)
        store.objects["restore"] = json.dumps(snapshots.signed(answered, held))


def restoring(cluster, snapshot=None, node=None, meanwhile=answer):
    """``magnum-capi restore --yes``, which looks twice at what becomes of its order."""

    def work():
        admin = make_admin_context(all_tenants=True)
        order = restore.begin(admin, cluster.uuid, snapshot, node, write=True).order
        if restore.follow(admin, cluster.uuid, order) is not State.DONE:
            meanwhile(cluster)
            if restore.follow(admin, cluster.uuid, order) is not State.DONE:
                raise InvalidInput("It is not done yet.")

    return cluster.row and cluster.rig.task(cluster, "etcd_restore", {}, work)


def check_change(referee, before, after):
    """No key that is in use is made again or changed, and that of the snapshots is never lost."""
    obj, cluster = after or before, referee.cluster
    if obj["kind"] == kinds.SECRET.name and name(obj) in needed_keys(cluster):
        same = before and after and before["data"] == after["data"]
        referee.expect(same, f"{name(obj)} changes while it is in use")
    if obj["kind"] == kinds.NAMESPACE.name and dig(obj, "metadata", "deletionTimestamp"):
        lost = key(cluster) not in (None, kept_key(cluster)) and cluster.rig.cloud.store.objects
        referee.expect(not lost or referee.restored, "A delete loses the snapshots' key")
