"""Decides when a workload cluster is read, and keeps the last readings."""

import dataclasses
import math
import threading
from collections.abc import Collection

from magnum_capi import kinds, logs
from magnum_capi.conf import Settings
from magnum_capi.errors import DriverError
from magnum_capi.kube import workload_api
from magnum_capi.kube.client import Client
from magnum_capi.kube.clock import ProcessClock
from magnum_capi.kube.workload_api import Access, ReadFailed
from magnum_capi.objects.observed import Cluster, Release, Scalable, Snapshot
from magnum_capi.spec.names import AUTOSCALER_STATUS, Location
from magnum_capi.status.autoscaler_report import Reading
from magnum_capi.status.health import AddonPods

LOG = logs.logger(__name__)

MAX_BACK_OFF = 600

_NO_KUBECONFIG = "the cluster has no kubeconfig yet"


class Workload:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.last: Reading | None = None
        self._subjects: int | None = None
        self._read_at = 0.0
        self._failures = 0
        self._version: str | None = None
        self._access: tuple[str, Access] | None = None  # with the version of its Secret
        self._pods = (-math.inf, AddonPods())

    def addon_pods(
        self,
        client: Client,
        clock: ProcessClock,
        names: Location,
        snapshot: Snapshot,
        settings: Settings,
        releases: Collection[str],
        interval: float,
    ) -> tuple[AddonPods, float]:
        """Also gives the seconds until the next read. Never raises."""
        if clock.monotonic() >= self._pods[0] + interval:
            try:
                access = self._connect(client, names, snapshot)
                timeout = settings.autoscaler_status_timeout
                found = AddonPods(workload_api.stopped(access, releases, timeout))
            except ReadFailed as failure:
                found = AddonPods(error=str(failure))
            self._pods = (clock.monotonic(), found)
        read_at, found = self._pods
        return found, read_at + interval - clock.monotonic()

    def autoscaler_status(
        self,
        client: Client,
        clock: ProcessClock,
        names: Location,
        snapshot: Snapshot,
        settings: Settings,
    ) -> Reading:
        """Reads again once its subjects have changed or the interval is over. Never raises."""
        # While a read is under way, the last one will do. Only the first is worth waiting for.
        last = self.last
        if not self._lock.acquire(blocking=last is None):
            assert last
            return last
        try:
            return self._reading(client, clock, names, snapshot, settings)
        finally:
            self._lock.release()

    def _reading(
        self,
        client: Client,
        clock: ProcessClock,
        names: Location,
        snapshot: Snapshot,
        settings: Settings,
    ) -> Reading:
        secret = snapshot.find(kinds.SECRET, names.kubeconfig)
        version = secret.resource_version if secret else None
        if version != self._version:
            self._version, self._failures = version, 0
        elif self.last and not self._is_due(clock.monotonic() - self._read_at, snapshot, settings):
            return self.last
        text = error = None
        try:
            text = _status(
                self._connect(client, names, snapshot), settings.autoscaler_status_timeout
            )
            self._failures = 0
        except ReadFailed as failure:
            error = str(failure)
            self._failures += 1
            if not self.last or self.last.error != error:
                LOG.info("Cannot read the autoscaler's status of cluster %s: %s", names.uuid, error)
        self._subjects, self._read_at = _subjects(snapshot), clock.monotonic()
        self.last = Reading(text, error, clock.now(), fresh=False)
        return dataclasses.replace(self.last, fresh=True)

    def _is_due(self, age: float, snapshot: Snapshot, settings: Settings) -> bool:
        back_off = settings.autoscaler_status_timeout * 2 ** min(self._failures, 16)
        if self._failures and age < min(back_off, MAX_BACK_OFF):
            return False
        return age >= settings.autoscaler_status_interval or self._subjects != _subjects(snapshot)

    def _connect(self, client: Client, names: Location, snapshot: Snapshot) -> Access:
        if not (secret := snapshot.find(kinds.SECRET, names.kubeconfig)):
            raise ReadFailed(_NO_KUBECONFIG)
        if not self._access or self._access[0] != secret.resource_version:
            self._access = (secret.resource_version, _fetch_access(client, names))
        return self._access[1]


def _status(access: Access, timeout: float) -> str | None:
    data = workload_api.config_map(access, "kube-system", AUTOSCALER_STATUS, timeout)
    text = (data or {}).get("status")
    # JSON can carry half of a surrogate pair, which no database or log would take.
    return text.encode(errors="replace").decode() if isinstance(text, str) else None


def _subjects(snapshot: Snapshot) -> int:
    """The versions of what the status is about: the cluster, its counts, and the autoscaler."""
    about = (each for each in snapshot if isinstance(each, Cluster | Scalable | Release))
    return hash(frozenset(each.resource_version for each in about))


def _fetch_access(client: Client, names: Location) -> Access:
    try:
        secret = client.get(kinds.SECRET, names.namespace, names.kubeconfig)
    except DriverError as error:
        LOG.warning("Cannot fetch the kubeconfig of %s. %s", names.uuid, error.operator_text)
        raise ReadFailed("the management cluster did not give the cluster's kubeconfig") from None
    if not secret:
        raise ReadFailed(_NO_KUBECONFIG)
    return Access.from_secret(secret)


def services_releasing_addresses(
    client: Client, names: Location, settings: Settings
) -> tuple[str, ...] | None:
    """None if the cluster does not say."""
    try:
        access = _fetch_access(client, names)
        return workload_api.services_releasing_addresses(access, settings.autoscaler_status_timeout)
    except ReadFailed as failure:
        LOG.warning("Cluster %s: its Services cannot be read: %s", names.uuid, failure)
        return None
