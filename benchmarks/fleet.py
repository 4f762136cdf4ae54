"""This driver's clusters. A few go through the simulated controllers, and the rest are copies."""

import json
import re
import uuid

from benchmarks.etcd import Etcd
from benchmarks.workloads import Workloads
from magnum_capi import kinds
from magnum_capi.kube import workload_api
from magnum_capi.manifests import render
from magnum_capi.objects import decode
from magnum_capi.sandbox.controllers.knobs import Knob
from magnum_capi.sandbox.controllers.simulator import Simulator
from magnum_capi.spec import annotations
from magnum_capi.spec.names import AUTOSCALER_STATUS, CLUSTER_UUID_LABEL, Location
from tests.support.fake_api import encoded
from tests.support.waiting import eventually


class Fleet:
    def __init__(self, sandbox, conductor, folder):
        self.workloads = Workloads()
        self._conductor = conductor
        self._admin = sandbox.management.client()
        self._etcd = Etcd(sandbox.management)
        self._simulator = Simulator(sandbox.management.kubeconfig("controllers"), folder)

    def settle(self, cluster):
        """Runs the controllers and the status job in turns, until the operation is complete."""

        def complete():
            self._simulator.settle(Location.usual(cluster).namespace)
            return self._conductor.poll("status", [cluster]).pop().endswith("_COMPLETE")

        eventually(complete, lambda: self._conductor.call("describe", cluster), timeout=900)
        self._simulator.settle(Location.usual(cluster).namespace)

    def delete(self, clusters):
        """All at once, since a namespace takes seconds to go."""
        left = set(clusters)
        for cluster in clusters:
            self._conductor.delete_cluster(cluster)

        def gone():
            for cluster in list(left):
                self._simulator.settle(Location.usual(cluster).namespace)
                if self._conductor.poll("status", [cluster]) == {"DELETE_COMPLETE"}:
                    left.remove(cluster)
            return not left

        eventually(gone, lambda: self._conductor.call("describe", min(left)), timeout=900)

    def start_waiting(self, cluster, group):
        """Adds a group whose servers never finish booting."""
        namespace = self._admin.get(kinds.NAMESPACE, None, Location.usual(cluster).namespace)
        self._admin.patch(namespace, {"metadata": {"annotations": {Knob.HOLD.key: "boot"}}})
        self._conductor.create_group(cluster, group)
        for _ in range(2):
            self._simulator.settle(Location.usual(cluster).namespace)
            self._conductor.poll("status", [cluster])

    def copy(self, seed, count):
        """Returns the UUIDs of new clusters that are in the same state as this one."""
        health = self._health(seed)
        names, groups = (
            Location.usual(seed),
            self._conductor.call("describe", seed)["groups"].values(),
        )
        objects, status = list(self._objects(names)), self._autoscaler_status(names)
        uids, text = [obj["metadata"]["uid"] for obj in objects], json.dumps(objects)
        renamings = [_renaming(names, groups) for _ in range(count)]
        self._conductor.call("copy_rows", seed, renamings)
        for renaming in renamings:
            copy = Location.usual(renaming[seed])
            config = self.workloads.add(copy.uuid, _renamed(status, renaming))
            new_uids = {uid: str(uuid.uuid4()) for uid in uids}
            self._store(copy, json.loads(_renamed(text, renaming | new_uids)), config)
        last = Location.usual(renamings[-1][seed])
        eventually(lambda: all(self._conductor.call("fill", [last.namespace])[1]))
        eventually(lambda: self._health(last.uuid) == health, lambda: self._health(last.uuid))
        return [renaming[seed] for renaming in renamings]

    def touch(self, cluster):
        """Changes a machine, in a field that the driver does not read."""
        machine = self._admin.list(kinds.MACHINE, Location.usual(cluster).namespace)[0]
        self._admin.patch(machine, {"metadata": {"annotations": {"touched": str(uuid.uuid4())}}})

    def nudge(self, cluster):
        """Changes a field of a machine that the driver reads, in a way that calls for no write."""
        machine = self._admin.list(kinds.MACHINE, Location.usual(cluster).namespace)[0]
        status = {"nodeRef": {"name": f"node-{uuid.uuid4().hex[:8]}"}}
        self._admin.patch(machine, {"status": status}, "status")

    def _health(self, cluster):
        self._conductor.poll("health", [cluster])
        reason = self._conductor.call("describe", cluster)["health_status_reason"]
        return re.sub(r"k-[0-9a-f]{12}[-0-9a-z]*", "", str(reason))

    def _objects(self, names):
        yield self._admin.get(kinds.NAMESPACE, None, names.namespace)
        for kind in decode.KINDS[1:]:
            selector = "" if kind in (kinds.SECRET, kinds.OPENSTACK_SERVER) else CLUSTER_UUID_LABEL
            yield from self._admin.list(kind, names.namespace, selector)

    def _autoscaler_status(self, names):
        secret = self._admin.get(kinds.SECRET, names.namespace, names.kubeconfig)
        access = workload_api.Access.from_secret(secret)
        return workload_api.config_map(access, "kube-system", AUTOSCALER_STATUS, 60)["status"]

    def _store(self, names, objects, kubeconfig):
        [secret] = (obj for obj in objects if obj["metadata"]["name"] == names.kubeconfig)
        objects.remove(secret)
        version = self._etcd.put([secret | {"data": {"value": encoded(kubeconfig.encode())}}])
        key = f'"{annotations.KUBECONFIG_VERSION}": '
        renaming = {f'{key}"{secret["metadata"]["resourceVersion"]}"': f'{key}"{version}"'}
        self._etcd.put(map(_stamped_again, json.loads(_renamed(json.dumps(objects), renaming))))


def _stamped_again(obj):
    """With the hash of a renamed object, which the driver would otherwise have to correct."""
    metadata = obj["metadata"]
    if metadata.get("annotations", {}).pop(annotations.DIGEST, None):
        own = {key: metadata.get(key) for key in ("name", "namespace", "labels", "annotations")}
        written = {key: value for key, value in obj.items() if key != "status"}
        written["metadata"] = {key: value for key, value in own.items() if value}
        metadata["annotations"] = render.stamped(written)["metadata"]["annotations"]
    return obj


def _renaming(names, groups):
    """Longer names first, since they contain the shorter."""
    copy, new = Location.usual(str(uuid.uuid4())), {group: str(uuid.uuid4()) for group in groups}
    objects = {names.group(old): copy.group(group) for old, group in new.items()}
    objects[f"-{names.machine_mark}-"] = f"-{copy.machine_mark}-"
    return {**objects, names.cluster: copy.cluster, names.uuid: copy.uuid, **new}


def _renamed(text, renaming):
    for old, new in renaming.items():
        text = text.replace(old, new)
    return text
