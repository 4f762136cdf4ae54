"""Reads what the API server and Magnum log from a given moment on."""

import json
import re

from magnum_capi.sandbox.management import DRIVER_USER
from tests.support.waiting import eventually

WRITES = ("create", "update", "patch", "delete", "deletecollection")


class Tail:
    """The whole lines that a file gains after this object is made."""

    def __init__(self, path, from_start=False):
        self._path = path
        self._lines = []
        with path.open("rb") as file:
            if not from_start:
                # Back to the start of a line that is only half written.
                file.seek(max(0, path.stat().st_size - 65536))
            start = file.tell()
            self._offset = 0 if from_start else start + file.read().rfind(b"\n") + 1

    def lines(self):
        with self._path.open("rb") as file:
            file.seek(self._offset)
            data = file.read()
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        self._lines += whole.decode(errors="replace").split("\n")[:-1]
        return list(self._lines)


class AuditLog(Tail):
    def __init__(self, management, from_start=False):
        super().__init__(management.audit_log, from_start)

    def events(self, user=DRIVER_USER, namespace=None, verbs=None):
        """One event for each request: a watch counts when it starts."""
        events = {
            event["auditID"]: event
            for event in (json.loads(line) for line in self.lines() if user in line)
            if event["user"].get("username") == user
            and (verbs is None or event["verb"] in verbs)
            and (namespace is None or namespace in event["requestURI"])
        }
        return list(events.values())

    def writes(self, user=DRIVER_USER, namespace=None):
        """Such as "patch /apis/.../machinedeployments/k-1 200"."""
        return [
            f"{event['verb']} {event['requestURI']} {event['responseStatus']['code']}"
            for event in self.events(user, namespace, WRITES)
            if "dryRun=All" not in event["requestURI"]
        ]


class MagnumLog(Tail):
    def __init__(self, sandbox, from_start=False):
        super().__init__(sandbox.processes.log("magnum"), from_start)

    def wait_until_handled(self, uuid, request):
        line = f"Handled {request} for cluster {uuid}"
        eventually(lambda: any(line in each for each in self.lines()), f"no {line!r} in the log")

    def health_polls(self, uuid):
        """How many polls of the cluster both began and ended within this tail."""
        began = f"Updating health status for cluster {uuid}"
        ended = re.compile(f"Status for cluster {uuid} updated to ((UN)?HEALTHY|UNKNOWN|None) ")
        polling, count = set(), 0
        for line in self.lines():
            if uuid in line and len(words := line.split()) > 2:
                thread = words[2]
                if began in line:
                    polling.add(thread)
                elif "health poll skipped" in line:
                    polling.discard(thread)
                elif thread in polling and ended.search(line):
                    polling.remove(thread)
                    count += 1
        return count
