"""Many clusters of one tenant: requests through magnum-api, outcomes from the database."""

import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from magnum_capi import kinds
from magnum_capi.sandbox.loopback import HttpError
from magnum_capi.spec.names import GROUP_UUID_LABEL
from tests.support.waiting import eventually

AT_ONCE = 8
TIMEOUT = 900


class Fleet:
    def __init__(self, deployment, tenant):
        self.deployment = deployment
        self.tenant = tenant
        self.kube = deployment.management.client()

    def create(self, requests):
        """Returns the UUIDs, once each has its row."""
        uuids = [answer["uuid"] for answer in self.send(("POST", "", body) for body in requests)]
        eventually(lambda: set(uuids) <= self.clusters().keys(), self.describe, TIMEOUT)
        return uuids

    def send(self, requests):
        """Each is a method, a path below /clusters and a body."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(lambda request: self.request(*request), requests))

    def request(self, method, path, body=None):
        return self.tenant.magnum.request(method, f"/clusters{path}", body)

    def try_request(self, method, path, body=None):
        """False if magnum-api waited in vain for a conductor's answer."""
        try:
            self.request(method, path, body)
        except HttpError as error:
            if error.status < 500:
                raise
            return False
        return True

    def clusters(self):
        return {row.uuid: row for row in self._rows("cluster")}

    def groups(self):
        """By the cluster's UUID, and then by name."""
        found = defaultdict(dict)
        for row in self._rows("nodegroup"):
            found[row.cluster_id][row.name] = row
        return found

    def live_groups(self):
        """The MachineDeployments and the number of their Machines, by the group's UUID."""

        def group(obj):
            return obj["metadata"]["labels"].get(GROUP_UUID_LABEL)

        machines = Counter(map(group, self.kube.list(kinds.MACHINE)))
        deployments = self.kube.list(kinds.MACHINE_DEPLOYMENT)
        return {group(each): (each, machines[group(each)]) for each in deployments}

    def wait_until(self, check):
        __tracebackhide__ = True
        return eventually(check, self.describe, TIMEOUT)

    def wait_until_settled(self, calm=12):
        """Nothing is in progress for longer than the time between two status polls."""
        __tracebackhide__ = True
        busy_at = time.monotonic()

        def settled():
            nonlocal busy_at
            if any(row.status.endswith("_IN_PROGRESS") for row in self._all_rows()):
                busy_at = time.monotonic()
                return False
            return time.monotonic() - busy_at > calm

        self.wait_until(settled)

    def unfinished(self):
        return [row for row in self._all_rows() if not row.status.endswith("_COMPLETE")]

    def describe(self):
        lines = [f"{r.uuid} {r.name}: {r.status}: {r.status_reason}" for r in self.unfinished()]
        return "\n".join([*lines, f"logs: {self.deployment.directory / 'logs'}"])

    def _all_rows(self):
        return [*self._rows("cluster"), *self._rows("nodegroup")]

    def _rows(self, table):
        query = f"SELECT * FROM {table} WHERE project_id = :project"
        return self.deployment.select(query, project=self.tenant.project_id)
