"""Ties the driver's log lines to a request and a cluster."""

import copy
import logging
from contextvars import ContextVar
from typing import Any

from oslo_log import log

# Each new context becomes oslo's current one, and Magnum 22 makes one for every tenant's query.
_SERVING: ContextVar[Any] = ContextVar("serving", default=None)


def logger(name: str) -> log.BaseLoggerAdapter:
    logging.getLogger(name).addFilter(_add_context)
    return log.getLogger(name)


def tag(context: Any, cluster_uuid: str) -> None:
    """A poll's thread has no current context, and all the polls of a tick are given one."""
    own = copy.copy(context)
    own.resource_uuid = cluster_uuid
    own.update_store()
    _SERVING.set(own)


def _add_context(record: logging.LogRecord) -> bool:
    if context := _SERVING.get():
        record.context = context
    return True
