"""Decides when the autoscaler's status is read from a workload cluster, and keeps the last one."""

import dataclasses
import os
import threading
import time
from collections import OrderedDict

from magnum_capi import kinds, logs
from magnum_capi.conf import Settings
from magnum_capi.errors import DriverError
from magnum_capi.kube import workload_api
from magnum_capi.kube.client import management
from magnum_capi.kube.workload_api import SIZE_LIMIT, Access, ReadFailed
from magnum_capi.objects.observed import Cluster, Release, Scalable, Snapshot
from magnum_capi.spec.names import AUTOSCALER_STATUS, Names
from magnum_capi.status.autoscaler_report import Reading

__all__ = ["SIZE_LIMIT", "Reading", "autoscaler_status", "forget", "services_releasing_addresses"]

LOG = logs.logger(__name__)

MAX_BACK_OFF = 600
# Another conductor may finish a delete, and then nothing here is told to forget the cluster.
UNUSED_LIFETIME = 3600

_NO_KUBECONFIG = "the cluster has no kubeconfig yet"


class _Workload:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.used = time.monotonic()
        self.last: Reading | None = None
        self._subjects: int | None = None
        self._read_at = 0.0
        self._failures = 0
        self._version: str | None = None
        self._access: Access | None = None

    def reading(self, names: Names, snapshot: Snapshot, settings: Settings) -> Reading:
        secret = snapshot.find(kinds.SECRET, names.kubeconfig)
        version = secret.resource_version if secret else None
        if version != self._version:
            self._version, self._access, self._failures = version, None, 0
        elif self.last and not self._is_due(snapshot, settings):
            return self.last
        text = error = None
        try:
            text = self._read(names, settings.autoscaler_status_timeout)
            self._failures = 0
        except ReadFailed as failure:
            error = str(failure)
            self._failures += 1
            if not self.last or self.last.error != error:
                LOG.info("Cannot read the autoscaler's status of cluster %s: %s", names.uuid, error)
        self._subjects, self._read_at = _subjects(snapshot), time.monotonic()
        self.last = Reading(text, error, time.time(), fresh=False)
        return dataclasses.replace(self.last, fresh=True)

    def _is_due(self, snapshot: Snapshot, settings: Settings) -> bool:
        age = time.monotonic() - self._read_at
        back_off = settings.autoscaler_status_timeout * 2 ** min(self._failures, 16)
        if self._failures and age < min(back_off, MAX_BACK_OFF):
            return False
        return age >= settings.autoscaler_status_interval or self._subjects != _subjects(snapshot)

    def _read(self, names: Names, timeout: float) -> str | None:
        if not self._version:
            raise ReadFailed(_NO_KUBECONFIG)
        self._access = self._access or _fetch_access(names)
        data = workload_api.config_map(self._access, "kube-system", AUTOSCALER_STATUS, timeout)
        text = (data or {}).get("status")
        # JSON can carry half of a surrogate pair, which no database or log would take.
        return text.encode(errors="replace").decode() if isinstance(text, str) else None


def _subjects(snapshot: Snapshot) -> int:
    """The versions of what the status is about: the cluster, its counts, and the autoscaler."""
    about = (each for each in snapshot if isinstance(each, Cluster | Scalable | Release))
    return hash(frozenset(each.resource_version for each in about))


def _fetch_access(names: Names) -> Access:
    try:
        secret = management().get(kinds.SECRET, names.namespace, names.kubeconfig)
    except DriverError as error:
        LOG.warning("Cannot fetch the kubeconfig of %s. %s", names.uuid, error.operator_text)
        raise ReadFailed("the management cluster did not give the cluster's kubeconfig") from None
    if not secret:
        raise ReadFailed(_NO_KUBECONFIG)
    return Access.from_secret(secret)


_lock = threading.Lock()
_workloads: OrderedDict[str, _Workload] = OrderedDict()  # the longest unused first


def autoscaler_status(names: Names, snapshot: Snapshot, settings: Settings) -> Reading:
    """Reads again once its subjects have changed or the interval is over. Never raises."""
    workload = _workload(names)
    # While a read is under way, the last one will do. Only the first is worth waiting for.
    last = workload.last
    if not workload.lock.acquire(blocking=last is None):
        assert last
        return last
    try:
        return workload.reading(names, snapshot, settings)
    finally:
        workload.lock.release()


def services_releasing_addresses(names: Names, settings: Settings) -> tuple[str, ...] | None:
    """None if the cluster does not say."""
    try:
        access = _fetch_access(names)
        return workload_api.services_releasing_addresses(access, settings.autoscaler_status_timeout)
    except ReadFailed as failure:
        LOG.warning("Cluster %s: its Services cannot be read: %s", names.uuid, failure)
        return None


def forget(names: Names) -> None:
    with _lock:
        _workloads.pop(names.uuid, None)


def _workload(names: Names) -> _Workload:
    with _lock:
        workload = _workloads[names.uuid] = _workloads.get(names.uuid) or _Workload()
        _workloads.move_to_end(names.uuid)
        workload.used = time.monotonic()
        while next(iter(_workloads.values())).used < workload.used - UNUSED_LIFETIME:
            _workloads.popitem(last=False)
        return workload


def _after_fork() -> None:
    """A lock that one of the parent's threads held would never be released."""
    global _lock
    _lock = threading.Lock()
    _workloads.clear()


os.register_at_fork(after_in_child=_after_fork)
