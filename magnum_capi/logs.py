"""Ties the driver's log lines to a request and a cluster."""

import copy
import logging
from contextvars import ContextVar
from typing import Any

from oslo_log import log

from magnum_capi.text import printable

# Each new context becomes oslo's current one, and Magnum 22 makes one for every tenant's query.
_SERVING: ContextVar[Any] = ContextVar("serving", default=None)


def logger(name: str) -> log.BaseLoggerAdapter:
    logging.getLogger(name).addFilter(_add_context)
    logging.getLogger(name).addFilter(_escape)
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


def _escape(record: logging.LogRecord) -> bool:
    """Names are tenants' text, and a line break in one would forge a line of the log."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            printable(each) if isinstance(each, str | Exception) else each for each in record.args
        )
    return True
