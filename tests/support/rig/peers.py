"""The other drivers' recorded clusters, loaded into the rig. See tests/data/README.rst.

``rig.start(*HELM)`` gives ``shop`` as ``rig.cluster``, with a neighbour in its namespace. Its
default worker is at 1, in 1..4, and its group ``fixed`` is at 2. The peers' own code does not run.
"""

import json
import re
import time
from pathlib import Path
from types import SimpleNamespace

from magnum import objects as magnum_objects
from magnum.conductor.handlers.common import cert_manager
from magnum.drivers.common.driver import Driver

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.sandbox.controllers import fleet, pki
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.objects import (
    CLONED_FROM,
    annotations,
    dig,
    labels,
    name,
    replicas,
    uid,
)
from tests.support.rig import conductor, referee, topology
from tests.support.rig.api import NAMESPACES, WEBHOOKS
from tests.support.rig.cluster import (
    NEIGHBOUR,
    OWNER,
    PROJECT,
    VERSIONS,
    WORKER,
    Cluster,
    is_neighbours,
)

FIXED = "fixed"
# The Cluster of ``rig.cluster``.
NAME = "kube-shop"
RECORDED_BY = "rig.magnum-capi/recorded-by"
DRIVERS = ("k8s_capi_helm_v1", "k8s_cluster_api_ubuntu")
GROUP_LABELS = (topology.GROUP, "capi.stackhpc.com/node-group")


def helm(rig):
    _load(rig, "magnum-capi-helm")


def with_topology(rig):
    _load(rig, "magnum-cluster-api")


def exempted(rig):
    """An operator has exempted the driver from the webhook that keeps a Cluster's topology."""
    for configuration in [*rig.api.shelves[WEBHOOKS].values()]:
        condition = {"name": "adoption", "expression": "false"}
        webhooks = [{**each, "matchConditions": [condition]} for each in configuration["webhooks"]]
        rig.kube.patch(configuration, {"webhooks": webhooks})


HELM, TOPOLOGY = (helm,), (with_topology, exempted)
PEERS = {"magnum-capi-helm": HELM, "magnum-cluster-api": TOPOLOGY}


def install(patch):
    """Magnum finds the peers' drivers, whose polls here do nothing."""
    idle = SimpleNamespace(
        update_cluster_status=lambda *details, **more: None, get_monitor=lambda *details: None
    )
    installed = Driver.get_driver

    def get_driver(server_type, os, coe, driver_name=None):
        return idle if driver_name in DRIVERS else installed(server_type, os, coe, driver_name)

    patch.setattr(Driver, "get_driver", staticmethod(get_driver))


def recording(peer):
    return Path(__file__).parents[2] / f"data/peers/{peer}.json"


def namespace_in(api):
    found = api.shelves.get(NAMESPACES, {}).values()
    return next((name(each) for each in found if RECORDED_BY in annotations(each)), None)


def neighbour(rig):
    return Cluster(rig, NEIGHBOUR)


def deployment(rig, group=WORKER):
    """By the peer's own label, so also before an adoption."""
    found = rig.cluster.objects(kinds.MACHINE_DEPLOYMENT)
    return next(each for each in found if group in map(labels(each).get, GROUP_LABELS))


def nodes(rig):
    """What no change of driver may replace."""
    found = (*rig.cluster.objects(kinds.MACHINE), *rig.cluster.objects(kinds.MACHINE_SET))
    return {uid(each) for each in found if "deletionTimestamp" not in each["metadata"]}


def remains(rig):
    """All that ``rig.cluster`` has anywhere."""
    own = re.compile(f"{NAME}|{rig.cluster.uuid}")
    found = [
        *(f"{obj['kind']} {name(obj)}" for obj in rig.api.everything()),
        *(f"{each['name']} in the cloud" for each in rig.cloud.named("")),
    ]
    return [*filter(own.search, found), *rig.cluster.remains()]


class Referee(referee.Referee):
    """It judges errors, the neighbour, counts and a delete's remains, but no loss of nodes."""

    def committed(self, task, statement):
        self._note_rows()

    def called_cloud(self, task, call):
        self._note_rows()

    def changed(self, task, change):
        obj = change.obj
        if task and task.cluster is self.cluster:
            shared = name(obj).startswith("magnum-v")  # a ClusterClass and its templates
            self.expect(not (shared or is_neighbours(obj)), f"{task} touches {name(obj)}")

    def check_settled(self):
        self.expect(self._foreign() == self._others, "Another cluster is touched")
        if not (row := self.cluster.row):
            self.expect(not remains(self.rig), f"A delete leaves {remains(self.rig)}")
        elif row["stack_id"] != NAME and not self.damaged:
            for title, group in self.cluster.groups.items():
                live = self.cluster.parts(group["uuid"])
                agreed = live and sum(map(replicas, live)) == group["node_count"]
                failed = group["status"].endswith("_FAILED")
                self.expect(agreed or failed, f"The row of {title} has another count")
        self.check()

    def _foreign(self):
        other = neighbour(self.rig)
        theirs = [
            (uid(obj), obj.get("spec"), obj.get("data"), "deletionTimestamp" in obj["metadata"])
            for obj in self.rig.api.everything()
            if is_neighbours(obj)
        ]
        own = re.compile(f"{NEIGHBOUR}|{other.uuid}")
        cloud = [each for each in self.rig.cloud.named("") if own.search(each["name"])]
        return super()._foreign(), sorted(theirs, key=repr), cloud, other.row, other.groups


