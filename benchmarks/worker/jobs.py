"""Magnum's own handlers and periodic jobs, on real rows, called one at a time."""

import contextlib
import cProfile
import functools
import gc
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy
from magnum import objects
from magnum.common import context, rpc
from magnum.conductor.handlers import cluster_conductor, nodegroup_conductor
from magnum.conf import CONF
from magnum.db.sqlalchemy import models
from magnum.drivers.common.driver import Driver
from magnum.service import periodic
from oslo_db.sqlalchemy import enginefacade
from oslo_service.loopingcall import LoopingCallDone

from benchmarks.worker import meter

LABELS = {"auto_scaling_enabled": "true", "min_node_count": "1", "max_node_count": "5"}
FLAVOR = "m1.medium"
CLUSTERS, GROUPS = models.Cluster.__table__, models.NodeGroup.__table__


class Jobs:
    spent = staticmethod(meter.spent)
    held = staticmethod(meter.held)

    def __init__(self, driver):
        rpc.init(CONF)
        self._name = driver
        self._engine = enginefacade.writer.get_engine()
        self._admin = context.make_admin_context(all_tenants=True)
        self._rows = {}
        self._profile = None
        models.Base.metadata.create_all(self._engine)
        with self._engine.begin() as database:
            database.execute(models.ClusterTemplate.__table__.update().values(driver=driver))
        meter.install()

    def create_cluster(self, caller, template_fields, labels):
        """Returns the UUID, and what the driver's method spent."""
        user = context.make_context(**caller)
        owner = {"project_id": caller["project_id"], "user_id": caller["user_id"]}
        shared = {"flavor_id": FLAVOR, "master_flavor_id": FLAVOR, "labels": LABELS | labels}
        shared |= {"master_lb_enabled": True, "floating_ip_enabled": True, **owner}
        template = objects.ClusterTemplate(user, driver=self._name, **shared, **template_fields)
        template.create()
        name = str(uuid.uuid4())
        cluster = objects.Cluster(
            user, uuid=name, name=f"c-{name[:8]}", cluster_template_id=template.uuid, **shared
        )
        cluster.create_timeout = 600
        cluster.keypair = cluster.docker_volume_size = None
        with meter.only(type(self._driver), "create_cluster") as cost:
            cluster_conductor.Handler().cluster_create(user, cluster, 3, 2, cluster.create_timeout)
        return name, cost

    def create_group(self, caller, cluster_uuid, name):
        """An autoscaled group of two. Returns what the driver's method spent."""
        user = context.make_context(**caller)
        cluster = objects.Cluster.get_by_uuid(user, cluster_uuid)
        group = objects.NodeGroup(
            user,
            name=name,
            cluster_id=cluster_uuid,
            project_id=cluster.project_id,
            labels=cluster.labels,
            flavor_id=FLAVOR,
            image_id=cluster.cluster_template.image_id,
            role="worker",
            node_count=2,
            min_node_count=1,
            max_node_count=5,
            is_default=False,
        )
        with meter.only(type(self._driver), "create_nodegroup") as cost:
            nodegroup_conductor.Handler().nodegroup_create(user, cluster, group)
        return cost

    def delete_cluster(self, caller, cluster_uuid):
        cluster_conductor.Handler().cluster_delete(context.make_context(**caller), cluster_uuid)

    def describe(self, cluster_uuid):
        cluster = objects.Cluster.get_by_uuid(self._admin, cluster_uuid)
        fields = ("stack_id", "project_id", "status", "status_reason", "health_status")
        return {
            **{field: getattr(cluster, field) for field in (*fields, "health_status_reason")},
            "groups": {group.name: group.uuid for group in cluster.nodegroups},
        }

    def set_status(self, cluster_uuid, status, group_name=None):
        """Of the cluster, and of one group or all."""
        groups = GROUPS.update().where(GROUPS.c.cluster_id == cluster_uuid).values(status=status)
        with self._engine.begin() as database:
            database.execute(
                CLUSTERS.update().where(CLUSTERS.c.uuid == cluster_uuid).values(status=status)
            )
            database.execute(groups.where(GROUPS.c.name == group_name) if group_name else groups)

    def copy_rows(self, cluster_uuid, renamings, fields=()):
        """One copy of a cluster's rows for each mapping of old texts to new ones."""
        with self._engine.begin() as database:
            for table, key in ((CLUSTERS, CLUSTERS.c.uuid), (GROUPS, GROUPS.c.cluster_id)):
                query = sqlalchemy.select(table).where(key == cluster_uuid)
                rows = database.execute(query).mappings().all()
                copies = [_renamed(row, each) | dict(fields) for each in renamings for row in rows]
                database.execute(table.insert(), copies)

    def configure(self, option, value):
        CONF.set_override(option, value, "magnum_capi")

    def queue_transactions(self):
        """For a run in which the driver's watch saves rows while a request does."""
        from magnum_capi.sandbox import serving

        serving.serialize_transactions()
        serving.end_stray_transactions()

    def tick(self, uuids):
        """Reads the rows for the next jobs, as each of Magnum's ticks does."""
        self._rows = {k: row for k, row in self._rows.items() if row.status != "DELETE_COMPLETE"}
        self._rows |= {each: objects.Cluster.get_by_uuid(self._admin, each) for each in uuids}

    def run(self, job, uuids):
        """Returns each cluster's health or status afterwards."""
        with self._profile or contextlib.nullcontext():
            return [self._run(job, each) for each in uuids]

    def run_together(self, uuids):
        """A thread for each poll, as in a conductor. Returns the seconds until each ended.

        The monitor alone: Magnum's saves would queue for SQLite, which is no part of a real site.
        """
        # A full collection takes a third of such a burst, and would fall into one by chance.
        gc.collect()
        began = time.monotonic()

        def timed(cluster_uuid):
            return self._run("monitor", cluster_uuid), time.monotonic() - began

        with ThreadPoolExecutor(len(uuids)) as pool:
            return list(pool.map(timed, uuids))

    def profile(self, path):
        """Starts a profile of ``run``, or ends it and saves it."""
        if self._profile:
            self._profile.dump_stats(path)
        self._profile = None if self._profile else cProfile.Profile()

    def prepare_for_fill(self, namespace, threads):
        """Pays for what is not the cache's: the libraries, a connection, and Magnum's threads."""
        _readers()[0](namespace)
        everyone = threading.Barrier(threads)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda _: everyone.wait(), range(threads)))

    def fill(self, namespaces):
        """Asks a cold cache for all at once. Returns the seconds taken and the objects seen."""
        cached = _readers()[1]

        def wait_for(namespace):
            # A poll would give up sooner, and read directly.
            while not (snapshot := cached(namespace)) and time.monotonic() < began + 600:
                time.sleep(1)
            return snapshot

        began = time.monotonic()
        with ThreadPoolExecutor(len(namespaces)) as pool:
            snapshots = list(pool.map(wait_for, namespaces))
        return time.monotonic() - began, [len(list(each or ())) for each in snapshots]

    def _run(self, job, cluster_uuid):
        cluster = self._rows[cluster_uuid]
        context.set_ctx(self._admin)
        if job == "monitor":
            monitor = self._driver.get_monitor(self._admin, cluster)
            monitor.poll_health_status()
            return monitor.data.get("health_status")
        with contextlib.suppress(LoopingCallDone):
            if job == "health":
                # The job swallows errors, and would leave the last poll's answer standing.
                cluster.health_status = None
                cluster.obj_reset_changes(["health_status"])
                periodic.ClusterHealthUpdateJob(self._admin, cluster).update_health_status()
            else:
                periodic.ClusterUpdateJob(self._admin, cluster).update_status()
        return cluster.health_status if job == "health" else cluster.status

    @functools.cached_property
    def _driver(self):
        return Driver.get_driver("vm", "", "kubernetes", self._name)


def _readers():
    """The direct read and the cached one. The first release is measured too."""
    from magnum_capi.kube import reader

    if hasattr(reader, "cached"):
        return reader.read, reader.cached
    from magnum_capi.engine.runtime import current

    return functools.partial(reader.read, current().management()), current().cached


def _renamed(row, renaming):
    def rename(value):
        if not isinstance(value, str | dict | list):
            return value
        text = json.dumps(value)
        for old, new in renaming.items():
            text = text.replace(old, new)
        return json.loads(text)

    return {column: rename(value) for column, value in row.items() if column != "id"}
