"""Decides when a workload cluster is read, and keeps the last readings."""

import dataclasses
import math
import threading
from collections.abc import Callable, Collection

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
_NOT_GIVEN = "the management cluster did not give the cluster's kubeconfig"


class Workload:
    """No read raises."""

    def __init__(
        self, names: Location, management: Callable[[], Client], clock: ProcessClock
    ) -> None:
        self._names, self._management, self._clock = names, management, clock
        self._lock = threading.Lock()
        self._last: Reading | None = None
        self._subjects: int | None = None
        self._read_at, self._failures = 0.0, 0
        self._version: str | None = None
        self._access: tuple[str, Access] | None = None  # with the version of its Secret
        self._pods = (-math.inf, AddonPods())

    def addon_pods(
        self, snapshot: Snapshot, settings: Settings, releases: Collection[str], interval: float
    ) -> tuple[AddonPods, float]:
        """Also gives the seconds until the next read."""
        if self._clock.monotonic() >= self._pods[0] + interval:
            try:
                timeout = settings.autoscaler_status_timeout
                found = AddonPods(workload_api.stopped(self._connect(snapshot), releases, timeout))
            except ReadFailed as failure:
                found = AddonPods(error=str(failure))
            self._pods = (self._clock.monotonic(), found)
        read_at, found = self._pods
        return found, read_at + interval - self._clock.monotonic()

    def autoscaler_status(self, snapshot: Snapshot, settings: Settings) -> Reading:
        """Reads again once its subjects have changed or the interval is over."""
        # While a read is under way, the last one will do. Only the first is worth waiting for.
        last = self._last
        if not self._lock.acquire(blocking=last is None):
            assert last
            return last
        try:
            return self._reading(snapshot, settings)
        finally:
            self._lock.release()

    def services_releasing_addresses(self, settings: Settings) -> tuple[str, ...] | None:
        """None if the cluster does not say."""
        try:
            timeout = settings.autoscaler_status_timeout
            return workload_api.services_releasing_addresses(self._fetch_access(), timeout)
        except ReadFailed as failure:
            LOG.warning("Cluster %s: its Services cannot be read: %s", self._names.uuid, failure)
            return None

    def blocking_budgets(self, settings: Settings) -> list[str] | None:
        """None if the cluster does not say."""
        try:
            timeout = settings.autoscaler_status_timeout
            return workload_api.blocking_budgets(self._fetch_access(), timeout)
        except ReadFailed as failure:
            LOG.warning("Cluster %s: its budgets cannot be read: %s", self._names.uuid, failure)
            return None

    def credential_users(self, credential_id: str, settings: Settings) -> str:
        """What may still use an earlier credential. Empty if nothing does."""
        try:
            timeout = settings.autoscaler_status_timeout
            return workload_api.credential_users(self._fetch_access(), credential_id, timeout)
        except ReadFailed as failure:
            return f"They cannot be seen from here: {failure}."

    def _reading(self, snapshot: Snapshot, settings: Settings) -> Reading:
        secret = snapshot.find(kinds.SECRET, self._names.kubeconfig)
        version, uuid = secret.resource_version if secret else None, self._names.uuid
        if version != self._version:
            self._version, self._failures = version, 0
        elif self._last and not self._is_due(snapshot, settings):
            return self._last
        text = error = None
        try:
            text = _status(self._connect(snapshot), settings.autoscaler_status_timeout)
            self._failures = 0
        except ReadFailed as failure:
            error = str(failure)
            self._failures += 1
            if not self._last or self._last.error != error:
                LOG.info("Cannot read the autoscaler's status of cluster %s: %s", uuid, error)
        self._subjects, self._read_at = _subjects(snapshot), self._clock.monotonic()
        self._last = Reading(text, error, self._clock.now(), fresh=False)
        return dataclasses.replace(self._last, fresh=True)

    def _is_due(self, snapshot: Snapshot, settings: Settings) -> bool:
        age = self._clock.monotonic() - self._read_at
        back_off = settings.autoscaler_status_timeout * 2 ** min(self._failures, 16)
        if self._failures and age < min(back_off, MAX_BACK_OFF):
            return False
        return age >= settings.autoscaler_status_interval or self._subjects != _subjects(snapshot)

    def _connect(self, snapshot: Snapshot) -> Access:
        if not (secret := snapshot.find(kinds.SECRET, self._names.kubeconfig)):
            raise ReadFailed(_NO_KUBECONFIG)
        if not self._access or self._access[0] != secret.resource_version:
            self._access = (secret.resource_version, self._fetch_access())
        return self._access[1]

    def _fetch_access(self) -> Access:
        names = self._names
        try:
            secret = self._management().get(kinds.SECRET, names.namespace, names.kubeconfig)
        except DriverError as error:
            LOG.warning("Cannot fetch the kubeconfig of %s. %s", names.uuid, error.operator_text)
            raise ReadFailed(_NOT_GIVEN) from None
        if not secret:
            raise ReadFailed(_NO_KUBECONFIG)
        return Access.from_secret(secret)


def _status(access: Access, timeout: float) -> str | None:
    data = workload_api.config_map(access, "kube-system", AUTOSCALER_STATUS, timeout)
    text = (data or {}).get("status")
    # JSON can carry half of a surrogate pair, which no database or log would take.
    return text.encode(errors="replace").decode() if isinstance(text, str) else None


def _subjects(snapshot: Snapshot) -> int:
    """The versions of what the status is about: the cluster, its counts, and the autoscaler."""
    about = (each for each in snapshot if isinstance(each, Cluster | Scalable | Release))
    return hash(frozenset(each.resource_version for each in about))