def _load(rig, peer):
    data = _with_the_rigs_names(rig, recording(peer))
    for table, rows in data["rows"].items():
        numbered = [{**row, "id": row["id"] + 100} for row in rows]
        rig.database.replace(table, [*rig.database.select(table), *numbered])
    for credential, title in data["cloud"]["credentials"].items():
        rig.cloud.credentials[credential] = {"id": credential, "name": title, "user": OWNER}
    for group, title in data["cloud"]["server_groups"].items():
        own = {"members": [], "project_id": PROJECT}
        rig.cloud.server_groups[group] = {"id": group, "name": title, **own}
    objects = {(obj["kind"], name(obj)): obj for obj in data["objects"]}
    for row in data["rows"]["cluster"]:
        for title, files in _fresh_keys(row).items():
            objects[kinds.SECRET.name, f"{row['stack_id']}-{title}"]["stringData"] = files
    api = rig.api.copy()
    for obj in objects.values():
        _suit_simulators(obj, objects, peer)
        api.overwrite(None, obj)
    rig.load(time.time(), api, rig.cloud, {})
    rig.step_controllers()
    # The simulators have had their first say, so from here on the neighbour must stay as it is.
    rig.referee = Referee(rig, rig.cluster)


def _with_the_rigs_names(rig, path):
    text = path.read_text()
    rows = json.loads(text)["rows"]
    [template], clusters = rows["cluster_template"], {row["name"]: row for row in rows["cluster"]}
    shop, other = clusters["shop"], clusters["neighbour"]
    for old, new in {
        shop["uuid"]: rig.cluster.uuid,
        shop["stack_id"]: NAME,
        other["uuid"]: identifier(NEIGHBOUR),
        other["stack_id"]: NEIGHBOUR,
        shop["project_id"]: PROJECT,
        shop["user_id"]: OWNER,
        shop["coe_version"]: VERSIONS[0],
        template["image_id"]: identifier(VERSIONS[0]),
        shop["created_at"][:10]: "2027-01-01",  # before the rig's clock starts
    }.items():
        text = text.replace(old, new)
    return json.loads(re.sub(r"http://127\.0\.0\.1:\d+", "https://cloud.invalid", text))


def _fresh_keys(row):
    """Has Magnum make the cluster's CAs. Gives each Secret's files, by the end of its name."""
    context = conductor.user_context(OWNER, PROJECT)
    cluster = magnum_objects.Cluster.get_by_uuid(context, row["uuid"])
    cert_manager.generate_certificates_to_cluster(cluster, context)
    cluster.save()
    files = {}
    for purpose, kind in (("ca", None), ("etcd", "etcd"), ("proxy", "front-proxy")):
        made = cert_manager.get_cluster_ca_certificate(cluster, context, kind)
        key = made.get_decrypted_private_key().decode()
        files[purpose] = {"tls.crt": made.get_certificate(), "tls.key": key}
    authority = pki.Pair(*(text.encode() for text in files["ca"].values()))
    kubeconfig = pki.kubeconfig(row["stack_id"], row["api_address"], authority)
    return {**files, "kubeconfig": {"value": kubeconfig.decode()}}


def _suit_simulators(obj, objects, peer):
    notes = {}
    obj["metadata"].setdefault("generation", 1)  # The rig's API counts one for every kind.
    if obj["kind"] == kinds.SECRET.name:
        texts = obj.pop("stringData")
        obj["data"] = {key: pki.encode(text.encode()) for key, text in texts.items()}
    elif obj["kind"] == kinds.NAMESPACE.name:
        notes = {RECORDED_BY: peer, Knob.NO_ADDONS_NEEDED.key: "true"}
    elif obj["kind"] == kinds.MACHINE.name:
        # A simulated Machine notes its templates on itself.
        [reference] = obj["metadata"]["ownerReferences"]
        owner = objects[reference["kind"], reference["name"]]
        spec = (dig(owner, "spec", "template") or fleet.template_of_control_plane(owner))["spec"]
        notes = {
            CLONED_FROM: spec["infrastructureRef"]["name"],
            fleet.BOOTSTRAPPED_FROM: spec["bootstrap"]["configRef"]["name"],
        }
    if notes:
        obj["metadata"]["annotations"] = {**annotations(obj), **notes}
