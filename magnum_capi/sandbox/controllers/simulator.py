"""Runs the simulated controllers: step by step in a test, or for good behind watches."""

import base64
import functools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

import requests
import yaml

from magnum_capi import kinds
from magnum_capi.kinds import Kind, Object
from magnum_capi.sandbox.controllers import (
    autoscaler,
    autoscaler_pod,
    cluster,
    control_plane,
    flux,
    health_check,
    helm_workers,
    leases,
    machine,
    machine_deployment,
    machine_pool,
    machine_set,
    openstack,
    resource_set,
    servers,
    workload,
)
from magnum_capi.sandbox.controllers.objects import PAUSED, annotations, dig, name
from magnum_capi.sandbox.controllers.scope import Memory, Scope
from magnum_capi.sandbox.controllers.store import Store
from magnum_capi.sandbox.controllers.workload_api import WorkloadApi
from magnum_capi.sandbox.errors import SandboxError
from magnum_capi.sandbox.kube_client import KubeClient
from magnum_capi.sandbox.loopback import HttpError

LOG = logging.getLogger(__name__)
Controller = tuple[Kind, Callable[[Scope, Object], None]]

# What is owned comes before its owner, so that one pass carries a finding all the way up.
CONTROLLERS: tuple[Controller, ...] = (
    (kinds.OPENSTACK_CLUSTER, openstack.reconcile),
    (kinds.HELM_REPOSITORY, flux.reconcile_source),
    (kinds.HELM_RELEASE, flux.reconcile),
    (kinds.OPENSTACK_SERVER, servers.finalize),
    (kinds.MACHINE, machine.reconcile),
    (kinds.HEALTH_CHECK, health_check.reconcile),
    (kinds.CONTROL_PLANE, control_plane.reconcile),
    (kinds.MACHINE_SET, machine_set.reconcile),
    (kinds.MACHINE_DEPLOYMENT, machine_deployment.reconcile),
    (kinds.MACHINE_POOL, machine_pool.reconcile),
    (kinds.CLUSTER, workload.reconcile),
    (kinds.CLUSTER, cluster.reconcile),
    (kinds.RESOURCE_SET, resource_set.reconcile),
    (kinds.DEPLOYMENT, autoscaler_pod.reconcile),
    (kinds.CLUSTER, autoscaler.reconcile),
)
ONLY_READ = (
    kinds.NAMESPACE,
    kinds.SECRET,
    kinds.CONFIG_MAP,
    kinds.SERVICE_ACCOUNT,
    kinds.ROLE,
    kinds.ROLE_BINDING,
    kinds.MACHINE_TEMPLATE,
    kinds.BOOTSTRAP_TEMPLATE,
    servers.EVENT,
)
# No namespace has this name.
SHARED = "*"
MAX_STEPS = 500
WORKERS = 4
GATHER_SECONDS = 0.05
RETRY_SECONDS = 2


class Cast(NamedTuple):
    controllers: tuple[Controller, ...] = CONTROLLERS
    sweepers: tuple[Callable[[Scope], None], ...] = (
        workload.close_orphans,
        helm_workers.forget_gone,
    )
    """Run after each pass, to end what has lost its object."""
    reads: tuple[Kind, ...] = ()
    """Kinds to watch beyond the usual."""


class Stepper:
    """Runs the controllers when it is told to. ``connect`` gives the client of a token."""

    def __init__(
        self,
        client: KubeClient,
        connect: Callable[[str], KubeClient],
        cast: Cast,
        memories: dict[str, Memory],
    ) -> None:
        self._client, self._connect, self._cast, self._memories = client, connect, cast, memories

    def step(self, namespace: str) -> bool:
        """Runs each controller once, on fresh reads. False if they have nothing more to do."""
        scope = self._pass(namespace, self._fresh_store(), real_time=False)
        return scope.changed or scope.waiting

    def settle(self, namespace: str) -> None:
        if all(self.step(namespace) for _ in range(MAX_STEPS)):
            raise SandboxError(f"{namespace} still changes after {MAX_STEPS} steps.")

    def close(self) -> None:
        for memory in self._memories.values():
            for api in memory.state.pop(WorkloadApi, {}).values():
                api.close()

    def _fresh_store(self) -> Store:
        return Store(self._client)

    def _pass(self, namespace: str, store: Store, real_time: bool) -> Scope:
        memory, shared = self._memories[namespace], self._memories.setdefault(SHARED, Memory())
        scope = Scope(namespace, store, self._connect, self._client, memory, shared, real_time)
        for kind, reconcile in self._cast.controllers:
            for obj in scope.all(kind):
                try:
                    if not _paused(scope, obj):
                        reconcile(scope, obj)
                except Exception as error:
                    _recover(scope, f"{kind.name} {name(obj)}", error, real_time)
        for sweep in self._cast.sweepers:
            try:
                sweep(scope)
            except Exception as error:
                _recover(scope, "sweep", error, real_time)
        return scope


