"""One cluster: a tenant's requests, and what an observer sees of it.

A request reads its rows at once, as magnum-api does, and returns the conductor's task unstarted. So
the rows in the message grow stale while the task waits. None means that magnum-api would refuse.
"""

import functools
import importlib
import json
import uuid

from magnum import objects
from magnum.common import exception
from magnum.common.context import make_admin_context

from magnum_capi import kinds
from magnum_capi.cli.example import identifier
from magnum_capi.driver import ENTRY_POINT
from magnum_capi.operations import adopt, operator
from magnum_capi.sandbox.controllers.objects import labels, name
from magnum_capi.spec import names
from magnum_capi.spec.names import Location
from tests.support.rig import conductor

PROJECT, OWNER, COLLEAGUE = "project", "owner", "colleague"
VERSIONS = ("v1.33.5", "v1.34.3", "v1.35.1")
WORKER, MASTER = "default-worker", "default-master"
NEIGHBOUR = "k-neighbour"  # another cluster, whose objects may lie in the same namespace


def create_templates():
    for version in VERSIONS:
        create_template(version, version)


def create_template(name, image, **fields):
    """An image is named after its Kubernetes version."""
    defaults = {
        "uuid": identifier(name),
        "name": name,
        "project_id": PROJECT,
        "user_id": OWNER,
        "image_id": image,
        "coe": "kubernetes",
        "server_type": "vm",
        "cluster_distro": "ubuntu-magnum-capi",
        "driver": "k8s_magnum_capi_v1",
        "network_driver": "calico",
        "external_network_id": "public",
        "flavor_id": "m1.medium",
        "master_flavor_id": "m1.medium",
        "labels": {},
    }
    objects.ClusterTemplate(conductor.user_context(OWNER, PROJECT), **defaults | fields).create()
    return name


