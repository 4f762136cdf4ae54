"""One driver in a process of its own, with its own database and its own Kubernetes account."""

import collections
import contextlib
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import yaml

from magnum_capi import kinds
from magnum_capi.sandbox import accounts
from magnum_capi.sandbox.processes import local_environment
from magnum_capi.spec.names import SYSTEM_NAMESPACE
from tests.support.logs import WRITES, AuditLog
from tests.support.waiting import eventually

OURS = "k8s_magnum_capi_v1"
EMPTY = "empty"
ROOT = Path(__file__).parent.parent


class BenchmarkError(Exception):
    pass


class Conductor:
    """``call`` reaches the methods of benchmarks.worker.jobs.Jobs."""

    def __init__(
        self,
        folder,
        sandbox,
        driver,
        *,
        python=None,
        kube=None,
        rows=None,
        config=None,
        source=None,
    ):
        """``rows`` is a conductor whose database to start from. ``config`` is section.option.

        ``source`` is a folder with another version of this driver's package.
        """
        self.name = folder.name
        self.kube = kube or sandbox.management
        self.log = folder / "log"
        self.database = folder / "magnum.db"
        self._sandbox = sandbox
        (folder / "tmp").mkdir(parents=True)
        if rows:
            shutil.copy(rows.database, self.database)
        self._account = f"conductor-{uuid.uuid4().hex[:8]}"
        kubeconfig = self._make_account(
            folder, "magnum-capi" if driver == OURS else "cluster-admin"
        )
        options = {
            "DEFAULT.debug": False,
            "database.connection": f"sqlite:///{self.database}?timeout=60",
            "magnum_capi.kubeconfig": kubeconfig,
            # A busy machine must not pass for an outage.
            "magnum_capi.kube_timeout": 120,
            "magnum_capi.cloud_timeout": 120,
            "magnum_capi.autoscaler_status_timeout": 45,
            "capi_helm.kubeconfig_file": kubeconfig,
            **(config or {}),
        }
        lines = ("[{}]\n{} = {}\n".format(*key.split("."), value) for key, value in options.items())
        (folder / "magnum.conf").write_text("".join(lines))
        _register_empty_driver(folder)
        inherited = None if python else os.environ.get("PYTHONPATH")
        environment = {
            **{key: value for key, value in local_environment().items() if "CA_BUNDLE" not in key},
            "KUBECONFIG": str(kubeconfig),
            "HOME": str(folder),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "TMPDIR": str(folder / "tmp"),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), source, inherited])),
        }
        command = [python or sys.executable, "-m", "benchmarks.worker", driver]
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [*command, sandbox.magnum_conf, folder / "magnum.conf"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=folder,
                env=environment,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()

    def stop(self):
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()

    def call(self, method, *arguments):
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "the process ended"}')
        if "error" in answer:
            raise self.failure(f"{method} failed: {answer['error']}")
        return answer["result"]

    def failure(self, what):
        return BenchmarkError(f"{self.name}: {what}\nIts log ends:\n{self.log.read_text()[-3000:]}")

    def create_cluster(self, account=accounts.TENANT, distro="ubuntu-magnum-capi", labels=None):
        """Returns the UUID and the cost."""
        session = self._sandbox.session(account)
        access = session.auth.get_access(session)
        self._caller = {
            "auth_token": access.auth_token,
            "auth_token_info": access._data,
            "auth_url": self._sandbox.settings.keystone_url,
            "user_id": access.user_id,
            "user_name": access.username,
            "project_id": access.project_id,
            "roles": access.role_names,
            "is_admin": False,
        }
        template = {
            "name": "benchmark",
            "coe": "kubernetes",
            "server_type": "vm",
            "cluster_distro": distro,
            "image_id": "ubuntu-k8s-1.34",
            "network_driver": "calico",
            "external_network_id": "public",
            "dns_nameserver": "127.0.0.53",
        }
        with self._requests() as requests:
            cluster, cost = self.call("create_cluster", self._caller, template, labels or {})
        return cluster, cost | requests

    def create_group(self, cluster, name):
        with self._requests() as requests:
            cost = self.call("create_group", self._caller, cluster, name)
        return cost | requests

    def delete_cluster(self, cluster):
        self.call("delete_cluster", self._caller, cluster)

    def poll(self, job, clusters):
        """One tick of the "health" or the "status" job. Returns the set of answers."""
        self.call("tick", clusters)
        return set(self.call("run", job, clusters))

    @contextlib.contextmanager
    def metered(self):
        """Yields a dict that gains all that the process spent meanwhile."""
        with self._requests() as cost:
            before = self.call("spent")
            yield cost
            cost.update({name: value - before[name] for name, value in self.call("spent").items()})

    @contextlib.contextmanager
    def _requests(self):
        audit, cost = AuditLog(self.kube), {}
        yield cost
        # The server logs a request just after it answers, so wait until a later one is there.
        marker = f"marker-{uuid.uuid4()}"
        self.kube.client().get(kinds.NAMESPACE, None, marker)
        eventually(lambda: audit.events("admin", marker))
        events = audit.events(f"system:serviceaccount:{SYSTEM_NAMESPACE}:{self._account}")
        verbs = collections.Counter(event["verb"] for event in events)
        # Watches are renewed by the clock, whatever the polls and the size of the fleet.
        cost["requests"] = verbs.total() - verbs["watch"]
        cost["writes"] = sum(verbs[verb] for verb in WRITES)
        cost["lists"] = sum(
            e["verb"] == "list" and "continue=" not in e["requestURI"] for e in events
        )

    def _make_account(self, folder, role):
        admin = self.kube.client()
        name = {"name": self._account, "namespace": SYSTEM_NAMESPACE}
        admin.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": name})
        admin.create(
            {
                "apiVersion": kinds.ROLE_BINDING.api_version,
                "kind": "ClusterRoleBinding",
                "metadata": {"name": self._account},
                "roleRef": {"apiGroup": kinds.ROLE.group, "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "ServiceAccount", **name}],
            }
        )
        config = yaml.safe_load(self.kube.admin_kubeconfig.read_text())
        config["users"][0]["user"]["token"] = admin.token_for(SYSTEM_NAMESPACE, self._account)
        path = folder / "kubeconfig"
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path


def _register_empty_driver(folder):
    """Also links the worker in. The whole checkout would show a peer this driver's metadata."""
    os.symlink(ROOT / "benchmarks", folder / "benchmarks")
    (metadata := folder / "empty-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: empty\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(
        f"[magnum.drivers]\n{EMPTY} = benchmarks.worker.empty:Driver\n"
    )
