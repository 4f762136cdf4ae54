"""Faults that a test injects into one project's requests, and the log of those requests.

``POST /faults/<project>`` takes the fields of ``Fault``, and ``DELETE`` lifts them all.
``GET /requests/<project>`` lists the project's latest requests, and ``DELETE`` forgets them.
"""

import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass

from flask import Blueprint, g, request
from flask.typing import ResponseReturnValue

from magnum_capi.sandbox.cloud.api import ApiError


@dataclass(slots=True)
class Fault:
    match: str = ""  # searched for in, say, "GET /compute/v2.1/flavors/detail?limit=5"
    status: int | None = None
    message: str = "Injected fault."
    delay: float = 0
    retry_after: str | None = None
    times: int | None = None  # None lasts until lifted
    after: bool = False  # the request takes effect, and only its answer is lost
    page_size: int | None = None

    def strike(self) -> None:
        time.sleep(self.delay)
        if self.status:
            headers = {"Retry-After": str(self.retry_after)} if self.retry_after else {}
            raise ApiError(self.status, self.message, headers)


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: defaultdict[str, list[Fault]] = defaultdict(list)
        self._requests: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=1000))

    def blueprint(self) -> Blueprint:
        routes = Blueprint("faults", __name__)
        routes.post("/faults/<project_id>")(self._inject)
        routes.delete("/faults/<project_id>")(self._lift)
        routes.get("/requests/<project_id>")(self._list_requests)
        routes.delete("/requests/<project_id>")(self._forget_requests)
        return routes

    def meet(self, project_id: str) -> Fault:
        """Log the current request, and return the fault that awaits it: often a harmless one."""
        line = f"{request.method} {request.full_path.removesuffix('?')}"
        with self._lock:
            self._requests[project_id].append(line)
            for fault in self._faults[project_id]:
                if fault.times != 0 and re.search(fault.match, line):
                    if fault.times:
                        fault.times -= 1
                    if fault.page_size:
                        g.page_size = fault.page_size
                    return fault
        return Fault()

    def _inject(self, project_id: str) -> ResponseReturnValue:
        try:
            fault = Fault(**request.get_json(force=True))
            re.compile(fault.match)
        except (TypeError, re.error) as error:
            raise ApiError(400, str(error)) from error
        with self._lock:
            self._faults[project_id].append(fault)
        return "", 204

    def _lift(self, project_id: str) -> ResponseReturnValue:
        with self._lock:
            self._faults.pop(project_id, None)
        return "", 204

    def _list_requests(self, project_id: str) -> ResponseReturnValue:
        with self._lock:
            return list(self._requests[project_id])

    def _forget_requests(self, project_id: str) -> ResponseReturnValue:
        with self._lock:
            self._requests.pop(project_id, None)
        return "", 204