class Cluster:
    def __init__(self, rig, name):
        self.rig, self.name = rig, name
        self.uuid = identifier(name)
        self.names = Location.usual(self.uuid)
        self._context = conductor.user_context(OWNER, PROJECT)

    # What an observer sees

    @property
    def row(self):
        return next(iter(self.rig.database.select("cluster", uuid=self.uuid)), None)

    @property
    def namespace(self):
        """Where its Cluster is."""
        return (self is not self.rig.bystander and self.rig.shared) or self.names.namespace

    @property
    def groups(self):
        found = self.rig.database.select("nodegroup", cluster_id=self.uuid)
        return {group["name"]: group for group in found}

    def objects(self, kind, group=None):
        selector = f"{names.GROUP_UUID_LABEL}={self.groups[group]['uuid']}" if group else ""
        found = self.rig.kube.list(kind, self.namespace, selector)
        return [obj for obj in found if not is_neighbours(obj)]

    def parts(self, group_uuid):
        """The objects that hold a group's nodes, with the first placement's first."""
        found = (*self.objects(kinds.MACHINE_DEPLOYMENT), *self.objects(kinds.CONTROL_PLANE))
        return sorted(
            (o for o in found if labels(o).get(names.GROUP_UUID_LABEL) == group_uuid), key=name
        )

    def scalable(self, group_uuid):
        own = (self.names.group(group_uuid), self.names.control_plane)
        parts = self.parts(group_uuid)
        return next((each for each in parts if name(each) in own or self.rig.shared), None)

    def deployment(self, group=WORKER):
        return self.scalable(self.groups[group]["uuid"])

    def remains(self):
        """All that the cluster has anywhere."""
        prefix = self.names.cloud_prefix
        kube = self.rig.api.everything(self.names.namespace)
        return [
            *(f"{obj['kind']} {obj['metadata']['name']}" for obj in kube),
            *(f"{_title(each)} {each['name']}" for each in self.rig.cloud.named(prefix)),
            *(f"row {row['name']}" for row in filter(None, [self.row, *self.groups.values()])),
        ]

    # Requests

    def create(self, node_count=2, template=VERSIONS[0], fields=(), **labels):
        cluster = objects.Cluster(
            self._context,
            uuid=self.uuid,
            name=self.name,
            project_id=PROJECT,
            user_id=OWNER,
            cluster_template_id=identifier(template),
            labels=labels,
            flavor_id="m1.medium",
            master_flavor_id="m1.medium",
            docker_volume_size=None,
            floating_ip_enabled=True,
            master_lb_enabled=True,
            create_timeout=60,
        )
        cluster.update(dict(fields))
        return self._send("cluster_create", {}, cluster, 1, node_count, cluster.create_timeout)

    def update(self, count):
        cluster, group = self.read(WORKER)
        if not group:
            return None
        health = (cluster.health_status, cluster.health_status_reason)
        facts = {"group": group.uuid, "count": count}
        return self._send("cluster_update", facts, cluster, count, *health)

    def resize(self, count, group=WORKER, remove=()):
        cluster, group = self.read(group)
        if not group or not _fits(group, count):
            return None
        facts = {"group": group.uuid, "count": count, "remove": list(remove)}
        return self._send("cluster_resize", facts, cluster, count, list(remove), group)

    def upgrade(self, version, batch=1, group=WORKER):
        cluster, group = self.read(group)
        template = objects.ClusterTemplate.get_by_uuid(self._context, identifier(version))
        facts = {"version": version, "batch": batch}
        return group and self._send("cluster_upgrade", facts, cluster, template, batch, group)

    def rotate_credential(self, user=COLLEAGUE):
        cluster, _ = self.read()
        return cluster and self._send("credential_rotate", {}, cluster, user=user)

    def rotate_ca(self, user=OWNER):
        cluster, _ = self.read()
        return cluster and self._send("rotate_ca_certificate", {}, cluster, user=user, handler="ca")

    def delete(self, user=OWNER, project=PROJECT):
        return self.row and self._send("cluster_delete", {}, self.uuid, user=user, project=project)

    def create_group(
        self, name, node_count=1, min_node_count=0, max_node_count=None, fields=(), **labels
    ):
        cluster, _ = self.read()
        if not cluster or not cluster.api_address or name in self.groups:
            return None
        group = objects.NodeGroup(
            self._context,
            uuid=str(uuid.uuid4()),
            name=name,
            cluster_id=self.uuid,
            project_id=PROJECT,
            role="worker",
            is_default=False,
            image_id=cluster.cluster_template.image_id,
            flavor_id=cluster.flavor_id,
            labels=cluster.labels | labels,
            node_count=node_count,
            min_node_count=min_node_count,
            max_node_count=max_node_count,
        )
        group.update(dict(fields))
        if not _fits(group, node_count):
            return None
        return self._send("nodegroup_create", {"group": group.uuid}, cluster, group)

    def update_group(self, name=WORKER, **changes):
        cluster, group = self.read(name)
        if not group:
            return None
        changes = {field: value for field, value in changes.items() if group[field] != value}
        group.update(changes)
        if not _fits(group, group.node_count):
            return None
        facts = {"group": group.uuid, "changes": changes}
        return self._send("nodegroup_update", facts, cluster, group)

    def label(self, group=WORKER, **changes):
        row = self.groups.get(group)
        return row and self.update_group(group, labels=column(row, "labels") | changes)

    def relabel(self, **texts):
        """As ``openstack coe cluster label set`` sends it."""
        cluster, group = self.read(MASTER)
        if not group:
            return None
        group.labels = group.labels | {f"cluster--{name}": text for name, text in texts.items()}
        facts = {"group": group.uuid, "changes": {}, "of_cluster": texts}
        return self._send("nodegroup_update", facts, cluster, group)

    def hibernate(self):
        return self.relabel(hibernate="true")

    def wake(self):
        return self.relabel(hibernate="false")

    def delete_group(self, name):
        cluster, group = self.read(name)
        if not group or group.is_default:
            return None
        return self._send("nodegroup_delete", {"group": group.uuid}, cluster, group)

    def repair(self):
        return self._command("repair", operator.repair)

    def forget(self):
        return self._command("forget", operator.forget)

    def adopt(self, **options):
        admin = make_admin_context(all_tenants=True)
        work = functools.partial(adopt.adopt, admin, self.uuid, ENTRY_POINT, **options)
        return self.rig.task(self, "adopt", {}, work)

    def give_back(self):
        admin = make_admin_context(all_tenants=True)
        return self.rig.task(self, "undo", {}, lambda: adopt.undo(admin, self.uuid))

    def _command(self, kind, function):
        admin = make_admin_context(all_tenants=True)
        return self.rig.task(self, kind, {}, lambda: function(admin, self.uuid, write=True))

    def poll(self, which, on=0):
        """``status``, ``health`` or a ``watch`` pass, on one of the two conductors."""
        return self.rig.task(self, which, {}, lambda: conductor.poll(which), on)

    def read(self, group=None):
        try:
            cluster = objects.Cluster.get_by_uuid(self._context, self.uuid)
            return cluster, group and objects.NodeGroup.get(self._context, self.uuid, group)
        except (exception.ClusterNotFound, exception.NodeGroupNotFound):
            return None, None

    def _send(self, method, facts, *arguments, user=OWNER, project=PROJECT, handler=""):
        module = f"magnum.conductor.handlers.{handler or method.partition('_')[0]}_conductor"
        handle = getattr(importlib.import_module(module).Handler(), method)
        context = conductor.user_context(user, project)
        return self.rig.task(self, method, facts, lambda: handle(context, *arguments))


def is_neighbours(obj):
    named = NEIGHBOUR in name(obj) or name(obj) == identifier(NEIGHBOUR)
    return named or labels(obj).get(names.CLUSTER_NAME_LABEL) == NEIGHBOUR


def column(row, name):
    """A column as Magnum's objects show it."""
    return json.loads(row[name] or "{}") if name.endswith("labels") else row[name]


def _title(resource):
    return "credential" if "user" in resource else "server-group"


def _fits(group, count):
    if group.role == "master":
        return count % 2
    return group.min_node_count <= count <= (group.max_node_count or count)
