"""Ties this thread's log lines to a request and a cluster."""

import copy
from typing import Any


def tag(context: Any, cluster_uuid: str) -> None:
    """A poll's thread has no current context, and all the polls of a tick are given one."""
    own = copy.copy(context)
    own.resource_uuid = cluster_uuid
    own.update_store()
