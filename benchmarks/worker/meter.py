"""Counts what this process spends."""

import collections
import contextlib
import functools
import gc
import http.client
import os
import resource
import tempfile
import threading
from pathlib import Path

import sqlalchemy
from magnum import objects

_counts = collections.Counter()
_saving = threading.local()


def install():
    for row in (objects.Cluster, objects.NodeGroup):
        row.save = _counted_save(row.save)
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", _count_statement)
    putrequest = http.client.HTTPConnection.putrequest

    def count_request(connection, method, url, *args, **kwargs):
        if "/kube-system/configmaps/" in url:
            _counts["workload"] += 1
        elif connection.default_port == 80:  # Only the sandbox's cloud has no TLS.
            _counts["cloud"] += 1
        return putrequest(connection, method, url, *args, **kwargs)

    http.client.HTTPConnection.putrequest = count_request


def spent():
    """Totals so far. The CPU is that of all threads and of finished child processes."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cpu_ms = 1000 * sum(usage.ru_utime + usage.ru_stime for usage in usages)
    return {"cpu_ms": cpu_ms, **{name: _counts[name] for name in ("saves", "workload", "cloud")}}


@contextlib.contextmanager
def only(owner, method):
    """Yields a dict that gains what calls of this one method spend."""
    original, cost = getattr(owner, method), {}

    def metered(*args, **kwargs):
        before = spent()
        result = original(*args, **kwargs)
        cost.update({name: value - before[name] for name, value in spent().items()})
        return result

    setattr(owner, method, metered)
    try:
        yield cost
    finally:
        setattr(owner, method, original)


def held():
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "rss_mb": pages * resource.getpagesize() / 1e6,
        "objects": sum(not _is_green_timer(each) for each in gc.get_objects()),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "temporary_files": len(os.listdir(tempfile.gettempdir())),
    }


def _is_green_timer(obj):
    """eventlet keeps up to a thousand cancelled ones, each in a tuple with its time."""
    last = obj[-1] if type(obj) is tuple and obj else obj
    return type(last).__module__ == "eventlet.hubs.timer"


def _counted_save(save):
    @functools.wraps(save)
    def counted(*args, **kwargs):
        _counts["saves"] += 1
        _saving.now = True
        try:
            return save(*args, **kwargs)
        finally:
            _saving.now = False

    return counted


def _count_statement(connection, cursor, statement, *args):
    """A write that goes round ``save`` is a save too."""
    if statement.startswith(("UPDATE", "INSERT", "DELETE")) and not getattr(_saving, "now", False):
        _counts["saves"] += 1
