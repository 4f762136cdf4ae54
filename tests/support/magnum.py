"""Magnum as one user sees it.

Magnum accepts most requests before the conductor has seen them. Each operation here returns only
once the conductor has, so a status read afterwards is never the one from before.
"""

import contextlib
import sqlite3
import uuid
from urllib.parse import quote

from magnum_capi import kinds
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec.names import GROUP_UUID_LABEL, Location
from tests.support.logs import MagnumLog
from tests.support.waiting import TIMEOUT, eventually

DEFAULT_WORKER = "default-worker"


def select(sandbox, query, *values):
    """From Magnum's database, past its API."""
    address = f"{(sandbox.directory / 'magnum' / 'magnum.db').as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(address, 60, uri=True)) as database:
        return database.execute(f"SELECT {query}", values).fetchall()


class User:
    def __init__(self, sandbox, account):
        self.sandbox = sandbox
        self.account = account
        self.magnum = sandbox.magnum(account)
        self.session = self.magnum.session
        self.user_id = self.session.get_user_id()
        self.project_id = self.session.get_project_id()

    def openstack(self, *args, check=True):
        """The real client, which takes seconds to start. Returns its stdout, or without
        ``check`` the finished process."""
        done = self.sandbox.run("openstack", *args, account=self.account)
        if not check:
            return done
        assert done.returncode == 0, f"openstack {' '.join(args)}\n{done.stdout}{done.stderr}"
        return done.stdout

    def create_template(self, image="ubuntu-k8s-1.34", **fields):
        """Returns the UUID of a private template."""
        return self.magnum.create_template(f"t-{uuid.uuid4().hex[:8]}", image, **fields)["uuid"]

    def create_cluster(self, template="k8s-1.34", **fields):
        """``fields`` are the API's: labels, node_count, master_count, name and so on."""
        body = {"name": f"c-{uuid.uuid4().hex[:8]}", "cluster_template_id": template, **fields}
        log = MagnumLog(self.sandbox)
        cluster = Cluster(self, self.magnum.request("POST", "/clusters", body)["uuid"])
        log.wait_until_handled(cluster.uuid, "cluster_create")
        return cluster

    def cluster(self, name_or_uuid):
        """One that the ``openstack`` command or another user made."""

        def find():
            return Cluster(self, name_or_uuid).show()

        return Cluster(self, eventually(find, f"no cluster {name_or_uuid}")["uuid"])


class Cluster:
    def __init__(self, user, cluster_uuid):
        self.user = user
        self.uuid = cluster_uuid
        self.names = Location.usual(cluster_uuid)
        self.namespace = self.names.namespace
        self.kube = user.sandbox.management.client()
        self._rows, self._answers = None, {}

    def show(self):
        """None once the row is gone, as for ``nodegroup``."""
        return self._get("")

    def nodegroup(self, name=DEFAULT_WORKER):
        return self._get(_group_path(name))

    def objects(self, kind, selector=""):
        return self.kube.list(kind, self.namespace, selector)

    def machine_deployment(self, group=DEFAULT_WORKER):
        selector = f"{GROUP_UUID_LABEL}={self.nodegroup(group)['uuid']}"
        [deployment] = self.objects(kinds.MACHINE_DEPLOYMENT, selector)
        return deployment

    def update(self, **fields):
        self._send("cluster_update", "PATCH", "", _replacements(fields))

    def resize(self, node_count, **fields):
        """``fields``: nodegroup, nodes_to_remove."""
        body = {"node_count": node_count, **fields}
        self._send("cluster_resize", "POST", "/actions/resize", body)

    def upgrade(self, template, **fields):
        """``fields``: nodegroup, max_batch_size."""
        body = {"cluster_template": template, **fields}
        self._send("cluster_upgrade", "POST", "/actions/upgrade", body)

    def delete(self):
        self._send("cluster_delete", "DELETE", "")

    def create_nodegroup(self, name, **fields):
        self._send("nodegroup_create", "POST", "/nodegroups", {"name": name, **fields})

    def update_nodegroup(self, name=DEFAULT_WORKER, **fields):
        self._send("nodegroup_update", "PATCH", _group_path(name), _replacements(fields))

    def delete_nodegroup(self, name):
        self._send("nodegroup_delete", "DELETE", _group_path(name))

    def wait_for(self, status, nodegroup=None, timeout=TIMEOUT):
        """Returns the row. An unexpected CREATE_FAILED fails at once, since it is final."""
        __tracebackhide__ = True

        def settled():
            row = self.nodegroup(nodegroup) if nodegroup else self.show()
            return row if row and row["status"] in (status, "CREATE_FAILED") else None

        row = eventually(settled, lambda: f"not {status}\n{self.describe()}", timeout)
        assert row["status"] == status, self.describe()
        return row

    def wait_for_health(self, health, timeout=TIMEOUT):
        __tracebackhide__ = True

        def reached():
            row = self.show()
            return row if row["health_status"] == health else None

        return eventually(reached, lambda: f"not {health}\n{self.describe()}", timeout)

    def wait_until_gone(self, nodegroup=None, timeout=TIMEOUT):
        __tracebackhide__ = True
        eventually(
            lambda: not (self.nodegroup(nodegroup) if nodegroup else self.show()),
            lambda: f"still there\n{self.describe()}",
            timeout,
        )

    def wait_for_polls(self, count=1):
        """Until that many health polls have run from start to end, all after this call."""
        log = MagnumLog(self.user.sandbox)
        eventually(lambda: log.health_polls(self.uuid) >= count, self.describe)

    def describe(self):
        if not (row := self.show()):
            return f"Cluster {self.uuid} has no row."
        groups = [self.nodegroup(group["uuid"]) for group in self._get("/nodegroups")["nodegroups"]]
        return "\n".join(
            [
                f"Cluster {self.uuid}: {row['status']}: {row['status_reason']}",
                f"  health: {row['health_status']}: {row['health_status_reason']}",
                *(f"  {g['name']}: {g['status']}: {g['status_reason']}" for g in groups if g),
                f"  log: {self.user.sandbox.processes.log('magnum')}",
            ]
        )

    def _get(self, path):
        """Asks the API only when the rows have changed, since an answer costs more than a poll."""
        tables = ("cluster WHERE uuid", "nodegroup WHERE cluster_id")
        rows = [select(self.user.sandbox, f"* FROM {each} = ?", self.uuid) for each in tables]
        if rows != self._rows:
            self._rows, self._answers = rows, {}
        if path not in self._answers:
            self._answers[path] = self._ask(path)
        return self._answers[path]

    def _ask(self, path):
        try:
            return self.user.magnum.request("GET", f"/clusters/{self.uuid}{path}")
        except HttpError as error:
            if error.status == 404:
                return None
            raise

    def _send(self, request, method, path, body=None):
        log = MagnumLog(self.user.sandbox)
        self.user.magnum.request(method, f"/clusters/{self.uuid}{path}", body)
        log.wait_until_handled(self.uuid, request)


def _group_path(name):
    return f"/nodegroups/{quote(name, safe='')}"


def _replacements(fields):
    return [{"op": "replace", "path": f"/{name}", "value": value} for name, value in fields.items()]