class Simulator(Stepper):
    def __init__(self, kubeconfig: Path, directory: Path, cast: Cast | None = None) -> None:
        """The kubeconfig is an admin's, as the sandbox writes it."""
        config = yaml.safe_load(kubeconfig.read_text())
        server = config["clusters"][0]["cluster"]
        self._token = config["users"][0]["user"]["token"]
        directory.mkdir(parents=True, exist_ok=True)
        ca_file = directory / "management-ca.crt"
        ca_file.write_bytes(base64.b64decode(server["certificate-authority-data"]))
        connect = functools.partial(KubeClient, server["server"], ca_file)
        super().__init__(connect(self._token), connect, cast or Cast(), defaultdict(Memory))
        self._due: dict[str, float] = {}
        self._busy: set[str] = set()
        self._readers: dict[str, set[str]] = defaultdict(set)
        self._queue = threading.Condition()

    def run(
        self, ready: Callable[[], object], holder: leases.Holder = leases.simulated
    ) -> NoReturn:
        leases.hold(self._connect(self._token), holder)
        store = Store(self._client)
        controlled = (kind for kind, _ in (*CONTROLLERS, *self._cast.controllers))
        for kind in {*ONLY_READ, *self._cast.reads, *controlled}:
            store.watch(kind, self._connect(self._token), self._changed)
        for _ in range(WORKERS - 1):
            threading.Thread(target=self._work, args=(store,), daemon=True).start()
        ready()
        self._work(store)

    def _changed(self, namespace: str) -> None:
        with self._queue:
            for affected in (namespace, *self._readers.pop(namespace, ())):
                self._schedule(affected, GATHER_SECONDS)

    def _schedule(self, namespace: str, delay: float) -> None:
        due = time.monotonic() + delay
        self._due[namespace] = min(due, self._due.get(namespace, due))
        self._queue.notify()

    def _next(self) -> str:
        with self._queue:
            while True:
                free = [(due, key) for key, due in self._due.items() if key not in self._busy]
                due, namespace = min(free, default=(time.monotonic() + 3600, ""))
                if due <= time.monotonic():
                    del self._due[namespace]
                    self._busy.add(namespace)
                    self._queue.notify()
                    return namespace
                self._queue.wait(due - time.monotonic())

    def _work(self, store: Store) -> NoReturn:
        while True:
            namespace = self._next()
            scope = self._pass(namespace, store, real_time=True)
            with self._queue:
                self._busy.remove(namespace)
                for other in scope.others_read:
                    # A change during the pass found no reader to wake, so look once more.
                    if namespace not in self._readers[other]:
                        scope.again_in(0)
                    self._readers[other].add(namespace)
                if scope.changed:
                    scope.again_in(GATHER_SECONDS)
                if scope.wake_in is not None:
                    self._schedule(namespace, scope.wake_in)
                elif not store.all(kinds.NAMESPACE, namespace):
                    del self._memories[namespace]
                self._queue.notify()


def _paused(scope: Scope, obj: Object) -> bool:
    if not obj["apiVersion"].partition("/")[0].endswith("cluster.x-k8s.io"):
        return False
    owner = obj if obj["kind"] == kinds.CLUSTER.name else scope.cluster_of(obj)
    return PAUSED in annotations(obj) or bool(dig(owner, "spec", "paused"))


def _recover(scope: Scope, subject: str, error: Exception, real_time: bool) -> None:
    """A race with another writer is routine. Anything else fails a test, or goes to the log."""
    status = error.status if isinstance(error, HttpError) else None
    if status in (404, 409) or (status == 403 and "being terminated" in str(error)):
        LOG.debug("%s, %s: %s", scope.namespace, subject, error)
        scope.waiting = scope.waiting or status != 403
    elif not real_time:
        raise error
    else:
        trace = not isinstance(error, requests.RequestException)
        LOG.error("%s, %s: %s", scope.namespace, subject, error, exc_info=trace)
    scope.again_in(RETRY_SECONDS)
